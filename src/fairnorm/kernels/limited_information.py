"""Cai and Monroe's C2: the fit of each item's categories and of each pair's mean product.

The moments are, in order: every category but the first of each item, and then the pairs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fairnorm.kernels import graded
from fairnorm.kernels.arrays import Floats, Ints
from fairnorm.kernels.families import categories
from fairnorm.kernels.graded import LOWER, SHIFT, SLOPE, SPECIFIC, UPPER, Grid, Rows
from fairnorm.kernels.quadrature import normal_weights


def implied(curves: Floats, rows: Rows, grid: Grid, prior: Floats) -> tuple[Floats, Floats]:
    """The probability of each row, and that of each two rows of different items."""
    given, shared = np.empty((len(curves), len(prior))), np.zeros((len(curves), len(curves)))
    for block in np.unique(rows.block):
        inside = np.flatnonzero(rows.block == block)
        table = graded.on_grid(rows.family, curves[inside], grid, block)[1][:-1]
        weights = normal_weights(grid.specific[block])
        given[inside] = weights @ table
        if block:
            apart = (table - given[inside, None]) * np.sqrt(weights[:, None] * prior)
            shared[np.ix_(inside, inside)] = np.tensordot(apart, apart, ((1, 2), (1, 2)))
    return given @ prior, (given * prior) @ given.T + shared


def by_items(rows: Rows, pairs: Floats, left: int = 0, right: int = 0) -> Floats:
    """Sum a table of rows by rows within items, times powers of the two categories."""
    weighted = pairs * rows.category[:, None] ** left * rows.category**right
    return np.add.reduceat(np.add.reduceat(weighted, rows.starts), rows.starts, axis=1)


def as_moments(rows: Rows, p: Floats, pairs: Floats) -> Floats:
    """The shares of rows and of pairs of rows, as the vector of moments."""
    products = by_items(rows, pairs, 1, 1)
    return np.concatenate([p[rows.category > 0], products[np.triu_indices(len(products), 1)]])


def covariance(curves: Floats, rows: Rows, grid: Grid, prior: Floats) -> Floats:
    """The covariance of one person's moments under the model."""
    general, specific, weights = _latent_points(rows, grid, prior)
    eta = (
        curves[:, SHIFT, None]
        + curves[:, SLOPE, None] * general
        + curves[:, SPECIFIC, None] * specific
    )
    p, score = categories(rows.family, curves[:, LOWER], curves[:, UPPER], eta).p, rows.category
    mean = np.add.reduceat(score[:, None] * p, rows.starts)
    variance = np.add.reduceat(score[:, None] ** 2 * p, rows.starts) - mean**2
    first, second = np.triu_indices(len(mean), 1)
    singles = int((score > 0).sum())
    given = np.concatenate([p[score > 0], mean[first] * mean[second]])
    given -= (given @ weights)[:, None]
    total = (given * weights) @ given.T
    # Given the factors, two moments covary only through an item that they share.
    pairs = singles + np.arange(len(first))
    total[pairs, pairs] += (variance[first] * variance[second]) @ weights
    for j in range(len(mean)):
        own = np.flatnonzero(rows.form[score > 0] == j)
        share, value = p[score > 0][own], score[score > 0][own, None]
        with_j = np.flatnonzero((first == j) | (second == j))
        partner = mean[first[with_j] + second[with_j] - j]
        cross = (share * (value - mean[j]) * weights) @ partner.T
        within = np.diag(share @ weights) - (share * weights) @ share.T
        at = np.concatenate([own, singles + with_j])
        total[np.ix_(at, at)] += np.block(
            [[within, cross], [cross.T, (partner * variance[j] * weights) @ partner.T]]
        )
    return total


def _latent_points(rows: Rows, grid: Grid, prior: Floats) -> tuple[Floats, Floats, Floats]:
    """Points for all factors at once: the general nodes, with a Latin hypercube of the rest."""
    if not rows.block.any():
        return grid.general, np.zeros(1), prior
    kept = prior > 1e-7
    strata = np.tile(ndtri((np.arange(128) + 0.5) / 128), (rows.block.max(), 1))
    points = np.random.default_rng(0).permuted(strata, axis=1).T
    points = np.linalg.qr(np.vstack([points, -points]))[0].T * 16  # exact means and covariances
    specific = np.tile(np.vstack([np.zeros(256), points]), kept.sum())[rows.block]
    return np.repeat(grid.general[kept], 256), specific, np.repeat(prior[kept], 256) / 256


class Stratum(NamedTuple):
    """People who share a model: their effective number, their moments, and the model's."""

    size: float
    observed: Floats
    expected: Callable[[Floats], Floats]
    covariance: Floats


def c2(strata: list[Stratum], x: Floats, estimated: Ints) -> tuple[float, int]:
    """The statistic and its degrees of freedom, allowing for the `estimated` parameters."""
    residuals, jacobians = [], []
    for size, observed, expected, spread in strata:
        scale = np.sqrt(np.diag(spread))
        values, vectors = np.linalg.eigh(spread / scale / scale[:, None])
        whiten = (vectors / scale[:, None])[:, values > 1e-12] / np.sqrt(
            values[values > 1e-12] / size
        )
        moves = 1e-4 * np.eye(len(x))[estimated]
        jacobians.append(
            np.array([expected(x + m) - expected(x - m) for m in moves]) @ whiten / 2e-4
        )
        residuals.append((observed - expected(x)) @ whiten)
    residual, jacobian = np.concatenate(residuals), np.hstack(jacobians).T
    lengths = np.linalg.norm(jacobian, axis=0)
    basis, singular, _ = np.linalg.svd(jacobian[:, lengths > 1e-6] / lengths[lengths > 1e-6], False)
    explained = residual @ basis[:, singular > 1e-6]
    return float(residual @ residual - explained @ explained), len(residual) - len(explained)
