"""Each person's posterior under an item response model. Plain numpy, so scoring starts at once.

No step mixes people, so a person's numbers are the same to the last bit alone or in any batch.
`priors` holds a mean and a variance: one row for everyone, or one for each person.
"""

from collections.abc import Iterator

import numpy as np

from fairnorm.kernels import graded
from fairnorm.kernels.arrays import Floats, Ints, chunks
from fairnorm.kernels.families import Categories
from fairnorm.kernels.graded import Answers, Grid, Rows
from fairnorm.kernels.quadrature import normal_weights

_BATCH = 50_000


def joint(table: Floats, patterns: Answers, specific: Floats) -> Floats:
    """The probability of each pattern and specific node, at each general node."""
    product = table[patterns[:, 0]] * normal_weights(specific)[:, None]
    for column in patterns.T[1:]:
        product *= table[column]
    return product


def blocks(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers
) -> Iterator[tuple[int, Ints, Categories, Floats, Answers]]:
    """Each block's number, rows, categories and table, and the answers as positions in it."""
    for b in np.unique(rows.block).tolist():
        members = np.flatnonzero(rows.block == b)
        chosen = graded.positions(members, len(curves))[answers[:, np.unique(rows.column[members])]]
        yield b, members, *graded.on_grid(rows.family, curves[members], grid, b), chosen


def on_block(table: Floats, chosen: Answers, specific: Floats, general: Floats) -> Floats:
    """Spread people's weights on the general nodes over all the nodes of a block."""
    if len(specific) == 1:
        return general
    both = joint(table, chosen, specific)
    both *= (general / np.maximum(both.sum(axis=1), 1e-290))[:, None]
    return both.reshape(len(general), -1)


def log_likelihoods(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers
) -> Iterator[tuple[slice, Floats]]:
    """Yield slices of people with their log-likelihood at the general nodes."""
    tables = [
        graded.on_grid(rows.family, curves[rows.block == block], grid, block)[1]
        for block in range(len(grid.specific))
    ]
    for batch in range(0, len(answers), _BATCH):
        found, index = graded.find_patterns(answers[batch : batch + _BATCH], rows, bundle=64)
        folded = [
            joint(table, block.patterns[part], specific).sum(axis=1)
            for table, block, specific in zip(tables, found, grid.specific, strict=True)
            for part in chunks(len(block.patterns), table[0].size)
        ]
        log_table = np.log(np.maximum(np.concatenate(folded), 1e-300))
        for part in chunks(len(index), 2 * len(grid.general)):
            total = log_table.take(index[part, 0], axis=0)
            for column in index[part].T[1:]:
                total += log_table.take(column, axis=0)
            yield slice(batch + part.start, batch + part.start + len(total)), total


def log_prior(theta: Floats, priors: Floats, people: slice) -> Floats:
    """The log density of these people's priors at `theta`, up to a constant."""
    own = priors if len(priors) == 1 else priors[people]
    return -0.5 * (theta - own[:, :1]) ** 2 / own[:, 1:]


def posteriors(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers, priors: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Yield slices of people with their weights on the general nodes."""
    for people, weights in log_likelihoods(curves, rows, grid, answers):
        weights += log_prior(grid.general, priors, people)
        weights -= weights.max(axis=1, keepdims=True)
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        yield people, weights


def eap(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers, priors: Floats
) -> tuple[Floats, Floats]:
    """The posterior mean and SD of the general factor."""
    mean, square = np.empty((2, len(answers)))
    for people, weights in posteriors(curves, rows, grid, answers, priors):
        weights *= grid.general
        mean[people] = weights.sum(axis=1)
        square[people] = (weights * grid.general).sum(axis=1)
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


def specific_eap(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers, priors: Floats, correlation: float = 0
) -> Floats:
    """Specific factors by (posterior mean, SD) by people.

    With `correlation`, each is the factor that has this correlation with the general one.
    """
    found = np.zeros((len(grid.specific) - 1, 2, len(answers)))
    parts = [block for block in blocks(curves, rows, grid, answers) if block[0]]
    for people, general in posteriors(curves, rows, grid, answers, priors) if parts else []:
        for b, _, _, table, chosen in parts:
            factor = grid.coordinates(b) @ [0, correlation, np.sqrt(1 - correlation**2)]
            weights = on_block(table, chosen[people], grid.specific[b], general) * factor
            mean = weights.sum(axis=1)
            found[b - 1, :, people] = mean, np.sqrt((weights * factor).sum(axis=1) - mean**2)
    return found


def draw(
    curves: Floats, rows: Rows, grid: Grid, answers: Answers, priors: Floats, uniform: Floats
) -> Floats:
    """The posterior quantiles at `uniform` (people by draws); the grid should be a fine one."""
    drawn, step = np.empty_like(uniform), grid.general[1] - grid.general[0]
    for people, weights in posteriors(curves, rows, grid, answers, priors):
        below = np.cumsum(weights, axis=1)
        node = np.minimum(
            (below[:, None] < uniform[people, :, None]).sum(axis=2), below.shape[1] - 1
        )
        top, mass = (np.take_along_axis(values, node, axis=1) for values in (below, weights))
        drawn[people] = grid.general[node] + step * (0.5 - (top - uniform[people]) / mass)
    return drawn
