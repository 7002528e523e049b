"""Weights, strata and clusters."""

from dataclasses import dataclass, replace

import numpy as np

from fairnorm.kernels import sandwich
from fairnorm.kernels.arrays import Floats, Ints, Mask, effective_size


@dataclass(frozen=True)
class Design:
    """How the rows were sampled.

    Attributes:
        weights: Counts of people if `frequency`, and otherwise scaled to a mean of 1.
        cluster: Each row's cluster, if there are clusters or strata.
        stratum: Each cluster's stratum, including clusters that a subset leaves empty.
    """

    weights: Floats
    frequency: bool = False
    cluster: Ints | None = None
    stratum: Ints | None = None

    def subset(self, rows: Mask) -> "Design":
        """The design of some of the rows."""
        weights = self.weights[rows]
        if not self.frequency and len(weights):
            weights = weights / weights.mean()
        cluster = None if self.cluster is None else self.cluster[rows]
        return replace(self, weights=weights, cluster=cluster)

    @property
    def is_complex(self) -> bool:
        """Whether variances must come from the design and not from the likelihood."""
        return self.cluster is not None or (
            not self.frequency and float(np.ptp(self.weights)) > 1e-12
        )

    @property
    def counts(self) -> Floats:
        """How many people each row is."""
        return self.weights if self.frequency else np.ones(len(self.weights))

    @property
    def size(self) -> float:
        """The effective number of people."""
        return float(self.weights.sum()) if self.frequency else effective_size(self.weights)

    @property
    def df(self) -> int | None:
        """The clusters that hold these rows, less their strata."""
        if self.cluster is None or self.stratum is None:
            return None
        held = np.unique(self.cluster)
        return len(held) - len(np.unique(self.stratum[held]))

    def covariance(self, information: Floats, scores: Floats | None) -> Floats:
        """The covariance of estimates: a sandwich of weighted `scores` if the design needs it."""
        bread = np.linalg.pinv(information, hermitian=True)
        if scores is None or not self.is_complex:
            return bread
        return bread @ sandwich.meat(scores, self.cluster, self.stratum) @ bread
