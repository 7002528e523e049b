"""Fitting the graded model that a parameter table describes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from fairnorm.common.errors import Error, listing
from fairnorm.kernels import graded
from fairnorm.kernels.arrays import Floats, Ints
from fairnorm.kernels.graded import Answers, Grid
from fairnorm.kernels.marginal import STEEPEST, Likelihood, Structure
from fairnorm.kernels.newton import Optimum
from fairnorm.measurement.battery import Battery
from fairnorm.measurement.table import GENERAL, Parameter, ParameterTable
from fairnorm.reporting.blocks import Finding
from fairnorm.scoring.scale import Form, Item, Population, Scale, category_rows, locate

_BELOW, _ABOVE, _ZERO = -3, -2, -1
"""Positions of three constants that follow the table's values."""
_CONSTANTS = [-np.inf, np.inf, 0.0]


class Terms(NamedTuple):
    """The table rows that add up to each parameter of one form of an item."""

    thresholds: dict[float, list[int]]
    shift: list[int]
    slope: list[int]
    specific: list[int]


class Layout:
    """A table's rows, sorted into the forms of each item and the populations."""

    def __init__(self, table: ParameterTable, battery: Battery) -> None:
        self.table, self.battery = table, battery
        owned: dict[str | None, list[int]] = defaultdict(list)
        for at, row in enumerate(table):
            owned[row.item].append(at)
        self.by = {name: self._covariates(rows) for name, rows in owned.items()}
        self.groups = {name: battery.levels(name).codes for by in self.by.values() for name in by}
        self.forms = {
            name: [
                self._terms(name, self._applying(owned[name], self.by[name], cell))
                for cell in product(*map(range, self.by[name].values()))
            ]
            for name in battery.names
        }
        # A person whose group is unknown belongs to the population that the shared rows describe.
        codes = np.zeros(len(battery.design.weights), dtype=np.intp)
        for name, levels in self.by[None].items():
            codes = codes * (levels + 1) + self.groups[name] + 1
        held = np.flatnonzero(np.bincount(codes))
        self.cell: Ints = np.searchsorted(held, codes)
        shape = [levels + 1 for levels in self.by[None].values()] or [1]
        self.cells: list[list[int]] = (np.transpose(np.unravel_index(held, shape)) - 1).tolist()
        self.populations = [
            [[at for at in rows if table.rows[at].op == op] for op in ("~1", "~~")]
            for rows in (self._applying(owned[None], self.by[None], cell) for cell in self.cells)
        ]

    def _covariates(self, rows: list[int]) -> dict[str, int]:
        names = [group.covariate for at in rows if (group := self.table.rows[at].group)]
        return {name: len(self.battery.sample.levels(name).levels) for name in names}

    def _applying(self, rows: list[int], by: Mapping[str, int], cell: Sequence[int]) -> list[int]:
        levels = dict(zip(by, cell, strict=False))
        groups = ((at, self.table.rows[at].group) for at in rows)
        return [at for at, group in groups if not group or levels[group.covariate] == group.level]

    def _terms(self, name: str, rows: list[int]) -> Terms | None:
        terms, sign = Terms({}, [], [], []), self.battery.sign(name)
        for at in rows:
            row = self.table.rows[at]
            if row.op == "|":
                terms.thresholds.setdefault(sign * float(row.rhs), []).append(at)
            elif row.op == "~1":
                terms.shift.append(at)
            else:
                (terms.slope if row.lhs == GENERAL else terms.specific).append(at)
        return terms if terms.thresholds else None

    def items(self, values: Sequence[float]) -> list[Item]:
        """The items that these values of the table's rows give."""

        def total(rows: list[int]) -> float:
            return sum([values[at] for at in rows])

        def form(terms: Terms) -> Form:
            return Form(
                cuts=list(terms.thresholds),
                thresholds=[total(rows) - total(terms.shift) for rows in terms.thresholds.values()],
                slope=total(terms.slope),
                specific_slope=total(terms.specific),
            )

        return [
            Item(
                name=name,
                factor=self.battery.factors.get(name),
                by=self.by[name],
                forms=[terms and form(terms) for terms in forms],
            )
            for name, forms in self.forms.items()
        ]

    def likelihood(self) -> Likelihood:
        """The model with the battery's data."""
        cells = []
        for terms in (terms for forms in self.forms.values() for terms in forms if terms):
            bounds = [[_BELOW], *terms.thresholds.values(), [_ABOVE]]
            cells += [[*bounds[k : k + 2], *terms[1:]] for k in range(len(bounds) - 1)]
        cells += [[*population, [], [], []] for population in self.populations]
        depth = max(len(slot) for cell in cells for slot in cell)
        sources = [
            at for cell in cells for slot in cell for at in slot + [_ZERO] * (depth - len(slot))
        ]
        values = [row.value for row in self.table]
        items = self.items(values)
        structure = Structure(
            category_rows(items)[1],
            np.array(values + _CONSTANTS),
            np.array(self.table.numbered() + [-1] * len(_CONSTANTS)),
            np.reshape(sources, (-1, 5, depth)),
        )
        answers = locate(items, list(self.battery.scores.values()), self.groups)
        return Likelihood(structure, answers, self.cell, self.battery.design.weights)


