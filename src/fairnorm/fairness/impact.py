"""What bias does to expected scores, and what adjusting for it does to people's abilities."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairnorm.fairness.groups import Members, ranked_groups
from fairnorm.fairness.logistic import Effect
from fairnorm.kernels.arrays import Floats, weighted_sd
from fairnorm.kernels.information import expected_scores
from fairnorm.measurement.engine import Calibration
from fairnorm.measurement.estimates import abilities
from fairnorm.measurement.table import TREND
from fairnorm.scoring.scale import Scale, locate, nearest


def form_curves(fit: Calibration, item: str, theta: Floats) -> Floats:
    """The expected oriented raw score of each of an item's forms at `theta`; NaN if not given."""
    forms, given = fit.layout.forms[item], [name == item for name, _ in fit.layout.given()]
    kept, rows = fit.rows.of_forms(np.flatnonzero(given))
    worth = np.concatenate(
        [fit.battery.worth(item, list(t.thresholds)) for t in forms if t.thresholds]
    )
    curves = np.full((len(forms), len(theta)), np.nan)
    curves[[bool(terms.thresholds) for terms in forms]] = expected_scores(
        fit.curves[kept], rows, worth, theta
    )
    return curves


def _gaps(fit: Calibration, item: str, reference: Members) -> tuple[Floats, Floats]:
    """Each person's expected score less what it would be in the reference group; and its rise.

    For a numeric covariate, it is one SD above the mean against one below.
    """
    name, theta, ability = reference.group.covariate, abilities(fit), np.nan_to_num(fit.scores[0])
    covariate, size = fit.battery.covariate(name), len(ability)
    own, base = covariate.codes, np.full(size, reference.group.level)
    if covariate.points:
        mean, sd = covariate.moments
        own, base = (nearest(covariate.points, np.full(size, mean + k * sd)) for k in (1, -1))
    curves, described = (
        form_curves(fit, item, theta),
        fit.scale.items[fit.battery.names.index(item)],
    )
    curves = np.vstack([curves, np.full(len(theta), np.nan)])
    node = np.clip(np.searchsorted(theta, ability), 1, len(theta) - 1)
    beyond = (ability - theta[node]) / (theta[1] - theta[0])
    found = []
    for codes in (own, base):
        form = described.form_of(fit.layout.groups | {name: codes}, size)
        rise = curves[form, node] - curves[form, node - 1]
        found.append(curves[form, node] + beyond * rise)
    return found[0] - found[1], rise / (theta[1] - theta[0])


def _means(fit: Calibration, members: Members, *columns: Floats) -> list[float]:
    rows = members.rows & np.isfinite(columns[0])
    weights = fit.battery.design.weights[rows]
    return [
        float(weights @ column[rows] / weights.sum()) if rows.any() else np.nan
        for column in columns
    ]


def item_effects(fit: Calibration, item: str, groups: list[Members]) -> list[Effect]:
    """The effect of each group after the first on one item, at its members' abilities."""
    (gap, rise), scores = _gaps(fit, item, groups[0]), fit.battery.scores[item]
    sd = weighted_sd(scores[~np.isnan(scores)], fit.battery.design.weights[~np.isnan(scores)])
    return [Effect(*_means(fit, m, np.abs(gap) / sd, gap / sd, gap, rise / sd)) for m in groups[1:]]


def functioning(fit: Calibration, adjusted: Mapping[str, list[str]]) -> Iterator[dict[str, Any]]:
    """In raw points: each adjusted item's gap for each group, and the gap in their sum ("All")."""
    for covariate, items in adjusted.items():
        groups = ranked_groups(fit.battery, covariate)
        gaps = {item: _gaps(fit, item, groups[0])[0] for item in items}
        for item, gap in (
            gaps | {"All": np.sum(list(gaps.values()), axis=0)} if gaps else {}
        ).items():
            for members in groups[1:]:
                signed, unsigned = _means(fit, members, gap, np.abs(gap))
                label = "high values" if members.group.level == TREND else members.group.label
                yield {
                    "covariate": covariate,
                    "item": item,
                    "group": label,
                    "signed": signed,
                    "unsigned": unsigned,
                }


def change(fit: Calibration, plain: Scale | None) -> Floats:
    """Each person's adjusted score less the unadjusted one, in SDs of ability."""
    if plain is None:
        return np.zeros(len(fit.answers))
    before = plain.estimate(locate(plain.items, list(fit.battery.scores.values()), {}))[0]
    return (fit.scores[0] - before) / fit.pooled.variance**0.5


def salience(fit: Calibration, changes: pd.DataFrame) -> pd.DataFrame:
    """For each column of changes, the share that exceed the median standard error."""
    error, weights = (
        np.nanmedian(fit.scores[1]) / fit.pooled.variance**0.5,
        fit.battery.design.weights,
    )
    moved = changes.abs() > error
    found = {
        "covariate": changes.columns,
        "median_se": error,
        "largest": changes.abs().max().to_numpy(),
    }
    counts = {"moved": (fit.battery.design.counts @ moved.to_numpy()).round()}
    return pd.DataFrame(
        found | counts | {"moved_percent": 100 * weights @ moved.to_numpy() / weights.sum()}
    )


def by_group(fit: Calibration, covariates: list[str], changes: Floats) -> pd.DataFrame:
    """Each group's mean score without and with adjustment, and who moves by over the median SE."""
    battery, (theta, se) = fit.battery, fit.scores
    moved, found = 100.0 * (np.abs(changes) > np.nanmedian(se)), []
    for name in (name for name in covariates if not battery.covariate(name).points):
        for members in ranked_groups(battery, name):
            size = round(battery.design.counts[members.rows].sum())
            found.append(
                (
                    name,
                    members.group.label,
                    size,
                    *_means(fit, members, theta - changes, theta, moved),
                )
            )
    return pd.DataFrame(
        found, columns=["covariate", "group", "n", "unadjusted", "adjusted", "moved_percent"]
    )
