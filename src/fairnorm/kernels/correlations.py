"""Explained variance from a covariance matrix, and tests between dependent correlations."""

import numpy as np
from scipy.special import stdtr

from fairnorm.kernels.arrays import Floats


def covariance(columns: Floats, weights: Floats) -> Floats:
    """The weighted covariance matrix."""
    centred = columns - weights @ columns / weights.sum()
    return (centred * weights[:, None]).T @ centred / weights.sum()


def residual(covariances: Floats, given: list[int]) -> Floats:
    """The covariances that are left after regressing every column on the `given` ones."""
    rows = covariances[..., given, :]
    inverse = np.linalg.pinv(rows[..., given], 1e-10, hermitian=True)
    return covariances - rows.swapaxes(-1, -2) @ inverse @ rows


def r_squared(covariances: Floats, given: list[int], outcomes: list[int]) -> Floats:
    """The share of each outcome's variance that the `given` columns explain."""
    left = residual(covariances, given) if given else covariances
    return 1 - left[..., outcomes, outcomes] / covariances[..., outcomes, outcomes]


def compare(r12: float, r13: float, r23: float, n: float) -> dict[str, float]:
    """Williams's and Hotelling's tests that variables 2 and 3 correlate equally with variable 1."""
    determinant = 1 - r12**2 - r13**2 - r23**2 + 2 * r12 * r13 * r23
    hotelling = 2 * determinant / (n - 3) if determinant > 1e-12 else np.nan
    williams = hotelling + ((r12 + r13) / 2) ** 2 * (1 - r23) ** 3 / (n - 1)
    found: dict[str, float] = {}
    for name, variance in (("williams", williams), ("hotelling", hotelling)):
        t = (r12 - r13) * np.sqrt((1 + r23) / variance)
        found |= {f"t_{name}": float(t), f"p_{name}": float(2 * stdtr(n - 3, -abs(t)))}
    return found
