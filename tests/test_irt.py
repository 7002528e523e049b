"""The graded model against known truth and a plain integral, and on awkward items."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp

import fairnorm as fn

from support import answers, study


def test_known_parameters_are_recovered():
    rng, slopes = np.random.default_rng(3), np.linspace(0.9, 2.4, 8)
    theta = rng.normal(size=6000)
    data = pd.DataFrame({f"i{j}": answers(rng, a * theta) for j, a in enumerate(slopes)})
    fit = fn.irt(data.mask(rng.random(data.shape) < 0.15), list(data))
    items, thresholds = fit.tables["items"], fit.tables["thresholds"]
    assert (np.abs(items["a"] - slopes) < 3.5 * items["se_a"]).all()
    assert (
        np.abs(thresholds["d"] - np.tile([2.2, 0.8, -0.6, -2.0], 8)) < 3.5 * thresholds["se_d"]
    ).all()
    scores = fit.score(data)
    assert np.mean(np.abs(scores["theta"] - theta) < 1.96 * scores["se"]) == pytest.approx(
        0.95, abs=0.01
    )


def test_known_group_moments_and_specific_slopes_are_recovered():
    rng, n = np.random.default_rng(4), 5000
    later = rng.random(n) < 0.5
    theta, pair = (
        np.where(later, -0.6, 0) + np.where(later, 1.3, 1) * rng.normal(size=n),
        rng.normal(size=n),
    )
    data = pd.DataFrame(
        {f"i{j}": answers(rng, 1.6 * theta + 1.2 * pair * (j < 2)) for j in range(6)}
    )
    fit = fn.irt(
        data.assign(visit=later + 1), list(data), group="visit", specific={"pair": ["i0", "i1"]}
    )
    second, items = fit.tables["populations"].iloc[1], fit.tables["items"]
    assert abs(second["mean"] + 0.6) < 3 * second["se_mean"]
    assert abs(second["variance"] - 1.69) < 3 * second["se_variance"]
    assert items["a_specific"][0] == items["a_specific"][1]
    assert abs(items["a_specific"][0] - 1.2) < 3 * items["se_a_specific"][0]


def test_a_very_long_sharp_scale_is_integrated_exactly():
    rng = np.random.default_rng(5)
    theta = rng.normal(size=400)
    data = pd.DataFrame({f"i{j}": answers(rng, 3.5 * theta, [-4, -1, 1, 4]) for j in range(120)})
    fit, nodes = fn.irt(data, list(data)), np.linspace(-8, 8, 3201)
    log_joint = -0.5 * nodes**2 - logsumexp(-0.5 * nodes**2)
    for name, slope in fit.tables["items"][["item", "a"]].to_numpy():
        d = fit.tables["thresholds"].query("item == @name")["d"].to_numpy()
        p = -np.diff(expit(slope * nodes + np.r_[np.inf, d, -np.inf][:, None]), axis=0)
        log_joint = log_joint + np.log(p[data[name].astype(int)] + 1e-300)
    marginal = logsumexp(log_joint, axis=1, keepdims=True)
    assert fit.statistics["loglik"] == pytest.approx(marginal.sum(), abs=1e-4)
    assert_allclose(fit.score(data)["theta"], np.exp(log_joint - marginal) @ nodes, atol=1e-5)


def test_person_scores_add_up_to_the_gradient():
    data, items = study(items=7)
    data.loc[::5, "i2"] = np.nan
    options = {
        "specific": {"s": items[:3]},
        "group": "group",
        "group_specific": "i7",
        "weights": "w",
    }
    fit = fn.irt(data, items, **options).calibration
    x = fit.optimum.x + 0.02
    gradient = fit.likelihood.at(fit.grid, x).gradient
    assert_allclose(fit.likelihood.scores(fit.grid, x).sum(axis=0), gradient, atol=1e-8)


def test_a_specific_factor_that_is_not_there_does_no_harm():
    held = 0
    for seed in range(8):
        data, items = study(seed, n=500)
        fit, plain = fn.irt(data, items, specific={"s": items[:3]}), fn.irt(data, items)
        assert fit.statistics["admissible"]
        assert fit.statistics["loglik"] > plain.statistics["loglik"]
        assert fit.score(data)["theta"].corr(plain.score(data)["theta"]) > 0.98
        held += any("collapsed" in finding.cause for finding in fit.findings)
    assert 0 < held < 8


def test_frequency_weights_equal_repeated_rows():
    data, items = study(n=300)
    data["count"] = data.index % 3
    counted = fn.irt(data, items, weights="count", weight_type="frequency")
    repeated = fn.irt(data.loc[data.index.repeat(data["count"])], items)
    assert counted.statistics["n"] == repeated.statistics["n"]
    assert_allclose(
        counted.tables["items"][["a", "se_a"]], repeated.tables["items"][["a", "se_a"]], rtol=1e-4
    )


def test_repeated_people_are_named_and_not_counted_as_independent():
    data, items = study(n=400)
    once = fn.irt(data.assign(id=data.index), items, cluster="id")
    twice = fn.irt(pd.concat([data.assign(id=data.index)] * 2), items, id="id")
    assert_allclose(twice.tables["items"]["se_a"], once.tables["items"]["se_a"], rtol=1e-3)
    assert any("several rows (0, 1" in finding.cause for finding in twice.findings)


def test_codes_with_gaps_fit_as_clean_ones_and_unseen_scores_fall_in_order():
    data, items = study()
    odd = data.assign(i1=data["i1"].map({0: 0, 1: 1, 2: 3, 3: 3.5, 4: 10}), i2=data["i2"] + 1)
    fit = fn.irt(odd, items)
    assert fit.statistics["loglik"] == pytest.approx(fn.irt(data, items).statistics["loglik"])
    assert fit.tables["thresholds"]["score"][:4].tolist() == [1, 3, 3.5, 10]
    theta = fit.score(odd.iloc[[0] * 6].assign(i1=[0, 1, 2, 3, 10, 12]))["theta"].to_numpy()
    assert (np.diff(theta) >= 0).all()
    assert theta[1] == theta[2] < theta[3]


def test_a_category_or_an_item_that_one_group_lacks():
    data, items = study()
    focal = data["group"] == "B"
    data.loc[focal, "i1"] = data["i1"].replace(2, 1)
    data.loc[focal, "i2"] = np.nan
    fit = fn.irt(data, items, group="group", group_specific=["i1", "i2"])
    own = fit.tables["thresholds"].query("group == 'group=B'")
    assert own[["item", "score"]].to_numpy().tolist() == [["i1", 1], ["i1", 3], ["i1", 4]]
    causes = {finding.variable: finding.cause for finding in fit.findings}
    assert causes["i2"] == "Not administered where group=B."
    assert "group=B" in causes["i1"]
    assert "no threshold at 2" in causes["i1"]
    assert "i2 is left out" in fit.score(data[focal][:1].assign(i2=3))["status"].item()


def test_group_priors_serve_irt_and_an_unknown_group_gets_the_pooled_one():
    data, items = study(gap=1)
    scores = fn.irt(data, items, group="group").score(
        data.iloc[[0] * 3].assign(group=["A", None, "B"])
    )
    assert (np.diff(scores["theta"]) < 0).all()
    assert "pooled prior" in scores["status"].iloc[1]


def test_groups_with_no_common_item_are_refused():
    data, items = study()
    data.loc[data["group"] == "A", items[:3]] = np.nan
    data.loc[data["group"] == "B", items[3:]] = np.nan
    with pytest.raises(fn.Error, match="no link"):
        fn.irt(data, items, group="group")


def test_a_reversed_item_is_named():
    data, items = study()
    data["i3"] = 4 - data["i3"]
    assert [(f.severity, f.variable) for f in fn.irt(data, items).findings] == [("warning", "i3")]
    with pytest.raises(fn.Error, match=r"better on i3.*lower_is_better"):
        fn.ability(data, items)


def test_an_item_that_others_determine_is_never_a_normal_result():
    data, items = study()
    fit = fn.irt(data.assign(copy=4 * data["i1"] + 1), [*items, "copy"])
    assert not fit.statistics["admissible"]
    assert (fit.findings[0].severity, fit.findings[0].variable) == ("error", "i1 and copy")
    assert "no usable solution" in fit.summary()
    with pytest.raises(fn.Error, match="i1 and copy"):
        fit.score(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"specific": {"all": ["i1", "i2", "i3", "i4", "i5"]}}, "2 independent measures"),
        ({"specific": {"one": ["i1"]}}, "at least two items"),
        ({"specific": {"a": ["i1", "i2"], "b": ["i2", "i3"]}}, "i2 twice"),
        ({"specific": {"a": ["i1", "i9"]}}, "'i9', which is not a test"),
        ({"group_specific": "i1"}, "needs a 'group'"),
        ({"grup": "group"}, "Did you mean 'group'"),
        ({"model": "nominal"}, "'model' cannot be 'nominal'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fn.Error, match=message):
        fn.irt(*study(n=100), **options)
