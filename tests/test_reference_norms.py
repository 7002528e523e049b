"""Regression and quantile norms against the reference results."""

import numpy as np
import pytest

import fairnorm as fn

from support import Reference


def prepared(name):
    """The case, its rows with weights `w`, its test, and a formula in the order of its terms."""
    case = Reference(name)
    data = case.data
    if name == "quantile_nhanes":
        data = data[data["CFDDS"].notna() & (data["DMDEDUC2"] <= 5)]
        data = data.assign(w=data["WTMEC2YR"] / data["WTMEC2YR"].mean())
        return case, data, "CFDDS", "I(RIDAGEYR - 70) + C(RIAGENDR) + C(DMDEDUC2)"
    if name == "quantile_paquid":
        data = data.drop_duplicates("ID").dropna(subset="MMSE")
        return case, data.assign(w=np.where(data["CEP"] == 0, 2, 1)), "MMSE", "age + CEP + male"
    data = data.assign(w=np.where(data["migration"] == 1, 0.5, 1.25))
    return case, data, "raw", "I((age - 10) / 5) + I(((age - 10) / 5)**2) + C(sex)"


NAMES = ["quantile_nhanes", "quantile_paquid", "quantile_ppvt"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, "weighted") for name in NAMES] + [(n, "unweighted") for n in NAMES[1:]],
)
def test_quantile_regressions(name, kind):
    case, data, test, formula = prepared(name)
    weights = "w" if kind == "weighted" else None
    fit = fn.norms(data, test, covariates=formula, method="quantile", weights=weights)
    loss = fit.tables["check_loss"]["check_loss"]
    case.check(fit.statistics["n"], "n")
    case.check(loss * (data["w"].mean() if weights else 1), kind, "check_loss")
    assert fit.statistics["check_loss"] == pytest.approx(loss.sum())
    table = fit.tables["coefficients"]
    for key, at in case.expected[kind]["at"].items():
        if at["unique"]:
            ours = table["estimate"][np.isclose(table["quantile"], at["tau"])]
            case.check(dict(zip(at["coef"], ours, strict=True)), kind, "at", key, "coef")


@pytest.mark.parametrize("name", NAMES)
def test_regression_z_scores(name):
    case, data, test, formula = prepared(name)
    fit = fn.norms(data, test, covariates=formula, method="regression")
    z, estimates = fit.score(data)[f"{test}_z"], fit.tables["coefficients"]["estimate"]
    case.check(dict(zip(case.expected["ols"]["coef"], estimates, strict=True)), "ols", "coef")
    case.check(dict(fit.tables["fits"][["sigma", "r_squared"]].items()), "ols")
    case.check({"z_first_30": z[:30], "z_5th_percentile": z.quantile(0.05)}, "ols")
