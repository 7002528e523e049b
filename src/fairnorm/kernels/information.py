"""How much a graded model's items say about the general factor, and what they expect."""

import numpy as np

from fairnorm.kernels import graded, ordinal
from fairnorm.kernels.arrays import Floats, Ints
from fairnorm.kernels.graded import SLOPE, SPECIFIC, Grid, Rows
from fairnorm.kernels.quadrature import nodes, normal_weights

_SPECIFIC_NODES = nodes(-6, 6, 0.25)


def information(curves: Floats, rows: Rows, theta: Floats) -> tuple[Floats, Floats]:
    """The information of each item (items by `theta`) and of the whole test.

    An item on a specific factor is given as if it were alone, with that factor integrated out.
    In the total, a block counts for what is left after allowing for its factor: with I the
    block's information about both, I[g, g] - I[g, s]^2 / (I[s, s] + 1).
    """
    grid = Grid(theta, [np.zeros(1), _SPECIFIC_NODES])
    items, test = np.zeros((rows.column.max() + 1, len(theta))), np.zeros(len(theta))
    for block in np.unique(rows.block):
        inside = rows.block == block
        own, columns = curves[inside], rows.column[inside]
        fit, table = graded.on_grid(own, grid, int(block > 0))
        weights, shape = normal_weights(grid.specific[int(block > 0)]), table[:-1].shape
        rise = (fit.p * (fit.d_lower + fit.d_upper)).reshape(shape)
        np.add.at(
            items, columns, (own[:, SLOPE, None] * (weights @ rise)) ** 2 / (weights @ table[:-1])
        )
        shares = weights @ ordinal.fisher_information(fit).reshape(shape)
        general, specific = own[:, SLOPE], own[:, SPECIFIC]
        shared = (general * specific) @ shares
        test += general**2 @ shares - shared**2 / (specific**2 @ shares + 1)
    return items, test


def expected_scores(curves: Floats, values: Floats | Ints, theta: Floats) -> Floats:
    """One item's mean score at each `theta`, given what each of its categories is worth."""
    table = graded.on_grid(curves, Grid(theta, [_SPECIFIC_NODES]), 0)[1][:-1]
    return values @ (normal_weights(_SPECIFIC_NODES) @ table)
