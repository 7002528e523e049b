"""Whether a model fits: overall, item by item, pair by pair and person by person.

People who share their items' forms and their population make a stratum. Each statistic is worked
out within strata and added up, with sampling weights scaled to the effective size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from fairnorm.kernels import limited_information as limited
from fairnorm.kernels import posterior
from fairnorm.kernels.arrays import Floats, Ints, Mask, chunks, distinct_rows, totals
from fairnorm.kernels.graded import Answers, Rows, positions
from fairnorm.kernels.person_fit import person_fit
from fairnorm.kernels.quadrature import normal_weights
from fairnorm.kernels.sandwich import holm
from fairnorm.kernels.sum_scores import SumScores
from fairnorm.measurement.engine import Calibration

_FEWEST = 30
MOST_ITEMS = 60
"""The overall test needs a matrix with a side of half the number of items squared."""


@dataclass(frozen=True)
class _Stratum:
    """Some people, and one form of each item that they met."""

    fit: Calibration
    people: Ints
    forms: Ints

    @cached_property
    def _own(self) -> tuple[Ints, Rows]:
        return self.fit.rows.of_forms(self.forms)

    @property
    def rows(self) -> Rows:
        return self._own[1]

    @property
    def items(self) -> Ints:
        return self.fit.rows.column[self.fit.rows.starts[self.forms]]

    @cached_property
    def answers(self) -> Answers:
        """As positions among `rows`; one past the last for a missing answer."""
        return positions(self._own[0], len(self.fit.curves))[
            self.fit.answers[self.people][:, self.items]
        ]

    @cached_property
    def weights(self) -> Floats:
        members = np.isin(np.arange(len(self.fit.answers)), self.people)
        return self.fit.battery.design.subset(members).effective_weights

    def model(self, x: Floats) -> tuple[Floats, Floats]:
        """The curves at `x`, and the stratum's weights on the general nodes."""
        likelihood = self.fit.likelihood
        curves, priors = likelihood.structure.cells(x)
        shares = totals(likelihood.cell[self.people], self.weights, len(priors))
        mean, variance = priors[shares > 0].T[:, :, None]
        prior = shares[shares > 0] @ normal_weights(self.fit.grid.general, mean, variance)
        return curves[self._own[0]], prior / prior.sum()

    def implied(self, x: Floats) -> tuple[Floats, Floats]:
        """The model's shares of rows and of pairs of rows."""
        curves, prior = self.model(x)
        return limited.implied(curves, self.rows, self.fit.grid, prior)

    def observed(self) -> Floats:
        """The weighted count of each pair of rows."""
        size = len(self.rows.form)
        counts = np.zeros((size + 1, size + 1))
        for part in chunks(len(self.people), size // 16):
            chosen = np.zeros((len(self.weights[part]), size + 1))
            np.put_along_axis(chosen, self.answers[part], 1, axis=1)
            counts += (chosen * self.weights[part, None]).T @ chosen
        return counts[:-1, :-1]


def _strata(fit: Calibration, complete: bool) -> Iterator[_Stratum]:
    """With `complete`, only people who answered all of a stratum's items."""
    which = distinct_rows(np.transpose([np.zeros(len(fit.answers)), *fit.layout.groups.values()]))[
        1
    ]
    for number in range(which.max() + 1):
        people = np.flatnonzero(which == number)
        given = fit.answers[people] >= 0
        for rows, kept in _booklets(given) if complete else [(slice(None), given.any(axis=0))]:
            if kept.sum() > 2 and fit.battery.design.counts[people[rows]].sum() >= _FEWEST:
                yield _Stratum(
                    fit, people[rows], fit.rows.form[fit.answers[people[rows]].max(axis=0)[kept]]
                )


def _booklets(given: Mask) -> list[tuple[Any, Mask]]:
    """Rows with their items: the items that most answered, or each set that a tenth were given."""
    first, which = distinct_rows(np.packbits(given, axis=1))
    common = np.flatnonzero(np.bincount(which) >= len(given) / 10)
    usual = given.mean(axis=0) > 0.5
    if (
        len(common) > 1
        and np.isin(which, common).mean() > 0.5
        and not given[first[common]].all(axis=1).any()
    ):
        return [(which == each, given[first[each]]) for each in common]
    return [(given[:, usual].all(axis=1), usual)]


def _tail(fit: Calibration, df: Any, chisq: Any) -> Any:
    """A p value, unless clusters make it far too small."""
    return chdtrc(df, chisq) * (1 if fit.battery.design.cluster is None else np.nan)


def overall_fit(fit: Calibration) -> pd.DataFrame:
    """C2 with its RMSEA, and the root mean square of the residual correlations."""
    x, strata = fit.optimum.x, []
    for stratum in _strata(fit, complete=True) if len(fit.battery.names) <= MOST_ITEMS else []:
        size, (curves, prior) = stratum.weights.sum(), stratum.model(x)
        shares = stratum.observed() / size

        def expected(at: Floats, own: _Stratum = stratum) -> Floats:
            return limited.as_moments(own.rows, *own.implied(at))

        observed = limited.as_moments(stratum.rows, np.diag(shares), shares)
        spread = limited.covariance(curves, stratum.rows, fit.grid, prior)
        strata.append(limited.Stratum(size, observed, expected, spread))
    # The moments are pooled over a regression's covariates, and say nothing of its coefficients.
    slopes = fit.likelihood.structure.free[
        [at for at, row in enumerate(fit.table) if row.op == "~"]
    ]
    c2, df = (
        limited.c2(strata, x, np.setdiff1d(np.arange(len(x)), slopes)) if strata else (np.nan, 0)
    )
    size, c2 = sum(stratum.size for stratum in strata), c2 if df > 0 else np.nan
    found = {"n": round(size), "c2": c2, "df": df, "p": _tail(fit, max(df, 1), c2)}
    found["rmsea"] = np.sqrt(len(strata) * np.maximum(c2 - df, 0) / max(size * df, 1))
    return pd.DataFrame([found | {"srmsr": np.sqrt((_pairs(fit)["residual"] ** 2).mean())}])


def item_tables(fit: Calibration) -> Iterator[tuple[int, Floats, Floats]]:
    """For each stratum and item: its column, and observed and expected sums by categories."""
    for stratum in _strata(fit, complete=True):
        curves, prior = stratum.model(fit.optimum.x)
        sums, chosen = (
            SumScores(curves, stratum.rows, fit.grid),
            stratum.rows.category[stratum.answers],
        )
        for j, column in enumerate(stratum.items.tolist()):
            expected = sums.with_item(j, prior)
            observed = np.zeros_like(expected)
            np.add.at(observed, (chosen.sum(axis=1), chosen[:, j]), stratum.weights)
            expected *= (observed.sum(axis=1) / np.maximum(expected.sum(axis=1), 1e-300))[:, None]
            kept = np.flatnonzero(observed[1:-1].any(axis=1)) + 1
            yield column, observed[kept], expected[kept]


def item_fit(fit: Calibration) -> pd.DataFrame:
    """Orlando and Thissen's S-X2. At each sum, categories merge until each expects one person."""
    names = fit.battery.names
    chisq, cells, people = np.zeros((3, len(names)))
    for column, observed, expected in item_tables(fit):
        people[column] += observed.sum()
        for seen, due in zip(observed.tolist(), expected.tolist(), strict=True):
            merged = [[0.0, 0.0]]
            for pair in zip(seen, due, strict=True):
                merged += [[0.0, 0.0]] * (merged[-1][1] >= 1)
                merged[-1] = [merged[-1][0] + pair[0], merged[-1][1] + pair[1]]
            if len(merged) > 1 and merged[-1][1] < 1:
                merged[-2:] = [np.sum(merged[-2:], axis=0).tolist()]
            chisq[column] += sum((o - e) ** 2 / e for o, e in merged)
            cells[column] += len(merged) - 1
    numbers = list(zip(fit.table, fit.table.numbered(), strict=True))
    df = cells - [len({n for row, n in numbers if row.item == name and n >= 0}) for name in names]
    chisq, df = np.where(df > 0, [chisq, df], np.nan)
    p, rmsea = (
        _tail(fit, df, chisq),
        np.sqrt(np.maximum(chisq - df, 0) / (df * np.maximum(people, 1))),
    )
    return pd.DataFrame(
        {"item": names, "s_x2": chisq, "df": df, "p": p, "p_holm": holm(p), "rmsea": rmsea}
    )


def _correlations(rows: Rows, pairs: Floats) -> Floats:
    size, mean, square, product = (
        limited.by_items(rows, pairs, *p) for p in [(0, 0), (1, 0), (2, 0), (1, 1)]
    )
    variance = square * size - mean**2
    scale = np.sqrt(np.maximum(variance * variance.T, 0))
    return (product * size - mean * mean.T) / np.where(scale > 1e-9 * size**2, scale, np.nan)


def _pairs(fit: Calibration) -> pd.DataFrame:
    names = np.array(fit.battery.names)
    size, residual, chisq, df = np.zeros((4, len(names), len(names)))
    for stratum in _strata(fit, complete=False):
        rows, observed, shares = stratum.rows, stratum.observed(), stratum.implied(fit.optimum.x)[1]
        counts, at = limited.by_items(rows, observed), np.ix_(stratum.items, stratum.items)
        gap = _correlations(rows, observed) - _correlations(rows, shares)
        usable = np.isfinite(gap) & (counts >= _FEWEST)
        expected = np.maximum(shares * counts[np.ix_(rows.form, rows.form)], 1e-300)
        cuts = np.bincount(rows.form) - 1
        parts = (
            counts,
            counts * gap,
            limited.by_items(rows, (observed - expected) ** 2 / expected),
            np.outer(cuts, cuts),
        )
        for total, part in zip((size, residual, chisq, df), parts, strict=True):
            total[at] += np.where(usable, part, 0)
    at = np.nonzero(np.triu(size, 1))
    found = {
        "item": names[at[0]],
        "other": names[at[1]],
        "n": size[at].round(),
        "residual": residual[at] / size[at],
    }
    return pd.DataFrame(
        found | {"chisq": chisq[at], "df": df[at], "p": _tail(fit, df[at], chisq[at])}
    )


def _residuals(fit: Calibration) -> tuple[Floats, Floats]:
    given = fit.curves, fit.rows, fit.grid, fit.answers, fit.populations[fit.likelihood.cell]
    factors = np.vstack([posterior.eap(*given)[0], posterior.specific_eap(*given)[:, 0]])
    return person_fit(fit.curves, fit.rows, fit.answers, factors)


def local_dependence(fit: Calibration) -> pd.DataFrame:
    """Each pair's residual correlation, Chen and Thissen's chi-square and Yen's Q3; worst first."""
    pairs = _pairs(fit)
    q3 = pd.DataFrame(_residuals(fit)[1], columns=fit.battery.names).corr()
    pairs["q3"] = [q3.at[pair] for pair in zip(pairs["item"], pairs["other"], strict=True)]
    return pairs.sort_values("residual", ascending=False, ignore_index=True)


def person_fits(fit: Calibration) -> pd.DataFrame:
    """Each person's lz*, under the data's index. Below about -2 the answers are erratic."""
    index = fit.battery.sample.data.index[fit.battery.flow.rows]
    return pd.DataFrame(
        {"answers": (fit.answers >= 0).sum(axis=1), "lz": _residuals(fit)[0]}, index=index
    )
