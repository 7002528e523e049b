"""Likelihood-ratio DIF, the published rules, numeric covariates and impact."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairnorm as fn

from support import answers, shared, study


@pytest.mark.parametrize(
    "options",
    [{}, {"search": "rank"}, {"anchors": ["i7", "i8"]}, {"weights": "w"}, {"model": "gpcm"}],
)
def test_likelihood_ratios_find_planted_bias(options):
    for seed in range(3):
        fit = fn.dif(*study(seed, n=1500, items=8, bias=1.3), by="group", method="lrt", **options)
        assert fit.flagged == {"group": ["i1"]}
    assert "multi-group models" in fit.html()


def test_likelihood_ratios_keep_their_level_under_a_real_gap():
    tests = pd.concat(
        fn.dif(*study(s, gap=1), by="group", method="lrt", purify=False).tables["tests"]
        for s in range(30)
    )
    assert (tests["chisq"] / tests["df"]).mean() == pytest.approx(1, abs=0.15)


def test_slopes_and_thresholds_are_tested_apart():
    data, items = study(n=3000, items=8, bias=1.2, gap=0)
    slope = np.where(data["group"] == "B", 0.6, 2.2)
    data["i2"] = answers(np.random.default_rng(0), slope * data["true_theta"].to_numpy())
    fit = fn.dif(data, items, by="group", method="lrt")
    parts = fit.tables["parts"]
    assert parts["p_thresholds"][0] < 1e-6 < 0.01 < parts["p_slope"][0]
    assert parts["p_slope"][1] < 1e-6
    assert_allclose(
        parts["chisq_thresholds"] + parts["chisq_slope"], fit.tables["tests"]["chisq"], atol=1e-4
    )


def test_unused_categories_and_unknown_groups_keep_the_models_nested():
    data, items = study(bias=1.5)
    data.loc[data["group"] == "B", "i2"] = data["i2"].replace(2, 1)
    data.loc[:40, "group"], data.loc[0, "i3"] = None, 5
    tests = fn.dif(data, items, by="group", method="lrt", purify=False).tables["tests"]
    known = fn.dif(data[41:], items, by="group", method="lrt", purify=False).tables["tests"]
    assert tests["df"].tolist() == [5, 2, 5, 5, 5, 5]
    assert_allclose(tests["chisq"], known["chisq"], atol=1e-3)


def test_the_papers_rule_is_a_change_in_the_coefficient_or_an_interaction():
    data, items = study(n=1500, items=8, bias=1.5, gap=1)
    for cutoff in (0.05, 0.07, 0.1):
        tests = fn.dif(data, items, by="group", rule="crane", cutoff=cutoff).tables["tests"]
        assert tests["flagged"].equals(
            (tests["beta_change"] >= cutoff) | (tests["p_nonuniform"] < 0.05)
        )
    assert tests["beta_change"].idxmax() == 0


def two_covariates():
    """The first item is biased by group, and by sex in group A alone."""
    data, items = study(n=4000, items=9, gap=0)
    focal, male = data["group"] == "B", data["sex"] == "M"
    linear = np.where(~focal & male, 0.5, 2) * data["true_theta"] - 2.5 * focal
    return data.assign(i1=answers(np.random.default_rng(0), linear.to_numpy())), items


def test_thresholds_differ_by_one_covariate_at_most():
    tests = fn.dif(*two_covariates(), by=["group", "sex"], method="lrt").tables["tests"]
    assert tests.query("item == 'i1'")["df"].tolist() == [5, 2]


def test_a_split_item_is_tested_within_its_subgroups():
    fit = fn.dif(*two_covariates(), by=["group", "sex"], rule="r2", sequence=True)
    own = fit.tables["tests"].query("covariate == 'sex' and item == 'i1'")
    assert own[["within", "flagged"]].to_numpy().tolist() == [["group=A", True], ["group=B", False]]
    assert fit.tables["tests_alone"].query("covariate == 'sex'")["within"].eq("").all()
    slopes = fit.tables["items"].query("item == 'i1'")["a"].to_numpy()
    assert_allclose(slopes, [2, 0.5, 2, 2], atol=0.3)
    assert slopes[2] == slopes[3]


@pytest.mark.parametrize("options", [{}, {"rule": "r2"}])
def test_covariates_alone_do_not_depend_on_their_order(options):
    first, second = (
        fn.dif(*two_covariates(), by=by, sequence=False, **options)
        for by in (["group", "sex"], ["sex", "group"])
    )
    assert first.flagged == second.flagged
    data = two_covariates()[0]
    assert_allclose(first.score(data)["theta"], second.score(data)["theta"], atol=1e-3)


def test_monte_carlo_thresholds_are_those_of_chance():
    fit = fn.dif(*study(n=600, bias=1.5), by="group", rule="chisq", alpha=0.1, monte_carlo=60)
    assert fit.tables["monte_carlo"]["p"].mean() == pytest.approx(0.1, abs=0.04)
    fit = fn.dif(*study(n=600, bias=0.8), by="group", rule="r2", monte_carlo=100)
    assert (fit.tables["monte_carlo"]["mcfadden_change"] < 0.015).all()
    assert fit.flagged == {"group": ["i1"]}
    assert fn.dif(*study(n=600, bias=0.8), by="group", rule="r2").flagged == {"group": []}


def test_a_numeric_covariate_is_tested_and_adjusted_as_a_trend():
    data, items = study(n=5000, items=8, gap=0)
    z = ((data["age"] - data["age"].mean()) / data["age"].std()).to_numpy()
    data["i1"] = answers(np.random.default_rng(0), 1.5 * data["true_theta"].to_numpy() - 0.7 * z)
    fit = fn.dif(data, items, by="age")
    assert fit.flagged == {"age": ["i1"]}
    assert fit.tables["tests"]["df"].eq(2).all()
    shift = fit.tables["parameters"].query("lhs == 'i1' and op == '~1'").iloc[0]
    assert abs(shift["value"] + 0.7) < 3 * shift["se"]
    theta = fit.score(data.iloc[[0] * 4].assign(age=[56, 70, 88, None]))
    assert (np.diff(theta["theta"][:3]) > 0).all()
    assert "anchor tests alone" in theta["status"].iloc[3]
    assert "harder for high values" in fit.html()


def test_impact_is_in_score_points_and_standard_errors():
    data, items = study(n=8000, bias=2.5, gap=0)
    focal, fit = (
        data["group"] == "B",
        fn.dif(data.assign(i1=10 * data["i1"]), items, by=["group", "sex"]),
    )
    true_gap = 10 * (data["i1"][focal].mean() - data["i1"][~focal].mean())
    assert_allclose(fit.tables["functioning"]["signed"], true_gap, rtol=0.06)
    assert fit.tables["tests"]["points"][0] == pytest.approx(true_gap, rel=0.06)
    scores, change = fit.score(data.assign(i1=10 * data["i1"])), fit.tables["change"]
    assert_allclose(change["All"], scores["theta"] - scores["theta_unadjusted"], atol=1e-4)
    assert (change["sex"] == 0).all()
    moved = fit.tables["salience"].set_index("covariate")["moved"]
    assert moved["All"] == (change["All"].abs() > scores["se"].median()).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "age", "method": "lrt"}, "age is numeric"),
        ({"by": "sex", "method": "lrt", "rule": "crane"}, "belong to method"),
        ({"by": "sex", "monte_carlo": 100}, "Name the 'rule'"),
        ({"by": "sex", "rule": "chisq", "monte_carlo": 20}, "at least 100"),
        ({"by": "sex", "cutoff": 0.1}, "no 'cutoff'"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(fn.Error, match=message):
        fn.dif(*study(n=300), **options)


def test_a_split_that_a_small_group_cannot_support_is_named():
    data = fn.read(shared("data/amts.csv"))
    with pytest.raises(fn.Error, match=r"too few people .* name \(agegrp=.*min_group"):
        fn.dif(data, list(data.loc[:, "age":"countbac"]), by=["agegrp", "sex"], rule="crane")
