"""The items of a scale, as a fit needs them: oriented, binned and checked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairnorm.common.errors import Error, counted, listing
from fairnorm.common.limits import within
from fairnorm.common.options import ScaleOptions
from fairnorm.data.binning import UNCUT, bin_starts
from fairnorm.data.columns import Levels
from fairnorm.data.design import Design
from fairnorm.data.sample import Flow, Sample, require_among
from fairnorm.kernels.arrays import Floats, Ints, Mask, distinct_values, totals
from fairnorm.kernels.ordinal_regression import marginal_thresholds
from fairnorm.measurement.table import GENERAL, Group, Parameter, ParameterTable
from fairnorm.reporting.blocks import Finding

_FEWEST_PEOPLE = 30


@dataclass(frozen=True)
class Battery:
    """Scores of the people who have any, with the sign reversed where lower is better.

    Attributes:
        cuts: For each item, the scores at which a new category starts.
        factors: The specific factor of each item that has one.
    """

    sample: Sample
    flow: Flow
    design: Design
    scores: dict[str, Floats]
    cuts: dict[str, Floats]
    factors: dict[str, str]

    @property
    def names(self) -> list[str]:
        return list(self.scores)

    def sign(self, name: str) -> int:
        """What turns an oriented score back into a raw one."""
        return -1 if self.sample.book[name].lower_is_better else 1

    def levels(self, name: str) -> Levels:
        """A categorical covariate of these people."""
        levels = self.sample.levels(name)
        return levels._replace(codes=levels.codes[self.flow.rows])

    def groups(self, name: str) -> Iterator[tuple[Group, Mask]]:
        """Each level that some of these people have, with its members."""
        levels = self.levels(name)
        for level, label in enumerate(levels.labels):
            if (members := levels.codes == level).any():
                yield Group(name, level, label), members

    def categories(self, name: str, rows: Mask) -> Ints:
        """The categories, from 0, of rows that have a score."""
        return np.searchsorted(self.cuts[name], self.scores[name][rows], side="right")

    def units(self, items: Sequence[str]) -> list[list[str]]:
        """Items in independent sets: those of a specific factor count once."""
        sets: dict[tuple[bool, str], list[str]] = {}
        for name in items:
            sets.setdefault((name in self.factors, self.factors.get(name, name)), []).append(name)
        return list(sets.values())

    @cached_property
    def _head(self) -> slice:
        """Evenly spread rows, enough for starting values."""
        return slice(None, None, 1 + len(self.design.weights) // 4000)

    @cached_property
    def _correlations(self) -> Floats:
        scores = np.array([values[self._head] for values in self.scores.values()])
        given = ~np.isnan(scores)
        scores[~given] = 0
        counts = np.maximum(given.sum(axis=1, keepdims=True), 1)
        centred = (scores - scores.sum(axis=1, keepdims=True) / counts) * given
        centred /= np.sqrt((centred**2).sum(axis=1, keepdims=True) / counts) + 1e-300
        return centred @ centred.T / np.maximum(given.astype(float) @ given.T, 1)

    @cached_property
    def _slopes(self) -> dict[str, float]:
        """Starting slopes, from the first principal axis."""
        reduced = self._correlations.copy()
        np.fill_diagonal(reduced, 0)
        np.fill_diagonal(reduced, np.abs(reduced).max(axis=1))
        values, vectors = np.linalg.eigh(reduced)
        loadings = np.clip(1.04 * vectors[:, -1] * np.sqrt(max(values[-1], 0.1)), -0.85, 0.85)
        slopes = 1.75 * loadings / np.sqrt(1 - loadings**2) * (1 if loadings.sum() >= 0 else -1)
        slopes = np.copysign(np.maximum(np.abs(slopes), 0.3), slopes + 0.01)  # zero is a saddle
        return dict(zip(self.scores, slopes.tolist(), strict=True))

    def item_rows(
        self, name: str, group: Group | None = None, rows: Mask | None = None
    ) -> list[Parameter]:
        """An item's rows at their starting values; categories that `rows` never use are merged."""
        scores, weights, cuts = self.scores[name], self.design.weights, self.cuts[name]
        if rows is not None:
            scores, weights = scores[rows], weights[rows]
        reached = np.array([weights @ (scores >= cut) for cut in (-np.inf, *cuts)] + [0])
        counts = -np.diff(reached)
        used = np.flatnonzero(counts > 1e-12 * reached[0])
        if len(used) < 2:
            raise Error(
                f"Everyone with {group} has the same score on {name}, so it cannot have "
                "parameters of its own there. Let the groups share it."
            )
        slope, factor = self._slopes[name], self.factors.get(name)
        specific = 0.8 if factor else 0.0
        table = [Parameter(GENERAL, "=~", name, group, value=slope)]
        if factor:  # two items identify only the product of their specific slopes
            pair = list(self.factors.values()).count(factor) == 2
            table.append(Parameter(factor, "=~", name, group, True, specific, factor * pair))
        thresholds = marginal_thresholds(counts[used]) * np.sqrt(1 + (slope**2 + specific**2) / 3)
        raw = (self.sign(name) * cuts[used[1:] - 1] + 0.0).tolist()
        return table + [
            Parameter(name, "|", repr(cut).removesuffix(".0"), group, value=threshold)
            for cut, threshold in zip(raw, thresholds.tolist(), strict=True)
        ]

    def table(self) -> ParameterTable:
        """The model with shared items and one standard normal population."""
        rows = [row for name in self.scores for row in self.item_rows(name)]
        mean = Parameter(GENERAL, "~1", "", free=False)
        return ParameterTable((*rows, mean, Parameter(GENERAL, "~~", GENERAL, None, False, 1.0)))

    def findings(self) -> Iterator[Finding]:
        """What became of the raw scores, and whether the factors can be told apart."""
        label = self.sample.book.label
        if binned := [
            n for n in self.scores if len(self.cuts[n]) + 1 < len(self.sample.distinct(n))
        ]:
            bins = listing(f"{label(name)} ({len(self.cuts[name]) + 1})" for name in binned)
            yield Finding("note", "", f"Scores with many values were cut into bins: {bins}.")
        if len(self.units(self.names)) == 2:
            yield Finding(
                "warning",
                listing(dict.fromkeys(self.factors.values())),
                "With two specific factors and no other item, ability is barely identified.",
                "Add a test of another kind, or drop one specific factor.",
            )


