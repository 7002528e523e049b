"""Exact weighted quantile regression along a grid of quantiles.

A simplex walk from vertex to vertex, each quantile starting where the last one ended. Equal rows
are merged, and the walk looks only at the rows nearest to the fitted plane; all rows are checked
before a vertex is accepted. Tied scores make vertices degenerate, which is what stalls other
solvers. A minute fixed jitter decides the ties during the walk, and the coefficients are then
solved from the true scores.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.linalg import qr

from fairnorm.kernels.arrays import Floats, Ints, chunks, distinct_rows, totals


class QuantilePath(NamedTuple):
    """Coefficients (quantiles by columns) and the check loss at each quantile."""

    coefficients: Floats
    loss: Floats
    converged: bool


def fit_quantiles(x: Floats, y: Floats, weights: Floats, taus: Floats) -> QuantilePath:
    """Minimize the weighted check loss at each of the ascending `taus`; `x` has full rank."""
    first, which = distinct_rows(np.column_stack([x, y]))
    x, y, weights = x[first], y[first], totals(which, weights)
    whitened = np.ascontiguousarray(np.linalg.qr(x)[0].T)
    basis = qr(whitened, mode="r", pivoting=True)[1][: x.shape[1]].astype(np.intp)
    jittered = (y - y.mean()) / (y.std() or 1) + 1e-7 * np.random.default_rng(0).random(len(y))
    bases = np.empty((len(taus), len(basis)), dtype=np.intp)
    # Where a whole face is optimal, a slightly lower quantile picks its lowest vertex.
    converged = _walk(
        whitened,
        jittered,
        weights / weights.mean(),
        taus - 1e-10,
        basis,
        np.linalg.inv(whitened[:, basis].T),
        bases,
    )
    coefficients = np.linalg.solve(x[bases], y[bases][..., None])[..., 0]
    loss = taus * (weights @ y - coefficients @ (weights @ x))
    for rows in chunks(len(y), len(taus)):
        loss += np.maximum(coefficients @ x[rows].T - y[rows], 0) @ weights[rows]
    return QuantilePath(coefficients, loss, converged)


@njit(cache=True, error_model="numpy")
def _walk(
    x: Floats, y: Floats, w: Floats, taus: Floats, basis: Ints, inverse: Floats, bases: Ints
) -> bool:
    """Fill `bases` with the optimal vertex of each quantile; `x` is columns by rows."""
    p, n = x.shape
    residual, distance, reach = np.empty(n), np.empty(n), np.zeros(n)
    side, pull, total = np.zeros(n), np.empty(p), np.zeros(p)
    band, work, mass = np.empty(n, np.intp), np.empty(n), np.empty(n)
    order = np.empty(n, np.intp)
    for k in range(p):
        for i in range(n):
            reach[i] += x[k, i] ** 2
            total[k] += w[i] * x[k, i]
    for i in range(n):
        reach[i] = 1 / np.sqrt(reach[i] + 1e-300)
    below = np.zeros(p)  # the weighted sum of the rows under the plane
    _place(x, y, w, basis, inverse, residual, side, below)
    for t in range(len(taus)):
        size = n if t == 0 else int(6 * n * (taus[t] - taus[t - 1])) + 20 * p
        for _ in range(100):
            limit = np.inf
            for i in range(n):
                distance[i] = abs(residual[i]) * reach[i]
            if 2 * size < n:
                stride = 1 + size // 40
                sampled = n // stride
                for i in range(sampled):
                    work[i], mass[i], order[i] = distance[i * stride], stride, i
                limit = work[_select(work, mass, order, sampled, size)]
            m = 0
            for i in range(n):
                band[m] = i
                m += distance[i] <= limit
            for k in range(p):
                pull[k] = taus[t] * total[k] - below[k]
            done = _pivot(x, w, band[:m], residual, side, taus[t], basis, inverse, pull, below)
            if _place(x, y, w, basis, inverse, residual, side, below) == 0 and done:
                break
            size = min(2 * size, n)
        else:
            return False
        for k in range(p):
            bases[t, k] = basis[k]
    return True


@njit(cache=True, error_model="numpy")
def _place(
    x: Floats,
    y: Floats,
    w: Floats,
    basis: Ints,
    inverse: Floats,
    residual: Floats,
    side: Floats,
    below: Floats,
) -> int:
    """Find every row's residual and side of the plane; count those on an unexpected side."""
    p, n = x.shape
    error = np.zeros((p, p))  # one Newton-Schulz step removes the drift of the pivots
    for a in range(p):
        for b in range(p):
            for c in range(p):
                error[a, b] -= x[c, basis[a]] * inverse[c, b]
        error[a, a] += 1
    for i in range(n):
        residual[i] = y[i]
    for a in range(p):
        old, coefficient = inverse[a].copy(), 0.0
        for b in range(p):
            for c in range(p):
                inverse[a, b] += old[c] * error[c, b]
            coefficient += inverse[a, b] * y[basis[b]]
        for i in range(n):
            residual[i] -= coefficient * x[a, i]
    for k in range(p):
        residual[basis[k]] = 0.0
    moved = 0
    for i in range(n):
        if residual[i] * side[i] < -1e-13 or (side[i] == 0 and residual[i] != 0):
            change = w[i] * ((residual[i] < 0) - 1.0 * (side[i] < 0))
            for k in range(p):
                below[k] += change * x[k, i]
            side[i] = 1.0 if residual[i] > 0 else -1.0
            moved += 1
    return moved


