"""Norms against known truth, and on the edges of their sample."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, poisson

import fairnorm as fn

METHODS = ["probit", "regression", "quantile"]
COVARIATES = ["age", "education", "sex"]


def people(seed, n):
    """Four tests of different shapes, each with its true percentile."""
    rng = np.random.default_rng(seed)
    age, education, female = rng.integers(55, 91, n), rng.integers(6, 21, n), rng.random(n) < 0.5
    data = pd.DataFrame({"age": age, "education": education, "sex": np.where(female, "F", "M")})
    mean, z = -0.03 * (age - 70) + 0.1 * (education - 13), rng.normal(size=n)
    data["plain"], data["true_plain"] = 50 + 10 * (mean + z), norm.cdf(z)
    late = np.maximum(age - 72, 0) ** 2 * (0.002 + 0.0005 * (20 - education))
    data["curved"], data["true_curved"] = mean - late + z * np.where(female, 0.7, 1.2), norm.cdf(z)
    rate = np.exp(-0.2 - 0.6 * mean)
    errors = poisson.ppf(norm.sf(z), rate)
    data["ceiling"] = 30 - errors
    data["true_ceiling"] = poisson.sf(errors, rate) + poisson.pmf(errors, rate) / 2
    time = data["time"] = np.minimum(np.round(np.exp(4.6 - 0.45 * (mean + z))), 200)
    edges = np.log([time - 0.5, np.where(time == 200, np.inf, time + 0.5)])
    data["true_time"] = norm.cdf((4.6 - edges) / 0.45 - mean).mean(axis=0)
    return data


def fitted(data, test, **options):
    reverse = ["time"] if test == "time" else []
    return fn.norms(data, test, **{"covariates": COVARIATES, "lower_is_better": reverse} | options)


def error(fit, test):
    new = people(99, 4000)
    return (fit.score(new)[f"{test}_percentile"] - 100 * new[f"true_{test}"]).abs().mean()


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_normal_truth(method):
    assert error(fitted(people(1, 5000), "plain", method=method), "plain") < 1.3


@pytest.mark.parametrize("test", ["curved", "ceiling", "time"])
def test_the_default_beats_the_published_methods_on_hard_shapes(test):
    default, *published = (error(fitted(people(1, 5000), test, method=m), test) for m in METHODS)
    assert default < min(1.5, *published)


def test_the_default_is_calibrated_in_small_samples():
    new = people(99, 3000)
    scores = pd.concat(fitted(people(seed, 100), "plain").score(new) for seed in range(30))
    assert 0.04 < (scores["plain_percentile"].dropna() < 5).mean() < 0.062


def test_a_formula_fixes_the_terms_and_a_list_does_not():
    data = people(1, 3000)
    fixed = fitted(data, "curved", covariates="age + education + sex", spread="1").tables[
        "coefficients"
    ]
    chosen = fitted(data, "curved").tables["coefficients"]
    assert len(fixed) == 5
    assert chosen["term"].str.contains("curve").any()
    assert chosen.query("part == 'spread'")["term"].str.startswith("sex").any()


@pytest.mark.parametrize("method", METHODS)
def test_weights_belong_in_the_fit(method):
    data = people(2, 9000)
    chance = np.where(data["true_plain"] < 0.3, 1, 0.3)
    kept = data.assign(w=1 / chance)[np.random.default_rng(0).random(len(data)) < chance]
    weighted, plain = (fitted(kept, "plain", method=method, weights=w) for w in ("w", None))
    assert error(weighted, "plain") < 2 < 10 < error(plain, "plain")


@pytest.mark.parametrize("method", ["probit", "quantile"])
def test_ties_count_half_unless_the_published_rule_is_asked_for(method):
    data = people(1, 3000)
    at_top = 100 * (data["ceiling"] == 30).mean()
    half, strict = (
        fitted(data, "ceiling", covariates=[], method=method, ties=ties)
        .score({"ceiling": 30})
        .iloc[0]
        for ties in ("half", "strict")
    )
    assert half["ceiling_tie_high"] == 100
    assert half["ceiling_percentile"] == pytest.approx(100 - at_top / 2, abs=1)
    assert (
        strict["ceiling_percentile"]
        == half["ceiling_tie_low"]
        == pytest.approx(100 - at_top, abs=1.5)
    )


def test_the_published_rule_counts_the_predictions_that_are_beaten():
    data = people(1, 500)
    fit = fitted(data, "time", covariates="age", method="quantile", ties="strict")
    predicted = fit.tables["coefficients"]["estimate"].to_numpy().reshape(99, 2) @ [1, 80]
    scored = fit.score({"age": 80, "time": 120.3})
    assert scored["time_percentile"].item() == pytest.approx((predicted > 120.3).sum())
    assert predicted[5] < predicted[50] < predicted[80]


def test_a_time_at_the_limit_is_a_bound():
    fit = fitted(people(1, 3000), "time", variables={"time": {"top_coded": 200}})
    scores = fit.score(
        pd.DataFrame({"age": 85, "education": 8, "sex": "F", "time": [199, 200, 260]})
    )
    assert scores["time_tie_low"].tolist()[1:] == [0, 0]
    assert scores["time_tie_high"][1] == pytest.approx(
        100 * norm.cdf((4.6 - np.log(199.5)) / 0.45 + 0.95), abs=4
    )
    assert scores["status"].str.contains("at its limit of 200").tolist() == [False, True, True]


@pytest.mark.parametrize("method", METHODS)
def test_people_outside_the_sample_get_a_reason_and_no_percentile(method):
    data = people(1, 1500)
    data["education"] = np.round(30 - data["age"] / 4 + data.index % 3)
    data.loc[:2, "sex"] = "X"
    new = pd.DataFrame(
        [
            (70, 13, " f"),
            (40, 13, "F"),
            (90, 18, "F"),
            (70, 13, "1"),
            (70, None, "M"),
            (70, 13, "X"),
        ],
        columns=COVARIATES,
    ).assign(plain=50)
    scores = fitted(data, "plain", method=method).score(new)
    assert scores["plain_percentile"].notna().tolist() == [True] + [False] * 5
    reasons = (
        "ok",
        "55 to 90",
        "covariates like these",
        "sex holds '1'",
        "without education",
        "holds 'X'",
    )
    assert all(reason in status for reason, status in zip(reasons, scores["status"], strict=True))
    anyway = fitted(data, "plain", method=method, extrapolate=True).score(new)
    assert anyway["plain_percentile"].notna().tolist() == [True] * 3 + [False] * 3
    assert anyway["status"][1].startswith("extrapolated")


def test_the_range_checks_spare_ordinary_people():
    assert (fitted(people(1, 500), "plain").score(people(2, 5000))["status"] != "ok").mean() < 0.01


def test_every_exclusion_is_counted():
    data = people(1, 500).assign(w=1.0, stroke=2.0, id=range(500))
    for column, rows, value in [
        ("w", 2, 0),
        ("plain", 5, None),
        ("stroke", 9, 1),
        ("age", 20, None),
    ]:
        data.loc[data.index < rows, column] = value
    variables = {"stroke": {"levels": {1: "Yes", 2: "No"}}}
    for healthy in ("no", 2, [2.0]):
        fit = fitted(data, "plain", weights="w", healthy={"stroke": healthy}, variables=variables)
        assert fit.tables["sample"]["excluded"].tolist() == [0, 2, 3, 4, 11]
    assert len(fit.score(data)) == 500


def test_labels_make_numeric_codes_categorical():
    data = people(1, 600).assign(site=lambda d: d.index % 3 + 1)
    options = {"covariates": ["site"], "method": "regression"}
    labelled = fitted(
        data, "plain", variables={"site": {"value_labels": dict(enumerate("xABC"))}}, **options
    )
    partly = fitted(
        data, "plain", variables={"site": {"value_labels": {3: "3 or more"}}}, **options
    )
    assert labelled.tables["coefficients"]["term"].tolist() == ["(Intercept)", "site[B]", "site[C]"]
    assert partly.tables["coefficients"]["term"].tolist() == ["(Intercept)", "site"]
    assert "categories" in labelled.summary()


def test_repeated_people_are_refused_or_named():
    data = people(1, 200).assign(id=lambda d: d.index // 2)
    with pytest.raises(fn.Error, match="more than one row for id 0, 1"):
        fitted(data, "plain", id="id")
    assert any(
        f.variable == "id" and f.severity == "warning" for f in fitted(data, "plain").findings
    )


def test_poor_calibration_and_an_upside_down_test_are_named():
    data = people(1, 4000)
    findings = fn.norms(
        data, ["plain", "curved", "time"], covariates=COVARIATES, method="regression"
    ).findings
    assert [f.variable for f in findings if "upside down" in f.cause] == ["time"]
    assert [f.variable for f in findings if "not 5%" in f.cause] == ["curved", "time"]


@pytest.mark.parametrize("method", METHODS)
def test_collinear_covariates_are_named(method):
    data = people(1, 300).assign(born=lambda d: 2020 - d["age"])
    with pytest.raises(fn.Error, match="age and born are collinear"):
        fitted(data, "plain", covariates=["age", "sex", "born"], method=method)


def test_formulas_give_the_columns_that_statsmodels_does():
    import statsmodels.formula.api as smf

    data = people(1, 400)
    renamed = data.rename(columns={"age": "2nd âge.v1", "education": "years of school"})
    ours = "poly(2nd âge.v1, 2) + log(years of school + 1) * sex + sqrt(`2nd âge.v1`):sex"
    theirs = "age + I(age**2) + np.log(education + 1) * sex + np.sqrt(age):sex"
    z = fitted(renamed, "plain", covariates=ours, method="regression").score(renamed)["plain_z"]
    assert_allclose(z, smf.ols(f"plain ~ {theirs}", data).fit().resid_pearson, atol=1e-7)


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('os').getcwd()",
        "age +",
        "I(age * education)",
        "age - 1",
        "log(age - 60)",
        "log(sex)",
        "a" * 3000,
    ],
)
def test_other_formulas_are_refused(formula):
    with pytest.raises(fn.Error):
        fitted(people(1, 100), "plain", covariates=formula)
