"""Scores that maximize something: the posterior (MAP), the likelihood (ML), or Warm's WLE.

Each person's log-likelihood is smooth, so a polynomial through the seven nodes around its peak
locates the peak to about six digits. That serves any family, and any number of specific factors.
"""

from functools import reduce
from typing import Literal

import numpy as np
from numpy.polynomial import polynomial

from fairnorm.kernels import graded, posterior
from fairnorm.kernels.arrays import Floats
from fairnorm.kernels.graded import SLOPE, Answers, Grid, Rows

_WINDOW = np.arange(-3, 4)
_INTERPOLATE = np.linalg.inv(np.vander(_WINDOW, increasing=True))


def modes(
    method: Literal["map", "ml", "wle"],
    curves: Floats,
    rows: Rows,
    grid: Grid,
    answers: Answers,
    priors: Floats,
) -> tuple[Floats, Floats]:
    """The scores and their errors; NaN where the maximum lies beyond the grid."""
    nodes, step = grid.general, grid.general[1] - grid.general[0]
    theta, se = np.empty((2, len(answers)))
    warm = _warm_tables(curves, rows, grid) if method == "wle" else None
    for people, height in posterior.log_likelihoods(curves, rows, grid, answers):
        pull = information = np.zeros_like(height)
        if method == "map":
            height += posterior.log_prior(nodes, priors, people)
        elif warm is not None:
            information, skew = reduce(np.add, (warm[:, c] for c in answers[people].T)) + 1e-300
            pull = step * skew / (2 * information)
        whole = height + np.cumsum(pull, axis=1) - pull / 2
        peak = np.clip(whole.argmax(axis=1), 3, len(nodes) - 4)
        height_fit, pull_fit, information_fit = (
            np.einsum(
                "kj,ij->ki", _INTERPOLATE, np.take_along_axis(part, peak[:, None] + _WINDOW, 1)
            )
            for part in (height, pull, information)
        )
        slope = pull_fit
        slope[:-1] += polynomial.polyder(height_fit)
        offset = np.zeros(len(peak))
        for _ in range(8):
            bend = np.maximum(-polynomial.polyval(offset, polynomial.polyder(slope), False), 1e-300)
            offset = np.clip(offset + polynomial.polyval(offset, slope, False) / bend, -1.5, 1.5)
        precision = (
            bend / step**2 if warm is None else polynomial.polyval(offset, information_fit, False)
        )
        finite = whole.max(axis=1) - whole[:, [0, -1]].max(axis=1) > 1e-7
        theta[people] = np.where(finite, nodes[peak] + step * offset, np.nan)
        se[people] = np.where(finite, precision, np.nan) ** -0.5
    return theta, se


def _warm_tables(curves: Floats, rows: Rows, grid: Grid) -> Floats:
    """For the item of each row, the sums of P'^2 / P and of P' P'' / P; a last row of zeros."""
    fit, slope = graded.on_grid(rows.family, curves, grid, 0)[0], curves[:, SLOPE, None]
    shares = fit.p * fit.rise * [slope**2 * fit.rise, slope**3 * (fit.rise**2 - fit.bend)]
    sums = np.add.reduceat(shares, rows.starts, axis=1)[:, rows.form]
    return np.pad(sums, [(0, 0), (0, 1), (0, 0)])
