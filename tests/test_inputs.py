"""Bad and awkward input, through every analysis that it can reach."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairnorm as fn

from support import shared, study

ANALYSES = {
    "irt": fn.irt,
    "dif": partial(fn.dif, by="group"),
    "gpcm": partial(fn.irt, model="gpcm", covariates=["sex"]),
    "lrt": partial(fn.dif, by="group", method="lrt"),
    "composite": partial(fn.composite, adjust_for="group"),
    "ability": partial(fn.ability, dif_by="group"),
    **{
        m: partial(fn.norms, covariates=["age", "sex"], method=m)
        for m in ("probit", "regression", "quantile")
    },
}
DATA, ITEMS = study(n=400, items=4)


@pytest.fixture(params=list(ANALYSES))
def analyse(request):
    return ANALYSES[request.param]


def with_cell(value, column="i2", row=6):
    data = DATA.astype({column: object} if isinstance(value, str) else {})
    data.loc[row, column] = value
    return data


@pytest.mark.parametrize("code", [-4, -1, 88, 96, 998, "12a", "<3", np.inf])
def test_an_undeclared_code_is_named_and_a_declared_one_is_missing(analyse, code):
    with pytest.raises(fn.Error, match=f"row 7, i2 holds '?{code}"):
        analyse(with_cell(code), ITEMS)
    declared = analyse(with_cell(code), ITEMS, variables={"i2": {"missing": [str(code)]}})
    assert declared.statistics == analyse(with_cell(np.nan), ITEMS).statistics


@pytest.mark.parametrize("word", ["NA", ".", " Refused ", "", "n/a"])
def test_words_for_missing_are_missing(analyse, word):
    assert (
        analyse(with_cell(word), ITEMS).statistics == analyse(with_cell(np.nan), ITEMS).statistics
    )


def test_a_value_inside_a_declared_range_is_never_a_code(analyse):
    fit = analyse(with_cell(96), ITEMS, variables={"i2": {"range": [0, 100]}})
    assert fit.score(with_cell(96))["status"][6] == "ok"


def test_no_real_score_is_taken_for_a_code():
    columns = {
        "paquid": "MMSE BVRT IST age",
        "ppvt": "raw",
        "nhanes_cognition": "CFDDS CFDAST CFDCIR",
    }
    columns |= {"maas_substitution": "LDST Age", "cnp_battery": "crt_time1 crt_time2"}
    for file, names in columns.items():
        fit = fn.norms(fn.read(shared(f"data/{file}.csv")), names.split(), method="regression")
        assert list(fit.tables["fits"]["test"]) == names.split()


@pytest.mark.parametrize(
    ("value", "variable"), [(5, {"range": [0, 4]}), (99, {}), (-9, {}), ("x", {})]
)
def test_a_bad_score_is_refused_for_its_row_alone(analyse, value, variable):
    fit = analyse(DATA, ITEMS, variables={"i2": variable})
    scores, clean = fit.score(with_cell(value)), fit.score(DATA)
    assert scores.drop(index=6).equals(clean.drop(index=6))
    assert scores.filter(regex="^(theta|i2_|irt_|t_)").loc[6].isna().all()
    assert "i2 holds" in scores["status"][6]
    assert ("0 to 4" in scores["status"][6]) == bool(variable)


def test_a_score_outside_its_range_stops_a_fit(analyse):
    with pytest.raises(fn.Error, match="row 7, i2 holds 5, outside its range of 0 to 4"):
        analyse(with_cell(5), ITEMS, variables={"i2": {"range": [0, 4]}})


def test_a_person_with_no_answers_keeps_their_row(analyse):
    data = DATA.set_axis([f"p{i}" for i in DATA.index])
    data.loc["p3", ITEMS] = np.nan
    fit = analyse(data, ITEMS)
    scores = fit.score(data)
    assert scores.index.equals(data.index)
    assert scores.loc["p3"].drop("status").isna().all()
    assert scores["status"]["p3"].startswith("no score")
    assert fit.tables["sample"]["excluded"].sum() == 1


def test_one_person_scores_as_in_any_batch(analyse):
    fit = analyse(DATA, ITEMS)
    everyone = fit.score(DATA)
    assert fit.score(DATA[::-1])[::-1].equals(everyone)
    assert fit.score(DATA.iloc[17]).equals(everyone[17:18])
    assert fit.score(DATA.iloc[0].to_dict()).equals(everyone[:1])
    assert list(fit.score(DATA[:0])) == list(everyone)


@pytest.mark.parametrize("column", [3.0, np.nan])
def test_a_constant_or_empty_score_is_named(analyse, column):
    with pytest.raises(fn.Error, match="i2"):
        analyse(DATA.assign(i2=column), ITEMS)


@pytest.mark.parametrize("name", ["irt", "dif", "ability"])
def test_identical_items_are_named(name):
    with pytest.raises(fn.Error, match="i1 and i3 hold identical"):
        ANALYSES[name](DATA.assign(i3=DATA["i1"]), ITEMS)


def test_zero_weights_leave_the_fit_and_negative_ones_are_refused(analyse):
    zeroed = analyse(DATA.assign(w=DATA["w"].where(DATA.index >= 50, 0)), ITEMS, weights="w")
    pd.testing.assert_frame_equal(
        zeroed.score(DATA), analyse(DATA[50:], ITEMS, weights="w").score(DATA)
    )
    with pytest.raises(fn.Error, match="row 7, the weight w is -1"):
        analyse(with_cell(-1, "w"), ITEMS, weights="w")


def test_polars_and_nullable_frames_give_the_same(analyse):
    data = with_cell(np.nan)
    expected = analyse(data, ITEMS).score(data)
    for frame in (pl.from_pandas(data), data.convert_dtypes(), data.astype({"sex": "category"})):
        pd.testing.assert_frame_equal(analyse(frame, ITEMS).score(frame), expected)


def test_users_text_stays_text_in_reports(analyse):
    nasty = '<script>alert("x")</script> $\\frac$ \'{{ 7 * 7 }}'
    data = DATA.rename(columns={"i1": "1st tést.x"}).replace({"B": nasty, "M": nasty})
    variables = {name: {"label": nasty} for name in ("i2", "age", "group")}
    page = analyse(data, ["1st tést.x", *ITEMS[1:]], variables=variables).html()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "{{ 7 * 7 }}" in page
    assert "1st tést.x" in page


@pytest.mark.parametrize(
    ("data", "tests", "message"),
    [
        (DATA, ["i1", "i2", "i33"], "no column 'i33'. Did you mean 'i3'"),
        (DATA, ["i1", "i1", "i2"], "more than once"),
        (DATA, [], "No tests"),
        (DATA, [f"i{j}" for j in range(301)], "limit of 300 items"),
        (DATA[:8], ITEMS, "at least"),
        (DATA[:0], ITEMS, "at least"),
        ("study.csv", ITEMS, "must be a DataFrame"),
        (pd.concat([DATA, DATA["i1"]], axis=1), ITEMS, "more than one column named 'i1'"),
    ],
)
def test_bad_calls_are_refused(analyse, data, tests, message):
    with pytest.raises(fn.Error, match=message):
        analyse(data, tests)


def test_results_are_frozen(analyse):
    fit = analyse(DATA, ITEMS)
    del fit.tables["sample"]["step"]
    assert "step" in fit.tables["sample"]
    with pytest.raises(TypeError):
        fit.statistics["n"] = 0
    with pytest.raises(AttributeError):
        fit.findings = ()


def test_a_declaration_for_no_column_is_refused(analyse):
    with pytest.raises(fn.Error, match=r"no column 'I2'\. Did you mean 'i2'"):
        analyse(DATA, ITEMS, variables={"I2": {"lower_is_better": True}})


def test_new_data_may_spell_its_headings_in_another_case(analyse):
    fit = analyse(DATA, ITEMS)
    assert fit.score(DATA.rename(columns=str.upper)).equals(fit.score(DATA))


def test_codes_are_caught_among_half_points_and_outside_declared_levels(analyse):
    with pytest.raises(fn.Error, match="i2 holds -9"):
        analyse(with_cell(-18).assign(i2=lambda d: d["i2"] / 2), ITEMS)
    with pytest.raises(fn.Error, match="i2 holds 5, which is none of 0, 1"):
        analyse(with_cell(5), ITEMS, variables={"i2": {"levels": [0, 1, 2, 3, 4]}})


def test_an_undeclared_id_with_repeats_is_named(analyse):
    findings = analyse(DATA.assign(patient_id=DATA.index // 2), ITEMS).findings
    assert ("warning", "patient_id") in [(f.severity, f.variable) for f in findings]


@pytest.mark.parametrize("name", ["irt", "dif", "ability"])
def test_items_that_nobody_joins_are_refused(name):
    data = DATA.copy()
    data.loc[:199, ITEMS[:2]] = data.loc[200:, ITEMS[2:]] = np.nan
    with pytest.raises(fn.Error, match=r"no link.*i3 and i4"):
        ANALYSES[name](data, ITEMS)


def test_shares_are_not_frequencies(analyse):
    with pytest.raises(fn.Error, match="count people"):
        analyse(DATA.assign(w=0.01), ITEMS, weights="w", weight_type="frequency")
