"""What the built-in learners share: standardised targets, sampling of large tables, stopping."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.links import IDENTITY, LOG
from outfold.core.metrics import Metric
from outfold.core.objectives import Objective, SquaredError, SquaredErrorWithLogLink
from outfold.core.tasks import Regression, learns_logs
from outfold.learners.formulas import find_formulas
from outfold.learners.predictors import FittedLearner, Predictor
from outfold.learners.training import ColumnSelection, EarlyStopping, Sample, Timer
from outfold.members.fitting import Stop, validation_split
from outfold.members.member import Fitted, Member
from outfold.tables.containers import Rows

_MAX_VALIDATION_ROWS = 20_000
_CELLS_ALWAYS_KEPT = 1.5e6
# A model of logs predicts at most so many times the largest target, however far off a row is.
_MAX_GROWTH = 5.0


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A learner's fields are its settings. It keeps no fitted state: `train` returns that."""

    # Of a larger table it gets the most promising columns, and a sample of the rows.
    max_columns: int = 1000
    max_cells: ClassVar[float] = 50e6
    cells_per_second: ClassVar[float] = 8e6
    # Under squared error, whether its output is the log of the prediction.
    log_link: bool = False
    # Rounds of a search for ratios and differences, which join its numbers.
    formulas: int = 0
    # So many fits on all rows take the place of the fold models, which are slower to predict.
    refits: ClassVar[int] = 0
    # Every model delays a prediction, and a light member's noise hardly counts. So for a weight of
    # 1, so many are averaged: more where they are quick and differ much.
    models_for_weight: ClassVar[float] = 6.5
    # Whether it trains in steps, and asks `stopping.improves` after them.
    stops_early: ClassVar[bool] = True
    # Whether its output for classes is a margin, which is calibrated later, and not a logit.
    gives_margins: ClassVar[bool] = False
    # Whether it obeys the table's `directions`, for every row.
    can_be_monotone: ClassVar[bool] = False
    # The settings that `varied` changes, each with the range of the factor that it is given.
    tunable: ClassVar[dict[str, tuple[float, float]]] = {}

    @abstractmethod
    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Predictor:
        """Minimise `rows.objective`, with larger steps if `timer.left()` calls for them."""

    def suits(self, data: Dataset, objective: Objective) -> bool:
        """Whether it is worth trying on this table. A log link needs amounts that vary widely."""
        if not self.log_link:
            return True
        y = data.task.encode(data.target)
        return self.objective_for(data, objective) is not objective and y.std() > y.mean() / 4

    def varied(self, rng: np.random.Generator) -> Self:
        """Settings near these. They lean to more work, since they only run in spare time."""
        return replace(self, **scaled_at_random(vars(self), self.tunable, rng))

    def objective_for(self, data: Dataset, objective: Objective) -> Objective:
        """What it trains for, where the metric calls for `objective`."""
        wants_log = self.log_link and type(objective) is SquaredError
        if wants_log and (y := data.task.encode(data.target)).min() >= 0 and y.any():
            return SquaredErrorWithLogLink()
        return objective


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnerMember(Member):
    """A built-in learner as a member. Given `stop_at`, it trains to there with no validation.

    `limits` are a recipe's: see `Timer`.
    """

    objective: Objective
    stop_at: float | None = None
    limits: dict[str, float] = field(default_factory=dict)

    is_built_in: ClassVar[bool] = True

    @classmethod
    def of(cls, name: str, learner: Learner, metric: Metric, seed: int) -> Self:
        margins = learner.gives_margins and metric.task.role == "classifier"
        method = "decision_function" if margins else metric.task.methods[0]
        return cls(name, learner, method, seed, "Learner", objective=metric.objective)

    def fit(
        self, data: Dataset, train: Rows, test: Rows | None, threads: int, seconds: float | None
    ) -> Fitted:
        """The labels of the `test` rows only choose when to stop, and do not flatter them."""
        learner, timer, stop_at = self.estimator, Timer(seconds, self.limits), self.stop_at
        counted = train[data.row_weights[train] > 0]
        training, validation = data.take(counted if len(counted) else train), None
        if learner.stops_early and stop_at is None:
            if test is None:
                training, validation = validation_split(training, self.seed)
            else:
                validation = data.take(test)

        centre, spread = 0.0, 1.0
        objective = learner.objective_for(training, self.objective.for_target(data.target))
        training, bounds = _as_rates(training, objective), (-np.inf, np.inf)
        if isinstance(data.task, Regression):
            y = objective.scale.invert(data.task.encode(training.target)[:, 0])
            centre, spread = objective.standardisation(y, training.row_weights)
            bounds = _possible_range(training, objective)
        rows = _sample(training, self.seed, objective, centre, spread)
        rows, columns, note = self._within_capacity(rows, seconds, timer)
        formulas = find_formulas(rows, learner.formulas, timer)
        rows, checks = rows.with_columns(formulas), None
        if validation:
            checks = _sample(_as_rates(validation, objective), self.seed, objective, centre, spread)
            checks = checks.subsample(_MAX_VALIDATION_ROWS).with_columns(columns)
            checks = checks.with_columns(formulas)
        stopping = EarlyStopping(checks, stop_at)
        predictor = learner.train(rows, stopping, timer)

        margins = data.task.gives_margins(self.method)
        name, link, scale = type(learner).__name__, objective.link, objective.scale.name
        link = IDENTITY if margins else link
        model = FittedLearner(
            name, predictor, link.name, centre, spread, columns, margins, scale, bounds, formulas
        )
        predictions = None
        if checks and test is not None and len(checks) == len(test):
            predictions = model.block_of(stopping.held_out, checks.table.exposure)
        stop: Stop | None = (stopping.position, {}) if learner.stops_early else None
        return Fitted(model, stop, predictions, note, timer.sizes)

    def for_fold(self, fold: int) -> Self:
        """Fold models are averaged, which gains more if their seeds differ."""
        return replace(self, seed=self.seed + fold)

    def stopping_at(self, stop: Stop) -> Self:
        return replace(self, stop_at=stop[0])

    def _within_capacity(
        self, rows: Sample, seconds: float | None, timer: Timer
    ) -> tuple[Sample, ColumnSelection | None, str]:
        """The rows and columns that memory and time allow, and a note if those are not all."""
        learner, width, columns = self.estimator, rows.table.shape[1], None
        if width > learner.max_columns + 1:
            columns = ColumnSelection.fit(
                rows.table, rows.linear_truth, rows.weights, learner.max_columns
            )
        row_cells = min(width, learner.max_columns) + 2 * rows.truth.shape[1]
        cells = max(learner.cells_per_second * (seconds or np.inf), _CELLS_ALWAYS_KEPT)
        wanted = min(len(rows), learner.max_cells / row_cells)
        kept = rows.subsample(int(timer.size("rows", cells / row_cells, wanted)))
        notes = [f"{len(kept) / len(rows):.0%} of its training rows"] * (len(kept) < len(rows))
        notes += [f"the {learner.max_columns:,} most promising columns"] * bool(columns)
        return kept.with_columns(columns), columns, " and ".join(notes)


