"""The graded model against the reference results, each within that file's own tolerances."""

import numpy as np
import pytest

import fairnorm as fn
from fairnorm.measurement.checks import item_tables

from support import Reference, item_parameters, shared


def fit_statistics(fit, *names):
    return {
        name: fit.statistics[name]
        for name in names or ("n", "n_parameters", "loglik", "aic", "bic")
    }


def first_scores(fit, data, method="eap"):
    return dict(fit.score(data[:30], method=method)[["theta", "se"]].items())


def every_score(fit, data):
    return {method: first_scores(fit, data, method) for method in ("eap", "map", "ml", "wle")}


@pytest.mark.parametrize(
    ("name", "model"), [("grm_anxiety", "graded"), ("twopl_amts", "2pl"), ("gpcm_desc2", "gpcm")]
)
def test_one_factor(name, model):
    case = Reference(name)
    items = list(case.expected["items"])
    fit = fn.irt(case.data, items, model=model)
    case.check(fit_statistics(fit) | {"items": item_parameters(fit)})
    case.check(every_score(fit, case.data), "scores")
    case.check(dict(fit.tables["reliability"].add_suffix("_reliability").items()))
    case.check(dict(fit.tables["sum_scores"].drop(columns="raw_sum").items()), "sum_score_table")
    _, observed, expected = next(item_tables(fit.calibration))
    case.check({"observed": observed, "expected_count": expected}, "s_x2_first_item_uncollapsed")
    at = fit.tables["information"].set_index("theta").loc[case.expected["information"]["at"]]
    case.check({"test": at["test"], "first_item": at[f"item:{items[0]}"]}, "information")
    case.check(at["expected_sum"], "expected_sum_score")


def test_weights():
    case = Reference("grm_weighted_bfi")
    w = (0.5 + case.data["age"] % 5 / 4) * np.where(case.data["gender"] == 1, 2, 1)
    data, items = case.data.assign(w=w / w.mean()), list(case.expected["items"])
    counted = fn.irt(data, items, weights="w", weight_type="frequency")
    case.check(fit_statistics(counted) | {"items": item_parameters(counted)})
    sampled = fn.irt(data.assign(w=1000 * w), items, weights="w")
    case.check(fit_statistics(sampled))
    case.check(every_score(sampled, data), "scores")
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
    equal = fn.irt(data, items, group=group)
    split = fn.irt(data, items, group=group, group_specific=[i for i in items if i not in anchors])
    fields = "a", "se_a", "d", "se_d", "b"
    for model, fit in (("all_equal", equal), ("anchored", split)):
        focal = fit.tables["populations"].iloc[1][["mean", "variance", "se_mean", "se_variance"]]
        case.check(fit_statistics(fit, "loglik", "n_parameters") | {"focal": dict(focal)}, model)
    case.check(item_parameters(equal, fields=fields), "all_equal", "items")
    for role, label in zip(
        ("reference", "focal"), split.tables["populations"]["group"], strict=True
    ):
        case.check(item_parameters(split, label, fields), "anchored", f"items_{role}")
    case.check(first_scores(split, data), "anchored", "eap")
    tests = fn.dif(data, items, by=group, method="lrt", purify=False).tables["tests"]
    case.check(tests.set_index("item")[["chisq", "df", "p"]].to_dict("index"), "lr_dif")


def test_two_correlated_factors():
    case = Reference("two_factor_grm_bfi")
    items = list(case.expected["items"])
    factors = {"1": items[:5], "2": items[5:]}
    fit = fn.irt(case.data, items, factors=factors, lower_is_better=["A1", "E1", "E2"])
    r = fit.tables["structure"]
    case.check(fit_statistics(fit, "n", "n_parameters", "loglik"))
    case.check({"correlation": r["estimate"], "se_correlation": r["se"]})
    scores = fit.score(case.data[:30])
    case.check({name + k: scores[f"{name}_{k}"] for name in ("theta", "se") for k in "12"}, "eap")
    fields = "a", "se_a", "a_specific", "se_a_specific", "d", "se_d"
    for item, own in item_parameters(fit, fields=fields).items():
        a, se = ([own[name], own.pop(f"{name}_specific")] for name in ("a", "se_a"))
        case.check(own | {"a": np.nan_to_num(a), "se_a": se}, "items", item)


def test_latent_regression():
    case = Reference("latent_regression_bfi")
    data = case.data.assign(female=case.data["gender"] - 1, age10=(case.data["age"] - 30) / 10)
    fit = fn.irt(data, list(case.expected["items"]), covariates=["female", "age10"])
    table = fit.tables["structure"].set_index("term")
    case.check(fit_statistics(fit, "n", "n_parameters", "loglik"))
    case.check(item_parameters(fit, fields=("a", "se_a", "d", "se_d", "b")), "items")
    case.check({"beta": dict(table["estimate"]), "se_beta": dict(table["se"])})
    case.check(first_scores(fit, data), "eap")


def test_fixed_calibration():
    case = Reference("fixed_calibration_grm")
    bank, new = case.expected["fixed_items"], list(case.expected["items"])
    data = case.data.assign(**case.data[new].clip(upper=4)).query("age == 1")
    fit = fn.irt(data, [*bank, *new], fixed=bank)
    found = item_parameters(fit, fields=("a", "se_a", "d", "se_d", "b"))
    case.check(
        fit_statistics(fit, "n", "n_parameters", "loglik") | {"items": {i: found[i] for i in new}}
    )
    case.check({item: {key: found[item][key] for key in "ad"} for item in bank}, "fixed_items")
    case.check(dict(fit.tables["populations"].drop(columns=["group", "n"]).items()), "latent")
    case.check(first_scores(fit, data), "eap")


def test_a_crosswalk_from_the_ces_d_to_promis():
    data = fn.read(shared("data/prosetta_depression.csv"))
    promis, cesd = (list(data.filter(like=prefix)) for prefix in ("EDDEP", "CESD"))
    fit = fn.irt(data, promis + cesd, fixed=shared("data/prosetta_depression_anchors.csv"))
    crosswalk = fit.sum_scores(cesd, metric="T", standard_prior=True).set_index("raw_sum")["theta"]
    assert crosswalk.index.tolist() == list(range(20, 81))
    assert crosswalk.is_monotonic_increasing
    complete = data.dropna()
    linked = complete[cesd].sum(axis=1).map(crosswalk)
    direct = fit.score(complete[promis], metric="T")["theta"]
    assert linked.corr(direct) > 0.8
    assert abs((linked - direct).mean()) < 0.5
