"""Measure how near the defaults come to the truth, over many simulated studies."""

import sys

import numpy as np

import fairnorm as fn

from common import numbered, parser, show

BIAS_RULES = {
    "default": {},
    "likelihood ratio": {"method": "lrt"},
    "the paper's, at 7%": {"rule": "crane"},
    "McFadden's R² at .02": {"rule": "r2"},
}
NORM_METHODS = {
    "probit (default)": {},
    "quantile": {"method": "quantile"},
    "quantile, counted as published": {"method": "quantile", "ties": "strict"},
    "regression": {"method": "regression"},
}


def item_bias(draw, seeds: range) -> list[dict]:
    """The shares of planted and of clean item-covariate pairs that each rule flags."""
    by, rows = ["sex", "age_group", "education", "language"], []
    for rule, options in BIAS_RULES.items():
        planted, clean = [], []
        for data, truth in map(draw, seeds):
            items = numbered(data, "item")
            for covariate, flagged in fn.dif(data, items, by=by, **options).flagged.items():
                for item in items:
                    (planted if item in truth["dif"].get(covariate, []) else clean).append(
                        item in flagged
                    )
        rows.append(
            {
                "Rule": rule,
                "Planted pairs found": f"{np.mean(planted):.1%}",
                "Clean pairs flagged": f"{np.mean(clean):.2%}",
            }
        )
    return rows


def percentiles(draw, seeds: range) -> list[dict]:
    """The mean absolute error of percentiles, in points, on people outside the fit."""
    rows = []
    for method, options in NORM_METHODS.items():
        errors = []
        for seed in seeds:
            (data, truth), (new, _) = draw(seed), draw(seed + 10_000)
            given = {
                "covariates": ["age", "education", "sex"],
                "lower_is_better": truth["lower_is_better"],
            }
            scores = fn.norms(data, truth["tests"], **given, **options).score(new)
            errors.append(
                [
                    (scores[f"{t}_percentile"] - new[f"true_percentile_{t}"]).abs().mean()
                    for t in truth["tests"]
                ]
            )
        by_test = np.mean(errors, axis=0)
        rows.append(
            {
                "Method": method,
                "Mean error": f"{by_test.mean():.2f}",
                "Worst test": f"{by_test.max():.2f}",
            }
        )
    return rows


def main() -> None:
    args = parser(__doc__).parse_args()
    sys.path.insert(0, str(args.shared / "bench"))
    import studies

    def drawing(study):
        return lambda seed: study(
            np.random.default_rng([seed, studies.STUDIES.index(study)]), args.scale
        )

    show(item_bias(drawing(studies.executive), range(args.seed, args.seed + 100)))
    show(percentiles(drawing(studies.clinic), range(args.seed, args.seed + 20)))


if __name__ == "__main__":
    main()
