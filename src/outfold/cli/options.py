"""The commands' flags. Each docstring is the help text."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter


@Parameter(name="*", negative=())
@dataclass
class FitOptions:
    target: str
    """The column to predict."""

    time: float | None = None
    """Seconds to train for. By default 60, or with --models, as long as the search takes."""

    out: Path = Path("model.outfold")
    """Where to save the model."""

    task: Literal["regression", "classification"] | None = None
    """By default, words and two-valued columns are classes, and other numbers are quantities."""

    metric: str | None = None
    """rmse, mae, r2, logloss, auc, accuracy, f1, or the name of any scikit-learn scorer."""

    log_target: bool = False
    """Train on the log of the target, as suits prices. Results stay in its own units."""

    drop: list[str] = field(default_factory=list)
    """A column to leave out. Repeat the flag for more."""

    models: Path | None = None
    """A Python file with a dict named `models`, to search in place of the built-in learners."""

    seed: int = 0
    """Seeds the folds and the members."""

    jobs: int = -1
    """The cores to use. -1 means all."""


@Parameter(name="*", negative=())
@dataclass
class PredictOptions:
    out: Path | None = None
    """A CSV or Parquet file to write. By default, CSV goes to standard output."""

    trust: bool = False
    """Load a model that holds your own estimators. Such a file can run code."""


@Parameter(name="*", group="Reading the file")
@dataclass
class ReadOptions:
    encoding: str | None = None
    """Needed for text that is not UTF-8, UTF-16 or Windows-1252."""

    separator: str | None = None
    """One character, or tab. Commas, semicolons, tabs and bars are found without it."""

    header: int | None = None
    """The row of column names, counted from 1. 0 means that there is none."""

    sheet: str | None = None
    """The Excel sheet to read."""

    dayfirst: bool | None = None
    """Whether 01/02/2024 is in February, where the file does not settle it."""

    column_kinds: Annotated[list[str], Parameter(negative=())] = field(default_factory=list)
    """NAME=KIND, where KIND is number, category, boolean, date or text. Repeat it for more."""

    def kinds(self) -> dict[str, str]:
        if malformed := [each for each in self.column_kinds if "=" not in each]:
            raise ValueError(f"--column-kinds takes NAME=KIND, not {malformed[0]!r}.")
        return dict(each.rsplit("=", 1) for each in self.column_kinds)

    def as_keywords(self) -> dict[str, Any]:
        return vars(self) | {"column_kinds": self.kinds()}
