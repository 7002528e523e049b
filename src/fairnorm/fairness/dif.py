"""`dif`: find item bias, and give scores that account for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pandas as pd

from fairnorm.common.errors import Error
from fairnorm.common.options import BiasOptions, DifOptions
from fairnorm.common.progress import step
from fairnorm.data.sample import Sample, Tests, prepare, require_among
from fairnorm.fairness import describe, purification
from fairnorm.fairness.purification import Stage
from fairnorm.measurement.battery import open_battery
from fairnorm.measurement.engine import Calibration, calibrate
from fairnorm.measurement.irt import IrtResult
from fairnorm.reporting.blocks import Block, Finding
from fairnorm.reporting.result import TableMakers
from fairnorm.scoring.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class DifResult(IrtResult):
    """A scale adjusted for item bias.

    `score` gives `theta`, `se` and `status`, and `theta_unadjusted` if any item was adjusted.
    Everyone is scored with one pooled prior.
    """

    stages: list[Stage]

    @property
    def title(self) -> str:
        return "Item bias"

    @property
    def flagged(self) -> dict[str, list[str]]:
        """For each covariate, the items that showed bias."""
        return {
            stage.covariate: [
                name
                for name in self.calibration.battery.names
                if name in stage.adjusted or name in stage.rounds[-1].flagged
            ]
            for stage in self.stages
        }

    @property
    def adjusted(self) -> dict[str, list[str]]:
        """The flagged items that scores account for: all of them, unless too few anchors remain."""
        return {stage.covariate: list(stage.adjusted) for stage in self.stages}

    @cached_property
    def model(self) -> Model:
        fit = self.calibration
        plain = purification.unadjusted(fit) if any(self.adjusted.values()) else None
        cautions = [f.cause for f in self._bias_findings if f.severity == "warning"]
        return self._model(fit.scale, unadjusted=plain, cautions=cautions)

    def _tables(self) -> TableMakers:
        if not self.stages:
            return super()._tables()
        return super()._tables() | {
            "tests": partial(describe.tests, self.stages),
            "groups": lambda: pd.DataFrame(p for s in self.stages for p in s.rounds[-1].pairs()),
            "rounds": partial(describe.rounds, self.stages),
            "anchor_gaps": partial(describe.anchor_gaps, self.stages),
            "impact": lambda: describe.impact(self.calibration, self.stages, self.model.unadjusted),
        }

    def _findings(self) -> Iterator[Finding]:
        yield from self._bias_findings
        yield from super()._findings()

    @cached_property
    def _bias_findings(self) -> list[Finding]:
        stages = sorted(self.stages, key=lambda stage: stage.outcome != "no anchors")
        return [finding for stage in stages for finding in describe.findings(stage)]

    def columns(self) -> list[str]:
        return [*self.calibration.battery.names, *self.flagged]

    def analysis(self) -> Iterator[Block]:
        yield from super().analysis()
        yield from self.bias()

    def bias(self) -> Iterator[Block]:
        """The section on item bias."""
        if self.stages:
            yield from describe.blocks(self.calibration, self.stages, self.tables)


def dif(data: object, items: Tests, **options: Any) -> DifResult:
    """Test items for bias by ordinal logistic regression, one covariate after another.

    Args:
        data: A row for each person.
        items: The columns of scores, or a dict from each to its `Variable`.
        **options: The fields of `DifOptions` (`by`, `anchors`, `purify`, `specific`, ...), those
            of a `Codebook` (`weights`, `variables`, ...), or `codebook`.
    """
    return fit_dif(*prepare(data, items, DifOptions, options, "dif"))


def fit_dif(sample: Sample, names: list[str], options: DifOptions) -> DifResult:
    """`dif` on a sample that is already open."""
    return DifResult(
        *remove_bias(calibrate_pooled(sample, names, options.by, options), options.by, options)
    )


def calibrate_pooled(
    sample: Sample, names: list[str], by: list[str], options: BiasOptions
) -> Calibration:
    """Check the covariates and the anchors, and fit the model that ignores bias."""
    require_among(options.anchors, names, "anchors")
    for name in by:
        if name in names or by.count(name) > 1:
            raise Error(f"{name} is named twice among the tests and covariates. Name it once.")
        sample.levels(name)
    step("Calibrating the items")
    battery = open_battery(sample, names, options, sample.flow())
    return calibrate(battery.table(), battery).usable()


def remove_bias(
    fit: Calibration, by: list[str], options: BiasOptions
) -> tuple[Calibration, list[Stage]]:
    """Adjust for each covariate in turn, each on the scores adjusted for the earlier ones."""
    stages = []
    for covariate in by:
        stages.append(purification.purify(fit, covariate, options))
        fit = stages[-1].fit
    return purification.standardized(fit) if any(s.adjusted for s in stages) else fit, stages
