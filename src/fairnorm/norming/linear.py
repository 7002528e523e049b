"""The two published methods: regression z scores, and 99 quantile regressions."""

from typing import NamedTuple

import numpy as np

from fairnorm.common.errors import Error
from fairnorm.data.terms import Term
from fairnorm.kernels.arrays import Floats
from fairnorm.norming.cohort import Cohort
from fairnorm.scoring.norm import TAUS, Norm, QuantileNorm, RegressionNorm


class NormFit(NamedTuple):
    """One score's norm, with its sample and the numbers that describe its fit."""

    norm: Norm
    cohort: Cohort
    statistics: dict[str, float]
    check_loss: Floats | None = None


def least_squares(x: Floats, y: Floats, weights: Floats) -> Floats:
    """The coefficients, from columns brought to one scale."""
    root, scale = np.sqrt(weights), np.abs(x).max(axis=0)
    return np.linalg.lstsq(x / scale * root[:, None], y * root)[0] / scale


def fit_regression(name: str, y: Floats, cohort: Cohort, terms: list[Term]) -> NormFit:
    """Weighted least squares."""
    x, weights = cohort.matrix.columns(terms), cohort.design.weights
    coefficients = least_squares(x, y, weights)
    residual = weights @ (y - x @ coefficients) ** 2
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    if residual < 1e-12 * total:
        raise Error(f"The covariates determine {name} exactly. Leave out the one that holds it.")
    norm = RegressionNorm(
        n=cohort.design.counts.sum(),
        support=cohort.support,
        terms=terms,
        coefficients=coefficients.tolist(),
        sigma=np.sqrt(residual / (weights.sum() - len(terms))),
    )
    return NormFit(norm, cohort, {"sigma": norm.sigma, "r_squared": float(1 - residual / total)})


def fit_quantile(name: str, y: Floats, cohort: Cohort, terms: list[Term]) -> NormFit:
    """The exact optimum at each of the 1st to the 99th percentiles."""
    from fairnorm.kernels.quantile import fit_quantiles

    path = fit_quantiles(cohort.matrix.columns(terms), y, cohort.design.weights, TAUS)
    if not path.converged:
        raise Error(f"The quantile regressions of {name} did not finish. Use fewer terms.")
    norm = QuantileNorm(
        n=cohort.design.counts.sum(),
        support=cohort.support,
        terms=terms,
        coefficients=path.coefficients.tolist(),
        tolerance=1e-7 * y.std(),
    )
    return NormFit(norm, cohort, {"check_loss": float(path.loss.sum())}, path.loss)
