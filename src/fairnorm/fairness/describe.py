"""The findings, tables and section of an analysis of item bias."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fairnorm.common.errors import counted, listing
from fairnorm.fairness.purification import Stage
from fairnorm.fairness.screening import large, ranked_groups
from fairnorm.kernels.information import expected_scores
from fairnorm.measurement.describe import THETA, form_labels, labelled
from fairnorm.measurement.engine import Calibration
from fairnorm.reporting.blocks import (
    Block,
    Figure,
    Finding,
    Heading,
    Panel,
    Paragraph,
    Series,
    Table,
)
from fairnorm.scoring.scale import Scale, category_rows, locate


def tests(stages: list[Stage]) -> pd.DataFrame:
    """The last round of tests for each covariate."""
    parts = [
        s.rounds[-1].tests.assign(adjusted=lambda t, s=s: t["item"].isin(s.adjusted))
        for s in stages
    ]
    return pd.concat(parts, ignore_index=True)


def rounds(stages: list[Stage]) -> pd.DataFrame:
    """The flags of every round, in the order in which the rounds ran."""
    return pd.DataFrame(
        {
            "covariate": stage.covariate,
            "round": number,
            "flagged": ", ".join(each.flagged) or "none",
        }
        for stage in stages
        for number, each in enumerate(stage.rounds, 1)
    )


def anchor_gaps(stages: list[Stage]) -> pd.DataFrame:
    """Where the anchors ran out: the gap between the groups under each possible anchor."""
    found = [gap for stage in stages if stage.outcome == "no anchors" for gap in stage.gaps()]
    return pd.DataFrame(found, columns=["covariate", "anchor", "group", "gap", "se"])


def impact(fit: Calibration, stages: list[Stage], plain: Scale | None) -> pd.DataFrame:
    """Each group's mean score without and with adjustment, and who moves by over the median SE."""
    battery, (theta, se) = fit.battery, fit.scores
    before = theta
    if plain:
        before = plain.estimate(locate(plain.items, list(battery.scores.values()), {}), {})[0]
    moved = 100 * (np.abs(theta - before) > np.nanmedian(se))
    found = []
    for stage in stages:
        for group, rows, _ in ranked_groups(battery, stage.covariate, ~np.isnan(theta)):
            means = np.average(
                [before[rows], theta[rows], moved[rows]], 1, battery.design.weights[rows]
            )
            found.append(
                (stage.covariate, group.label, round(battery.design.counts[rows].sum()), *means)
            )
    return pd.DataFrame(
        found, columns=["covariate", "group", "n", "unadjusted", "adjusted", "moved_percent"]
    )


def findings(stage: Stage) -> Iterator[Finding]:
    """What one covariate's search came to."""
    battery, last, options = stage.fit.battery, stage.rounds[-1], stage.rounds[0].options
    label = battery.sample.book.label
    about, table = label(stage.covariate), last.tests.set_index("item")

    def described(items: list[str]) -> str:
        rows = table.loc[items].itertuples()
        return listing(
            f"{label(r.Index)} ({r.effect:.2f} SD {r.direction} for {r.worst_group})" for r in rows
        )

    if stage.outcome == "no anchors":
        yield Finding(
            "warning",
            about,
            f"Ability is NOT adjusted for bias by {about}. "
            f"Bias showed in {described(last.flagged)}, "
            "which leaves fewer than two independent tests to anchor the groups, so the data "
            "cannot say which tests are the fair ones.",
            "See the gap under each possible anchor, and name a test that you trust in 'anchors'.",
        )
    elif stage.adjusted:
        yield Finding(
            "note", about, f"Ability is adjusted for bias in {described(stage.adjusted)}."
        )
    elif last.focal:
        yield Finding(
            "note",
            about,
            "No test showed bias that is both significant and large enough to matter.",
        )
    doubtful = table[(table["effect"] >= options.min_effect) & (table["p_holm"] >= options.alpha)]
    if unproven := [item for item in doubtful.index if item in last.focal]:
        cause = f"Large, but too uncertain to adjust for: {described(unproven)}."
        yield Finding("note", about, cause, "More people, or more clusters, would settle it.")
    if stage.adjusted and not options.anchors and 2 * len(stage.adjusted) > len(last.focal):
        cause = f"Most tests are adjusted for {about}, so the groups' gap rests on the other few."
        yield Finding("warning", about, cause, "Declare the tests that you trust in 'anchors'.")
    if stage.outcome == "unsettled":
        cause = f"The flags for {about} kept changing, so every test that took part is adjusted."
        yield Finding("warning", about, cause, "Declare the tests that you trust in 'anchors'.")
    groups = ranked_groups(battery, stage.covariate)
    for members in groups[len(large(groups, options)) :]:
        cause = (
            f"{members.group.label} is too small a group to adjust for (effective size "
            f"{members.size:.0f}, under {options.min_group:g})"
        )
        cause += f", and is scored like {groups[0].group.label}." if stage.adjusted else "."
        pairs = list(last.pairs(members.group))
        signs = [
            pair["item"]
            for pair in pairs
            if pair["p"] * len(pairs) < options.alpha and pair["effect"] >= options.min_effect
        ]
        if signs:
            cause += f" It shows signs of bias in {listing(map(label, signs))}."
        remedy = "Read this group's scores with care, or add people to it." if signs else ""
        yield Finding("warning" if signs else "note", about, cause, remedy)
    if unknown := int((battery.levels(stage.covariate).codes < 0).sum()):
        cause = f"Unknown for {counted(unknown, 'person', 'people')}, left out of these tests"
        yield Finding(
            "note", about, cause + (" and scored on the anchors." if stage.adjusted else ".")
        )


