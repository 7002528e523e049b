"""The ordinal-logistic test of one item for bias.

Three nested models explain the item: ability; ability and group; and their interaction too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairnorm.data.design import Design
from fairnorm.kernels.arrays import Floats, Ints, weighted_sd
from fairnorm.kernels.ordinal_regression import OrdinalFit, fit_ordinal
from fairnorm.kernels.sandwich import Test, chi_square, wald


class Effect(NamedTuple):
    """Means over a focal group.

    Attributes:
        size: The absolute gap from the reference's expected score at equal ability, in item SDs.
        signed: That gap with its sign.
        points: The signed gap in the test's own points; an advantage is positive.
        rise: What one unit of ability adds to the expected score, in item SDs.
    """

    size: float
    signed: float
    points: float
    rise: float = np.nan


@dataclass(frozen=True)
class Comparison:
    """An item's answers, to be explained by ability and a covariate.

    Attributes:
        y: Categories from 0, all observed.
        matching: Ability, and then any terms for bias that is already allowed for.
        focal: A boolean column for each focal group, or one column of z scores.
        start: The ability-only model's thresholds and slope, roughly.
    """

    y: Ints
    matching: Floats
    focal: Floats
    design: Design
    start: Floats | None = None

    def _terms(self, focal: Floats) -> Floats:
        return np.hstack([self.matching, focal, focal * self.matching[:, :1]])

    @cached_property
    def ability_only(self) -> OrdinalFit:
        return fit_ordinal(self.y, self.matching, self.design.weights, self.start)

    @cached_property
    def with_group(self) -> OrdinalFit:
        x = np.hstack([self.matching, self.focal])
        return fit_ordinal(self.y, x, self.design.weights, self.ability_only.parameters)

    @cached_property
    def with_interaction(self) -> OrdinalFit:
        return fit_ordinal(
            self.y, self._terms(self.focal), self.design.weights, self.with_group.parameters
        )

    def _test(self, smaller: OrdinalFit, larger: OrdinalFit) -> Test:
        """A likelihood ratio, or a Wald test where the design makes that ratio invalid."""
        df = len(larger.coefficients) - len(smaller.coefficients)
        if not self.design.is_complex:
            return chi_square(2 * (larger.loglik - smaller.loglik), df)
        covariance = self.design.covariance(*larger.derivatives())
        return wald(larger.coefficients[-df:], covariance[-df:, -df:], self.design.df)

    def effects(self, worth: Floats) -> list[Effect]:
        """What each focal group expects less the reference, given each category's raw `worth`.

        For z scores, it is one SD above the mean against one below.
        """
        fit, weights, groups = self.with_interaction, self.design.weights, self.focal.dtype == bool
        ones = np.ones(self.focal.shape)
        own, base = (self._terms(f) for f in ((self.focal, 0 * ones) if groups else (ones, -ones)))
        reached = fit.reached(base)
        gaps = fit.reached(own) - reached
        gap, rise = gaps.sum(axis=1), (reached * (1 - reached)).sum(axis=1) * fit.coefficients[0]
        members = weights[:, None] * (self.focal if groups else ones)
        sd = weighted_sd(self.y * 1.0, weights)
        means = np.array([np.abs(gap) / sd, gap / sd, gaps @ np.diff(worth), rise / sd]) @ members
        return [Effect(*column) for column in (means / members.sum(axis=0)).T.tolist()]

    def summary(self) -> dict[str, float]:
        """The overall test, its uniform and non-uniform parts, and two published effect sizes."""
        first, second, third = self.ability_only, self.with_group, self.with_interaction
        uniform, nonuniform = self._test(first, second), self._test(second, third)
        counts = np.bincount(self.y, self.design.weights)
        return self._test(first, third)._asdict() | {
            "chisq_uniform": uniform.chisq,
            "p_uniform": uniform.p,
            "chisq_nonuniform": nonuniform.chisq,
            "p_nonuniform": nonuniform.p,
            "beta_change": abs(second.coefficients[0] / first.coefficients[0] - 1),
            "mcfadden_change": (first.loglik - third.loglik)
            / (counts @ np.log(counts / counts.sum())),
        }
