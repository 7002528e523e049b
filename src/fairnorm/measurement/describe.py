"""The tables, figures and sections of a calibrated scale."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fairnorm.kernels import information as curves
from fairnorm.kernels.arrays import Floats
from fairnorm.measurement.engine import Calibration, Terms
from fairnorm.reporting.blocks import Block, Facts, Figure, Heading, Panel, Paragraph, Series, Table
from fairnorm.scoring.scale import Form, category_rows

THETA = np.arange(-40, 41) / 10


def form_labels(fit: Calibration, name: str, named: bool = True) -> list[str]:
    """The groups that each form of an item is for, with their covariates if `named`."""
    levels = fit.battery.sample.levels
    parts = (
        [f"{by}=" * named + label for label in levels(by).labels] for by in fit.layout.by[name]
    )
    return [", ".join(cell) for cell in product(*parts)]


def _forms(fit: Calibration) -> Iterator[tuple[str, str, Form, Terms]]:
    for item in fit.scale.items:
        each = zip(
            form_labels(fit, item.name), item.forms, fit.layout.forms[item.name], strict=True
        )
        yield from (
            (item.name, group, form, terms) for group, form, terms in each if form and terms
        )


def parameters(fit: Calibration) -> pd.DataFrame:
    """The parameter table, with standard errors."""
    return fit.table.frame().assign(
        se=[fit.standard_error([at]) for at in range(len(fit.table.rows))]
    )


def items(fit: Calibration) -> pd.DataFrame:
    """A row for each item and group: its slope `a`, and its slope on a specific factor."""
    answered = np.bincount(fit.likelihood.structure.rows.form, _category_counts(fit))
    return pd.DataFrame(
        {
            "item": name,
            "group": group,
            "n": round(n),
            "categories": len(form.cuts) + 1,
            "a": form.slope,
            "se_a": fit.standard_error(terms.slope),
            "factor": fit.battery.factors.get(name, ""),
            "a_specific": form.specific_slope if terms.specific else np.nan,
            "se_a_specific": fit.standard_error(terms.specific),
        }
        for (name, group, form, terms), n in zip(_forms(fit), answered, strict=True)
    )


def _category_counts(fit: Calibration) -> Floats:
    size, counts = len(fit.likelihood.structure.rows.form) + 1, fit.battery.design.counts
    return np.sum([np.bincount(column + 1, counts, size)[1:] for column in fit.answers.T], axis=0)


def thresholds(fit: Calibration) -> pd.DataFrame:
    """A row for each raw score that starts a category: its intercept `d` and location `b`."""
    found = []
    for name, group, form, terms in _forms(fit):
        for (cut, own), value in zip(terms.thresholds.items(), form.thresholds, strict=True):
            rows, signs = own + terms.shift, [1.0] * len(own) + [-1.0] * len(terms.shift)
            b = value / form.slope
            delta = np.divide(signs + [-b] * len(terms.slope), form.slope).tolist()
            errors = fit.standard_error(rows, signs), fit.standard_error(rows + terms.slope, delta)
            found.append(
                (name, group, fit.battery.sign(name) * cut + 0, -value, errors[0], b, errors[1])
            )
    return pd.DataFrame(found, columns=["item", "group", "score", "d", "se_d", "b", "se_b"])


def populations(fit: Calibration) -> pd.DataFrame:
    """The mean and variance of ability in each group."""
    layout, levels = fit.layout, fit.battery.sample.levels
    sizes = np.bincount(layout.cell, fit.battery.design.counts)
    return pd.DataFrame(
        {
            "group": ", ".join(
                f"{name}={[*levels(name).labels, 'unknown'][level]}"
                for name, level in zip(layout.by[None], cell, strict=False)
            ),
            "n": round(n),
            "mean": moments[0],
            "se_mean": fit.standard_error(rows[0]),
            "variance": moments[1],
            "se_variance": fit.standard_error(rows[1]),
        }
        for cell, rows, moments, n in zip(
            layout.cells, layout.populations, fit.populations, sizes, strict=True
        )
    )


def information(fit: Calibration) -> pd.DataFrame:
    """Information along ability, a row for each point: `test`, and `item:<name>` for each item.

    An item with several forms is taken in the one that most people met.
    """
    counts = iter(np.bincount(fit.likelihood.structure.rows.form, _category_counts(fit)))
    usual = []
    for item in fit.scale.items:
        sized = [(next(counts), form) for form in item.forms if form]
        usual.append(item.model_copy(update={"forms": [max(sized, key=lambda pair: pair[0])[1]]}))
    each, test = curves.information(*category_rows(usual), THETA)
    named = {f"item:{name}": values for name, values in zip(fit.battery.names, each, strict=True)}
    return pd.DataFrame({"theta": THETA, "test": test, "reliability": test / (test + 1)} | named)


def empirical_reliability(fit: Calibration) -> float:
    """The share of the variance of ability that the scores account for."""
    scored = ~np.isnan(fit.scores[0])
    theta, se, weights = (values[scored] for values in (*fit.scores, fit.battery.design.weights))
    variance = np.cov(theta, aweights=weights)
    return float(variance / (variance + np.average(se**2, weights=weights)))


def labelled(fit: Calibration, frame: pd.DataFrame) -> pd.DataFrame:
    """A table for display: labels in place of column names, and no column that is all empty."""
    label = fit.battery.sample.book.label
    frame = frame.assign(**{c: frame[c].map(label) for c in ("item", "covariate") if c in frame})
    for name in fit.layout.groups if "group" in frame else []:
        frame["group"] = frame["group"].str.replace(f"{name}=", f"{label(name)}: ")
    return frame.loc[:, (frame.notna() & (frame != "")).any()]


def blocks(
    fit: Calibration, statistics: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Iterator[Block]:
    """The items and their information."""
    yield Heading("Items")
    if any(fit.faults()):
        yield Paragraph("The model has no usable solution, so no estimates are shown.")
        return
    facts = {"People": f"{statistics['n']:,}", "Reliability": f"{empirical_reliability(fit):.2f}"}
    yield Facts(
        facts
        | {
            "Log-likelihood": f"{statistics['loglik']:,.1f}".replace("-", "−"),
            "Parameters": f"{statistics['n_parameters']}",
        }
    )
    errors = (
        "are design-based"
        if fit.battery.design.is_complex
        else "come from the observed information"
    )
    caption = (
        "Slopes of the logistic graded response model. The steeper the slope on ability, the more "
        f"a test counts. Standard errors (SE) {errors}."
    )
    headings = {"item": "Test", "group": "Group", "n": "People", "categories": "Categories"}
    headings |= {"a": "Slope on ability", "se_a": "SE", "factor": "Specific factor"}
    headings |= {"a_specific": "Slope on it", "se_a_specific": "Its SE"}
    yield Table(labelled(fit, tables["items"]), caption, headings)
    if fit.layout.by[None]:
        headings = {"group": "Group", "n": "People", "mean": "Mean", "se_mean": "SE of mean"}
        headings |= {"variance": "Variance", "se_variance": "SE of variance"}
        yield Table(labelled(fit, tables["populations"]), "Ability in each group.", headings)
    headings = {
        "item": "Test",
        "group": "Group",
        "score": "This score or better",
        "d": "Intercept d",
    }
    headings |= {"se_d": "SE of d", "b": "Location b", "se_b": "SE of b"}
    caption = "The cuts between categories, and their thresholds"
    yield Table(labelled(fit, tables["thresholds"]), caption, headings, detail=True)

    yield Heading("Information")
    table, label = tables["information"], fit.battery.sample.book.label
    lines = [Series(THETA, table[f"item:{n}"].to_numpy(), label(n)) for n in fit.battery.names]
    tallest = max(line.y.max() for line in lines)
    whole = [Series(THETA, table["reliability"].to_numpy(), "All tests")]
    yield Figure(
        [
            Panel("Each test alone", "Ability", "Information", lines, y_limits=(0, 1.1 * tallest)),
            Panel("All tests together", "Ability", "Reliability", whole, y_limits=(0, 1)),
        ],
        "Where the scale measures well. Reliability is I / (I + 1), for the information I of all "
        "tests together; tests that share a specific factor count for less than their sum.",
    )
