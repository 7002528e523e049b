"""The people whom one score is normed on."""

from functools import cached_property

import numpy as np

from fairnorm.data.covariates import Regressors
from fairnorm.data.terms import INTERCEPT, Atom
from fairnorm.kernels.arrays import rounded_span
from fairnorm.scoring.norm import Support


class Cohort(Regressors):
    """A norm sample with its covariates."""

    @cached_property
    def support(self) -> Support:
        """The kinds of people that are here."""
        numeric = {name: values for name, values in self.inputs.items() if name not in self.levels}
        terms = [INTERCEPT, *self.terms([(Atom(name),) for name in self.inputs], top=False)]
        x = self.matrix.columns(terms)
        whitener = np.linalg.inv(np.linalg.qr(x * np.sqrt(self.design.counts)[:, None], mode="r")).T
        largest = np.square(x @ whitener.T).sum(axis=1).max()
        return Support(
            ranges={name: rounded_span(values) for name, values in numeric.items()},
            levels=self.levels,
            terms=terms,
            whitener=(whitener / np.sqrt(largest)).tolist(),
        )
