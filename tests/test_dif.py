"""Finding planted bias, and removing it from scores."""

import numpy as np
import pandas as pd
import pytest

import fairnorm as fn
from fairnorm.fairness import procedures

from support import answers, study


def test_planted_bias_is_found_and_clean_items_are_left():
    flagged = [
        fn.dif(*study(seed, items=8, bias=1.2), by=["group", "sex"]).flagged for seed in range(12)
    ]
    assert flagged == [{"group": ["i1"], "sex": []}] * 12


def test_a_real_gap_between_groups_is_not_bias():
    fits = [fn.dif(*study(seed, gap=1), by="group") for seed in range(40)]
    assert not any(fit.flagged["group"] for fit in fits)
    assert 0.02 < np.mean([fit.tables["tests"]["p"] < 0.05 for fit in fits]) < 0.09


def test_adjusted_scores_are_fair_and_the_gap_is_true():
    data, items = study(n=12_000, bias=2, gap=0.8)
    fit = fn.dif(data, items, by="group")
    scores, focal = fit.score(data), (data["group"] == "B").to_numpy()

    def handicap(score):
        return np.linalg.lstsq(np.c_[focal, data["true_theta"], np.ones(len(data))], score)[0][0]

    assert abs(handicap(scores["theta"])) < 0.025 < 0.1 < -handicap(scores["theta_unadjusted"])
    shift = fit.tables["parameters"].query("lhs == 'i1' and op == '~1'").iloc[0]
    assert abs(shift["value"] + 2) < 3 * shift["se"]
    assert (scores["theta"].mean(), fit.model.scale.prior.variance) == pytest.approx(
        (0, 1), abs=0.01
    )


def test_adjusted_and_unadjusted_scores_share_a_metric():
    data, items = study(bias=1.5)
    scores = fn.dif(data, items, by="group").score(data.assign(i1=np.nan))
    np.testing.assert_allclose(scores["theta"], scores["theta_unadjusted"], atol=1e-5)


@pytest.mark.parametrize("group", [None, "C"])
def test_an_unknown_group_is_scored_on_the_anchors(group):
    data, items = study(bias=1.5)
    fit = fn.dif(data, items, by="group")
    unknown, without = (
        fit.score(data[:9].assign(group=group)),
        fit.score(data[:9].assign(i1=np.nan)),
    )
    assert unknown["theta"].equals(without["theta"])
    assert unknown["status"].str.contains("anchor tests alone").all()


def test_three_groups_and_two_covariates_on_one_item():
    rng, n = np.random.default_rng(2), 1500
    school, language, theta = rng.integers(0, 3, n), rng.choice(["en", "es"], n), rng.normal(size=n)
    shifts = {0: -1.3 * (school == 0) - 1.3 * (language == "es"), 1: 1.3 * (school == 2)}
    data = pd.DataFrame({f"i{j}": answers(rng, 1.7 * theta + shifts.get(j, 0)) for j in range(9)})
    fit = fn.dif(
        data.assign(school=school, language=language), list(data), by=["school", "language"]
    )
    assert fit.flagged == {"school": ["i0", "i1"], "language": ["i0"]}
    assert fit.tables["tests"].groupby("covariate")["df"].max().to_dict() == {
        "school": 4,
        "language": 2,
    }
    assert len(fit.tables["items"].query("item == 'i0'")) == 6
    assert "The score expected at each level" in fit.html()


def test_a_difference_in_slope_is_found():
    data, items = study(n=3000, gap=0)
    slope = np.where(data["group"] == "B", 0.3, 2.2)
    data["i1"] = answers(np.random.default_rng(0), slope * data["true_theta"].to_numpy())
    row = fn.dif(data, items, by="group").tables["tests"].iloc[0]
    assert row["flagged"]
    assert row["chisq_nonuniform"] > 20 * row["chisq_uniform"]


def test_a_small_group_is_reported_but_not_adjusted_for():
    data, items = study(n=200, bias=3)
    fit = fn.dif(data, items, by="group")
    assert fit.flagged == {"group": []}
    assert fit.tables["tests"]["p"][0] < 1e-6
    assert "B is too small" in fit.findings[0].cause
    assert "signs of bias in i1" in fit.findings[0].cause
    assert fn.dif(data, items, by="group", min_group=50).flagged == {"group": ["i1"]}


@pytest.mark.parametrize(
    ("slopes", "biased"), [([2.5, 2, 1.7, 1.5, 1.2, 1], ["i0", "i1"]), ([3, 1.5, 1.5, 1.5], ["i0"])]
)
@pytest.mark.parametrize("seed", range(6))
def test_bias_in_the_sharpest_items_is_not_blamed_on_the_others(slopes, biased, seed):
    rng = np.random.default_rng(seed)
    theta, focal = rng.normal(size=2000), rng.random(2000) < 0.35
    linear = {f"i{j}": a * theta - 2 * focal * (f"i{j}" in biased) for j, a in enumerate(slopes)}
    data = pd.DataFrame({name: answers(rng, values) for name, values in linear.items()})
    assert fn.dif(data.assign(g=focal), list(data), by="g").adjusted == {"g": biased}


def test_too_few_clusters_is_not_reported_as_no_bias():
    data, items = study(bias=1.5)
    with pytest.raises(fn.Error, match="too few clusters"):
        fn.dif(data.assign(site=data.index % 2), items, by="group", cluster="site")


def test_half_against_half_is_left_unadjusted_until_anchors_are_declared():
    data, items = study(n=3000, items=4, bias=0)
    rng, focal = np.random.default_rng(1), (data["group"] == "B").to_numpy()
    for item in items[:2]:
        data[item] = answers(rng, 1.7 * data["true_theta"].to_numpy() - 2.5 * focal)
    fit = fn.dif(data, items, by="group")
    assert fit.adjusted == {"group": []}
    assert "NOT adjusted" in fit.findings[0].cause
    assert fit.tables["anchor_gaps"]["anchor"].tolist() == items
    assert fn.dif(data, items, by="group", anchors="i4").adjusted == {"group": items[:2]}


def test_flags_that_cycle_are_detected(monkeypatch):
    real, flags = procedures.screen, iter(["i1", "i2", "i1", "i2"])

    def alternating(*arguments):
        found = real(*arguments)
        found.tests["flagged"] = found.tests["item"] == next(flags)
        return found

    monkeypatch.setattr(procedures, "screen", alternating)
    fit = fn.dif(*study(), by="group")
    assert fit.adjusted == {"group": ["i1", "i2"]}
    assert "kept changing" in fit.findings[0].cause


def test_an_item_that_one_group_was_not_given_is_not_tested():
    data, items = study()
    data.loc[data["group"] == "B", "i2"] = np.nan
    fit = fn.dif(data, items, by="group")
    assert fit.tables["tests"]["p"].isna().tolist() == [item == "i2" for item in items]
    with pytest.raises(fn.Error, match="no link"):
        fn.dif(data, items, by="group", anchors="i2")


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("one", "fewer than two groups"),
        ("i1", "named twice"),
        ([], "'by'"),
    ],
)
def test_bad_covariates_are_refused(by, message):
    data, items = study()
    with pytest.raises(fn.Error, match=message):
        fn.dif(data.assign(one="x"), items, by=by)
