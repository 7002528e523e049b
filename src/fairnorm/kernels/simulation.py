"""Drawing answers from an item response model."""

import numpy as np

from fairnorm.kernels.arrays import Floats, chunks
from fairnorm.kernels.families import categories
from fairnorm.kernels.graded import LOWER, SHIFT, SLOPE, SPECIFIC, UPPER, Answers, Rows


def simulate(
    curves: Floats, rows: Rows, answers: Answers, priors: Floats, rng: np.random.Generator
) -> Answers:
    """New answers to the same forms as `answers`, from a draw of each person's prior."""
    general = rng.normal(priors[:, 0], np.sqrt(priors[:, 1]))
    specific, uniform = (
        rng.normal(size=(rows.block.max() + 1, len(general))),
        rng.random(answers.T.shape),
    )
    drawn = np.empty_like(answers)
    for part in chunks(len(answers), len(curves)):
        eta = (
            curves[:, SLOPE, None] * general[part]
            + curves[:, SPECIFIC, None] * specific[rows.block, part]
        )
        p = categories(
            rows.family, curves[:, LOWER], curves[:, UPPER], eta + curves[:, SHIFT, None]
        ).p
        before = np.cumsum(p, axis=0) - p - rows.form[:, None]
        passed = (before < uniform[rows.column, part]) & (rows.category > 0)[:, None]
        form = rows.form[answers[part].T]
        drawn[part] = (
            rows.starts[form] + np.take_along_axis(np.add.reduceat(passed, rows.starts), form, 0)
        ).T
    return np.where(answers < 0, answers, drawn)
