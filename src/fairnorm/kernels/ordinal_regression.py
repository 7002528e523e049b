"""Weighted proportional-odds regression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fairnorm.kernels import ordinal
from fairnorm.kernels.arrays import Floats, Ints, totals
from fairnorm.kernels.newton import Point, maximize, solver


@dataclass(frozen=True)
class OrdinalFit:
    """logit P(Y >= k) = x @ coefficients - thresholds[k - 1]."""

    thresholds: Floats
    coefficients: Floats
    loglik: float
    converged: bool
    information: Floats
    scores: Floats
    """Each row's weighted gradient, thresholds first."""

    def expected(self, x: Floats) -> Floats:
        """The expected category of each row."""
        return expit((x @ self.coefficients)[:, None] - self.thresholds).sum(axis=1)


def fit_ordinal(y: Ints, x: Floats, weights: Floats, start: OrdinalFit | None = None) -> OrdinalFit:
    """Regress categories 0, 1, ..., all observed, on `x`.

    `start` is the fit to the first columns of `x`, so the likelihood can only rise from it.
    """
    cuts = int(y.max())
    indicator = np.eye(cuts + 2)[:, 1:-1]
    lower, upper = np.hstack([indicator[y], -x]), np.hstack([indicator[y + 1], -x])

    def at(parameters: Floats) -> ordinal.Interval:
        bounds = np.concatenate([[-np.inf], parameters[:cuts], [np.inf]])
        return ordinal.logit(bounds[y], bounds[y + 1], x @ parameters[cuts:])

    def objective(parameters: Floats) -> Point | None:
        if (np.diff(parameters[:cuts]) <= 0).any():
            return None
        fit = at(parameters)
        return Point(
            float(weights @ np.log(fit.p)),
            ordinal.gradient(fit, lower, upper, weights),
            lambda: solver(ordinal.information(fit, lower, upper, weights)),
        )

    first = np.zeros(cuts + x.shape[1])
    if start is None:
        first[:cuts] = marginal_thresholds(totals(y, weights))
    else:
        known = np.concatenate([start.thresholds, start.coefficients])
        first[: len(known)] = known
    best = maximize(objective, first, tolerance=1e-11)
    fit = at(best.x)
    return OrdinalFit(
        best.x[:cuts],
        best.x[cuts:],
        best.value,
        best.converged,
        ordinal.information(fit, lower, upper, weights),
        weights[:, None] * ordinal.row_scores(fit, lower, upper),
    )


def marginal_thresholds(counts: Floats) -> Floats:
    """The thresholds that reproduce category counts when nothing else is known."""
    below = np.cumsum(counts)[:-1]
    return np.log(below / (counts.sum() - below))
