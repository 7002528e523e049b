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