def open_battery(sample: Sample, names: list[str], options: ScaleOptions, flow: Flow) -> Battery:
    """Read, bin and check the items, for the rows of `flow` that have any."""
    factors = {item: factor for factor, items in options.specific.items() for item in items}
    require_among(factors, names, "specific")
    if GENERAL in names:
        raise Error(f"A test cannot be called '{GENERAL}', which names the ability. Rename it.")
    flow = sample.tested(flow, names).require(_FEWEST_PEOPLE, "An item response model")
    design = sample.design.subset(flow.rows)
    everyone = bool(flow.rows.all())
    scores, cuts = {}, {}
    for name in names:
        values = sample.numbers(name) if everyone else sample.numbers(name)[flow.rows]
        distinct = sample.distinct(name) if everyone else distinct_values(values)
        if sample.book[name].lower_is_better:
            values, distinct = -values, -distinct[::-1]
        scores[name], cuts[name] = values, _cuts(name, values, distinct, design, options.bins)
    battery = Battery(sample, flow, design, scores, cuts, factors)
    _check_identified(battery)
    _check_distinct(scores)
    _check_joined(scores)
    return battery


def _cuts(name: str, values: Floats, distinct: Floats, design: Design, method: str) -> Floats:
    if len(distinct) < 2:
        cause = "the same score for everyone" if len(distinct) else "no scores"
        raise Error(f"{name} has {cause}, so it says nothing about ability. Leave it out.")
    if len(distinct) > UNCUT[method]:
        given = ~np.isnan(values)
        counts = totals(np.searchsorted(distinct, values[given]), design.counts[given])
        return distinct[bin_starts(counts, method)]
    within("categories in an item", len(distinct), name, "Let it be cut into bins.")
    return distinct[1:]


def _check_identified(battery: Battery) -> None:
    units = battery.units(battery.names)
    if len(units) < 3 and (len(units) < 2 or min(map(len, units)) < 3):
        raise Error(
            f"{listing(battery.names)} make {counted(len(units), 'independent measure')}, and "
            "ability is not identified by fewer than three (the items of a specific factor count "
            "once). Add a test, or drop a specific factor."
        )


def _check_joined(scores: Mapping[str, Floats]) -> None:
    """Refuse items that no chain of people who answered both joins to the first."""
    apart = {name: np.packbits(~np.isnan(values)) for name, values in scores.items()}
    reached = apart.pop(first := next(iter(apart)))
    while joined := [name for name, people in apart.items() if (people & reached).any()]:
        reached = np.bitwise_or.reduce([reached, *map(apart.pop, joined)])
    if apart:
        raise Error(
            f"There is no link: nobody's answers join {listing(apart)} to {first}. "
            "Add a test that both sets of people took, or analyse them apart."
        )


def _check_distinct(scores: Mapping[str, Floats]) -> None:
    """Refuse items that are copies of each other; a short fingerprint finds the candidates."""
    alike: dict[bytes, list[str]] = {}
    for name, values in scores.items():
        earlier = alike.setdefault(np.nan_to_num(values[:200], nan=np.inf).tobytes(), [])
        for other in earlier:
            if np.array_equal(values, scores[other], equal_nan=True):
                raise Error(f"{other} and {name} hold identical scores. Leave one of them out.")
        earlier.append(name)
