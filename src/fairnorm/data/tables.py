"""Finding the table in a text file or a sheet, and giving its columns their types."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from fairnorm.common.codebook import key, spelled
from fairnorm.common.errors import Error, hint, listing
from fairnorm.common.files import decoded
from fairnorm.data.cells import Cells, Mark

_LOOKAHEAD = 60
_SUMMARY = r"(grand )?totals?:?|sum:?|mean:?|average:?"


def read_text(file: Path, id_column: str | None) -> pd.DataFrame:
    """Read delimited text."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    text = decoded(file)
    lines = list(islice(io.StringIO(text[:2_000_000], newline=""), _LOOKAHEAD))
    delimiter = _delimiter(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        head = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise Error(f"'{file.name}' is not a table: {error}. Save it again as CSV.") from error
    header, skipped = head[_header_row([row for row, _ in head], file.name)]
    body = text[sum(map(len, lines[:skipped])) :].encode() + b"\n"
    del text
    ragged = []

    def on_ragged(row: arrow.InvalidRow) -> str:
        if row.text.strip(f" \t\x1a{delimiter}"):
            ragged.append(row)
        return "skip"

    numbers = [str(j) for j in range(len(header))]
    try:
        table = arrow.read_csv(
            pa.BufferReader(body),
            arrow.ReadOptions(column_names=numbers, use_threads=False),
            arrow.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            arrow.ConvertOptions(column_types=dict.fromkeys(numbers, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise Error(f"'{file.name}' is not a table ({error}). Look for a stray quote.") from error
    if ragged:
        raise Error(
            f"In '{file.name}', row {ragged[0].number} has {ragged[0].actual_columns} cells where "
            f"the header has {len(header)}: {ragged[0].text[:80]!r}. Give every row a cell for "
            f"each column, put quotes around text that holds {delimiter!r}, and remove notes "
            "below the table."
        )
    mark: Mark | None = "," if delimiter == ";" else None
    return _typed(header, table.to_pandas(), file.name, id_column, mark)


def _delimiter(lines: list[str]) -> str:
    """The delimiter of the later lines, which lie below any title."""
    unquoted = re.sub(r'"[^"]*"|[\'"]', "_", "".join(lines))
    filled = [line for line in unquoted.splitlines() if line.strip()]
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", "|", ","]  # a comma may be a decimal mark
    try:
        return sniffer.sniff("\n".join(filled[len(filled) // 2 :]), ",;\t|").delimiter
    except csv.Error:
        return ","


def read_sheet(file: Path, sheet: str | None, id_column: str | None) -> pd.DataFrame:
    """Read one sheet of a workbook: the named one, or else the first that holds anything."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(file) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise Error(f"'{file.name}' has no sheet '{sheet}'. {hint(sheet, book.sheet_names)}")
        names = book.sheet_names if sheet is None else [sheet]
        sheets = (
            (name, book.get_sheet_by_name(name, load_merged_cells=False).to_python())
            for name in names
        )
        name, rows = next((pair for pair in sheets if pair[1]), ("", []))
    text = [[spelled(c) if isinstance(c, float) else str(c) for c in row] for row in rows]
    start = _header_row(text[:_LOOKAHEAD], file.name)
    body = pd.DataFrame(text[start + 1 :], columns=range(len(text[start])), dtype="str")
    data = _typed(text[start], body, file.name, id_column, ".")
    if len(names) > 1:
        data.attrs["advice"] = f" The sheet '{name}' was read; 'sheet' can name another."
    return data


def _header_row(rows: Sequence[Sequence[str]], source: str) -> int:
    """The first row that fills the table's width; a column of row names may lack a heading."""
    filled = [{j for j, cell in enumerate(row) if cell.strip()} for row in rows]
    if not any(filled):
        raise Error(
            f"'{source}' is empty. It needs a row of column names and a row for each person."
        )
    widest = max(map(len, filled))
    needed = widest - 1 if widest > 3 else widest
    first, *later = (i for i, row in enumerate(filled) if len(row) >= needed)
    if len(filled[first]) < widest and later and len(filled[later[0]]) == widest:
        below = Cells.of(pd.Index(rows[later[0]]))
        if np.isnan(below.point).all() and np.isnan(below.comma).all():
            return later[0]  # a fuller row with no number in it: the first was a long title
    return first


def distinct_names(names: Iterable[object], source: str) -> list[str]:
    """Column names as text, refused if two are the same."""
    found = [str(name).strip() for name in names]
    if twice := [f"'{name}'" for name, count in Counter(found).items() if count > 1]:
        raise Error(
            f"{source} has more than one column named {listing(twice)}. Rename or drop one."
        )
    return found


def _typed(
    header: Sequence[str], body: pd.DataFrame, source: str, id_column: str | None, mark: Mark | None
) -> pd.DataFrame:
    """Name the columns, drop empty lines, and make numbers of columns that hold only numbers."""
    headings = [name.strip() for name in header]
    names = distinct_names((h or f"column {j + 1}" for j, h in enumerate(headings)), f"'{source}'")
    factorized = [(c.astype(np.int32), d) for c, d in (pd.factorize(body[j]) for j in body.columns)]
    text = pd.Index([], dtype="str").append([d for _, d in factorized]).str.strip()
    cells, filled = Cells.of(text), np.asarray(text != "")
    ends = np.cumsum([0] + [len(distinct) for _, distinct in factorized])
    spans = [slice(*pair) for pair in pairwise(ends)]
    used = np.zeros(len(body), dtype=bool)
    for span, (codes, _) in zip(spans, factorized, strict=True):
        used |= filled[span][codes]
    for span, (codes, _) in zip(spans[:1], factorized, strict=False):
        if (last := text[span].take(codes[used][-1:])).str.fullmatch(_SUMMARY, case=False).any():
            raise Error(f"The last row of '{source}' is '{last[0]}', not a person. Remove it.")
    if (
        mark == ","
        and not cells.mark(None)
        and (both := np.abs(cells.point) < np.abs(cells.comma)).any()
    ):
        raise Error(
            f"In '{source}', {text[both][0]} may be a decimal or a number in the thousands. "
            "Write it with a decimal comma, or without the point."
        )
    mark, frame = cells.mark(mark), {}
    for name, heading, span, (codes, _) in zip(names, headings, spans, factorized, strict=True):
        if not heading and not filled[span].any():
            continue
        own, kept = cells.part(span), codes[used]
        numbers = own.numbers(mark)
        numeric = (np.isfinite(numbers) | own.blank).all() and not own.code.any()
        if id_column is not None and key(name) == key(id_column):  # "1.10" is not "1.1"
            numeric = numeric and text[span].str.fullmatch(r"\d*").all()
        values = numbers[kept]
        if not numeric:
            values = text[span].where(filled[span]).take(kept)
        elif np.array_equal(values, values.round()) and np.abs(values).max(initial=0) < 1e15:
            values = values.astype(np.int64)
        frame[name] = values
    return pd.DataFrame(frame, copy=False)
