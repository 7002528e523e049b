"""Each person's posterior under a graded model. Plain numpy, so that scoring starts at once.

No step mixes people, so a person's numbers are the same to the last bit alone or in any batch.
"""

from collections.abc import Iterator

import numpy as np

from fairnorm.kernels import graded
from fairnorm.kernels.arrays import Floats, Ints, chunks
from fairnorm.kernels.graded import Answers, Grid, Rows
from fairnorm.kernels.quadrature import normal_weights

_BATCH = 50_000


def joint(table: Floats, patterns: Answers, specific: Floats) -> Floats:
    """The probability of each pattern and specific node, at each general node."""
    product = table[patterns[:, 0]] * normal_weights(specific)[:, None]
    for column in patterns.T[1:]:
        product *= table[column]
    return product


def posteriors(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers, priors: Floats, cell: Ints
) -> Iterator[tuple[slice, Floats]]:
    """Yield slices of people with their weights on the general nodes.

    `priors` has a mean and a variance in each row, and `cell` picks each person's.
    """
    log_prior = -0.5 * (grid.general - priors[:, :1]) ** 2 / priors[:, 1:]
    tables = [
        graded.on_grid(curves[rows.block == block], grid, block)[1]
        for block in range(len(grid.specific))
    ]
    for batch in range(0, len(answers), _BATCH):
        blocks, index = graded.find_patterns(answers[batch : batch + _BATCH], rows, bundle=64)
        folded = [
            joint(table, block.patterns[part], specific).sum(axis=1)
            for table, block, specific in zip(tables, blocks, grid.specific, strict=True)
            for part in chunks(len(block.patterns), table[0].size)
        ]
        log_table = np.log(np.maximum(np.concatenate(folded), 1e-300))
        for part in chunks(len(index), 2 * len(grid.general)):
            people = slice(batch + part.start, batch + min(part.stop, len(index)))
            weights = log_prior.take(cell[people], axis=0)
            for column in index[part].T:
                weights += log_table.take(column, axis=0)
            weights -= weights.max(axis=1, keepdims=True)
            np.exp(weights, out=weights)
            weights /= weights.sum(axis=1, keepdims=True)
            yield people, weights


def eap(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers, priors: Floats, cell: Ints
) -> tuple[Floats, Floats]:
    """The posterior mean and SD of the general factor."""
    mean, square = np.empty((2, len(answers)))
    for people, weights in posteriors(curves, rows, grid, answers, priors, cell):
        weights *= grid.general
        mean[people] = weights.sum(axis=1)
        square[people] = (weights * grid.general).sum(axis=1)
    return mean, np.sqrt(np.maximum(square - mean**2, 0))
