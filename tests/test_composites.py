"""Composite scores, and their validity."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fairnorm as fn
from fairnorm.kernels.correlations import compare

from support import study


def test_the_four_scores_have_their_metrics_and_differ_as_they_should():
    data, items = study(n=4000, bias=2, gap=0.6)
    scores = fn.composite(data, items, adjust_for=["group", "sex"]).score(data)
    assert_allclose(
        scores[["t_unadjusted", "t_adjusted", "irt_adjusted"]].agg(["mean", "std"]),
        [[50, 50, 100], [10, 10, 15]],
        atol=0.02,
    )
    gaps = -scores.drop(columns="status").groupby(data["group"]).mean().diff().iloc[1] / scores.std(
        numeric_only=True
    )
    assert (
        abs(gaps["t_adjusted"])
        < 1e-9
        < gaps["irt_adjusted"]
        < gaps["irt_unadjusted"]
        < gaps["t_unadjusted"]
    )


def test_the_adjusted_t_score_is_the_published_mean_of_residuals():
    data, items = study(n=1500)
    data["i2"] += 1.0 * ((data["group"] == "B") & (data["sex"] == "F"))
    fit = fn.composite(data, items, adjust_for=["group", "sex"], dif_by=[], standardize=False)
    models = [smf.ols(f"{item} ~ group * sex", data).fit() for item in items]
    p = [model.pvalues.iloc[-1] for model in models]
    assert_allclose(fit.tables["interactions"]["p"], p, rtol=1e-6)
    assert p[1] < 0.05 < max(p)
    chosen = [
        m if q < 0.05 else smf.ols(f"{i} ~ group + sex", data).fit()
        for m, q, i in zip(models, p, items, strict=True)
    ]
    assert_allclose(
        fit.score(data)["t_adjusted"], 50 + 10 * np.mean([m.resid_pearson for m in chosen], axis=0)
    )
    assert fit.score(data)["t_adjusted"].std() < 8


def test_a_t_score_from_fewer_tests_keeps_its_sd():
    data, items = study(n=3000)
    fit = fn.composite(data, items, adjust_for="sex")
    assert fit.score(data[["sex", "i1", "i2"]])["t_adjusted"].std() == pytest.approx(10, abs=0.02)
    row = fit.score(data[:1].assign(sex=None)).iloc[0]
    assert np.isnan(row["t_adjusted"])
    assert np.isfinite(row["t_unadjusted"])
    assert "no adjusted T score without sex" in row["status"]


def test_an_empty_cell_does_not_break_the_interactions():
    data, items = study()
    data["site"] = np.where(data["group"] == "A", data.index % 3, data.index % 2).astype(str)
    fit = fn.composite(
        data.assign(site="s" + data["site"]), items, adjust_for=["group", "site"], dif_by=[]
    )
    assert fit.tables["interactions"]["p"].between(0, 1).all()


def criterion_study(seed, noise, n=250):
    """Two scores of one trait, which shrinks with a brain volume that falls with age."""
    rng = np.random.default_rng(seed)
    age, education = rng.normal(size=(2, n))
    brain = -0.6 * age + 0.8 * rng.normal(size=n)
    trait = 0.7 * brain + 0.5 * education + 0.5 * rng.normal(size=n)
    scores = {"first": trait + rng.normal(0, 0.5, n), "second": trait + rng.normal(0, noise, n)}
    return pd.DataFrame(scores | {"age": age, "education": education, "brain": brain})


def validated(data, **options):
    return fn.validity(
        data, ["first", "second"], criteria="brain", covariates=["education"], **options
    )


def test_validity_finds_the_true_shares_and_the_better_score():
    fit = validated(criterion_study(0, 1.2, 5000), age="age", replicates=200)
    models = fit.tables["models"].query("score == 'first'").set_index("age")
    assert_allclose(
        models.loc["without", ["r2_a", "r2_b", "r2_c"]].astype(float),
        np.array([0.25, 0.49, 0.74]) / 1.24,
        atol=0.025,
    )
    assert models["lower"]["with"] < 0.49 * 0.64 / 1.24 < models["upper"]["with"]
    assert (fit.tables["comparisons"]["lower"] > 0).all()
    assert (fit.tables["correlations"]["p_williams"] < 1e-6).all()
    assert "may hide disease" in fit.findings[0].cause
    assert "<svg" in fit.html()


def test_tests_between_equal_scores_keep_their_level():
    fits = [validated(criterion_study(seed, 0.5), replicates=200) for seed in range(200)]
    for table, column in (("comparisons", "p"), ("correlations", "p_williams")):
        assert 0.015 < np.mean([fit.tables[table][column].item() < 0.05 for fit in fits]) < 0.09


def test_williams_and_hotelling_follow_their_formulas():
    r12, r13, r23, n = 0.4, 0.5, 0.1, 103
    size = np.linalg.det([[1, r12, r13], [r12, 1, r23], [r13, r23, 1]])
    below = 2 * size * (n - 1) / (n - 3) + 0.45**2 * (1 - r23) ** 3
    found = compare(r12, r13, r23, n)
    assert found["t_williams"] == pytest.approx(-0.1 * np.sqrt((n - 1) * (1 + r23) / below))
    assert found["t_hotelling"] == pytest.approx(-0.1 * np.sqrt((n - 3) * (1 + r23) / (2 * size)))


def test_repeated_rows_do_not_narrow_the_intervals():
    data = criterion_study(1, 1).assign(id=range(250))
    once, many = (validated(d, id="id").tables["models"] for d in (data, pd.concat([data] * 4)))
    assert_allclose(many["upper"] - many["lower"], once["upper"] - once["lower"], rtol=0.1)


def test_people_without_the_criteria_are_counted_and_compared():
    data = criterion_study(1, 1)
    fit = validated(data.assign(brain=data["brain"].where(data["education"] > 0)))
    assert fit.statistics["n"] == (data["education"] > 0).sum()
    assert fit.tables["participants"]["p"].max() < 0.001
    with pytest.raises(fn.Error, match="collinear"):
        validated(data.assign(brain=2 * data["education"]))


def test_scores_may_be_columns_a_frame_or_a_composite():
    data, items = study(n=300)
    fit = fn.composite(data, items, adjust_for="sex")
    forms = [(data.join(fit.scores), list(fit.scores)), (data, fit.score(data)), (data, fit)]
    found = [fn.validity(*form, criteria="true_theta").tables["models"] for form in forms]
    for table in found[1:]:
        pd.testing.assert_frame_equal(
            table.set_index("score"), found[0].set_index("score"), check_like=True
        )
    with pytest.raises(fn.Error, match="another index"):
        fn.validity(data[1:], fit.scores, criteria="true_theta")
