"""The main job on real data, and the traps that chaining the published steps falls into."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import fairnorm as fn

from support import NHANES_TESTS as TESTS
from support import cli, shared

WORD_LIST = TESTS[:4]
PATIENT = {"RIDAGEYR": 72, "DMDEDUC2": 2, "RIAGENDR": 1, "CFALANG": 1}
PATIENT |= dict(zip(TESTS, [4, 6, 7, 5, 14, 35], strict=True))


def below_fifth(data, scores):
    rows = (data["MCQ160F"] == 2) & scores["ability_percentile"].notna()
    return 100 * np.average(scores["ability_percentile"][rows] < 5, weights=data["WTMEC2YR"][rows])


def test_healthy_people_are_calibrated(nhanes):
    result, folder = nhanes
    assert 3.5 < below_fifth(result.sample.data, pd.read_csv(folder / "scores.csv")) < 6.5


def test_any_subset_scores_as_in_the_run(nhanes, tmp_path, capsys):
    folder = nhanes[1]
    header, *rows = shared("data/nhanes_cognition.csv").read_text().splitlines()
    top, *scores = (folder / "scores.csv").read_text().splitlines()
    for size in (1, 7, 400):
        chosen = np.random.default_rng(size).choice(len(rows), size, replace=False)
        (tmp_path / "some.csv").write_text("\n".join([header, *(rows[i] for i in chosen)]))
        code, out, err = cli(capsys, "score", folder / "model.json", tmp_path / "some.csv")
        assert code == 0
        assert out.splitlines() == [top, *(scores[i] for i in chosen)]
        assert "NOT adjusted for bias by Test language" in err


def test_people_with_no_test_keep_their_row(nhanes):
    data, scores = nhanes[0].sample.data, pd.read_csv(nhanes[1] / "scores.csv")
    untested = data[TESTS].isna().all(axis=1)
    assert scores["SEQN"].tolist() == data["SEQN"].tolist()
    assert untested.sum() == 284
    assert scores[untested].drop(columns=["SEQN", "status"]).isna().all(axis=None)
    assert scores["status"][untested].str.startswith("no score").all()
    assert scores["ability"][~untested].notna().all()


def test_the_worst_scores_are_extreme_in_every_cell(nhanes):
    cells = product(range(60, 81), range(1, 6), [1, 2], [1, 2, 3])
    worst = pd.DataFrame(cells, columns=list(PATIENT)[:4]).assign(**dict.fromkeys(TESTS, 0))
    assert (nhanes[0].score(worst)["ability_percentile"] < 2).all()


def test_nine_equal_bins_cannot_tell_the_lowest_scores_apart(nhanes):
    data, low = nhanes[0].sample.data, pd.DataFrame([PATIENT] * 3).assign(CFDDS=[0, 12, 20])
    published = fn.ability(data, TESTS, specific={"list": WORD_LIST}, bins="equal")
    assert (published.tables["items"]["categories"] <= 9).all()
    assert published.score(low)["theta"].nunique() == 1
    assert (np.diff(nhanes[0].score(low)["ability"]) > 0).all()


@pytest.mark.parametrize("hidden", TESTS)
def test_a_hidden_test_leaves_percentiles_calibrated(nhanes, hidden):
    result, data = nhanes[0], nhanes[0].sample.data
    scores = result.score(data.assign(**{hidden: np.nan}))
    complete = data[[*TESTS, "DMDEDUC2"]].notna().all(axis=1)
    assert scores["ability_percentile"][complete].notna().all()
    assert 3.5 < below_fifth(data, scores) < 6.5
    least_schooled = complete & (data["DMDEDUC2"] == 1) & (data["MCQ160F"] == 2)
    medians = [s["ability_percentile"][least_schooled].median() for s in (scores, result.scores)]
    assert abs(medians[0] - medians[1]) < 8  # against norms for all six tests it moves by 27


def test_one_test_alone_gives_no_ability_percentile(nhanes):
    row = nhanes[0].score(PATIENT | dict.fromkeys(TESTS[:5], np.nan)).iloc[0]
    assert np.isnan(row["ability_percentile"])
    assert np.isfinite(row[["ability", "CFDDS_percentile"]].astype(float)).all()
    assert "no norms for this combination of tests" in row["status"]


def test_an_85_year_old_is_scored_as_80_or_older(nhanes):
    scores = nhanes[0].score(pd.DataFrame([PATIENT] * 4).assign(RIDAGEYR=[78, 79, 80, 85]))
    z = scores["ability_z"].to_numpy()
    assert z[3] == z[2]
    assert z[2] - z[1] > 3 * (z[1] - z[0]) > 0  # the top code has a term of its own
    assert "80 or more" in scores["status"][3]


def test_ability_is_not_a_memory_score(nhanes):
    data = nhanes[0].sample.data
    total = data[WORD_LIST].sum(axis=1, min_count=4)
    assert nhanes[0].scores["ability"].corr(total) < 0.9


def test_the_word_list_is_found_when_the_study_file_leaves_it_out(nhanes, tmp_path):
    file = shared("examples/nhanes.toml")
    lines = [line for line in file.read_text().splitlines() if not line.startswith("specific")]
    (tmp_path / "s.toml").write_text("\n".join(lines).replace("../data", shared("data").as_posix()))
    result = fn.run(tmp_path / "s.toml")
    assert list(result.ability.specific.values()) == [WORD_LIST]
    assert any("share more than ability" in finding.cause for finding in result.findings)
    np.testing.assert_allclose(result.scores["ability"], nhanes[0].scores["ability"], atol=1e-4)


def test_the_same_answers_score_the_same_in_any_group(nhanes):
    people = pd.DataFrame([PATIENT] * 3).assign(CFALANG=[1, 2, 3], RIAGENDR=[1, 2, 1])
    assert nhanes[0].score(people)["ability"].nunique() == 1


def test_unable_is_not_the_same_as_not_given(nhanes):
    data = nhanes[0].sample.data
    unable = {"CFDDS": {"range": [0, 133], "unable_when": {"CFDDPP": 2}}}
    fit = fn.ability(data, TESTS, specific={"list": WORD_LIST}, variables=unable)
    people = pd.DataFrame([PATIENT] * 3).assign(CFDDS=[np.nan, np.nan, 0], CFDDPP=[3, 2, 1])
    not_given, failed, zero = fit.score(people)["theta"]
    assert failed == zero < not_given - 0.5
    assert any("113 people could not do it" in finding.cause for finding in fit.findings)


def test_language_has_too_few_anchors_and_the_report_says_so_first(nhanes):
    result, folder = nhanes
    assert result.ability.flagged["CFALANG"] == ["CFDAST", "CFDDS"]
    assert result.ability.adjusted == {"CFALANG": [], "RIAGENDR": []}
    assert "NOT adjusted" in result.findings[0].cause
    gaps = result.tables["ability_anchor_gaps"].set_index("anchor")["gap"]
    assert gaps["CFDDS"] < gaps["word_list"] < gaps["CFDAST"] < 0
    page = (folder / "report.html").read_text("utf-8")
    marks = ["NOT adjusted", *(f">{h}</h2>" for h in ("Sample", "Items", "Information", "Norms"))]
    assert [page.index(mark) for mark in marks] == sorted(page.index(mark) for mark in marks)


def test_declared_anchors_are_accepted(nhanes):
    data, options = nhanes[0].sample.data, {"specific": {"list": WORD_LIST}, "by": "CFALANG"}
    fit = fn.dif(data, TESTS, anchors=WORD_LIST, **options)
    assert "CFDDS" in fit.adjusted["CFALANG"]
    assert not set(fit.adjusted["CFALANG"]) & set(WORD_LIST)


def test_the_design_based_test_keeps_its_level_on_random_groups(nhanes):
    """A weighted likelihood ratio rejects about 19% of these."""
    data, rng = nhanes[0].sample.data, np.random.default_rng(0)
    random = {f"g{k}": rng.integers(0, 2, len(data)) for k in range(50)}
    fit = fn.dif(data.assign(**random), TESTS, specific={"list": WORD_LIST}, by=list(random))
    assert 0.02 < (fit.tables["tests"]["p"] < 0.05).mean() < 0.09
