"""The graded model against the reference results, each within that file's own tolerances."""

import numpy as np
import pytest

import fairnorm as fn

from support import Reference, item_parameters


def fit_statistics(fit, *names):
    return {
        name: fit.statistics[name]
        for name in names or ("n", "n_parameters", "loglik", "aic", "bic")
    }


def first_scores(fit, data):
    return dict(fit.score(data[:30])[["theta", "se"]].items())


@pytest.mark.parametrize("name", ["grm_anxiety", "twopl_amts"])
def test_one_factor(name):
    case = Reference(name)
    items = list(case.expected["items"])
    fit = fn.irt(case.data, items)
    case.check(fit_statistics(fit) | {"items": item_parameters(fit)})
    case.check(first_scores(fit, case.data), "scores", "eap")
    case.check(fit.tables["reliability"]["empirical"], "empirical_reliability")
    at = fit.tables["information"].set_index("theta").loc[case.expected["information"]["at"]]
    case.check({"test": at["test"], "first_item": at[f"item:{items[0]}"]}, "information")


def test_weights():
    case = Reference("grm_weighted_bfi")
    w = (0.5 + case.data["age"] % 5 / 4) * np.where(case.data["gender"] == 1, 2, 1)
    data, items = case.data.assign(w=w / w.mean()), list(case.expected["items"])
    counted = fn.irt(data, items, weights="w", weight_type="frequency")
    case.check(fit_statistics(counted) | {"items": item_parameters(counted)})
    sampled = fn.irt(data.assign(w=1000 * w), items, weights="w")
    case.check(fit_statistics(sampled))
    case.check(first_scores(sampled, data), "scores", "eap")
    for item, own in item_parameters(sampled).items():
        errors = {"sandwich_se_a": own["se_a"], "sandwich_se_d": own["se_d"]}
        case.check({"a": own["a"], "d": own["d"]} | errors, "items", item)


def test_bifactor():
    case = Reference("bifactor_grm")
    items = list(case.expected["items"])
    specific = {letter: [item for item in items if item[0] == letter] for letter in "ACE"}
    fit = fn.irt(
        case.data, items, specific=specific, lower_is_better=["A1", "C4", "C5", "E1", "E2"]
    )
    case.check(fit_statistics(fit, "n", "n_parameters", "loglik"))
    case.check(first_scores(fit, case.data), "eap_general")
    fields = "a", "se_a", "a_specific", "se_a_specific", "d", "se_d"
    for item, own in item_parameters(fit, fields=fields).items():
        slopes = {name: [own[name], own.pop(f"{name}_specific")] for name in ("a", "se_a")}
        case.check(own | slopes, "items", item)


@pytest.mark.parametrize(
    ("name", "group", "top", "anchors"),
    [
        ("multigroup_grm", "age", 3, ["R3", "R4", "R5", "R6", "R8"]),
        ("multigroup_grm_bfi", "gender", 6, ["N1", "N2"]),
    ],
)
def test_groups(name, group, top, anchors):
    case = Reference(name)
    items = list(case.expected["all_equal"]["items"])
    data = case.data.assign(**case.data[items].clip(upper=top))
    shared = fn.irt(data, items, group=group)
    split = fn.irt(data, items, group=group, group_specific=[i for i in items if i not in anchors])
    fields = "a", "se_a", "d", "se_d", "b"
    for model, fit in (("all_equal", shared), ("anchored", split)):
        focal = fit.tables["populations"].iloc[1][["mean", "variance", "se_mean", "se_variance"]]
        case.check(fit_statistics(fit, "loglik", "n_parameters") | {"focal": dict(focal)}, model)
    case.check(item_parameters(shared, fields=fields), "all_equal", "items")
    for role, label in zip(
        ("reference", "focal"), split.tables["populations"]["group"], strict=True
    ):
        case.check(item_parameters(split, label, fields), "anchored", f"items_{role}")
    case.check(first_scores(split, data), "anchored", "eap")
