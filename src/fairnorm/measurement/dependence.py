"""Finding sets of items that share more than ability, such as the trials of one word list.

Residuals of a one-factor model cannot show this: a large set takes the factor over, and the
residuals then appear between the other items. So each candidate set is judged against a general
factor fitted only to the correlations that lie outside the sets.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from numpy.polynomial.polynomial import polyval
from scipy.special import factorial, ndtri

from fairnorm.kernels.arrays import Floats, totals
from fairnorm.measurement.battery import Battery
from fairnorm.measurement.engine import Calibration, calibrate
from fairnorm.measurement.starting import Start

_TERMS = 60
_NORMS = np.sqrt(factorial(np.arange(1, _TERMS + 1)))
STRONG = 0.2
"""The partial correlation, given ability, that each item of a set must have with the others."""


class Dependence(NamedTuple):
    """A set of items, and their mean partial correlation given ability."""

    items: list[str]
    partial: float


def _correlations(battery: Battery) -> tuple[Floats, Floats]:
    """Polychoric correlations by the method of moments, and one over their squared errors at zero."""
    weights = battery.design.weights
    given = np.array([~np.isnan(scores) for scores in battery.scores.values()])
    z, series = np.zeros(given.shape), np.zeros((_TERMS, len(given)))
    for j, name in enumerate(battery.names):
        category = np.unique(battery.categories(name, given[j]), return_inverse=True)[1]
        if category.any():
            shares = totals(category, weights[given[j]]) / weights[given[j]].sum()
            cuts = ndtri(np.cumsum(shares)[:-1])
            density = np.exp(-0.5 * cuts**2) / np.sqrt(2 * np.pi)
            means = -np.diff(density, prepend=0, append=0) / shares
            z[j, given[j]] = means[category]
            series[:, j] = (density * np.diff(means)) @ hermevander(cuts, _TERMS - 1) / _NORMS
    both = (given * weights) @ given.T
    covariance = (z * weights) @ z.T / np.maximum(both, 1e-9)
    # By Mehler's formula, the covariance is a power series in the correlation.
    coefficients, r = series[:, :, None] * series[:, None], np.zeros(both.shape)
    for halving in range(1, 15):
        r += 0.98 / 2**halving * np.sign(covariance - r * polyval(r, coefficients, tensor=False))
    sizes = both * battery.design.size / weights.sum()
    return r, sizes * coefficients[0] * ~np.eye(len(r), dtype=bool)


def _one_factor(r: Floats, weights: Floats) -> Floats:
    """The loadings whose products come nearest to `r`, by weighted least squares."""
    loadings, weighted = np.full(len(r), 0.6), weights * r
    for _ in range(60):
        better = weighted @ loadings / (weights @ loadings**2 + 1e-9)
        loadings = np.clip((loadings + better) / 2, -0.97, 0.97)
    return loadings


def _bifactor(r: Floats, weights: Floats, sets: list[list[int]]) -> tuple[float, Floats]:
    """The misfit with a specific factor for each set, and the partial correlations."""
    between = weights.copy()
    for members in sets:
        between[np.ix_(members, members)] = 0
    loadings = _one_factor(r, between)
    residual = r - np.outer(loadings, loadings)
    partial = residual / np.sqrt(np.outer(1 - loadings**2, 1 - loadings**2))
    for at in (np.ix_(members, members) for members in sets):
        own = _one_factor(residual[at], weights[at])
        residual[at] -= np.outer(own, own)
    return float((weights * residual**2).sum() / 2), partial


def _branches(similarity: Floats, free: list[int]) -> Iterator[tuple[int, ...]]:
    """The sets that form as the most similar of the free items are joined, by average linkage."""
    from scipy.cluster.hierarchy import linkage

    distances = (similarity.max() - similarity[np.ix_(free, free)])[np.triu_indices(len(free), 1)]
    sets: list[tuple[int, ...]] = [(item,) for item in free]
    for left, right, *_ in linkage(distances, "average") if len(free) > 1 else []:
        sets.append(tuple(sorted(sets[int(left)] + sets[int(right)])))
        yield sets[-1]


def find_dependence(battery: Battery) -> Iterator[Dependence]:
    """Strongly dependent sets among the items that have no specific factor, the clearest first."""
    names, (r, weights) = battery.names, _correlations(battery)
    sets = [[names.index(name) for name in unit] for unit in battery.units(names) if len(unit) > 1]
    while True:
        free = sorted(set(range(len(names))).difference(*sets))
        largest = min(len(free) + len(sets) - 2, max(6, len(names) // 2))
        before, partial = _bifactor(r, weights, sets)
        offers = []
        for members in map(list, dict.fromkeys([*_branches(r, free), *_branches(partial, free)])):
            at, others = np.ix_(members, members), ~np.eye(len(members), dtype=bool)
            hidden = len(names) <= 20 or partial[at][others].mean() > STRONG / 4
            if len(members) <= largest and hidden:
                after, own = _bifactor(r, weights, [*sets, members])
                each = (own[at] * others).sum(axis=1) / (len(members) - 1)
                if each.min() >= STRONG and before - after > 4:
                    offers.append((before - after, r[at][others].mean(), members, each.mean()))
        if not offers:
            return
        # A set and all the other items can fit equally well; the tighter one is the specific one.
        enough = 0.8 * max(gain for gain, *_ in offers)
        _, _, members, strength = max((o for o in offers if o[0] >= enough), key=lambda o: o[1])
        sets.append(members)
        yield Dependence([names[j] for j in members], float(strength))


def with_dependence(fit: Calibration) -> tuple[Calibration, list[Dependence]]:
    """Give each dependent set a specific factor, if the BIC agrees."""
    kept: list[Dependence] = []
    for found in find_dependence(fit.battery):
        factors = fit.battery.factors | dict.fromkeys(found.items, f"specific_{len(kept) + 1}")
        battery = replace(fit.battery, factors=factors)
        larger, design = calibrate(Start(battery).table(), battery), battery.design
        gain = 2 * (larger.optimum.value - fit.optimum.value) * design.size / design.weights.sum()
        cost = np.log(design.size) * (len(larger.optimum.x) - len(fit.optimum.x))
        if not any(larger.faults()) and (gain > cost or any(fit.faults())):
            fit = larger
            kept.append(found)
    return fit, kept
