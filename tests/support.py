"""What the tests share: simulated answers, reference results and the command line."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairnorm.apps.cli import main

HERE = Path(__file__).parent
SHARED = HERE.parents[1] / "shared"
NHANES_TESTS = ["CFDCST1", "CFDCST2", "CFDCST3", "CFDCSR", "CFDAST", "CFDDS"]


def shared(path):
    """A file of the shared material. Without it a test skips, but never in CI."""
    file = SHARED / path
    if not file.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs ../shared/{path}")
    return file


class Reference:
    """One reference case: its data, its expected values and its own tolerances."""

    def __init__(self, name):
        case = json.loads(shared(f"reference/{name}.json").read_text())
        self.data = pd.read_csv(shared(f"data/{case['data']}"))
        self.expected, self.tolerance = case["expected"], case["tolerance"]

    def check(self, got, *path):
        """Compare everything in `got` with what is expected under `path`."""
        if isinstance(got, dict):
            assert got, f"nothing to compare under {path}"
            for name, value in got.items():
                self.check(value, *path, name)
            return
        expected = self.expected
        for name in path:
            expected = expected[name]
        limits = [self.tolerance[name] for name in ("default", *path) if name in self.tolerance][-1]
        np.testing.assert_allclose(
            np.ravel(got).astype(float),
            np.array(expected, dtype=float).ravel(),
            rtol=limits.get("rel", 0),
            atol=limits.get("abs", 0),
            err_msg=str(path),
        )


def item_parameters(fit, group="", fields=("a", "se_a", "d", "se_d", "b", "se_b")):
    """Each item's estimates, laid out as the reference files have them."""
    items, thresholds = fit.tables["items"], fit.tables["thresholds"]
    found = {}
    for _, row in items[items["group"].isin(["", group])].iterrows():
        own = thresholds[
            (thresholds["item"] == row["item"]) & (thresholds["group"] == row["group"])
        ]
        found[row["item"]] = {f: own[f].to_numpy() if f in own else row[f] for f in fields}
    return found


def answers(rng, linear, cuts=(-2.2, -0.8, 0.6, 2.0)):
    """Graded answers, from 0, for each value of the linear predictor."""
    return np.searchsorted(cuts, linear + rng.logistic(size=len(linear))).astype(float)


def study(seed=1, n=900, items=6, bias=0.0, gap=0.5):
    """Simulated answers of two groups; `bias` makes the first item harder for group B."""
    rng = np.random.default_rng(seed)
    focal, age = rng.random(n) < 0.4, rng.integers(55, 90, n)
    theta = rng.normal(size=n) - gap * focal - 0.02 * (age - 72)
    data = pd.DataFrame({"group": np.where(focal, "B", "A"), "age": age, "true_theta": theta})
    data["sex"], data["w"] = rng.choice(["F", "M"], n), rng.lognormal(0, 0.5, n)
    names = [f"i{j + 1}" for j in range(items)]
    for j, (name, slope) in enumerate(zip(names, np.linspace(1.3, 2.1, items), strict=True)):
        data[name] = answers(rng, slope * theta - bias * focal * (j == 0))
    return data, names


def cli(capsys, *arguments):
    """Run a command; return its exit code, output and errors."""
    code = main([str(argument) for argument in arguments])
    return code, *capsys.readouterr()
