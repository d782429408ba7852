"""The commands' flags. Each docstring is the help text."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

_ROWS = Parameter(group=Group("Rows that belong together, or count for more", sort_key=1))
_RUNNING = Parameter(group=Group("Running", sort_key=2))
_READING = Group("Reading the file", sort_key=3)


@Parameter(name="*", negative=())
@dataclass(kw_only=True)
class OutputOptions:
    test: Path | None = None
    """A table of other rows, on which to score the stack beside its best member."""

    test_sheet: str | None = None
    """The Excel sheet of the --test file, which may be the training file."""

    report: Path | None = None
    """An HTML page to write, with the verdict and plots. It opens offline."""

    oof: Path | None = None
    """A CSV, TSV or Parquet file to write, with each row's fold and its out-of-fold predictions:
    the stack's, and then each member's."""

    json: bool = False
    """Print the result as JSON."""


@Parameter(name="*", negative=())
@dataclass
class FitOptions(OutputOptions):
    target: list[str]
    """The column to predict. Rows without a value in it are left out. Repeat it for several
    numbers, or several yes/no labels."""

    time: float | None = None
    """Seconds to train for. By default 60, or with --models, as long as the search takes."""

    out: Path = Path("model.outfold")
    """Where to save the model. By default, model.outfold."""

    task: Literal["regression", "classification"] | None = None
    """By default, words and two-valued columns are classes, and other numbers are quantities."""

    metric: str | None = None
    """What to train for: rmse, mae, r2, rmsle, mape, poisson, gamma, tweedie:1.5, quantile:0.9,
    logloss, auc, average_precision, accuracy, balanced_accuracy, f1, mcc, kappa, or any
    scikit-learn scorer. By default rmse or logloss."""
    pos_label: str | None = None
    """Of two classes, the one that f1, --monotone and --threshold are about. By default the rarer
    or, with --monotone, the one that means yes."""
    quantiles: Annotated[list[str], Parameter(consume_multiple=True)] = field(default_factory=list)
    """Levels to predict as well, such as 0.1,0.5,0.9."""
    exposure: str | None = None
    """A column, such as years insured, that the prediction is proportional to."""
    monotone: list[str] = field(default_factory=list)
    """NAME=1 if no prediction may fall as that column grows, or NAME=-1 if none may rise. Repeat
    it for more."""

    log_target: bool = False
    """Train on the log of the target, as suits prices. Results stay in its own units."""

    text_model: str | None = None
    """A sentence-embedding model for text columns: a folder, or a name on the Hugging Face Hub
    such as Xenova/all-MiniLM-L6-v2."""

    drop: list[str] = field(default_factory=list)
    """A column to leave out, such as one that is known only afterwards. Repeat it for more."""

    prediction_column: list[str] = field(default_factory=list)
    """A column with the out-of-fold predictions of a model of yours. It joins the stack as a
    member, and is no feature. Repeat it for more."""

    models: Path | None = None
    """A Python file with a dict named `models`, to search in place of the built-in learners."""

    group: Annotated[str | None, _ROWS] = None
    """A column such as the customer or patient. The score then holds for new ones."""

    fold: Annotated[str | None, _ROWS] = None
    """A column with each row's fold, such as those that --prediction-column was made on."""

    time_column: Annotated[str | None, _ROWS] = None
    """A column of dates or numbers that orders the rows. The score then holds for later rows."""

    gap: Annotated[str | None, _ROWS] = None
    """With --time-column, the time to keep between training and validation rows, such as 14D."""
    weight: Annotated[str | None, _ROWS] = None
    """A column that says how much each row counts, in training and in the scores."""

    seed: Annotated[int, _RUNNING] = 0
    """Seeds the folds and the members. By default, 0."""

    jobs: Annotated[int, _RUNNING] = -1
    """The cores to use. By default, all."""

    cache: Annotated[Path | None, _RUNNING] = None
    """A folder that keeps each finished fit, so that a run that was stopped can resume."""

    scheduler: Annotated[str | None, _RUNNING] = None
    """The address of a Dask scheduler, on whose workers the members are fitted."""

    def levels(self) -> list[float] | None:
        written = [level for each in self.quantiles for level in each.replace(",", " ").split()]
        try:
            levels = [float(level) for level in written]
        except ValueError:
            levels = [-1.0]
        if not all(0 < level < 1 for level in levels):
            raise ValueError(
                "--quantiles takes levels between 0 and 1, such as 0.1,0.5,0.9, "
                f"not {' '.join(self.quantiles)!r}."
            )
        return levels or None

    def directions(self) -> dict[str, int]:
        ways, directions = {"1": 1, "+1": 1, "-1": -1, "0": 0}, {}
        for each in self.monotone:
            name, _, way = (part.strip() for part in each.rpartition("="))
            if not name or way not in ways:
                raise ValueError(
                    f"--monotone takes NAME=1 or NAME=-1, one at a time, not {each!r}."
                )
            directions[name] = ways[way]
        return directions


