"""Adjusting biased items and testing again, until the flags settle."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from fairnorm.common.errors import Error
from fairnorm.common.options import BiasOptions
from fairnorm.common.progress import step
from fairnorm.fairness.screening import Round, large, ranked_groups, screen
from fairnorm.measurement.engine import Calibration, calibrate
from fairnorm.measurement.table import GENERAL, Parameter, population_rows
from fairnorm.scoring.scale import Scale

_ROUNDS = 20


@dataclass(frozen=True)
class Stage:
    """What the search for one covariate found.

    Attributes:
        before: The model adjusted for the earlier covariates only.
        fit: The model with `adjusted` adjusted as well.
    """

    rounds: list[Round]
    outcome: Literal["settled", "unsettled", "no anchors"]
    adjusted: list[str]
    before: Calibration
    fit: Calibration

    @property
    def covariate(self) -> str:
        return self.rounds[0].covariate

    def gaps(self) -> Iterator[dict[str, Any]]:
        """Each group's mean ability less the reference's, taking each measure in turn as fair."""
        first = self.rounds[0]
        for unit in self.before.battery.units(list(first.focal)):
            fit = adjust(self.before, first, set(first.focal) - set(unit), slopes=False)
            for at, row in enumerate(fit.table):
                if (
                    row[:2] == (GENERAL, "~1")
                    and row.group
                    and row.group.covariate == self.covariate
                ):
                    sd = fit.pooled.variance**0.5
                    yield {
                        "covariate": self.covariate,
                        "anchor": fit.battery.factors.get(unit[0], unit[0]),
                        "group": row.group.label,
                        "gap": row.value / sd,
                        "se": fit.standard_error([at]) / sd,
                    }


def adjust(
    fit: Calibration, tests: Round, items: Collection[str], slopes: bool = True
) -> Calibration:
    """Refit with a shift and a slope of its own for each of `items` in each focal group.

    The groups' abilities are free to differ meanwhile. Under one distribution for all, the
    adjusted items would absorb part of a real gap.
    """
    if not items:
        return fit
    table = fit.table
    groups = large(ranked_groups(fit.battery, tests.covariate), tests.options)
    variances = slopes and _anchors(tests, items) > 1
    for members in groups[1:]:
        table = table.plus(population_rows(members.group)[: 1 + variances])
    for item in filter(items.__contains__, fit.battery.names):
        for group in tests.focal[item]:
            rows = [Parameter(item, "~1", "", group), Parameter(GENERAL, "=~", item, group)]
            table = table.plus(rows[: 1 + slopes])
    return calibrate(table, fit.battery).usable()


def _anchors(tests: Round, adjusted: Collection[str]) -> int:
    """The independent measures left to hold the groups on one scale."""
    return len(tests.fit.battery.units([item for item in tests.focal if item not in adjusted]))


def purify(before: Calibration, covariate: str, options: BiasOptions) -> Stage:
    """Find the items that one covariate biases, and adjust them."""
    label = before.battery.sample.book.label(covariate)
    step(f"Testing the items for bias by {label}")
    if len(ranked_groups(before.battery, covariate)) < 2:
        raise Error(
            f"{covariate} has fewer than two groups with scores. Leave it out of the bias check."
        )
    first = screen(before, covariate, options)

    def anchored(items: set[str]) -> bool:
        return not items or bool(options.anchors) or _anchors(first, items) >= 2

    def finish(outcome: Literal["settled", "unsettled"], items: set[str]) -> Stage:
        if not anchored(items):
            return Stage(rounds, "no anchors", [], before, before)
        final = fit if items == current else adjust(before, first, items)
        return Stage(rounds, outcome, [n for n in first.focal if n in items], before, final)

    current = _start(first) if options.anchors or options.purify else set()
    fit, rounds, tried = adjust(before, first, current), [first], [current]
    while True:
        if current or len(tried) > 1:
            step(f"Testing the items for bias by {label}, round {len(rounds) + 1}")
            rounds.append(screen(fit, covariate, options))
        wanted = set(rounds[-1].flagged) & set(first.focal)
        if wanted == current or not options.purify or not anchored(wanted):
            return finish("settled", wanted)
        if wanted in tried or len(rounds) == _ROUNDS:
            cycle = tried[tried.index(wanted) :] if wanted in tried else [current, wanted]
            return finish("unsettled", set().union(*cycle))
        current, fit = wanted, adjust(before, first, wanted)
        tried.append(current)


def _start(first: Round) -> set[str]:
    """The items to adjust at the outset: all but the declared anchors, or else the suspects."""
    anchors = set(first.options.anchors)
    if anchors and first.focal and not anchors & set(first.focal):
        raise Error(
            f"There is no link: no anchor was answered by two large groups of {first.covariate}."
        )
    if anchors:
        return set(first.focal) - anchors
    suspects = first.suspects()  # two measures against one are too slim a majority to side with
    return suspects if _anchors(first, suspects) >= 3 else set()


def standardized(fit: Calibration) -> Calibration:
    """The same fit, with ability at mean 0 and SD 1 over everyone."""
    table = fit.table.standardized(fit.pooled.mean, fit.pooled.variance**0.5)
    return calibrate(table, fit.battery).usable()


def unadjusted(fit: Calibration) -> Scale:
    """The scale that ignores bias, on the adjusted metric: the anchors stay as they are."""
    biased = {row.item for row in fit.table if row.group and row.item}
    table = fit.table.where(lambda row: row.group is None)
    if len(biased) < len(fit.battery.names):
        table = table.freeing(lambda row: row.item is None or row.item in biased)
    else:
        table = fit.battery.table()
    return calibrate(table, fit.battery).usable().scale.model_copy(update={"prior": fit.pooled})
