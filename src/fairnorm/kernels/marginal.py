"""The marginal likelihood of a graded model, and its maximization.

The model is a list of cells with five slots each: first the category rows (lower bound, upper
bound, shift, slope, specific slope), then the populations (mean, variance). A slot is a sum of
entries of one vector of values, some of them free.

The gradient comes from expected counts. The information of the complete data preconditions
BFGS; it is corrected for moving and stretching each factor, as in parameter-expanded EM, because
those are the directions in which EM crawls.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fairnorm.kernels import expectation, graded, ordinal, posterior
from fairnorm.kernels.arrays import Floats, Ints, chunks, totals
from fairnorm.kernels.graded import LOWER, SHIFT, SLOPE, SPECIFIC, UPPER, Answers, Grid, Rows
from fairnorm.kernels.newton import Optimum, Point, Solver, maximize, solver
from fairnorm.kernels.quadrature import normal_weights

MEAN, VARIANCE = range(2)
STEEPEST = 15.0
"""A slope beyond this is on its way to infinity."""
_REACH = 6.5


class Structure(NamedTuple):
    """How the free parameters make up the cells."""

    rows: Rows
    values: Floats
    free: Ints
    """For each value, the number of its parameter, or -1 if it is fixed."""
    sources: Ints
    """Cells by slots by terms: the values that add up to each slot."""

    def filled(self, x: Floats) -> Floats:
        """The values, with the free ones taken from `x`."""
        return np.where(self.free < 0, self.values, x[self.free])


class _Tally(NamedTuple):
    """One block at one point: its rows, their curves at the nodes, and the expected counts."""

    rows: Ints
    coordinates: Floats
    fit: ordinal.Interval
    counts: Floats


@dataclass(frozen=True)
class Likelihood:
    """A model with its data: each person's answers, population cell and weight."""

    structure: Structure
    answers: Answers
    cell: Ints
    weights: Floats

    @cached_property
    def start(self) -> Floats:
        """The free parameters as the structure has them."""
        free, values = self.structure.free, self.structure.values
        x = np.empty(free.max() + 1)
        x[free[free >= 0]] = values[free >= 0]
        return x

    @cached_property
    def _parameter(self) -> Ints:
        """`sources` as parameter numbers, with one spare number for all that is fixed."""
        free = self.structure.free
        return np.where(free < 0, len(self.start), free)[self.structure.sources]

    @cached_property
    def _patterns(self) -> graded.Patterns:
        """The patterns, with each person's population as one more, padded to whole lanes."""
        bundle = min(len(self.answers) // 30, 256)
        blocks, found = graded.find_patterns(self.answers, self.structure.rows, bundle)
        width = found.shape[1] + 1
        ones = sum(len(block.patterns) for block in blocks)
        index = np.full((len(found), width + -width % expectation.LANES), ones, dtype=np.int32)
        index[:, 0], index[:, 1:width] = ones + 1 + self.cell, found
        return graded.Patterns(blocks, index)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """The category curves and the populations at `x`."""
        cells = self.structure.filled(x)[self.structure.sources].sum(axis=2)
        split = len(self.structure.rows.block)
        return cells[:split], cells[split:, :2]

    def grid(self, x: Floats, widen: float = 1.0) -> Grid:
        """The grid that the model needs at `x`, with its spacing multiplied by `widen`."""
        curves, priors = self.cells(x)
        mean, sd = priors[:, MEAN], np.sqrt(priors[:, VARIANCE])
        steps = graded.safe_steps(curves, self.structure.rows, sd.min())
        low, high = (mean - _REACH * sd).min(), (mean + _REACH * sd).max()
        return graded.make_grid([widen * step for step in steps], low, high)

    def maximize(self) -> tuple[Optimum, Grid]:
        """Climb on a coarse grid first, and then on one that is fine enough where it ends."""
        size = self.weights.sum()
        grid = self.grid(self.start, widen=1.7)
        best = maximize(
            partial(self.at, grid), self.start, tolerance=1e-4 * size, memory=30, limit=15
        )
        iterations = best.iterations
        for _ in range(12):
            grid = self.grid(best.x, widen=0.95)
            tolerance = 1e-12 * max(size, 100)
            best = maximize(
                partial(self.at, grid),
                best.x,
                tolerance=tolerance,
                memory=60,
                limit=150,
                hopeless=self.runs_off,
            )
            iterations += best.iterations
            settled = _covers(grid, self.grid(best.x))
            if (best.converged and settled) or self.runs_off(best.x):
                break
        return best._replace(iterations=iterations, converged=best.converged and settled), grid

    def runs_off(self, x: Floats) -> bool:
        """Whether a slope is heading for infinity or a variance for zero."""
        curves, priors = self.cells(x)
        return bool(np.abs(curves[:, SLOPE:]).max() > STEEPEST or priors[:, VARIANCE].min() < 2e-3)

    def at(self, grid: Grid, x: Floats) -> Point | None:
        """The log-likelihood and its gradient."""
        curves, priors = self.cells(x)
        if (
            (curves[:, LOWER] >= curves[:, UPPER]).any()
            or priors[:, VARIANCE].min() < 1e-3
            or np.abs(curves[:, SLOPE:]).max() > 2 * STEEPEST
        ):
            return None
        loglik, tallies, population = self._expect(curves, priors, grid)
        slots = np.zeros(self.structure.sources.shape[:2])
        for rows, coordinates, fit, counts in tallies:
            low, high = (counts * fit.d_lower) @ coordinates, (counts * fit.d_upper) @ coordinates
            slots[rows] = _slots(low, high)
        slots[len(curves) :, :2] = (population[..., None] * _prior_scores(priors, grid)).sum(axis=1)
        precondition = partial(self._precondition, curves, priors, tallies, population.sum(axis=1))
        return Point(loglik, self._collect(slots), precondition)

    def _expect(
        self, curves: Floats, priors: Floats, grid: Grid
    ) -> tuple[float, list[_Tally], Floats]:
        """The log-likelihood, and the expected counts of the blocks and of the populations."""
        blocks, index = self._patterns
        ends = np.cumsum([0] + [len(block.patterns) for block in blocks])
        folded = np.ones((ends[-1] + 1 + len(priors), len(grid.general)))
        folded[ends[-1] + 1 :] = normal_weights(grid.general, priors[:, :1], priors[:, 1:])
        parts = []
        for b, block in enumerate(blocks):
            fit, table = graded.on_grid(curves[block.rows], grid, b)
            inputs = table, block.patterns, normal_weights(grid.specific[b])
            expectation.fold(*inputs, folded[ends[b] : ends[b + 1]])
            parts.append((fit, inputs))
        counts = np.zeros_like(folded)
        loglik = expectation.expect(folded, index, self.weights, counts)
        ratio = counts / np.maximum(folded, 1e-290)
        tallies = []
        for b, (fit, inputs) in enumerate(parts):
            spread = np.zeros((len(fit.p) + 1, fit.p.shape[1]))
            expectation.unfold(*inputs, ratio[ends[b] : ends[b + 1]], spread)
            tallies.append(_Tally(blocks[b].rows, grid.coordinates(b), fit, spread[:-1]))
        return loglik, tallies, counts[ends[-1] + 1 :]

    def _collect(self, slots: Floats) -> Floats:
        """Add up a quantity for each slot into one for each parameter."""
        terms = self._parameter.shape[2]
        return totals(self._parameter.ravel(), np.repeat(slots, terms), len(self.start) + 1)[:-1]

    def _precondition(
        self, curves: Floats, priors: Floats, tallies: list[_Tally], sizes: Floats
    ) -> Solver:
        """Invert the information of the complete data, with the factors' own moves added."""
        cells = np.zeros((len(curves) + len(priors), 5, 5))
        for tally in tallies:
            cells[tally.rows] = _cell_information(tally)
        cells[len(curves) :, MEAN, MEAN] = sizes / priors[:, VARIANCE]
        cells[len(curves) :, VARIANCE, VARIANCE] = sizes / (2 * priors[:, VARIANCE] ** 2)
        size, parameter = len(self.start) + 1, self._parameter
        pairs = parameter[:, :, :, None, None] * size + parameter[:, None, None]
        entries = np.broadcast_to(cells[:, :, None, :, None], pairs.shape)
        matrix = totals(pairs.ravel(), entries.ravel(), size * size).reshape(size, size)
        solve = solver(matrix[:-1, :-1])

        moves, own = _invariant_moves(curves, priors, self.structure.rows.block)
        pushed = np.einsum("cij,mcj->mci", cells, moves)
        pulls = np.array([self._collect(push) for push in pushed]).T
        followed = solve(pulls)
        left = np.einsum("mci,nci->mn", moves, pushed) - pulls.T @ followed
        expand = solver(left + np.diag((own + 1e-6) * sizes.sum()))
        return lambda gradient: solve(gradient) + followed @ expand(gradient @ followed)

    def information(self, grid: Grid, x: Floats) -> Floats:
        """The observed information, by differencing the exact gradient."""
        step = 1e-6
        points = (self.at(grid, x + move) for move in step * np.eye(len(x) + 1, len(x)))
        gradients = np.array([x * np.nan if p is None else p.gradient for p in points])
        information = (gradients[-1] - gradients[:-1]) / step
        return (information + information.T) / 2

    def scores(self, grid: Grid, x: Floats) -> Floats:
        """Each person's weighted gradient."""
        curves, priors = self.cells(x)
        rows = self.structure.rows
        scores = np.zeros((len(self.answers), len(x) + 1))
        weights = np.empty((len(scores), len(grid.general)))
        for people, part in posterior.posteriors(
            curves, rows, grid, self.answers, priors, self.cell
        ):
            weights[people] = part * self.weights[people, None]
        population = np.zeros((len(scores), 5))
        population[:, :2] = np.einsum("iq,iqk->ik", weights, _prior_scores(priors, grid)[self.cell])
        everyone = np.arange(len(scores))
        parts = [(everyone, len(curves) + self.cell, population)]
        for who, cell, slots in (*parts, *self._answer_scores(curves, grid, weights)):
            np.add.at(scores, (who[:, None, None], self._parameter[cell]), slots[..., None])
        return scores[:, :-1]

    def _answer_scores(
        self, curves: Floats, grid: Grid, weights: Floats
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield people, the category rows that they chose, and the gradients of those slots."""
        rows = self.structure.rows
        for b, specific in enumerate(grid.specific):
            members = np.flatnonzero(rows.block == b)
            fit, table = graded.on_grid(curves[members], grid, b)
            chosen = self.answers[:, np.unique(rows.column[members])]
            chosen, at = graded.positions(members, len(curves))[chosen], grid.coordinates(b)
            for part in chunks(len(chosen), len(at) // 4):
                nodes = weights[part]
                if b:
                    joint = posterior.joint(table, chosen[part], specific)
                    share = nodes / np.maximum(joint.sum(axis=1), 1e-290)
                    nodes = (joint * share[:, None]).reshape(len(nodes), -1)
                for column in chosen[part].T:
                    given = np.flatnonzero(column < len(members))
                    low, high = ((nodes[given] * d[column[given]]) @ at for d in fit[1:3])
                    yield part.start + given, members[column[given]], _slots(low, high)


def _covers(grid: Grid, needed: Grid) -> bool:
    """Whether `grid` is as fine as `needed` and nearly as wide."""
    pairs = zip(
        [grid.general, *grid.specific[1:]], [needed.general, *needed.specific[1:]], strict=True
    )
    return all(
        has[1] - has[0] <= 1.05 * (wants[1] - wants[0])
        and has[0] <= wants[1] + 0.3
        and has[-1] >= wants[-2] - 0.3
        for has, wants in pairs
    )


def _slots(low: Floats, high: Floats) -> Floats:
    """Gradients of the five slots, from those of the two bounds times the coordinates."""
    return np.concatenate([low[:, :1], high[:, :1], -(low + high)], axis=1)


def _prior_scores(priors: Floats, grid: Grid) -> Floats:
    """Populations by nodes by (mean, variance): the gradient of the log density."""
    pull = (grid.general - priors[:, :1]) / priors[:, 1:]
    return np.stack([pull, (pull**2 - 1 / priors[:, 1:]) / 2], axis=2)


def _cell_information(tally: _Tally) -> Floats:
    """The complete-data information of each category row's five slots."""
    at = tally.coordinates
    products = (at[:, :, None] * at[:, None]).reshape(-1, 9)
    low, cross, high = (
        ((tally.counts * part) @ products).reshape(-1, 3, 3) for part in tally.fit.curvature()
    )
    cells = np.empty((len(low), 5, 5))
    cells[:, LOWER, LOWER], cells[:, UPPER, UPPER] = low[:, 0, 0], high[:, 0, 0]
    cells[:, LOWER, UPPER] = cells[:, UPPER, LOWER] = cross[:, 0, 0]
    cells[:, LOWER, SHIFT:] = cells[:, SHIFT:, LOWER] = -(low + cross)[:, 0]
    cells[:, UPPER, SHIFT:] = cells[:, SHIFT:, UPPER] = -(high + cross)[:, 0]
    cells[:, SHIFT:, SHIFT:] = low + 2 * cross + high
    return cells


def _invariant_moves(curves: Floats, priors: Floats, block: Ints) -> tuple[Floats, Floats]:
    """Moves of the slots that only re-express the factors, and so leave the likelihood alone.

    The general factor can shift and stretch. A specific one can also take in some of the general
    one; its distribution has no cell, so its information for each person is returned apart.
    """
    specifics, split = block.max(), len(curves)
    moves = np.zeros((2 + 3 * specifics, split + len(priors), 5))
    moves[0, :split, SHIFT], moves[0, split:, MEAN] = -curves[:, SLOPE], 1
    moves[1, :split, SLOPE], moves[1, split:, :2] = -curves[:, SLOPE], priors * [1, 2]
    for b in range(1, specifics + 1):
        for k, slot in enumerate((SHIFT, SLOPE, SPECIFIC)):
            moves[3 * b - 1 + k, :split, slot] = curves[:, SPECIFIC] * (block == b)
    return moves, np.array([0, 0] + [1, 1, 2] * specifics, dtype=float)
