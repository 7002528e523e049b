"""The saved model, and the one path from raw scores to results.

A fresh fit and a loaded file both score through `Model.score`.
"""

import json
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from fairnorm.common import __version__
from fairnorm.common.codebook import Codebook, Variable
from fairnorm.common.errors import Error
from fairnorm.common.files import PathLike, contents, existing, write_whole
from fairnorm.common.schema import Schema
from fairnorm.data import reading
from fairnorm.data.sample import Column
from fairnorm.data.terms import Matrix
from fairnorm.kernels.arrays import Floats, Mask
from fairnorm.scoring.norm import Norm, Support, normal_score
from fairnorm.scoring.people import People
from fairnorm.scoring.scale import Scale, locate

FORMAT, VERSION = "fairnorm-model", 1
Cell = float | str | None


class AbilityNorm(Schema):
    """Norms of the ability that healthy people get from exactly these tests."""

    tests: list[str]
    norm: Norm


class Model(Schema):
    """Everything needed to score a new person, and no participant's row.

    Attributes:
        id: The column that is copied to the scores, if the new data have it.
        variables: How to read each column.
        latent: The name of the ability column.
        scale: The scale that gives ability, adjusted for item bias.
        unadjusted: The same scale without that adjustment, if there is one.
        norms: The norms of each test.
        ability_norms: The norms of ability, for each set of tests that has them.
        cautions: Warnings about item bias that whoever uses the scores should see.
    """

    title: str
    id: str | None = None
    variables: dict[str, Column]
    latent: Literal["theta", "ability"] = "theta"
    scale: Scale | None = None
    unadjusted: Scale | None = None
    norms: dict[str, Norm] = {}
    ability_norms: list[AbilityNorm] = []
    ties: Literal["half", "strict"] = "half"
    extrapolate: bool = False
    cautions: list[str] = []

    @property
    def tests(self) -> list[str]:
        """The columns of scores that the model reads."""
        items = [item.name for item in self.scale.items] if self.scale else []
        return list(dict.fromkeys([*items, *self.norms]))

    @property
    def covariates(self) -> list[str]:
        """The columns that the norms depend on."""
        norms = [*self.norms.values(), *(each.norm for each in self.ability_norms)]
        return list(dict.fromkeys(v for n in norms for v in (*n.support.ranges, *n.support.levels)))

    def reading(self) -> Codebook:
        """What `read` must know to keep this model's ids and its codes for "unable"."""
        kept = {name: v for name, v in self.variables.items() if v.unable}
        variables = {name: Variable(unable=v.unable, range=v.range) for name, v in kept.items()}
        return Codebook(id=self.id, variables=variables)

    def score(self, data: object) -> pd.DataFrame:
        """Score people: a row for each row of `data`, under its index, with a status.

        The status is "ok", or says why a result is missing or needs care. One person may be
        given as a dict.
        """
        frame = reading.as_frame(data)
        people = People(frame, self.variables)
        needed = self.covariates if any(map(people.has, self.tests)) else self.tests
        for name in needed:
            people.column(name)
        untested = np.logical_and.reduce([np.isnan(people.values(test)) for test in self.tests])
        people.status.add(untested, "no score: no test has a valid result")
        matrix = Matrix({name: people.values(name) for name in self.covariates}, people.size)
        out: dict[str, object] = {}
        if self.id and people.has(self.id):
            out[self.id] = people.column(self.id).array
        if self.scale:
            out |= self._ability(self.scale, people, matrix)
        for test, norm in self.norms.items():
            out |= self._percentiles(test, norm, people.score(test), people, matrix)
        out["status"] = people.status.texts().array
        return pd.DataFrame(out, index=frame.index, copy=False)

    def _ability(self, scale: Scale, people: People, matrix: Matrix) -> dict[str, Floats]:
        names = [item.name for item in scale.items]
        scores = [people.score(name) for name in names]
        if faulty := [people.faulty[name] for name in names if name in people.faulty]:
            refused = np.logical_or.reduce(faulty)
            people.status.add(refused, f"no {self.latent} until that is corrected")
            scores = [np.where(refused, np.nan, values) for values in scores]
        groups = {name: people.group(name) for name in scale.covariates}
        answers = locate(scale.items, scores, groups)
        theta, se = scale.estimate(answers, groups)
        for item, values, located in zip(scale.items, scores, answers.T, strict=True):
            if item.by:
                unused = (located < 0) & ~np.isnan(values)
                for name in item.by:
                    note = f"{name} is unknown, so {self.latent} rests on the anchor tests alone"
                    people.status.add(unused & (groups[name] < 0), note)
                note = f"{item.name} is left out: it was not calibrated in this group"
                people.status.add(unused & (item.form_of(groups, people.size) >= 0), note)
        if scale.group:
            note = f"{scale.group} is unknown, so the pooled prior is used"
            people.status.add((groups[scale.group] < 0) & ~np.isnan(theta), note)
        out = {self.latent: theta, "se" if self.latent == "theta" else "ability_se": se}
        if self.ability_norms:
            out |= self._ability_percentiles(theta, names, answers >= 0, people, matrix)
        if self.unadjusted:
            plain = locate(self.unadjusted.items, scores, {})
            out[f"{self.latent}_unadjusted"] = self.unadjusted.estimate(plain, {})[0]
        return out

    def _ability_percentiles(
        self, theta: Floats, names: list[str], used: Mask, people: People, matrix: Matrix
    ) -> dict[str, Floats]:
        """Compare each person with healthy people who were scored on the same tests."""
        out = {
            f"{self.latent}_{kind}": np.full(people.size, np.nan) for kind in ("percentile", "z")
        }
        left = ~np.isnan(theta)
        for each in self.ability_norms:
            rows = left & (used == np.isin(names, each.tests)).all(axis=1)
            if rows.any():
                left &= ~rows
                theirs = Matrix({n: v[rows] for n, v in matrix.inputs.items()}, int(rows.sum()))
                covered = self._covered(each.norm.support, rows, people, matrix)
                found = self._standing(self.latent, each.norm, theta[rows], theirs)
                for name, values in out.items():
                    values[rows] = np.where(covered[rows], found[name], np.nan)
        note = f"no {self.latent} percentile: there are no norms for this combination of tests"
        people.status.add(left, note)
        return out

    def _percentiles(
        self, name: str, norm: Norm, scores: Floats, people: People, matrix: Matrix
    ) -> dict[str, Floats]:
        covered = self._covered(norm.support, ~np.isnan(scores), people, matrix)
        out = self._standing(name, norm, np.where(covered, scores, np.nan), matrix)
        if (limit := self.variables[name].top_coded) is not None:
            censored = covered & (people.values(name) == limit)
            end, bound = ("low", 0) if self.variables[name].lower_is_better else ("high", 100)
            out[f"{name}_tie_{end}"][censored] = bound
            note = f"{name} is at its limit of {limit:g}, so only the tie limits are known"
            people.status.add(censored, note)
        undefined = covered & np.isnan(out[f"{name}_z"])
        people.status.add(undefined, "no percentile: the formula is undefined for these covariates")
        return out

    def _standing(self, name: str, norm: Norm, scores: Floats, matrix: Matrix) -> dict[str, Floats]:
        worse, no_better, z = norm.standing(scores, matrix)
        middle = (worse + no_better) / 2
        return {
            f"{name}_percentile": 100 * (middle if self.ties == "half" else worse),
            f"{name}_z": normal_score(middle) if z is None else z,
            f"{name}_tie_low": 100 * worse,
            f"{name}_tie_high": 100 * no_better,
        }

    def _covered(self, support: Support, rows: Mask, people: People, matrix: Matrix) -> Mask:
        """Those of `rows` whom the norm sample can speak for; the others are told why not."""
        covered, status = rows.copy(), people.status
        for name in (*support.ranges, *support.levels):
            unknown = np.isnan(people.values(name))
            status.add(rows & unknown, f"no percentile without {name}")
            covered &= ~unknown
        for name, held in support.levels.items():
            for position, label in enumerate((self.variables[name].levels or {}).values()):
                if position not in held:
                    rare = covered & (people.values(name) == position)
                    status.add(
                        rare, f"no percentile: too few in the norm sample have {name} {label}"
                    )
                    covered &= ~rare
        verdict = "extrapolated" if self.extrapolate else "no percentile"
        inside = covered.copy()
        for name, (low, high) in support.ranges.items():
            outside = covered & ((people.values(name) < low) | (people.values(name) > high))
            status.add(
                outside, f"{verdict}: {name} is outside the norm sample's {low:g} to {high:g}"
            )
            inside &= ~outside
            if (top := self.variables[name].top_coded) is not None:
                status.add(covered & people.over_top(name), f"{name} counts as {top:g} or more")
        unlike = inside & (support.leverage(matrix) > 2)
        status.add(unlike, f"{verdict}: nobody in the norm sample has covariates like these")
        return covered if self.extrapolate else inside & ~unlike

    def to_json(self) -> str:
        """The text of the model file, with synthetic cases that `load` verifies."""
        cases = _check_cases(self)
        checks = {"inputs": cases, "outputs": _numbers(self.score(pd.DataFrame(cases)))}
        head = {"format": FORMAT, "version": VERSION, "written_by": f"fairnorm {__version__}"}
        content = head | {"model": self.model_dump(mode="json"), "checks": checks}
        return json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"))

    def save(self, path: PathLike) -> Path:
        """Write the model file."""
        write_whole({Path(path): self.to_json()})
        return Path(path)

    def __repr__(self) -> str:
        return f"Model({self.title!r}, tests={self.tests})"


