"""An approximate inverse information for the marginal likelihood.

It starts from the information of the complete data, as EM does. EM crawls in the directions that
only move or stretch a factor, so those are corrected for, as in parameter-expanded EM.
"""

from typing import NamedTuple

import numpy as np

from fairnorm.kernels.arrays import Floats, Ints
from fairnorm.kernels.families import Categories
from fairnorm.kernels.graded import LOWER, SHIFT, SLOPE, SPECIFIC, UPPER
from fairnorm.kernels.newton import Solver, solver
from fairnorm.kernels.structure import Structure


class Tally(NamedTuple):
    """One block at one point: its rows, their categories at the nodes, and the expected counts."""

    rows: Ints
    coordinates: Floats
    fit: Categories
    counts: Floats


def precondition(structure: Structure, x: Floats, tallies: list[Tally], sizes: Floats) -> Solver:
    """Apply the approximate inverse at `x`; `sizes` counts the people of each population."""
    (curves, priors), jacobian = structure.cells(x), structure.jacobian(x)
    items = np.empty((len(curves), 5, 5))
    for tally in tallies:
        items[tally.rows] = _row_information(tally)
    populations = sizes[:, None] / np.c_[priors[:, 1], 2 * priors[:, 1] ** 2]
    solve = solver(structure.assemble(jacobian, items, populations))

    moves, shifts, own = _invariant_moves(curves, priors, structure.rows.block)
    pushed, shoved = np.einsum("cij,mcj->mci", items, moves), populations * shifts
    pulls = np.array(
        [structure.collect(jacobian, *pair) for pair in zip(pushed, shoved, strict=True)]
    ).T
    followed = solve(pulls)
    whole = np.einsum("mci,nci->mn", moves, pushed) + np.einsum("mgi,ngi->mn", shifts, shoved)
    expand = solver(whole - pulls.T @ followed + np.diag((own + 1e-6) * sizes.sum()))
    return lambda gradient: solve(gradient) + followed @ expand(gradient @ followed)


def _row_information(tally: Tally) -> Floats:
    """The complete-data information of each category row's five slots."""
    at = tally.coordinates
    products = (at[:, :, None] * at[:, None]).reshape(-1, 9)
    parts = tally.fit.curvature(tally.counts)
    low, cross, high = ((part @ products).reshape(-1, 3, 3) for part in parts)
    cells = np.empty((len(low), 5, 5))
    cells[:, LOWER, LOWER], cells[:, UPPER, UPPER] = low[:, 0, 0], high[:, 0, 0]
    cells[:, LOWER, UPPER] = cells[:, UPPER, LOWER] = cross[:, 0, 0]
    cells[:, LOWER, SHIFT:] = cells[:, SHIFT:, LOWER] = -(low + cross)[:, 0]
    cells[:, UPPER, SHIFT:] = cells[:, SHIFT:, UPPER] = -(high + cross)[:, 0]
    cells[:, SHIFT:, SHIFT:] = low + 2 * cross + high
    return cells


def _invariant_moves(curves: Floats, priors: Floats, block: Ints) -> tuple[Floats, Floats, Floats]:
    """Moves of the curves and populations that only re-express the factors.

    The general factor can shift and stretch. A specific one can also take in some of the general
    one; its distribution is fixed, so its information for each person is returned apart.
    """
    specifics = block.max()
    moves, shifts = (np.zeros((2 + 3 * specifics, *part.shape)) for part in (curves, priors))
    moves[0, :, SHIFT], shifts[0, :, 0] = -curves[:, SLOPE], 1
    moves[1, :, SLOPE], shifts[1] = -curves[:, SLOPE], priors * [1, 2]
    for b in range(1, specifics + 1):
        for k, slot in enumerate((SHIFT, SLOPE, SPECIFIC)):
            moves[3 * b - 1 + k, :, slot] = curves[:, SPECIFIC] * (block == b)
    return moves, shifts, np.array([0, 0] + [1, 1, 2] * specifics, dtype=float)
