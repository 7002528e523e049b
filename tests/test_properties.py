"""Properties that hold for any input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import fairnorm as fn
from fairnorm.data.binning import bin_starts
from fairnorm.data.formulas import parse
from fairnorm.kernels import ordinal
from fairnorm.kernels.quantile import fit_quantiles
from fairnorm.kernels.sandwich import holm

from support import study

seeds = st.integers(0, 10_000)
ANALYSES = [
    (fn.irt, {}),
    (fn.irt, {"model": "gpcm"}),
    (fn.composite, {"adjust_for": "group", "min_group": 50}),
    (fn.dif, {"by": "group", "min_group": 50}),
    *(
        (fn.norms, {"covariates": ["age", "group"], "method": m})
        for m in ("probit", "regression", "quantile")
    ),
]


@pytest.mark.parametrize(("analyse", "options"), ANALYSES)
@settings(max_examples=6)
@given(seed=seeds, scale=st.floats(1e-3, 1e5))
def test_presentation_changes_no_score(analyse, options, seed, scale):
    """Row order, column order, level names, the scale of weights, and a declared reversal."""
    data, items = study(seed, n=500, items=5, bias=2)
    other = data.sample(frac=1, random_state=seed).replace({"A": "z", "B": " a"})
    other = other.assign(w=other["w"] * scale, i2=40 - other["i2"])
    before = analyse(data, items, weights="w", **options).score(data)
    after = analyse(other, items[::-1], weights="w", lower_is_better="i2", **options).score(other)
    pd.testing.assert_frame_equal(after, before, check_like=True, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("method", ["probit", "regression", "quantile"])
@given(
    seed=seeds, n=st.integers(30, 400), grain=st.sampled_from([0.01, 0.3, 1.5]), top=st.floats(0, 3)
)
def test_a_better_score_never_has_a_lower_percentile(method, seed, n, grain, top):
    rng = np.random.default_rng(seed)
    age = rng.integers(50, 90, n)
    y = np.minimum(rng.standard_t(4, n) - 0.03 * (age - 70), top) // grain + 5000
    fit = fn.norms(pd.DataFrame({"age": age, "y": y}), "y", covariates=["age"], method=method)
    scores = fit.score(
        pd.DataFrame({"age": age[0], "y": np.linspace(y.min() - 3, y.max() + 3, 200)})
    )
    assert (np.diff(scores["y_percentile"]) >= 0).all()
    assert scores["y_percentile"].between(scores["y_tie_low"], scores["y_tie_high"]).all()
    assert scores["y_tie_low"].min() >= 0
    assert scores["y_tie_high"].max() <= 100


@settings(max_examples=40)
@given(
    seed=seeds, n=st.integers(20, 900), p=st.integers(1, 9), values=st.sampled_from([2, 3, 8, 1000])
)
def test_the_quantile_walk_reaches_the_linear_programs_optimum(seed, n, p, values):
    rng, taus = np.random.default_rng(seed), np.arange(1, 100) / 100
    x = np.c_[np.ones(n), rng.integers(0, rng.choice([2, 40], p - 1), (n, p - 1))]
    y = np.minimum(rng.integers(0, 2 * values, n), values).astype(float)
    w = rng.lognormal(0, seed % 3, n)
    path = fit_quantiles(x, y, w, taus)
    assert path.converged
    for at in rng.choice(99, 3):
        dual = linprog(-y, A_eq=x.T, b_eq=np.zeros(p), bounds=np.outer(w, [taus[at] - 1, taus[at]]))
        assert path.loss[at] == pytest.approx(-dual.fun, rel=1e-7, abs=1e-7)


@given(counts=st.lists(st.integers(1, 300), min_size=2, max_size=80))
def test_bins_keep_ties_together_and_are_never_tiny(counts):
    counts = np.array(counts, dtype=float)
    sizes = np.add.reduceat(counts, np.r_[0, bin_starts(counts, "tails")])
    assert len(sizes) == len(counts) if len(counts) <= 15 else sizes.min() >= 5
    assert 2 <= len(sizes) <= 15
    assert 1 <= len(bin_starts(counts, "equal")) <= 8


def test_bins_grow_finer_in_the_tails():
    ninths = np.round(np.arange(1, 9) * 2000 / 9).tolist()
    assert bin_starts(np.ones(2000), "equal").tolist() == ninths
    assert bin_starts(np.ones(2000), "tails").tolist() == [10, 40, 100, *ninths, 1900, 1960]


@pytest.mark.parametrize("link", [ordinal.logit, ordinal.probit])
@given(lower=st.floats(-4, 4), width=st.floats(0.05, 5), eta=st.floats(-20, 20))
def test_the_kernels_derivatives_match_differences(link, lower, width, eta):
    step = 1e-5
    fit = link(
        lower + step * np.array([0, 1, -1, 0, 0]),
        lower + width + step * np.array([0, 0, 0, 1, -1]),
        np.full(5, eta),
    )

    def slopes(values):
        return (values[[1, 3]] - values[[2, 4]]) / (2 * step)

    low, cross, high = (-part[0] for part in fit.curvature())
    close = {"rel": 1e-4, "abs": 1e-5}
    assert [fit.d_lower[0], fit.d_upper[0]] == pytest.approx(slopes(np.log(fit.p)), **close)
    assert [low, cross, cross, high] == pytest.approx(
        [*slopes(fit.d_lower), *slopes(fit.d_upper)], **close
    )


@given(p=st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_matches_statsmodels(p):
    from statsmodels.stats.multitest import multipletests

    assert holm(np.array([*p, np.nan]))[:-1] == pytest.approx(multipletests(p, method="holm")[1])


PIECES = [
    "a",
    "b c",
    "`x`",
    "1",
    "0",
    "2.5",
    "I(",
    "C(",
    "log(",
    "sqrt(",
    "poly(",
    "ns(",
    "**",
    *"+-*/:(),~^ ",
]


@settings(max_examples=400)
@given(formula=st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20))
def test_a_formula_is_parsed_or_clearly_refused(formula):
    try:
        terms = parse(formula)
    except fn.Error as error:
        assert "formula" in str(error)
    else:
        assert all(atom.variable in formula for term in terms for atom in term)
