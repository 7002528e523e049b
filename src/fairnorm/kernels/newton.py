"""One maximizer: Newton's method, with secant corrections where the curvature is approximate."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fairnorm.kernels.arrays import Floats

Solver = Callable[[Floats], Floats]


class Point(NamedTuple):
    """An objective's value and gradient, and a way to apply its inverse curvature."""

    value: float
    gradient: Floats
    solver: Callable[[], Solver]


class Optimum(NamedTuple):
    """Where the search ended."""

    x: Floats
    value: float
    iterations: int
    converged: bool


Objective = Callable[[Floats], Point | None]


def solver(information: Floats) -> Solver:
    """Apply the inverse of a symmetric matrix, damped just enough to be positive definite."""
    diagonal = np.diag(np.abs(np.diag(information)) + 1e-8)
    for damping in (1e-12, 1e-8, 1e-4, 1e-2, 1.0, 1e2):
        factor, failed = lapack.dpotrf(information + damping * diagonal)
        if not failed:
            break
    return lambda vector: lapack.dpotrs(factor, vector)[0]


def maximize(
    objective: Objective,
    x: Floats,
    *,
    tolerance: float = 1e-10,
    memory: int = 0,
    limit: int = 100,
    hopeless: Callable[[Floats], bool] = lambda _: False,
) -> Optimum:
    """Climb until a full step promises less than `tolerance`.

    The objective returns None outside its domain. With `memory`, its curvature only
    preconditions limited-memory BFGS, and is computed ever more rarely.
    The search gives up at a point that is `hopeless`.
    """
    point = objective(x)
    if point is None:
        return Optimum(x, -np.inf, 0, False)
    secants: deque[tuple[Floats, Floats, float]] = deque(maxlen=memory)
    for iteration in range(limit):
        if not memory or iteration in (0, 2, 5, 10, 20, 40, 80):
            solve = point.solver()
        direction = _direction(point.gradient, solve, secants)
        slope = float(point.gradient @ direction)
        if slope < tolerance:
            return Optimum(x, point.value, iteration, True)
        found = _search(objective, x, point, direction, stretch=memory > 0)
        if found is None:
            return Optimum(x, point.value, iteration, slope < 1e4 * tolerance)
        move, change = found[0] - x, point.gradient - found[1].gradient
        if (bend := float(move @ change)) > 0:
            secants.append((move, change, bend))
        x, point = found
        if hopeless(x):
            return Optimum(x, point.value, iteration + 1, False)
    return Optimum(x, point.value, limit, False)


def _direction(
    gradient: Floats, solve: Solver, secants: deque[tuple[Floats, Floats, float]]
) -> Floats:
    """The two-loop recursion of limited-memory BFGS."""
    shares = []
    for move, change, bend in reversed(secants):
        shares.append(move @ gradient / bend)
        gradient = gradient - shares[-1] * change
    direction = solve(gradient)
    for (move, change, bend), share in zip(secants, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / bend) * move
    return direction


def _search(
    objective: Objective, x: Floats, start: Point, direction: Floats, stretch: bool
) -> tuple[Floats, Point] | None:
    """Halve a step until it gains; with `stretch`, double it while the slope stays steep."""
    slope = start.gradient @ direction
    rounding = 1e-13 * abs(start.value)
    length, best = min(1.0, 4 / np.abs(direction).max()), None
    for _ in range(40):
        trial = x + length * direction
        point = objective(trial)
        if point is not None and point.value >= start.value + 1e-4 * length * slope - rounding:
            best = trial, point
            if not stretch or point.gradient @ direction < 0.9 * slope or length > 100:
                break
            length *= 3
        elif best is not None:
            break
        else:
            length, stretch = length / 2, False
    return best
