"""A calibrated scale: from raw scores to bins to an ability and its error."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fairnorm.common.schema import Schema
from fairnorm.kernels import graded, posterior
from fairnorm.kernels.arrays import Floats, Ints
from fairnorm.kernels.graded import Answers, Rows

_REACH = 7.0


class Form(Schema):
    """An item as one group meets it.

    Scores are taken with their sign reversed where lower is better, so that more is better. Then
    P(score >= cuts[k]) = logistic(slope * theta + specific_slope * specific - thresholds[k]).
    """

    cuts: list[float] = Field(min_length=1)
    thresholds: list[float]
    slope: float
    specific_slope: float = 0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for edges in (self.cuts, self.thresholds):
            if len(edges) != len(self.cuts) or sorted(set(edges)) != edges:
                raise ValueError("cuts and thresholds must pair up and rise.")
        return self


class Item(Schema):
    """One column of scores.

    Attributes:
        factor: Its specific factor.
        by: The covariates that it depends on, each with its number of levels.
        forms: One for each combination of those levels, the last covariate changing fastest;
            None where the item was not given.
    """

    name: str
    factor: str | None = None
    by: dict[str, int] = {}
    forms: list[Form | None]

    def form_of(self, groups: Mapping[str, Ints], size: int) -> Ints:
        """Each person's form, or -1 if one of their groups is unknown."""
        form, unknown = np.zeros(size, dtype=np.intp), np.zeros(size, dtype=bool)
        for name, levels in self.by.items():
            form = form * levels + groups[name]
            unknown |= groups[name] < 0
        return np.where(unknown, -1, form)


class Population(Schema):
    """A normal distribution of ability."""

    mean: float = 0
    variance: float = Field(1, gt=0)


class Scale(Schema):
    """Items, the prior, and the spacing of the nodes that scores are integrated on.

    Attributes:
        prior: The one prior that everyone is scored with, unless `group` is set.
        group: A covariate whose levels have the priors in `group_priors`.
        steps: The spacing on the general factor, and then on each specific one.
    """

    items: list[Item] = Field(min_length=1)
    prior: Population
    group: str | None = None
    group_priors: list[Population] = []
    steps: list[float]

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        widest = max(each.variance for each in [self.prior, *self.group_priors]) ** 0.5
        if not self.steps or min(self.steps) < 1e-3 * max(widest, 1):
            raise ValueError("the nodes are too close together.")
        return self

    @property
    def covariates(self) -> list[str]:
        """The categorical columns that scores depend on."""
        names = [name for item in self.items for name in item.by]
        return list(dict.fromkeys([*names, *filter(None, [self.group])]))

    @cached_property
    def arrays(self) -> tuple[Floats, Rows]:
        """The category curves."""
        return category_rows(self.items)

    def estimate(self, answers: Answers, groups: Mapping[str, Ints]) -> tuple[Floats, Floats]:
        """EAP scores and their errors; NaN for anyone with no answer."""
        priors = np.array([[each.mean, each.variance] for each in [*self.group_priors, self.prior]])
        cell = groups[self.group] if self.group else np.full(len(answers), -1)
        reach = _REACH * np.sqrt(priors[:, 1])
        grid = graded.make_grid(self.steps, min(priors[:, 0] - reach), max(priors[:, 0] + reach))
        theta, se = posterior.eap(*self.arrays, grid, answers, priors, cell)
        silent = answers.max(axis=1) < 0
        theta[silent] = se[silent] = np.nan
        return theta, se


def category_rows(items: Sequence[Item]) -> tuple[Floats, Rows]:
    """Lay out every category of every form, in the order that `locate` numbers them."""
    blocks = [None, *dict.fromkeys(item.factor for item in items if item.factor)]
    forms = [(j, item, form) for j, item in enumerate(items) for form in item.forms if form]
    curves, labels = [], []
    for number, (j, item, form) in enumerate(forms):
        bounds = zip([-np.inf, *form.thresholds], [*form.thresholds, np.inf], strict=True)
        curves += [(low, high, 0, form.slope, form.specific_slope) for low, high in bounds]
        labels += [(j, number, blocks.index(item.factor))] * (len(form.cuts) + 1)
    return np.array(curves), Rows(*np.array(labels, dtype=np.intp).T)


def locate(items: Sequence[Item], scores: Sequence[Floats], groups: Mapping[str, Ints]) -> Answers:
    """Each score's category row: -1 if it is missing, or if the person has no form of the item."""
    size = len(scores[0])
    answers = np.full((len(items), size), -1, dtype=np.int32)
    first = 0
    for item, values, out in zip(items, scores, answers, strict=True):
        form_of = item.form_of(groups, size) if item.by else None
        for number, form in enumerate(item.forms):
            if form:
                people = slice(None) if form_of is None else form_of == number
                own = values[people]
                passed = (own >= np.array(form.cuts)[:, None]).sum(axis=0, dtype=np.int8)
                out[people] = (passed + np.int32(first + 1)) * (own == own) - 1
                first += len(form.cuts) + 1
    return answers.T