def blocks(
    fit: Calibration, stages: list[Stage], tables: Mapping[str, pd.DataFrame]
) -> Iterator[Block]:
    """The tests, what they changed, and the curves of the adjusted items."""
    options, label = stages[0].rounds[0].options, fit.battery.sample.book.label
    yield Heading("Item bias (DIF)")
    kind = "design-based Wald test" if fit.battery.design.is_complex else "likelihood-ratio test"
    order = ", then by ".join(label(stage.covariate) for stage in stages)
    declared = (
        f" Declared free of bias: {listing(map(label, options.anchors))}."
        if options.anchors
        else ""
    )
    yield Paragraph(
        "A test is biased if people of equal ability score differently on it by group. Each was "
        f"checked by {order}, by ordinal logistic regression on ability with a {kind}. It is "
        f"flagged if p is under {options.alpha:g} after Holm's correction, and the expected score "
        f"of some group differs from the largest group's by {options.min_effect:g} SD or more."
        + declared
    )
    headings = {
        "covariate": "Covariate",
        "item": "Test",
        "chisq": "χ²",
        "df": "df",
        "p_holm": "Holm p",
    }
    headings |= {"effect": "Effect (SD)", "direction": "Is", "worst_group": "For"}
    headings |= {"flagged": "Flagged", "adjusted": "Adjusted"}
    yield Table(labelled(fit, tables["tests"]), "The tests for bias, in the last round.", headings)
    if len(gaps := tables["anchor_gaps"]):
        headings = {"covariate": "Covariate", "anchor": "If this is fair", "group": "Group"}
        caption = (
            "The gap in mean ability from the largest group, in SDs, under each possible anchor."
        )
        gaps["anchor"] = gaps["anchor"].map(label)
        yield Table(labelled(fit, gaps), caption, headings | {"gap": "Gap", "se": "SE"})
    if any(stage.adjusted for stage in stages):
        headings = {
            "covariate": "Covariate",
            "group": "Group",
            "n": "People",
            "unadjusted": "Unadjusted",
        }
        headings |= {"adjusted": "Adjusted", "moved_percent": "Moved by over one SE (%)"}
        caption = "Mean ability without and with adjustment, on one metric."
        yield Table(labelled(fit, tables["impact"]), caption, headings)
        caption = "The score expected at each level of ability, for the adjusted tests."
        yield Figure(list(_curves(fit)), caption)
    headings = {"covariate": "Covariate", "item": "Test", "group": "Group", "reference": "Against"}
    headings |= {
        "effective_n": "Effective size",
        "effect": "Effect (SD)",
        "signed_effect": "Signed",
        "p": "p",
    }
    yield Table(
        labelled(fit, tables["groups"]), "Each group on its own, small ones too", headings, True
    )
    headings = {"covariate": "Covariate", "round": "Round", "flagged": "Flagged"}
    yield Table(labelled(fit, tables["rounds"]), "The flags of each round", headings, True)


def _curves(fit: Calibration) -> Iterator[Panel]:
    battery, theta = fit.battery, THETA[np.abs(THETA) <= 3]
    for item in (item for item in fit.scale.items if item.by):
        given = ~np.isnan(battery.scores[item.name])
        category = battery.categories(item.name, given)
        worth = np.bincount(category, battery.scores[item.name][given]) / np.bincount(category)
        lines: dict[str, Series] = {}
        for group, form in zip(form_labels(fit, item.name, named=False), item.forms, strict=True):
            curves = category_rows([item.model_copy(update={"forms": [form]})])[0]
            expected = expected_scores(curves, battery.sign(item.name) * worth, theta)
            same = lines.get(repr(form))
            lines[repr(form)] = Series(theta, expected, f"{same.label}; {group}" if same else group)
        yield Panel(
            battery.sample.book.label(item.name), "Ability", "Expected score", list(lines.values())
        )
