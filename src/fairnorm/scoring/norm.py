"""Fitted norms: from a score and covariates to a percentile, and back.

Scores are taken with their sign reversed where lower is better, so that more is always better.
"""

from abc import abstractmethod
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fairnorm.common.schema import Schema
from fairnorm.data.terms import Matrix, Term
from fairnorm.kernels.arrays import Floats, chunks

TAUS = np.arange(1, 100) / 100


class Standing(NamedTuple):
    """The shares of like people who do worse, and who do no better."""

    worse: Floats
    no_better: Floats
    z: Floats | None = None
    """The z score, if it is not simply that of the percentile."""


def normal_cdf(z: Floats) -> Floats:
    """Φ."""
    from scipy.special import ndtr

    return ndtr(z)


def normal_score(share: Floats | float) -> Floats:
    """The inverse of Φ, kept finite."""
    from scipy.special import ndtri

    return ndtri(np.clip(share, 1e-15, 1 - 1e-15))


class Support(Schema):
    """The kinds of people that a norm sample held.

    Attributes:
        ranges: The lowest and highest value of each numeric covariate.
        levels: The positions of the levels that each categorical covariate had, commonest first.
        terms: The main effects.
        whitener: Rows whose products with the terms, squared and summed, give a person's leverage
            as a multiple of the sample's largest.
    """

    ranges: dict[str, tuple[float, float]]
    levels: dict[str, list[int]]
    terms: list[Term]
    whitener: list[list[float]]

    def typical(self) -> dict[str, Floats]:
        """One person in the middle of each range, at the commonest levels."""
        middle = {name: np.array([sum(span) / 2]) for name, span in self.ranges.items()}
        return middle | {name: np.array(held[:1], float) for name, held in self.levels.items()}

    def leverage(self, people: Matrix) -> Floats:
        """Each person's leverage, as a multiple of the sample's largest."""
        return np.square(people.columns(self.terms) @ np.transpose(self.whitener)).sum(axis=1)


class _Norm(Schema):
    """What every method has: the size of its sample, its support and the terms of its mean."""

    n: float
    support: Support
    terms: list[Term]

    @abstractmethod
    def standing(self, scores: Floats, people: Matrix) -> Standing:
        """Where each score stands among people with the same covariates."""

    @abstractmethod
    def centile(self, share: float, people: Matrix) -> Floats:
        """The score under which this share of like people lie."""


class RegressionNorm(_Norm):
    """z = (score - predicted) / sigma, referred to the normal distribution."""

    method: Literal["regression"] = "regression"
    coefficients: list[float]
    sigma: float = Field(gt=0)

    def standing(self, scores: Floats, people: Matrix) -> Standing:
        z = (scores - people.combine(self.terms, self.coefficients)) / self.sigma
        share = normal_cdf(z)
        return Standing(share, share, z)

    def centile(self, share: float, people: Matrix) -> Floats:
        return people.combine(self.terms, self.coefficients) + self.sigma * normal_score(share)


class QuantileNorm(_Norm):
    """99 quantile regressions. A score above k of them lies between k% and (k + 1)%."""

    method: Literal["quantile"] = "quantile"
    coefficients: list[list[float]] = Field(min_length=len(TAUS), max_length=len(TAUS))
    tolerance: float
    """How near to a score a prediction must be to tie with it."""

    def standing(self, scores: Floats, people: Matrix) -> Standing:
        x, coefficients = people.columns(self.terms), np.array(self.coefficients)
        usable = np.isfinite(scores) & np.isfinite(x).all(axis=1)
        x[~usable] = 0
        under, over = np.empty((2, len(scores)))
        for rows in chunks(len(scores), len(TAUS) // 4):
            predicted = coefficients @ x[rows].T
            under[rows] = (predicted < scores[rows] - self.tolerance).sum(axis=0, dtype=np.int8)
            over[rows] = (predicted > scores[rows] + self.tolerance).sum(axis=0, dtype=np.int8)
        under[~usable] = over[~usable] = np.nan
        return Standing(under / 100, (100 - over) / 100)

    def centile(self, share: float, people: Matrix) -> Floats:
        ordered = np.sort(people.columns(self.terms) @ np.transpose(self.coefficients), axis=1)
        return ordered[:, np.abs(TAUS - share).argmin()]


class Curve(Schema):
    """A rising line through points, which runs straight on beyond them."""

    x: list[float] = Field(min_length=2)
    y: list[float] = Field(min_length=2)

    def at(self, values: Floats) -> Floats:
        """The curve's height at each value."""
        x, y = self.x, self.y
        under = np.minimum(values - x[0], 0) * ((y[1] - y[0]) / (x[1] - x[0]))
        over = np.maximum(values - x[-1], 0) * ((y[-1] - y[-2]) / (x[-1] - x[-2]))
        return np.interp(values, x, y) + under + over

    def inverse(self, heights: Floats) -> Floats:
        """The value at which the curve has each height."""
        return Curve(x=self.y, y=self.x).at(heights)


class Grain(Schema):
    """The interval that a recorded score stands for.

    Attributes:
        ladder: For a score with few values, their ranks, on which the intervals are then laid.
        step: The width of an interval.
        floor: A score that also stands for everything worse.
        ceiling: A score that also stands for everything better.
    """

    ladder: Curve | None = None
    step: float = Field(gt=0)
    floor: float | None = None
    ceiling: float | None = None

    def interval(self, scores: Floats) -> tuple[Floats, Floats]:
        """The lower and upper edge of each score; infinite at the floor and the ceiling."""
        middle = self.ladder.at(scores) if self.ladder else scores
        lower, upper = middle - self.step / 2, middle + self.step / 2
        if self.floor is not None:
            lower[scores <= self.floor] = -np.inf
        if self.ceiling is not None:
            upper[scores >= self.ceiling] = np.inf
        return lower, upper


class ProbitNorm(_Norm):
    """P(score <= y) = Φ((h(y) - mean) / exp(spread)), with h rising."""

    method: Literal["probit"] = "probit"
    coefficients: list[float]
    spread_terms: list[Term]
    spread_coefficients: list[float]
    grain: Grain
    h: Curve

    def _moments(self, people: Matrix) -> tuple[Floats, Floats]:
        spread = people.combine(self.spread_terms, self.spread_coefficients)
        return people.combine(self.terms, self.coefficients), np.exp(np.clip(spread, -50, 50))

    def standing(self, scores: Floats, people: Matrix) -> Standing:
        mean, sd = self._moments(people)
        mean[np.isinf(mean)] = np.nan
        lower, upper = ((self.h.at(edge) - mean) / sd for edge in self.grain.interval(scores))
        return Standing(normal_cdf(lower), normal_cdf(upper))

    def centile(self, share: float, people: Matrix) -> Floats:
        mean, sd = self._moments(people)
        scores, grain = self.h.inverse(mean + sd * normal_score(share)), self.grain
        scores = grain.ladder.inverse(scores) if grain.ladder else scores
        return np.clip(scores, grain.floor, grain.ceiling)


Norm = Annotated[RegressionNorm | QuantileNorm | ProbitNorm, Field(discriminator="method")]