@njit(cache=True, error_model="numpy")
def _pivot(
    x: Floats,
    w: Floats,
    band: Ints,
    residual: Floats,
    side: Floats,
    tau: float,
    basis: Ints,
    inverse: Floats,
    pull: Floats,
    below: Floats,
) -> bool:
    """Walk to the optimum among the rows of `band`; False if it lies beyond them."""
    p, m = len(basis), len(band)
    near, r, s = np.empty((p, m)), np.empty(m), np.empty(m)
    rise, steps, mass = np.empty(m), np.empty(m + 1), np.empty(m + 1)
    order, row, home = np.empty(m + 1, np.intp), np.empty(m + 1, np.intp), np.empty(p, np.intp)
    for i in range(m):
        r[i], s[i] = residual[band[i]], side[band[i]]
        for k in range(p):
            near[k, i] = x[k, band[i]]
            if band[i] == basis[k]:
                home[k] = i
    done = False
    for _ in range(50 * m):
        # Lifting the plane at basis row k changes the loss at the rate w - lift.
        leaving, sign, slope, steepest = -1, 0.0, 0.0, 0.0
        for k in range(p):
            lift, length = 0.0, 0.0
            for c in range(p):
                lift += pull[c] * inverse[c, k]
                length += inverse[c, k] ** 2
            rate = min(w[basis[k]] - lift, lift)
            if rate < -1e-9 and rate / np.sqrt(length) < steepest:
                leaving, slope, steepest = k, rate, rate / np.sqrt(length)
                sign = -1.0 if lift < 0 else 1.0
        if leaving < 0:
            done = True
            break
        for i in range(m):
            rise[i] = 0.0
        for c in range(p):
            along = sign * inverse[c, leaving]
            for i in range(m):
                rise[i] += along * near[c, i]
        ahead = 0
        for i in range(m):
            row[ahead] = i
            ahead += rise[i] * s[i] > 1e-9
        for j in range(ahead):
            i = row[j]
            steps[j], mass[j], order[j] = r[i] / rise[i], w[band[i]] * abs(rise[i]), j
        chosen = _select(steps, mass, order, ahead, -slope)
        if chosen < 0:
            break
        entering, step = row[chosen], steps[chosen]
        for j in range(ahead + 1):  # rows passed change sides, and the leaving row takes one
            if j < ahead and j != chosen and steps[j] >= step:
                continue
            i = row[j] if j < ahead else home[leaving]
            new = -sign if j == ahead else 0.0 if j == chosen else -s[i]
            change = w[band[i]] * ((new < 0) - 1.0 * (s[i] < 0))
            s[i] = new
            for c in range(p):
                below[c] += change * near[c, i]
                pull[c] -= change * near[c, i]
        for i in range(m):
            r[i] -= step * rise[i]
        for c in range(p):
            inverse[c, leaving] *= sign / rise[entering]
        for k in range(p):
            if k != leaving:
                share = 0.0
                for c in range(p):
                    share += near[c, entering] * inverse[c, k]
                for c in range(p):
                    inverse[c, k] -= share * inverse[c, leaving]
        basis[leaving], home[leaving] = band[entering], entering
    for i in range(m):
        side[band[i]] = s[i]
    return done


@njit(cache=True)
def _select(values: Floats, mass: Floats, order: Ints, size: int, target: float) -> int:
    """The index at which the mass of the smallest values reaches `target`, or -1."""
    found = -1
    while size > 0:
        pivot = order[size // 2]
        order[size // 2] = order[size - 1]
        size -= 1
        cut, under = values[pivot], 0.0
        for j in range(size):
            under += mass[order[j]] * (values[order[j]] < cut)
        if under < target <= under + mass[pivot]:
            return pivot
        keep_smaller = under >= target
        if keep_smaller:
            found = pivot
        else:
            target -= under + mass[pivot]
        kept = 0
        for j in range(size):
            order[kept] = order[j]
            kept += (values[order[j]] < cut) == keep_smaller
        size = kept
    return found