class _Checks(Schema):
    inputs: dict[str, list[Cell]]
    outputs: dict[str, list[float | None]]


class _File(Schema):
    format: str
    version: int
    written_by: str
    model: Model
    checks: _Checks


def load(path: PathLike) -> Model:
    """Open a model file, and verify that it still scores its check cases as it did when saved."""
    file = existing(path, "megabytes in a study or model file")
    try:
        content = json.loads(contents(file))
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise Error(f"'{file.name}' is not a whole fairnorm model. Use a model.json from a run.")
    if content.get("version") != VERSION:
        raise Error(f"'{file.name}' has model format {content.get('version')}. Upgrade fairnorm.")
    saved = _File.parse(content, f"'{file.name}' is damaged")
    try:
        with np.errstate(all="ignore"):
            scored = _numbers(saved.model.score(pd.DataFrame(saved.checks.inputs)))
        same = bool(saved.checks.outputs) and all(
            np.allclose(np.array(scored[name], float), np.array(values, float), 0, 1e-6, True)
            for name, values in saved.checks.outputs.items()
        )
    except (ValueError, LookupError, ArithmeticError):
        same = False
    if not same:
        raise Error(
            f"'{file.name}' does not reproduce its own check cases, so it has been altered or "
            "damaged. Get a fresh copy, or fit the model again."
        )
    return saved.model


