"""Files of SPSS, Stata and SAS, with their labels and missing codes."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairnorm.common.codebook import Codebook, Variable
from fairnorm.data.cells import Cells

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_package(file: Path) -> tuple[pd.DataFrame, Codebook]:
    """The data with missing codes still in place, and what the file says of its columns."""
    import pyreadstat

    ending = file.suffix.lower()
    options = {} if ending == ".xpt" else {"user_missing": True}
    data, meta = getattr(pyreadstat, READERS[ending])(file, **options)
    labels = meta.variable_value_labels
    if ending == ".sas7bdat":
        labels = _catalogue_labels(file, meta.variable_to_label)
    variables = {}
    for name in data.columns:
        tags = {tag: f".{tag.lower()}" for tag in meta.missing_user_values.get(name, [])}
        if tags:
            data[name] = data[name].replace(tags)
        spans = [(span["lo"], span["hi"]) for span in meta.missing_ranges.get(name, [])]
        named = labels.get(name, {})
        blank = Cells.of(pd.Index(list(named.values()), dtype="str")).blank  # "Refused", "Missing"
        coded = [tags.get(code, code) for code in compress(named, blank) if named[code].strip(" -")]
        stated: dict[str, Any] = {
            "label": meta.column_names_to_labels.get(name),
            "value_labels": {tags.get(c, c): text for c, text in named.items()},
            "missing": list(
                dict.fromkeys([*tags.values(), *(a for a, b in spans if a == b), *coded])
            ),
            "missing_ranges": [
                np.nan_to_num(span).tolist() for span in spans if span[0] != span[1]
            ],
        }
        variables[name] = Variable(**{field: value for field, value in stated.items() if value})
    return data, Codebook(variables=variables)


def _catalogue_labels(file: Path, formats: dict[str, str]) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a catalogue beside the data."""
    import pyreadstat

    for catalogue in (file.with_suffix(".sas7bcat"), file.with_name("formats.sas7bcat")):
        if catalogue.is_file():
            known = pyreadstat.read_sas7bcat(catalogue)[1].value_labels
            return {name: known[form] for name, form in formats.items() if form in known}
    return {}
