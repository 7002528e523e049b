"""One round of tests: every item against one covariate, matched on the current ability score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairnorm.common.errors import Error
from fairnorm.common.options import BiasOptions
from fairnorm.fairness.logistic import Comparison, Effect
from fairnorm.kernels.arrays import Mask
from fairnorm.kernels.sandwich import holm
from fairnorm.measurement.battery import Battery
from fairnorm.measurement.engine import Calibration
from fairnorm.measurement.table import Group


class Members(NamedTuple):
    """The people of one group who can be compared, and their effective number."""

    group: Group
    rows: Mask
    size: float


def ranked_groups(battery: Battery, covariate: str, among: Mask | bool = True) -> list[Members]:
    """A covariate's groups among some people. The largest comes first, and is the reference."""
    found = [(group, rows & among) for group, rows in battery.groups(covariate)]
    sized = [Members(g, rows, battery.design.subset(rows).size) for g, rows in found if rows.any()]
    return sorted(sized, key=lambda members: -round(members.size, 6))


def large(groups: list[Members], options: BiasOptions) -> list[Members]:
    """The groups that are large enough to adjust for."""
    return [members for members in groups if members.size >= options.min_group - 1e-6]


@dataclass(frozen=True)
class Round:
    """The tests of all items for one covariate.

    Attributes:
        fit: The model whose scores people were matched on.
        focal: For each item, the groups that would get parameters of their own, and their effects.
    """

    covariate: str
    fit: Calibration
    options: BiasOptions
    tests: pd.DataFrame
    focal: dict[str, dict[Group, Effect]]

    @property
    def flagged(self) -> list[str]:
        """The biased items, the largest effect first."""
        flagged = self.tests[self.tests["flagged"]]
        return flagged.sort_values("effect", ascending=False)["item"].tolist()

    def suspects(self) -> set[str]:
        """The items that look biased beside the median item, if any test is significant.

        The matching score holds the biased items, so bias in a few shows as opposite bias in all
        the others, and hides in an item that dominates the score. The median item is fair as long
        as most are.
        """
        if not (self.tests["p_holm"] < self.options.alpha).any():
            return set()
        found = set()
        for group in {group for effects in self.focal.values() for group in effects}:
            own = {item: effects[group] for item, effects in self.focal.items() if group in effects}
            units = self.fit.battery.units(list(own))
            sums = np.array([np.sum([own[item] for item in unit], axis=0) for unit in units])
            offset = np.median(sums[:, 1] / sums[:, 2])
            for item, (size, signed, rise) in own.items():
                if size - abs(signed) + abs(signed - offset * rise) >= self.options.min_effect:
                    found.add(item)
        return found

    def pairs(self, only: Group | None = None) -> Iterator[dict[str, Any]]:
        """Each group, however small, or `only` one, against the reference on each item."""
        for item in self.fit.battery.names:
            groups = _answering(self.fit, item, self.covariate)
            for members in (each for each in groups[1:] if only in (None, each.group)):
                if comparison := _compare(self.fit, item, [groups[0], members]):
                    ((effect, signed, _),) = comparison.effects()
                    yield {
                        "covariate": self.covariate,
                        "item": item,
                        "group": members.group.label,
                        "reference": groups[0].group.label,
                        "effective_n": round(members.size),
                        "large_enough": bool(large([members], self.options)),
                        "effect": effect,
                        "signed_effect": signed,
                        "p": comparison.summary()["p"],
                    }


def screen(fit: Calibration, covariate: str, options: BiasOptions) -> Round:
    """Test each item over the groups that are large enough or, failing two such, over all."""
    rows, focal = [], {}
    for item in fit.battery.names:
        groups = _answering(fit, item, covariate)
        enough = large(groups, options)
        groups = enough if len(enough) > 1 else groups
        row: dict[str, Any] = {"covariate": covariate, "item": item, "p": np.nan, "effect": np.nan}
        if comparison := _compare(fit, item, groups):
            effects = comparison.effects()
            worst = effects.index(max(effects))
            row |= {"n": round(comparison.design.counts.sum()), **comparison.summary()}
            row |= {"effect": effects[worst].size, "worst_group": groups[worst + 1].group.label}
            row["direction"] = "harder" if effects[worst].signed < 0 else "easier"
            if len(enough) > 1:
                focal[item] = {m.group: e for m, e in zip(enough[1:], effects, strict=True)}
            if np.isnan(row["p"]):
                raise Error(
                    f"The design has too few clusters to test {covariate}: {row['df']} terms need "
                    f"more than its {comparison.design.df} degrees of freedom. "
                    "Check 'cluster' and 'survey_strata'."
                )
        rows.append(row)
    first = ["covariate", "item", "n", "chisq", "df", "p", "p_holm", "effect", "flagged"]
    tests = pd.DataFrame(rows)
    tests["p_holm"] = holm(tests["p"].to_numpy())
    eligible = tests["item"].isin(set(focal) - set(options.anchors))
    tests["flagged"] = (
        eligible & (tests["p_holm"] < options.alpha) & (tests["effect"] >= options.min_effect)
    )
    return Round(
        covariate, fit, options, tests.reindex(columns=[*dict.fromkeys([*first, *tests])]), focal
    )


def _answering(fit: Calibration, item: str, covariate: str) -> list[Members]:
    """The groups among people whose answer to the item entered their score."""
    return ranked_groups(fit.battery, covariate, fit.answers[:, fit.battery.names.index(item)] >= 0)


def _compare(fit: Calibration, item: str, groups: list[Members]) -> Comparison | None:
    """The comparison of some groups; None if there is nothing to compare."""
    if len(groups) < 2:
        return None
    rows = np.logical_or.reduce([members.rows for members in groups])
    y = np.unique(fit.battery.categories(item, rows), return_inverse=True)[1]
    if not y.any():
        return None
    theta = fit.scores[0][rows]
    matching = [theta]
    for group in dict.fromkeys(row.group for row in fit.table if row.item == item):
        if group and group.covariate != groups[0].group.covariate:
            member = fit.layout.groups[group.covariate][rows] == group.level
            matching += [member, member * theta]
    codes = np.argmax([members.rows[rows] for members in groups], axis=0)
    return Comparison(y, np.column_stack(matching), codes, fit.battery.design.subset(rows))
