"""What a cell of text means: nothing, a number with either decimal mark, or a word."""

from typing import Literal

import numpy as np
import pandas as pd

from fairnorm.kernels.arrays import Floats, Mask

Mark = Literal[".", ","]

_BLANK = (
    r"|-+|–|—|\?|\.[a-z_]?|n[./]?a\.?|nan|null|<na>|#n/a|#null!|missing|refused"
    r"|don['’]?t know|not (done|given|administered|applicable|available)"
)


def _number(mark: str, grouping: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} ]\d{{3}})+)"
    return rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"


_NUMBER: dict[Mark, str] = {".": _number(".", ",'"), ",": _number(",", ".'")}


def tidy(cells: pd.Index) -> pd.Index:
    """Cells in lower case, with plain spaces and minus signs and none at the ends."""
    text = cells.astype("str").str.replace("[\u00a0\u202f]", " ", regex=True)
    return text.str.replace("−", "-").str.strip().str.lower()


def is_blank(text: pd.Index) -> Mask:
    """Which tidy cells say that there is no value."""
    return np.asarray(text.str.fullmatch(f"({_BLANK})"), dtype=bool)


def evident_marks(text: pd.Index) -> set[Mark]:
    """The decimal marks without which some tidy cell is no number."""
    point, comma = (np.asarray(text.str.fullmatch(rule), dtype=bool) for rule in _NUMBER.values())
    evidence: dict[Mark, Mask] = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark, cells in evidence.items() if cells.any()}


def to_numbers(text: pd.Index, mark: Mark | None = None) -> Floats:
    """The numbers in tidy cells, and NaN for all else.

    "1,234" can be read two ways. The other cells decide, or else `mark`; failing both it is NaN.
    """
    evident = evident_marks(text)
    if len(evident) == 1:
        mark = evident.pop()
    numbers = np.full(len(text), np.nan)
    for each in (".", ",") if mark == "," else (",", "."):
        fits = np.asarray(text.str.fullmatch(_NUMBER[each]), dtype=bool)
        if mark is None:
            fits &= ~np.asarray(text.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}"), dtype=bool)
        digits = text[fits].str.replace("[,' ]" if each == "." else "[.' ]", "", regex=True)
        numbers[fits] = digits.str.replace(",", ".").astype(float)
    return numbers
