"""The default norms: a cumulative probit model whose shape, curves and spread the data choose.

The search starts from main effects, a constant spread and a straight h. It adds the candidate with
the best score test for as long as the deviance falls by more than the candidate costs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fairnorm.common.codebook import Variable
from fairnorm.common.errors import Error
from fairnorm.data.covariates import Covariates
from fairnorm.data.terms import INTERCEPT, Factor, Term
from fairnorm.kernels.arrays import Floats, weighted_sd
from fairnorm.kernels.transformation import Intervals, Transformation
from fairnorm.norming.cohort import Cohort
from fairnorm.norming.grain import find_grain, find_knots
from fairnorm.norming.linear import NormFit
from fairnorm.scoring.norm import Curve, Grain, ProbitNorm

_SHAPE, _MEAN, _SPREAD = range(3)
_SHAPE_COST = 4.0
"""Lighter than the BIC's: a tail that is missed costs more than one that is imagined."""
_MOST_DEGREES = 8
_MOST_STEPS = 20
_KNOT_SHARES = [0.1, 0.25, 0.5, 0.75, 0.9]


class _Part(NamedTuple):
    """One parameter: a degree of the shape of h, or a term of the mean or the spread."""

    role: int
    what: int | Term


class _Column(NamedTuple):
    """A parameter's column, as (values - center) / width, and the SD of its weak prior."""

    values: Floats
    center: float
    width: float
    prior_sd: float


@dataclass(frozen=True)
class _Search:
    """The data of one score, and every column made so far."""

    cohort: Cohort
    data: Intervals
    middles: Floats
    """The normal score in the middle of each segment of h, scaled to lie within -1 and 1."""
    columns: dict[_Part, _Column]

    def column(self, part: _Part) -> _Column:
        """Columns span one unit, so that a prior is on the difference between their extremes."""
        if part not in self.columns:
            if isinstance(part.what, int):
                values = np.polynomial.Legendre.basis(part.what)(self.middles)
                self.columns[part] = _Column(values, 0, 1, 2 if part.what else np.inf)
            elif part.what == INTERCEPT:
                self.columns[part] = _Column(np.ones(len(self.data.weights)), 0, 1, np.inf)
            else:
                values = self.cohort.matrix.column(part.what)
                center = float(np.average(values, weights=self.data.weights))
                width = float(np.ptp(values)) or 1.0
                steps = all(factor.kind in ("levels", "top") for factor in part.what.factors)
                prior_sd = 1 if part.role == _SPREAD else 3 if steps else 30
                self.columns[part] = _Column((values - center) / width, center, width, prior_sd)
        return self.columns[part]

    def model(self, estimates: dict[_Part, float]) -> tuple[Transformation, list[_Part], Floats]:
        """The likelihood of these parameters, their order in it, and their values."""
        parts = sorted(estimates, key=lambda part: part.role)
        sizes = [len(self.middles), *[len(self.data.weights)] * 2]
        shape, mean, spread = (
            np.array([self.column(p).values for p in parts if p.role == role]).reshape(-1, size).T
            for role, size in enumerate(sizes)
        )
        precision = np.array([self.column(part).prior_sd for part in parts]) ** -2.0
        start = np.array([estimates[part] for part in parts])
        return Transformation(self.data, shape, mean, spread, precision), parts, start

    def fit(self, start: dict[_Part, float]) -> tuple[dict[_Part, float], float]:
        """The estimates and their penalized log-likelihood; -inf if they did not converge."""
        model, parts, x = self.model(start)
        best = model.maximize(x)
        return dict(
            zip(parts, best.x.tolist(), strict=True)
        ), best.value if best.converged else -np.inf

    def cost(self, offer: list[_Part]) -> float:
        """The fall in deviance that parameters must bring."""
        bic = np.log(self.cohort.design.size)
        return sum(min(_SHAPE_COST, bic) if part.role == _SHAPE else bic for part in offer)

    def promising(
        self, estimates: dict[_Part, float], offers: list[list[_Part]]
    ) -> list[list[_Part]]:
        """The few offers that score tests expect to be worth about their cost, the best first."""
        model, parts, x = self.model({part: 0.0 for offer in offers for part in offer} | estimates)
        place = {part: at for at, part in enumerate(parts)}
        fitted, *candidates = (np.array([place[p] for p in each]) for each in [estimates, *offers])
        gains = model.score_tests(x, fitted, candidates)
        costs = np.array([self.cost(offer) for offer in offers])
        return [offers[at] for at in np.argsort(costs - gains)[:3] if gains[at] > 0.7 * costs[at]]