@dataclass(frozen=True)
class Calibration:
    """A fitted table."""

    layout: Layout
    likelihood: Likelihood
    optimum: Optimum
    grid: Grid

    @property
    def battery(self) -> Battery:
        return self.layout.battery

    @property
    def answers(self) -> Answers:
        return self.likelihood.answers

    @cached_property
    def _values(self) -> list[float]:
        return self.likelihood.structure.filled(self.optimum.x)[: -len(_CONSTANTS)].tolist()

    @cached_property
    def table(self) -> ParameterTable:
        """The table with the estimates as its values."""
        return self.layout.table.with_values(self._values)

    @cached_property
    def populations(self) -> Floats:
        """The mean and variance of each of the layout's cells."""
        return self.likelihood.cells(self.optimum.x)[1]

    @cached_property
    def pooled(self) -> Population:
        """The mean and variance of ability over everyone."""
        shares = np.bincount(self.layout.cell, self.likelihood.weights)
        mean, variance = self.populations.T
        centre = np.average(mean, weights=shares)
        spread = np.average(variance + (mean - centre) ** 2, weights=shares)
        return Population(mean=float(centre), variance=float(spread))

    @cached_property
    def scale(self) -> Scale:
        """The scale that scores everyone with the pooled prior."""
        curves, priors = self.likelihood.cells(self.optimum.x)
        steps = graded.safe_steps(curves, self.likelihood.structure.rows, priors[:, 1].min() ** 0.5)
        return Scale(items=self.layout.items(self._values), prior=self.pooled, steps=steps)

    @cached_property
    def scores(self) -> tuple[Floats, Floats]:
        """The battery's EAP scores and their errors, under the pooled prior."""
        return self.scale.estimate(self.answers, self.layout.groups)

    @cached_property
    def information(self) -> Floats:
        """The observed information of the free parameters."""
        return self.likelihood.information(self.grid, self.optimum.x)

    @cached_property
    def _covariance(self) -> Floats:
        """With a last row and column of zeros, which stand for every fixed value."""
        design, size = self.battery.design, len(self.optimum.x)
        covariance = np.full((size, size), np.nan)
        if self.optimum.converged and np.isfinite(self.information).all():
            scores = (
                self.likelihood.scores(self.grid, self.optimum.x) if design.is_complex else None
            )
            covariance = design.covariance(self.information, scores)
        return np.pad(covariance, (0, 1))

    def standard_error(self, rows: Sequence[int], weights: Sequence[float] | None = None) -> float:
        """The error of a weighted sum of table rows; NaN if they are all fixed."""
        free: Ints = self.likelihood.structure.free[list(rows)]
        gradient = np.ones(len(free)) if weights is None else np.array(weights)
        variance = gradient @ self._covariance[np.ix_(free, free)] @ gradient
        return float(np.sqrt(variance)) if variance > 0 else np.nan

    def steep(self) -> list[Parameter]:
        """The slopes that are on their way to infinity."""
        slopes = [row for row in self.table if row.op == "=~"]
        limit = max(STEEPEST / 2, 0.8 * max(abs(row.value) for row in slopes))
        runs_off = self.likelihood.runs_off(self.optimum.x)
        return [row for row in slopes if runs_off and abs(row.value) >= limit]

    def faults(self) -> Iterator[Finding]:
        """Why this is not a usable solution, if it is not."""
        if steep := self.steep():
            yield Finding(
                "error",
                listing(dict.fromkeys(row.rhs for row in steep)),
                "A slope runs off to infinity: other items determine this one almost exactly.",
                "Leave out a score that repeats or sums others, or simplify the model.",
            )
        elif self.likelihood.runs_off(self.optimum.x):
            yield Finding(
                "error",
                listing(self.layout.by[None]),
                "The variance of ability in a group runs off to zero.",
                "Merge that group with another.",
            )
        elif not self.optimum.converged:
            yield Finding(
                "error",
                "",
                f"The estimates did not settle in {self.optimum.iterations} iterations.",
                "Use fewer specific factors or group-specific items, or add data.",
            )

    def usable(self) -> "Calibration":
        """Refuse a solution that cannot be used."""
        for fault in self.faults():
            about = f" ({fault.variable})" if fault.variable else ""
            raise Error(f"The item response model failed{about}. {fault.cause} {fault.remedy}")
        return self

    def reversed_items(self) -> list[Parameter]:
        """The shared slopes on ability that are negative."""
        slopes = (row for row in self.table if (row.lhs, row.op) == (GENERAL, "=~"))
        return [row for row in slopes if row.value < 0 and row.group is None]


def calibrate(table: ParameterTable, battery: Battery) -> Calibration:
    """Maximize the marginal likelihood, starting from the table's values.

    A weak specific factor can collapse onto one item, whose slopes then grow without bound. Its
    items are then given one slope on it, as in a testlet model.
    """
    layout = Layout(table, battery)
    likelihood = layout.likelihood()
    fit = Calibration(layout, likelihood, *likelihood.maximize())
    collapsed = {battery.factors.get(row.rhs) for row in fit.steep()}
    tied = table.equating(lambda row: row.op == "=~" and row.lhs in collapsed)
    return fit if tied == table else calibrate(tied, battery)
