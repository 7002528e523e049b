"""The distribution of the sum of the categories, by Lord and Wingersky's recursion.

The items of a specific factor are summed at its nodes first, and then integrated over it.
"""

from functools import reduce

import numpy as np

from fairnorm.kernels import graded
from fairnorm.kernels.arrays import Floats
from fairnorm.kernels.graded import Grid, Rows
from fairnorm.kernels.quadrature import normal_weights


def _add(left: Floats, right: Floats) -> Floats:
    """The distribution of a sum of two independent scores, which run along the first axis."""
    total = np.zeros(
        (len(left) + len(right) - 1, *np.broadcast_shapes(left.shape[1:], right.shape[1:]))
    )
    for score, probability in enumerate(right):
        total[score : score + len(left)] += left * probability
    return total


class SumScores:
    """Sums of items that have one form each."""

    def __init__(self, curves: Floats, rows: Rows, grid: Grid) -> None:
        self.grid, self.block = grid, rows.block[rows.starts]
        self.items = [
            graded.on_grid(rows.family, own, grid, block)[1][:-1]
            for own, block in zip(np.split(curves, rows.starts[1:]), self.block, strict=True)
        ]
        """Each item's categories by specific by general nodes."""
        blocks = np.unique(self.block).tolist()
        self._wholes = {b: self._integrated(self._within(b), b) for b in blocks}

    def _within(self, block: int, without: int = -1) -> Floats:
        inside = (self.items[j] for j in np.flatnonzero(self.block == block) if j != without)
        return reduce(_add, inside, np.ones((1, 1, 1)))

    def _integrated(self, table: Floats, block: int) -> Floats:
        return normal_weights(self.grid.specific[block]) @ table

    def likelihood(self) -> Floats:
        """Sums by general nodes."""
        return reduce(_add, self._wholes.values())

    def with_item(self, item: int, prior: Floats) -> Floats:
        """The probability of each sum together with each category of one item."""
        block = int(self.block[item])
        others = reduce(_add, (w for b, w in self._wholes.items() if b != block), prior[None])
        rest, own = self._within(block, item), self.items[item]
        found = np.zeros((len(others) + len(rest) + len(own) - 2, len(own)))
        for category, probability in enumerate(own):
            sums = _add(self._integrated(rest * probability, block), others).sum(axis=1)
            found[category : category + len(sums), category] = sums
        return found