def fit_probit(
    name: str, y: Floats, variable: Variable, cohort: Cohort, mean: Covariates, spread: Covariates
) -> NormFit:
    """Fit the default model to oriented scores."""
    design = cohort.design
    weights = design.effective_weights
    grain = find_grain(y, design.counts, variable)
    knots, z = find_knots(y, weights, grain)
    middles = (z[1:] + z[:-1]) / 2
    data = Intervals(np.array(grain.interval(y)), weights, knots)
    search = _Search(cohort, data, middles / max(np.abs(middles).max(), 1), {})

    position = grain.ladder.at(y) if grain.ladder else y
    sd = weighted_sd(position, weights)
    start = {_Part(_SHAPE, 0): -np.log(sd)}
    start[_Part(_MEAN, INTERCEPT)] = (np.average(position, weights=weights) - knots[0]) / sd
    start |= {_Part(_MEAN, term): 0.0 for term in cohort.terms(mean.formula, commonest=True)}
    if not spread.open:
        start |= {
            _Part(_SPREAD, term): 0.0 for term in cohort.terms(spread.formula, commonest=True)
        }
    estimates, value = search.fit(start)
    if not np.isfinite(value) or np.exp(estimates[_Part(_SHAPE, 0)]) * sd > 50:
        raise Error(
            f"The covariates determine {name} almost exactly. Leave out the one that holds it."
        )

    trends = _trends(search, estimates)
    for _ in range(_MOST_STEPS):
        every = _offers(search, estimates, trends, mean, spread)
        offers = [new for offer in every if (new := [p for p in offer if p not in estimates])]
        for offer in search.promising(estimates, offers) if offers else []:
            larger, higher = search.fit(estimates | dict.fromkeys(offer, 0.0))
            if 2 * (higher - value) > search.cost(offer):
                estimates, value = larger, higher
                break
        else:
            break
    statistics = {"deviance": -2 * value, "n_parameters": len(estimates)}
    return NormFit(_norm(search, estimates, grain), cohort, statistics)


def _trends(search: _Search, estimates: dict[_Part, float]) -> dict[str, list[list[Term]]]:
    """The ways in which each covariate can enter a product: as one trend, or level by level.

    A categorical covariate's trend scores its levels by their main effects.
    """
    cohort = search.cohort
    ways = {}
    for name, values in cohort.inputs.items():
        if name not in cohort.levels:
            factor = Factor(variable=name, center=round(float(values.mean()), 6))
            ways[name] = [[Term(name=name, factors=(factor,))]]
        elif dummies := cohort.dummies(name, sorted(cohort.levels[name][1:])):
            ways[name] = [dummies]
            effects = [estimates.get(_Part(_MEAN, term), 0) for term in dummies]
            if len(dummies) > 1 and any(effects):
                scores = np.array(effects) @ [term.factors[0].points for term in dummies]
                ways[name].insert(0, [cohort.scored(name, scores.round(6), "by effect")])
    return ways


def _offers(
    search: _Search,
    estimates: dict[_Part, float],
    trends: dict[str, list[list[Term]]],
    mean: Covariates,
    spread: Covariates,
) -> Iterator[list[_Part]]:
    """Every set of parameters that may be added next."""
    degrees = sum(part.role == _SHAPE for part in estimates)
    for degree in range(degrees, min(degrees + 3, len(search.middles), _MOST_DEGREES + 1)):
        yield [_Part(_SHAPE, k) for k in range(degrees, degree + 1)]
    for atom in spread.atoms if spread.open else []:
        for way in trends.get(atom.variable, []):
            yield [_Part(_SPREAD, term) for term in way]
    names = [atom.variable for atom in mean.atoms if mean.open and atom.variable in trends]
    for first, second in combinations(names, 2):
        for left, right in ((a, b) for a in trends[first] for b in trends[second]):
            if len(left) * len(right) <= 12:
                yield [_Part(_MEAN, a.times(b)) for a in left for b in right]
    for name in (name for name in names if name not in search.cohort.levels):
        curves = search.cohort.splines(name, _KNOT_SHARES)
        yield [_Part(_MEAN, curve) for curve in curves[::2]]
        for curve in curves:
            yield [_Part(_MEAN, curve)]
            if _Part(_MEAN, curve) in estimates:
                for other in (trends[other][0][0] for other in names if other != name):
                    yield [_Part(_MEAN, curve.times(other))]
                if spread.open and name in (atom.variable for atom in spread.atoms):
                    yield [_Part(_SPREAD, trends[name][0][0]), _Part(_SPREAD, curve)]


def _norm(search: _Search, estimates: dict[_Part, float], grain: Grain) -> ProbitNorm:
    """The estimates in the terms' own units."""
    linear = []
    for role in (_MEAN, _SPREAD):
        coefficients = {INTERCEPT: 0.0}
        for part, estimate in estimates.items():
            if part.role == role and isinstance(part.what, Term):
                column = search.column(part)
                coefficients[part.what] = coefficients.get(part.what, 0) + estimate / column.width
                coefficients[INTERCEPT] -= estimate * column.center / column.width
        linear.append(coefficients)
    mean, spread = linear
    # A new person lies further from the fitted mean than the sample did, by about this ratio.
    size, used = search.cohort.design.size, len(mean)
    spread[INTERCEPT] += np.log((size + used) / max(size - used, size / 3)) / 2
    model, _, x = search.model(estimates)
    return ProbitNorm(
        n=search.cohort.design.counts.sum(),
        support=search.cohort.support,
        terms=list(mean),
        coefficients=list(mean.values()),
        spread_terms=list(spread),
        spread_coefficients=list(spread.values()),
        grain=grain,
        h=Curve(x=search.data.knots.tolist(), y=model.heights(x)[1].tolist()),
    )
