"""What the built-in learners share. A learner fills in `_learn` and `_raw`."""

import time
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from outfold.engine.dataset import Dataset
from outfold.engine.early_stopping import validation_split
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.objectives import linked
from outfold.learners.sample import Sample
from outfold.learners.screening import Screen
from outfold.learners.stopping import Stopping
from outfold.tasks import Classification

_MOST_VALIDATION_ROWS = 20_000
_WILD = 30
_CELLS_ALWAYS_KEPT = 1.5e6


class Clock:
    """Tells how much of a fit's allowance is gone. With no allowance, time never runs out."""

    def __init__(self, seconds: float | None) -> None:
        self.end = np.inf if seconds is None else time.perf_counter() + seconds

    def left(self) -> float:
        return self.end - time.perf_counter()


class Learner(BaseEstimator):
    """`loss` is "squared" or "absolute" for regression, and "log" for classification.

    `max_seconds` bounds a fit: a learner takes larger steps or fewer rows to stay within it.
    One that trains in steps records the best in `stopped_at_`, and takes it back as `stop_at`.
    """

    loss: str
    max_seconds: float | None
    random_state: int | None
    log_link = False
    # So many fits on all rows take the place of the fold models, which are slower to predict.
    refits = 0
    # Of a larger table, it takes a sample of the rows, and the columns that promise most.
    most_columns = 1000
    most_cells = 50e6
    cells_per_second = 8e6

    def suits(self, data: Dataset) -> bool:
        """Whether it is worth trying. A log link is for amounts and counts that vary widely."""
        if not self.log_link:
            return True
        y = data.task.encode(data.target)
        return self.loss == "squared" and y.min() >= 0 and y.std() > 0.25 * y.mean()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit alone, stopping on rows that are set aside from these."""
        role = "classifier" if self.loss == "log" else "regressor"
        data = Dataset.checked(EncodedTable.of(X), y, role, sample_weight, groups)
        self.fit_fold(data, None)
        return self

    def fit_fold(self, train: Dataset, validation: Dataset | None) -> np.ndarray | None:
        """Fit on `train`. The labels of `validation` only choose when to stop.

        If they did, return a block of predictions for those rows that the choice does not flatter.
        """
        clock = Clock(self.max_seconds)
        stop_at, is_asked = getattr(self, "stop_at", 0.0), validation is not None
        if stop_at is not None:
            validation = None
        elif validation is None:
            train, validation = validation_split(train, self.random_state or 0)
        self._choose_objective(train)
        self.screen_: Screen | None = None
        sample = self._within_capacity(self._sample(train))
        checks = self._sample(validation).thinned(_MOST_VALIDATION_ROWS) if validation else None
        stopping = Stopping(self.objective_, checks and checks.screened(self.screen_), stop_at)
        self._learn(sample, stopping, clock)
        if hasattr(self, "stop_at"):
            self.stopped_at_ = stopping.position
        if not (is_asked and validation) or len(validation) > _MOST_VALIDATION_ROWS:
            return None
        return linked(self.objective_, stopping.held_out) * self.spread_ + self.centre_

    def _choose_objective(self, train: Dataset) -> None:
        """Set the objective, and the centre and spread by which targets are standardised."""
        task, self.centre_, self.spread_ = train.task, 0.0, 1.0
        if isinstance(task, Classification):
            self.classes_ = task.classes
            self.objective_ = "binary" if task.width == 1 else "multiclass"
            return
        y, weights = task.encode(train.target)[:, 0], train.row_weights
        if self.loss == "absolute":  # A few wild values must not set the scale.
            bounds = np.quantile(y, [0.01, 0.99], weights=weights, method="inverted_cdf")
            y = y.clip(*bounds) if bounds[0] < bounds[1] else y
        mean = float(np.average(y, weights=weights))
        if self.log_link and self.loss == "squared" and y.min() >= 0:
            self.objective_, self.spread_ = "poisson", mean or 1.0
        else:
            self.objective_, self.centre_ = self.loss, mean
            self.spread_ = float(np.average((y - mean) ** 2, weights=weights)) ** 0.5 or 1.0

    def _within_capacity(self, train: Sample) -> Sample:
        """Keep the rows and columns that memory and time allow. `row_share_` says how many rows."""
        width = train.table.shape[1]
        if width > self.most_columns + 1:
            self.screen_ = Screen.fit(train.table, train.truth, train.weights, self.most_columns)
        cells = min(self.most_cells, self.cells_per_second * (self.max_seconds or np.inf))
        row_cells = min(width, self.most_columns) + 2 * train.truth.shape[1]
        kept = train.thinned(int(max(cells, _CELLS_ALWAYS_KEPT) / row_cells))
        self.row_share_ = len(kept) / len(train)
        return kept.screened(self.screen_)

    def predict(self, X: Any) -> np.ndarray:
        raw = self._checked_raw(X)
        if self.loss == "log":
            return Classification(self.classes_).decide(raw, threshold=0.0)
        return linked(self.objective_, raw)[:, 0] * self.spread_ + self.centre_

    @available_if(lambda self: self.loss == "log" and not self._gives_margins)
    def predict_proba(self, X: Any) -> np.ndarray:
        raw = self._checked_raw(X)
        return Classification(self.classes_).probabilities(linked(self.objective_, raw))

    @available_if(lambda self: self.loss == "log")
    def decision_function(self, X: Any) -> np.ndarray:
        raw = self._checked_raw(X)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "objective_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        if self.loss == "log":
            return replace(tags, estimator_type="classifier", classifier_tags=ClassifierTags())
        return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())

    _gives_margins = False

    def _learn(self, train: Sample, stopping: Stopping, clock: Clock) -> None:
        raise NotImplementedError

    def _raw(self, table: EncodedTable) -> np.ndarray:
        raise NotImplementedError

    def _checked_raw(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = EncodedTable.of(X)
        if self.screen_:
            table = self.screen_.apply(table)
        return table.in_pieces(self._raw).astype(float)

    def _sample(self, data: Dataset) -> Sample:
        truth = (data.task.encode(data.target) - self.centre_) / self.spread_
        if self.objective_ == "absolute":  # How far out a wild value lies does not move a median.
            truth = truth.clip(-_WILD, _WILD)
        weights = data.row_weights
        return Sample(
            replace(data, X=EncodedTable.of(data.X)),
            truth.astype(np.float32),
            (weights / weights.mean()).astype(np.float32),
            self.random_state or 0,
        )
