"""An item response model as arrays: its category curves, their nodes, and people's answer patterns.

Each category of each item is one row. Answers are row numbers, with -1 for no answer. The items
of a specific factor form a block, which is integrated over that factor alone and then acts as
one large item; so no integral has more than two dimensions (Gibbons and Hedeker's reduction).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairnorm.kernels import quadrature
from fairnorm.kernels.arrays import Floats, Ints, distinct_rows
from fairnorm.kernels.families import SHARPNESS, Categories, Family, categories

_PROBES = np.linspace(-4, 4, 17)
Answers = NDArray[np.int32]
LOWER, UPPER, SHIFT, SLOPE, SPECIFIC = range(5)


@dataclass(frozen=True)
class Rows:
    """For each category row: its data column, its form of that item, and its block."""

    column: Ints
    form: Ints
    block: Ints
    """0 for items that load on the general factor only."""
    family: Family

    @cached_property
    def starts(self) -> Ints:
        """The first row of each form."""
        return np.flatnonzero(np.diff(self.form, prepend=-1))

    @cached_property
    def category(self) -> Ints:
        """Each row's place in its form, from 0."""
        return np.arange(len(self.form)) - self.starts[self.form]

    def of_forms(self, forms: Ints) -> tuple[Ints, "Rows"]:
        """The rows of some forms, one to a column: where they are, and their own description."""
        kept = np.flatnonzero(np.isin(self.form, forms))
        number = np.unique(self.form[kept], return_inverse=True)[1]
        return kept, Rows(number, number, self.block[kept], self.family)


class Grid(NamedTuple):
    """Nodes of the general factor, and of each block's specific factor."""

    general: Floats
    specific: list[Floats]

    def coordinates(self, block: int) -> Floats:
        """What multiplies the shift and the two slopes, at each node of a block."""
        at = np.ones((len(self.specific[block]), len(self.general), 3))
        at[..., 1], at[..., 2] = self.general, self.specific[block][:, None]
        return at.reshape(-1, 3)

    def covers(self, needed: "Grid") -> bool:
        """Whether this grid is as fine as `needed` and nearly as wide."""
        pairs = zip(
            [self.general, *self.specific[1:]], [needed.general, *needed.specific[1:]], strict=True
        )
        return all(
            has[1] - has[0] <= 1.05 * (wants[1] - wants[0])
            and has[0] <= wants[1] + 0.3
            and has[-1] >= wants[-2] - 0.3
            for has, wants in pairs
        )


def safe_steps(curves: Floats, rows: Rows, sd: float = 1.0) -> list[float]:
    """The widest safe spacing for the general factor, and then for each specific one."""
    slopes = curves[:, SLOPE:]
    middle = curves[rows.starts + (np.bincount(rows.form) - 1) // 2, UPPER][rows.form]
    eta = middle[:, None] + np.hypot(*slopes.T)[:, None] * _PROBES
    fit = categories(rows.family, curves[:, LOWER], curves[:, UPPER], eta)
    peaks = np.add.reduceat(fit.p * fit.rise**2, rows.starts).max(axis=1)
    steepness = np.abs(slopes) * SHARPNESS[rows.family]
    information = np.zeros((rows.column.max() + 1, 2))
    np.maximum.at(information, rows.column, peaks[rows.form, None] * slopes**2)
    steps = [quadrature.spacing(information[:, 0].sum(), steepness[:, 0].max(), sd)]
    for block in range(1, rows.block.max() + 1):
        inside = rows.block == block
        total = information[np.unique(rows.column[inside]), 1].sum()
        steps.append(quadrature.spacing(total, steepness[inside, 1].max()))
    return steps


def make_grid(steps: list[float], low: float, high: float) -> Grid:
    """The grid with these spacings; the general factor runs from `low` to `high`."""
    specific = [quadrature.nodes(-6, 6, step) for step in steps[1:]]
    return Grid(quadrature.nodes(low, high, steps[0]), [np.zeros(1), *specific])


def on_grid(family: Family, curves: Floats, grid: Grid, block: int) -> tuple[Categories, Floats]:
    """A block's categories at its nodes, and their table: rows by specific by general nodes.

    The table ends with a row of ones, which -1 selects for a missing answer.
    """
    eta = curves[:, SHIFT:] @ grid.coordinates(block).T
    fit = categories(family, curves[:, LOWER], curves[:, UPPER], eta)
    table = np.ones((len(curves) + 1, eta.shape[1]))
    table[:-1] = fit.p
    return fit, table.reshape(len(table), -1, len(grid.general))


class Block(NamedTuple):
    """A block's category rows, and patterns of them: each a row of positions within `rows`."""

    rows: Ints
    patterns: Answers


class Patterns(NamedTuple):
    """People's answers as a few patterns each; `chosen` counts through the blocks' patterns."""

    blocks: list[Block]
    chosen: Answers


def positions(members: Ints, total: int) -> Answers:
    """A look-up from row numbers, and from -1, to positions among `members`."""
    position = np.full(total + 1, len(members), dtype=np.int32)
    position[members] = np.arange(len(members))
    return position


def find_patterns(answers: Answers, rows: Rows, bundle: int) -> Patterns:
    """Pool the work that people share.

    A specific factor's items give one pattern a person. The other items go in bundles of at most
    `bundle` combinations, so that one look-up serves several items.
    """
    blocks, index, offset = [], [], 0
    for block in range(rows.block.max() + 1):
        members = np.flatnonzero(rows.block == block)
        if block:
            inside = answers[:, np.unique(rows.column[members])]
            first, which = distinct_rows(inside)
            found, patterns = [which.astype(np.int32)], inside[first]
        else:
            found, patterns = _bundles(answers, rows.column, members, bundle)
        blocks.append(Block(members, positions(members, len(rows.block))[patterns]))
        index += [offset + which for which in found]
        offset += len(patterns)
    return Patterns(blocks, np.array(index, dtype=np.int32).T)


def _bundles(
    answers: Answers, column: Ints, members: Ints, most: int
) -> tuple[list[Answers], Answers]:
    """Number every combination of answers within each bundle of columns."""
    columns, starts, counts = np.unique(column[members], return_index=True, return_counts=True)
    radix = int(counts.max(initial=1)) + 1
    width = max(1, int(np.log(max(most, 1)) / np.log(radix)))
    found, patterns, offset = [], [np.empty((0, width), dtype=np.int32)], 0
    for at in range(0, len(columns), width):
        inside = slice(at, at + width)
        first, sizes = members[starts[inside]].astype(np.int32), counts[inside] + 1
        code = np.zeros(len(answers), dtype=np.int32)
        for j, start, size in zip(columns[inside], first, sizes.tolist(), strict=True):
            code = code * size + np.maximum(answers[:, j] - (start - 1), 0)
        digits = np.indices(sizes.tolist()).reshape(len(sizes), -1).T
        patterns.append(np.full((len(digits), width), -1, dtype=np.int32))
        patterns[-1][:, : len(sizes)] = np.where(digits > 0, digits + first - 1, -1)
        found.append(code + offset)
        offset += len(digits)
    return found, np.concatenate(patterns)
