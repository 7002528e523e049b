"""The people to be scored: their columns, read once, and a status for each of them."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from fairnorm.common.codebook import key, spelled
from fairnorm.data import columns, reading
from fairnorm.data.columns import Fault
from fairnorm.data.sample import Column, check_unable_kept
from fairnorm.data.terms import Matrix
from fairnorm.kernels.arrays import Floats, Mask


class Status:
    """A text for each row, built up from notes that each apply to some rows."""

    def __init__(self, size: int) -> None:
        self._codes = np.zeros(size, dtype=np.intp)
        self._notes: list[tuple[str, ...]] = [()]

    def add(self, rows: Mask, note: str) -> None:
        """Give these rows a note, unless they have it."""
        if rows.any():
            which, earlier = pd.factorize(self._codes[rows])
            self._codes[rows] = len(self._notes) + which
            self._notes += [tuple(dict.fromkeys((*self._notes[code], note))) for code in earlier]

    def texts(self) -> pd.Index:
        """Each row's notes, or "ok"."""
        return pd.Index(["; ".join(notes) or "ok" for notes in self._notes]).take(self._codes)


class People:
    """New rows, read as a model's variables say. A faulty cell is missing, and noted."""

    def __init__(self, data: pd.DataFrame, variables: Mapping[str, Column]) -> None:
        self.data, self.variables, self.size = data, variables, len(data)
        self.status = Status(self.size)
        self.faulty: dict[str, Mask] = {}
        """For each column with a fault, the rows that have one."""
        self._carried = reading.codebook(data)
        self._read: dict[str, Floats] = {}
        self._over_top: dict[str, Mask] = {}
        check_unable_kept(self._carried, variables)

    def column(self, name: str) -> pd.Series:
        """A column, whatever the case of its name."""
        return columns.column_of(self.data, columns.find_column(self.data, name) or name)

    def has(self, name: str) -> bool:
        """Whether the column is there."""
        return columns.find_column(self.data, name) is not None

    def score(self, name: str) -> Floats:
        """A test's scores, with the sign reversed where lower is better."""
        return -self.values(name) if self.variables[name].lower_is_better else self.values(name)

    def values(self, name: str) -> Floats:
        """A column's numbers, or its positions among its levels; NaN where there is none."""
        if name not in self._read:
            if not self.has(name):
                self.status.add(np.ones(self.size, dtype=bool), f"there is no column {name}")
                self._read[name] = np.full(self.size, np.nan)
            elif self.variables[name].levels is None:
                self._read[name] = self._numbers(name)
            else:
                self._read[name] = self._levels(name)
        return self._read[name]

    def matrix(self, names: Iterable[str]) -> Matrix:
        """These covariates, ready to evaluate terms."""
        return Matrix({name: self.values(name) for name in names}, self.size)

    def over_top(self, name: str) -> Mask:
        """The rows whose value was above the column's top code, and now equals it."""
        return self._over_top[name]

    def _levels(self, name: str) -> Floats:
        variable, column = self.variables[name], self.column(name)
        # Where this file labels a code otherwise than the study did, the label is what counts.
        study = (variable.levels or {}) | variable.value_labels
        own = self._carried[str(column.name)].value_labels
        if any(code != label for code, label in study.items()):
            differing = {c: text for c, text in own.items() if key(text) != key(study.get(c, ""))}
            column = (
                column.map(lambda cell: differing.get(spelled(cell), cell)) if differing else column
            )
        codes, _, faults = columns.read_levels(column, name, variable)
        self._note(name, faults)
        return np.where(codes < 0, np.nan, codes)

    def _numbers(self, name: str) -> Floats:
        variable = self.variables[name]
        read = columns.read_score(self.data, self.column(name), name, variable)
        faults = read.faults
        if variable.seen:
            faults = faults + columns.code_faults(name, read.values, _codes(read.values, variable))
        self._note(name, faults)
        self.status.add(
            read.unable, f"{name}: unable to do the test, which counts as the worst score"
        )
        for other in (other for other in variable.unable_when if not self.has(other)):
            note = f"{name} counts as not given, since there is no column {other} to say 'unable'"
            self.status.add(np.isnan(read.values) & ~read.unable, note)
        values = columns.settled(read, variable)
        self._over_top[name] = read.values > values
        return np.where(self.faulty[name], np.nan, values) if faults else values

    def _note(self, name: str, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self.status.add(fault.rows, fault.cause)
            self.faulty[name] = self.faulty.get(name, False) | fault.rows


def _codes(values: Floats, variable: Column) -> Floats:
    """The values that look like missing codes beside the sample's own, whoever else is scored."""
    assert variable.seen is not None
    low, high = variable.seen
    beyond = np.unique(values[(values < low) | (values > high)])
    if not len(beyond):
        return beyond
    negative = (beyond < 0) & (low >= 0)
    far = np.isin(beyond, columns.CONVENTIONAL_CODES) & (beyond - high > (high - low) / 2)
    return beyond[negative | far]