@Parameter(name="*", negative=())
@dataclass
class RefitOptions(OutputOptions):
    out: Path = Path("refitted.outfold")
    """Where to save the new model. By default, refitted.outfold."""

    target: list[str] = field(default_factory=list)
    """The column to predict, for a model that was saved from Python."""

    group: str | None = None
    """The column of groups. By default, the one that `outfold fit` was given."""

    weight: str | None = None
    """The column of weights. By default, the one that `outfold fit` was given."""

    jobs: int = -1
    """The cores to use. By default, all."""

    trust: bool = False
    """Load a model that holds your own estimators. Such a file can run code."""


@Parameter(name="*", negative=())
@dataclass
class CompactOptions:
    out: Path = Path("compact.outfold")
    """Where to save the small model. By default, compact.outfold."""

    time: float = 60
    """Seconds to work for. By default, 60."""

    test: Path | None = None
    """A table of other rows, on which to score both models."""

    target: list[str] = field(default_factory=list)
    """The column of true values, for a model that was saved from Python."""

    trust: bool = False
    """Load a model that holds your own estimators. Such a file can run code."""


@Parameter(name="*", negative=())
@dataclass
class BlendOptions:
    truth: Path
    """The table with the true value of each row that the files predict."""

    target: str
    """Its column of true values."""

    id: str | None = None
    """The column that matches rows. Files without it go by position."""

    test: Annotated[list[Path], Parameter(consume_multiple=True)] = field(default_factory=list)
    """Each model's predictions for the test rows, in files named like its OOF file, or a folder."""

    test_ids: Path | None = None
    """A table with the test rows' ids, in order, such as a sample submission. By default they come
    from the --test files, in the order that most of those have."""

    out: Path = Path("submission.csv")
    """Where to write the blend of the --test files. By default, submission.csv."""

    metric: str | None = None
    """What to blend for, as for `outfold fit`. By default rmse or logloss."""

    task: Literal["regression", "classification"] | None = None
    """By default, it follows from the target, the metric and the files."""

    pos_label: str | None = None
    """Of two classes, the one that f1 and the written probability are about."""

    labels: bool = False
    """Write classes, not probabilities. A metric such as accuracy or f1 does that anyway."""

    trusted: list[str] = field(default_factory=list)
    """A model to take even though its files look wrong. Repeat it for more."""

    save: Path | None = None
    """A model file to write, named .outfold."""

    report: Path | None = None
    """An HTML page to write, with the verdict and plots. It opens offline."""

    json: bool = False
    """Print the result as JSON."""

    fold: Annotated[str | None, _ROWS] = None
    """A column of --truth with each row's fold."""

    group: Annotated[str | None, _ROWS] = None
    """A column of --truth such as the customer or patient."""

    weight: Annotated[str | None, _ROWS] = None
    """A column of --truth that says how much each row counts."""


@Parameter(name="*", negative=())
@dataclass
class PredictOptions:
    out: Path | None = None
    """A CSV, TSV or Parquet file to write. By default, CSV goes to standard output."""

    keep: list[str] = field(default_factory=list)
    """A column to copy to the output, such as an ID. Repeat it for more. By default, all are."""

    proba: bool = False
    """Add the probability of each class."""

    reasons: int = 0
    """Add so many of each row's leading reasons, in words."""

    threshold: float | None = None
    """Of two classes, predict the positive one where its probability is above this."""
    interval: float | None = None
    """Add a lower and an upper bound that hold this share of the true values, such as 0.9."""

    trust: bool = False
    """Load a model that holds your own estimators. Such a file can run code."""


@Parameter(name="*", negative=())
@dataclass
class ModelOptions:
    json: bool = False
    """Print the result as JSON."""

    trust: bool = False
    """Load a model that holds your own estimators. Such a file can run code."""


@Parameter(name="*", negative=())
@dataclass
class EvaluateOptions(ModelOptions):
    target: list[str] = field(default_factory=list)
    """The column of true values. By default, the one that the model was trained to predict. Repeat
    it for a model of several."""


@Parameter(name="*", group=_READING)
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

    decimal: str | None = None
    """The decimal mark, a point or a comma, where the file does not settle what 1.234 means."""

    dayfirst: bool | None = None
    """Whether 01/02/2024 is in February, where the file does not settle it."""

    column_kinds: Annotated[list[str], Parameter(negative=())] = field(default_factory=list)
    """NAME=KIND, where KIND is number, category, boolean, date or text. Repeat it for more."""

    keep_totals: Annotated[bool, Parameter(negative=())] = False
    """Read a row that holds the sums of the others as data."""

    def kinds(self) -> dict[str, str]:
        if malformed := [each for each in self.column_kinds if "=" not in each]:
            raise ValueError(f"--column-kinds takes NAME=KIND, not {malformed[0]!r}.")
        return dict(each.rsplit("=", 1) for each in self.column_kinds)

    def as_keywords(self) -> dict[str, Any]:
        return vars(self) | {"column_kinds": self.kinds()}
