"""A result that can score people."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairnorm.common.files import PathLike, write_whole
from fairnorm.common.progress import step
from fairnorm.reporting.result import Result
from fairnorm.scoring.model import Model
from fairnorm.scoring.output import as_csv


class Fitted(Result):
    """A result with a model, which scores exactly as it will after `save` and `load`."""

    @property
    @abstractmethod
    def model(self) -> Model:
        """What `save` writes."""

    def score(self, data: object, **options: Any) -> pd.DataFrame:
        """Score people: a row for each row of `data`, under its index, with a status."""
        return self.model.score(data, **options)

    def plausible_values(self, data: object, **options: Any) -> pd.DataFrame:
        """Draws from each person's posterior, for analyses that allow for measurement error."""
        return self.model.plausible_values(data, **options)

    def save(self, path: PathLike) -> Path:
        """Write the model as a JSON file that holds no participant's row."""
        return self.model.save(path)

    def write(self, folder: PathLike, scores: pd.DataFrame, inputs: Sequence[Path] = ()) -> None:
        """Write model.json, scores.csv and report.html, all or none, and never over `inputs`."""
        step("Writing the report")
        contents: dict[str, str | bytes] = {
            "model.json": self.model.to_json(),
            "scores.csv": as_csv(scores),
            "report.html": self.html(),
        }
        write_whole({Path(folder, name): text for name, text in contents.items()}, inputs)
