"""`read`: any supported file as a DataFrame that carries its codebook."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fairnorm.common.codebook import Codebook
from fairnorm.common.errors import Error, listing
from fairnorm.common.files import PathLike, existing
from fairnorm.common.progress import step
from fairnorm.data import packages, tables
from fairnorm.data.columns import blank_missing, column_of, find_column

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENDINGS = (*_TEXT, *_SHEETS, *packages.READERS, ".parquet")


def read(
    path: PathLike,
    *,
    sheet: str | None = None,
    codebook: Codebook | Mapping[str, Any] | None = None,
    **entries: Any,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file.

    Codes declared as missing become NaN. Labels and declarations travel with the frame, where
    analyses find them; `fairnorm.codebook(data)` shows them. pandas drops them in a merge or a
    join, so after one, pass `codebook=fairnorm.codebook(original)` to each analysis.

    Args:
        path: The file; its ending gives the format.
        sheet: The sheet of a workbook. The default is the first that is not empty.
        codebook: Declarations to lay over those of the file.
        **entries: Fields of a `Codebook`, such as `id=` or `variables=`.
    """
    file = existing(path, "megabytes in a data file")
    stated = stated_codebook(codebook, entries, "read")
    step(f"Reading {file.name}")
    try:
        data, found = _read(file, sheet, stated.id)
    except Error:
        raise
    except Exception as error:  # each library has exceptions of its own for a damaged file
        raise Error(
            f"Cannot read '{file.name}' as a {file.suffix} file: {error}. "
            "Check that its ending matches its format, or save it again."
        ) from error
    for name in entries.get("variables", []):
        column_of(data, name)
    book = found.overlaid(stated)
    for name, variable in book.variables.items():
        column = find_column(data, name)
        if column is not None and (variable.missing or variable.missing_ranges):
            data[column] = blank_missing(data[column], variable)
    return attach(data, book)


def _read(file: Path, sheet: str | None, id_column: str | None) -> tuple[pd.DataFrame, Codebook]:
    ending = file.suffix.lower()
    if ending in _TEXT:
        return tables.read_text(file, id_column), Codebook()
    if ending in _SHEETS:
        return tables.read_sheet(file, sheet, id_column), Codebook()
    if ending in packages.READERS:
        return packages.read_package(file)
    if ending == ".parquet":
        data = pd.read_parquet(file)
        return data.reset_index(drop=data.index.names == [None]), codebook(data)
    raise Error(f"'{file.name}' has an unknown ending. The known ones are {listing(_ENDINGS, 20)}.")


def attach(data: pd.DataFrame, book: Codebook) -> pd.DataFrame:
    """Make a frame carry a codebook, as text: pandas copies that for free, and Parquet keeps it."""
    data.attrs["codebook"] = book.model_dump_json(exclude_unset=True)
    return data


def codebook(data: pd.DataFrame) -> Codebook:
    """The codebook that a frame from `read` or `example` carries; empty for any other frame."""
    text = data.attrs.get("codebook")
    return Codebook.model_validate_json(text) if isinstance(text, str) else Codebook()


def stated_codebook(
    book: Codebook | Mapping[str, Any] | None, entries: Mapping[str, Any], where: str
) -> Codebook:
    """The codebook of a call's `codebook=`, with the call's own entries laid over it."""
    base = book if isinstance(book, Codebook) else Codebook.parse(book or {}, where)
    return base.overlaid(Codebook.parse(entries, where))


def as_frame(data: object) -> pd.DataFrame:
    """A pandas frame from a pandas or polars one, or from one person's values in a dict."""
    if isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects()
    elif isinstance(data, Mapping):
        data = pd.DataFrame(data if any(map(pd.api.types.is_list_like, data.values())) else [data])
    elif hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        raise Error(f"The data must be a DataFrame, not {type(data).__name__}. `read` opens files.")
    frame: pd.DataFrame = data
    names = tables.distinct_names(frame.columns, "The data")
    return frame if all(isinstance(name, str) for name in frame) else frame.set_axis(names, axis=1)
