"""Any scikit-learn scorer, applied to stored predictions."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metaestimators import available_if

from outfold.tasks import Classification, Regression, Task

_LABELS = {
    "neg_root_mean_squared_error": "RMSE",
    "neg_mean_squared_error": "MSE",
    "neg_mean_absolute_error": "MAE",
    "neg_mean_absolute_percentage_error": "MAPE",
    "r2": "R²",
    "roc_auc": "ROC AUC",
    "f1": "F1",
}
# These are means of a loss for each row, so NumPy scores them far faster than a scorer does.
_ROW_LOSSES = {
    "neg_root_mean_squared_error": "squared",
    "neg_mean_squared_error": "squared",
    "neg_mean_absolute_error": "absolute",
    "neg_log_loss": "log",
}


@dataclass(frozen=True)
class Predictions:
    """A block of values or probabilities, and the margins that it was made from, if any."""

    block: np.ndarray
    margins: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.block[rows], None if self.margins is None else self.margins[rows])


@dataclass(frozen=True)
class Metric:
    """Scores are in the scorer's sign, so higher is better. `shown` is for people."""

    task: Task
    scoring: str | Callable[..., float]

    @classmethod
    def of(cls, scoring: Any, task: Task) -> Self:
        scoring = task.default_scoring if scoring is None else scoring
        if not callable(scoring) and scoring not in get_scorer_names():
            close = difflib.get_close_matches(str(scoring), get_scorer_names(), n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "See sklearn's get_scorer_names()."
            raise ValueError(f"scoring={scoring!r} is not a scikit-learn scorer. {hint}")
        return cls(task, scoring)

    @property
    def label(self) -> str:
        if isinstance(self.scoring, str):
            return _LABELS.get(self.scoring, self.scoring.removeprefix("neg_").replace("_", " "))
        if repr(self.scoring).startswith("make_scorer("):
            return repr(self.scoring).removeprefix("make_scorer(").split(",")[0].replace("_", " ")
        return getattr(self.scoring, "__name__", "score")

    @property
    def lower_is_better(self) -> bool:
        if isinstance(self.scoring, str):
            return self.scoring.startswith("neg_")
        return "greater_is_better=False" in repr(self.scoring)

    @property
    def loss(self) -> str:
        """The loss that a blend should minimise to do well by this metric."""
        if not isinstance(self.task, Regression):
            return "log"
        return "absolute" if "absolute" in str(self.scoring) else "squared"

    def shown(self, score: float) -> float:
        return -score if self.lower_is_better else score

    def score(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None, X: Any = None
    ) -> float:
        losses = self.row_losses(y, predicted.block)
        if losses is not None:
            means = np.average(losses, axis=0, weights=weights)
            return -float(np.mean(np.sqrt(means) if self.label == "RMSE" else means))
        replay = _ReplayedRegressor if isinstance(self.task, Regression) else _ReplayedClassifier
        weighted = {} if weights is None else {"sample_weight": weights}
        X = predicted.block if X is None else X
        return float(get_scorer(self.scoring)(replay(self.task, predicted), X, y, **weighted))

    def row_losses(self, y: np.ndarray, block: np.ndarray) -> np.ndarray | None:
        """Each row's loss for each target, where the metric is built on one."""
        if not isinstance(self.scoring, str) or _ROW_LOSSES.get(self.scoring) != self.loss:
            return None
        if self.loss == "log":
            likelihood = outcome_probability(self.task, self.task.encode(y), block)
            return -np.log(np.maximum(likelihood, np.finfo(float).eps))
        errors = (self.task.decide(block) - y).reshape(block.shape)
        return np.abs(errors) if self.loss == "absolute" else errors**2


def outcome_probability(task: Task, truth: np.ndarray, block: np.ndarray) -> np.ndarray:
    """The probability given to what happened: one column, or one for each yes/no label."""
    if classes_compete(task):
        return (block * truth).sum(axis=-1, keepdims=True)
    return np.where(truth == 1, block, 1 - block)


def classes_compete(task: Task) -> bool:
    """Whether the columns of a block are probabilities that sum to 1."""
    return isinstance(task, Classification) and task.width > 1


class _Replayed(BaseEstimator):
    """Stands in for a model, since a scorer takes a model rather than its predictions."""

    def __init__(self, task: Any, predicted: Predictions) -> None:
        self.task = task
        self.predicted = predicted

    def predict(self, X: Any) -> np.ndarray:
        if self.predicted.margins is None:
            return self.task.decide(self.predicted.block)
        return self.task.decide(self.predicted.margins, threshold=0.0)


class _ReplayedRegressor(RegressorMixin, _Replayed):
    pass


class _ReplayedClassifier(ClassifierMixin, _Replayed):
    @property
    def classes_(self) -> np.ndarray:
        return self.task.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.task.probabilities(self.predicted.block)

    @available_if(lambda self: self.predicted.margins is not None)
    def decision_function(self, X: Any) -> np.ndarray:
        margins = np.asarray(self.predicted.margins)
        return margins[:, 0] if self.task.width == 1 else margins
