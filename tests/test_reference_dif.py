"""Ordinal-logistic DIF against the reference results."""

import numpy as np
import pytest

import fairnorm as fn
from fairnorm.data.design import Design
from fairnorm.fairness.logistic import Comparison

from support import Reference

CASES = [("dif_logistic_anxiety", by) for by in ("age", "gender", "education")]
CASES.append(("dif_logistic_bfi", "education"))


@pytest.mark.parametrize(("name", "by"), CASES)
def test_three_models_at_the_stored_ability(name, by):
    case = Reference(name)
    data = case.data.dropna(subset=by).assign(theta=case.expected["theta"])
    for item in case.expected[by]:
        rows = data.dropna(subset=item)
        y, group = (np.unique(rows[c], return_inverse=True)[1] for c in (item, by))
        ours = Comparison(
            y,
            rows[["theta"]].to_numpy(),
            group[:, None] == np.unique(group)[1:],
            Design(np.ones(len(y))),
        )
        fits, tests = (ours.ability_only, ours.with_group, ours.with_interaction), ours.summary()
        counts = np.bincount(y)
        logliks = np.array([counts @ np.log(counts / len(y)), *(fit.loglik for fit in fits)])
        errors = np.sqrt(np.diag(np.linalg.inv(fits[1].derivatives()[0])))
        found = {
            "n": len(y),
            "loglik": logliks,
            "mcfadden": 1 - logliks[1:] / logliks[0],
            "beta1": [fit.coefficients[0] for fit in fits],
            "beta1_change": tests["beta_change"],
            "chisq": [tests["chisq_uniform"], tests["chisq"], tests["chisq_nonuniform"]],
            "p": [tests["p_uniform"], tests["p"], tests["p_nonuniform"]],
            "group_coef": fits[1].coefficients[1:],
            "group_se": errors[-group.max() :],
        }
        case.check(found, by, item)


@pytest.mark.parametrize(("name", "by"), CASES)
def test_dif_reaches_the_same_tests_from_raw_answers(name, by):
    """Here ability is our own estimate, which may differ from the stored one by 2e-4."""
    case = Reference(name)
    expected = case.expected[by]
    tests = fn.dif(case.data.dropna(subset=by), list(expected), by=by, purify=False).tables["tests"]
    np.testing.assert_allclose(
        tests["chisq"], [e["chisq"][1] for e in expected.values()], atol=2e-3
    )
    assert tests["n"].tolist() == [e["n"] for e in expected.values()]


RULES = {
    "chisq_01": {"rule": "chisq"},
    "beta_05": {"rule": "beta", "cutoff": 0.05},
    "beta_10": {"rule": "beta"},
}


@pytest.mark.parametrize(
    ("name", "by"), [(name.replace("logistic", "purified"), by) for name, by in CASES]
)
def test_lordifs_flags_round_by_round(name, by):
    case = Reference(name)
    items = list(case.data.filter(regex=r"^[RN]\d+$"))
    for rule in set(RULES) & set(case.expected[by]):
        expected, fit = case.expected[by][rule], fn.dif(case.data, items, by=by, **RULES[rule])
        rounds = [", ".join(flagged) or "none" for flagged in expected["flagged_by_round"]]
        assert fit.flagged[by] == expected["flagged"]
        assert fit.tables["rounds"]["flagged"].tolist() == rounds
        names = {
            "p12": "p_uniform",
            "p13": "p",
            "p23": "p_nonuniform",
            "beta1_change": "beta_change",
        }
        case.check({theirs: fit.tables["tests"][ours] for theirs, ours in names.items()}, by, rule)
        stage = fit.stages[0]
        first, last = (
            stage.procedure.matching(stage.rounds[k].fit, b)[:30]
            for k, b in [(0, ()), (-1, stage.biased)]
        )
        case.check(
            {"theta_initial": first} | ({"theta_purified": last} if stage.biased else {}), by, rule
        )