def _numbers(scores: pd.DataFrame) -> dict[str, list[float | None]]:
    return {
        name: [round(value, 8) if np.isfinite(value) else None for value in column]
        for name, column in scores.select_dtypes("float").items()
    }


def _check_cases(model: Model) -> dict[str, list[Cell]]:
    """Made-up people who between them reach every level and bin, and each set of tests."""
    choices: dict[str, list[Cell]] = {}
    for name, variable in model.variables.items():
        if variable.levels:
            choices[name] = list(variable.levels)
        elif span := variable.range or variable.seen:
            choices[name] = np.linspace(*span, 11).tolist()
    for test, norm in model.norms.items():
        sign = -1 if model.variables[test].lower_is_better else 1
        choices |= {
            name: np.linspace(*span, 7).tolist() for name, span in norm.support.ranges.items()
        }
        typical = Matrix(norm.support.typical(), 1)
        shares = np.linspace(0.01, 0.99, 9)
        choices[test] += [sign * norm.centile(share, typical).item() for share in shares]
    for item in model.scale.items if model.scale else []:
        sign = -1 if model.variables[item.name].lower_is_better else 1
        choices[item.name] += sorted({sign * c for form in item.forms if form for c in form.cuts})
    complete = max(map(len, choices.values()))
    sets = [model.tests] * complete + [each.tests for each in model.ability_norms[1:]]
    return {
        name: [
            None if name in model.tests and name not in tests else values[(row + j) % len(values)]
            for row, tests in enumerate(sets)
        ]
        for j, (name, values) in enumerate(choices.items())
    }