def scaled_at_random(
    settings: dict[str, Any], ranges: dict[str, tuple[float, float]], rng: np.random.Generator
) -> dict[str, Any]:
    """Those of `settings` that have a range. A count stays a count."""
    scaled = {}
    for name in filter(settings.__contains__, ranges):
        value = settings[name] * float(np.exp(rng.uniform(*np.log(ranges[name]))))
        scaled[name] = round(value) if isinstance(settings[name], int) else value
    return scaled


def _as_rates(data: Dataset, objective: Objective) -> Dataset:
    """The target for a unit of exposure, weighted so that the loss is still that of the whole."""
    if (exposure := data.X.exposure) is None:
        return data
    assert objective.degree is not None
    weights = data.row_weights * exposure**objective.degree
    return replace(data, target=data.target / exposure, weights=weights)


def _possible_range(data: Dataset, objective: Objective) -> tuple[float, float]:
    """The bounds of a block: never negative if no target is, and no explosion out of a log."""
    least, most = float(data.target.min()), float(data.target.max())
    if least < 0:
        return -np.inf, np.inf
    if not (learns_logs(data.task) or objective.link is LOG or objective.scale is not IDENTITY):
        return 0.0, np.inf
    ends = np.array([least / _MAX_GROWTH, (most or 1.0) * _MAX_GROWTH])
    low, high = data.task.encode(ends)[:, 0].tolist()
    return low, high


def _sample(data: Dataset, seed: int, objective: Objective, centre: float, spread: float) -> Sample:
    truth = (objective.scale.invert(data.task.encode(data.target)) - centre) / spread
    truth = truth.clip(-objective.max_target, objective.max_target).astype(np.float32)
    weights = (data.row_weights / data.row_weights.mean()).astype(np.float32)
    return Sample(data, truth, weights, seed, objective, centre, spread)
