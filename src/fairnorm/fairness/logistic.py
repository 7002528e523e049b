"""The ordinal-logistic test of one item for bias.

Three nested models explain the item: ability; ability and group; and their interaction too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairnorm.data.design import Design
from fairnorm.kernels.arrays import Floats, Ints, totals, weighted_sd
from fairnorm.kernels.ordinal_regression import OrdinalFit, fit_ordinal
from fairnorm.kernels.sandwich import Test, chi_square, wald


class Effect(NamedTuple):
    """Means over a focal group, in item SDs.

    Attributes:
        size: The absolute gap from the reference group's expected score at the same ability.
        signed: That gap with its sign.
        rise: What one unit of ability adds to the expected score.
    """

    size: float
    signed: float
    rise: float


@dataclass(frozen=True)
class Comparison:
    """An item's answers in a reference group (0) and in focal groups (1, 2, ...).

    Attributes:
        y: Categories from 0, all observed.
        matching: Ability, and then any terms for bias that is already allowed for.
    """

    y: Ints
    matching: Floats
    group: Ints
    design: Design

    @cached_property
    def _focal(self) -> int:
        return int(self.group.max())

    @cached_property
    def _x(self) -> Floats:
        dummies = self.group[:, None] == np.arange(1, self._focal + 1)
        return np.hstack([self.matching, dummies, dummies * self.matching[:, :1]])

    @cached_property
    def ability_only(self) -> OrdinalFit:
        return fit_ordinal(self.y, self.matching, self.design.weights)

    @cached_property
    def with_group(self) -> OrdinalFit:
        x = self._x[:, : -self._focal]
        return fit_ordinal(self.y, x, self.design.weights, self.ability_only)

    @cached_property
    def with_interaction(self) -> OrdinalFit:
        return fit_ordinal(self.y, self._x, self.design.weights, self.with_group)

    def _test(self, smaller: OrdinalFit, larger: OrdinalFit) -> Test:
        """A likelihood ratio, or a Wald test where the design makes that ratio invalid."""
        df = len(larger.coefficients) - len(smaller.coefficients)
        if not self.design.is_complex:
            return chi_square(2 * (larger.loglik - smaller.loglik), df)
        covariance = self.design.covariance(larger.information, larger.scores)
        return wald(larger.coefficients[-df:], covariance[-df:, -df:], self.design.df)

    def effects(self) -> list[Effect]:
        """What it does to the expected score to be in each focal group."""
        as_reference = self._x.copy()
        as_reference[:, -2 * self._focal :] = 0
        fit, weights = self.with_interaction, self.design.weights
        expected = fit.expected(as_reference)
        gap = fit.expected(self._x) - expected
        as_reference[:, 0] += 1e-4
        rise = (fit.expected(as_reference) - expected) / 1e-4
        sums = np.array([totals(self.group, weights * v) for v in (np.abs(gap), gap, rise)])
        means = sums / totals(self.group, weights) / weighted_sd(self.y * 1.0, weights)
        return [Effect(*column) for column in means.T[1:].tolist()]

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
