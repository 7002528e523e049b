"""`irt`: the graded response model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairnorm.common.errors import Error, listing
from fairnorm.common.options import IrtOptions
from fairnorm.common.progress import step
from fairnorm.data.sample import Sample, Tests, prepare, require_among
from fairnorm.measurement import describe
from fairnorm.measurement.battery import Battery, open_battery
from fairnorm.measurement.engine import Calibration, calibrate
from fairnorm.measurement.table import Group, ParameterTable, population_rows
from fairnorm.reporting import sample as sample_section
from fairnorm.reporting.blocks import Block, Finding
from fairnorm.reporting.result import TableMakers
from fairnorm.scoring.fitted import Fitted
from fairnorm.scoring.model import Model
from fairnorm.scoring.scale import Population, Scale


@dataclass(frozen=True, eq=False, repr=False)
class IrtResult(Fitted):
    """A calibrated scale. `score` gives `theta`, `se` and `status`."""

    calibration: Calibration

    @property
    def title(self) -> str:
        return "Graded response model"

    @cached_property
    def model(self) -> Model:
        return self._model(self._scale())

    def _model(self, scale: Scale, **more: Any) -> Model:
        sample = self.calibration.usable().battery.sample
        names = [item.name for item in scale.items] + scale.covariates
        variables = {name: sample.remembered[name] for name in names}
        return Model(title=self.title, id=sample.book.id, variables=variables, scale=scale, **more)

    def _scale(self) -> Scale:
        """The scale, with a prior for each group if there are groups."""
        fit = self.calibration.usable()
        for group, levels in fit.layout.by[None].items():
            priors = [fit.pooled] * levels
            for (level,), (mean, variance) in zip(fit.layout.cells, fit.populations, strict=True):
                priors[level] = Population(mean=mean, variance=variance)
            return fit.scale.model_copy(update={"group": group, "group_priors": priors})
        return fit.scale

    def _statistics(self) -> dict[str, Any]:
        fit = self.calibration
        n, size = round(fit.battery.design.counts.sum()), len(fit.optimum.x)
        return {
            "n": n,
            "n_parameters": size,
            "loglik": fit.optimum.value,
            "aic": 2 * size - 2 * fit.optimum.value,
            "bic": float(size * np.log(n) - 2 * fit.optimum.value),
            "iterations": fit.optimum.iterations,
            "converged": bool(fit.optimum.converged),
            "admissible": not any(finding.variable for finding in fit.faults()),
        }

    def _tables(self) -> TableMakers:
        fit = self.calibration
        makers = [describe.parameters, describe.items, describe.thresholds]
        makers += [describe.populations, describe.information]
        tables: TableMakers = {make.__name__: partial(make, fit) for make in makers}
        return tables | {"sample": fit.battery.flow.table}

    def _findings(self) -> Iterator[Finding]:
        fit, battery = self.calibration, self.calibration.battery
        yield from fit.faults()
        for row in fit.reversed_items():
            yield Finding(
                "warning",
                row.rhs,
                f"Its slope is negative ({row.value:.2f}): a better score goes with lower ability.",
                "If that is how the test runs, change whether it is declared 'lower_is_better'.",
            )
        for name, forms in fit.layout.forms.items():
            for group, terms in zip(describe.form_labels(fit, name), forms, strict=True):
                if terms is None:
                    yield Finding("note", name, f"Not administered where {group}.")
                elif len(terms.thresholds) < len(battery.cuts[name]):
                    lost = sorted(set(battery.cuts[name]) - set(terms.thresholds))
                    scores = listing(f"{cut * battery.sign(name):g}" for cut in lost)
                    cause = (
                        f"Where {group}, some categories are unused and merge with a neighbour, "
                        f"so there is no threshold at {scores}."
                    )
                    yield Finding("note", name, cause)
        for factor in dict.fromkeys(row.lhs for row in fit.table if row.label and row.op == "=~"):
            cause = "Its items share one slope on it, because the data cannot support one for each."
            yield Finding("note", factor, cause)
        yield from battery.findings()
        yield from sample_section.findings(battery.sample, battery.flow, "the item response model")

    def sections(self) -> Iterator[Block]:
        battery = self.calibration.battery
        yield from sample_section.blocks(battery.sample, self.columns(), {self.title: battery.flow})
        yield from self.analysis()

    def columns(self) -> list[str]:
        """The columns that the analysis read."""
        return [*self.calibration.battery.names, *self.calibration.layout.groups]

    def analysis(self) -> Iterator[Block]:
        """The sections that follow the sample."""
        yield from describe.blocks(self.calibration, self.statistics, self.tables)


def irt(data: object, items: Tests, **options: Any) -> IrtResult:
    """Fit a graded response model by marginal maximum likelihood.

    Args:
        data: A row for each person.
        items: The columns of scores, or a dict from each to its `Variable`.
        **options: The fields of `IrtOptions` (`specific`, `group`, `group_specific`, `bins`,
            `lower_is_better`), those of a `Codebook` (`weights`, `variables`, ...), or `codebook`.
    """
    return fit_irt(*prepare(data, items, IrtOptions, options, "irt"))


def fit_irt(sample: Sample, names: list[str], options: IrtOptions) -> IrtResult:
    """`irt` on a sample that is already open."""
    step("Calibrating the items")
    require_among(options.group_specific, names, "group_specific")
    flow = sample.flow()
    if options.group is None:
        if options.group_specific:
            raise Error("'group_specific' needs a 'group'. Name the column of groups.")
        battery = open_battery(sample, names, options, flow)
        return IrtResult(calibrate(battery.table(), battery))
    flow = flow.without(sample.levels(options.group).codes < 0, f"No {options.group}")
    battery = open_battery(sample, names, options, flow)
    return IrtResult(calibrate(_by_group(battery, options.group, options.group_specific), battery))


def _by_group(battery: Battery, covariate: str, own: list[str]) -> ParameterTable:
    """Free each later group's distribution, and split the items in `own`."""
    groups = dict(battery.groups(covariate))
    given = {
        group: {name for name, scores in battery.scores.items() if not np.isnan(scores[rows]).all()}
        for group, rows in groups.items()
    }
    _check_linked({group: names - set(own) for group, names in given.items()})
    table = battery.table().where(lambda row: row.item not in own)
    for place, (group, rows) in enumerate(groups.items()):
        table = table.plus(population_rows(group) if place else [])
        for name in own:
            table = table.plus(battery.item_rows(name, group, rows) if name in given[group] else [])
    return table


def _check_linked(shared: dict[Group, set[str]]) -> None:
    """Refuse groups that no chain of shared items joins to the first."""
    first, *apart = shared
    reached = set(shared[first])
    while joined := [group for group in apart if shared[group] & reached]:
        reached.update(*(shared[group] for group in joined))
        apart = [group for group in apart if group not in joined]
    if apart:
        raise Error(
            f"There is no link: no shared item joins {listing(apart)} to {first}. "
            "Keep at least one item that both were given out of 'group_specific'."
        )
