"""Any scikit-learn scorer, applied to stored predictions."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from outfold.core.objectives import AbsoluteError, Objective, SquaredError, objective_for
from outfold.core.tasks import Classification, Regression, Task, classes_compete, is_binary

_SCORER_CLASS: Any = type(get_scorer("r2"))
_REGRESSION_ONLY = ("r2", *SquaredError.exact_scorers, *AbsoluteError.exact_scorers)
SHORT_NAMES = {
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "logloss": "neg_log_loss",
    "log_loss": "neg_log_loss",
    "auc": "roc_auc",
}
FOR_MANY_CLASSES = {
    "roc_auc": "roc_auc_ovr",
    **{name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")},
}
_LABELS = {
    "neg_root_mean_squared_error": "RMSE",
    "neg_mean_squared_error": "MSE",
    "neg_mean_absolute_error": "MAE",
    "neg_mean_absolute_percentage_error": "MAPE",
    "r2": "R²",
    "roc_auc": "ROC AUC",
    "f1": "F1",
}
_SCORER_HINT = (
    ". A scorer is called as scorer(estimator, X, y), with sample_weight if there are weights, "
    "and must predict all of X at once. To use a metric function, wrap it in make_scorer."
)


class OOFColumn(NamedTuple):
    """One member's block for the training rows: NaN where it has no out-of-sample prediction."""

    block: np.ndarray
    is_margins: bool = False


@dataclass(frozen=True)
class Predictions:
    """A block of values or probabilities, and the margins that it was made from, if any.

    `thresholds` holds each row's cut between two classes, where that has been tuned.
    """

    block: np.ndarray
    margins: np.ndarray | None = None
    thresholds: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Predictions":
        parts = (None if part is None else part[rows] for part in (self.margins, self.thresholds))
        return Predictions(self.block[rows], *parts)

    def flipped(self) -> "Predictions":
        """The same predictions, for the first of two classes."""
        margins = None if self.margins is None else -self.margins
        thresholds = None if self.thresholds is None else 1 - self.thresholds
        return Predictions(1 - self.block, margins, thresholds)


@dataclass(frozen=True)
class Metric:
    """Scores are in the scorer's sign, so higher is better. `shown` is for people.

    `positive` is the position of the class that a scorer named "f1" or the like is about.
    """

    task: Task
    scoring: str | Callable[..., float]
    positive: int = 1

    @classmethod
    def of(cls, scoring: Any, task: Task) -> Self:
        scoring = task.default_scoring if scoring is None else scoring
        if not callable(scoring) and scoring not in get_scorer_names():
            meant = SHORT_NAMES.get(str(scoring).lower(), str(scoring))
            close = difflib.get_close_matches(meant, get_scorer_names(), n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "See sklearn's get_scorer_names()."
            raise ValueError(f"scoring={scoring!r} is not a scikit-learn scorer. {hint}")
        # scikit-learn's scorers are about the label 1, even where it comes first.
        return cls(task, scoring, int(not (is_binary(task) and task.classes[0] == 1)))

    def about(self, pos_label: Any, y: np.ndarray) -> Self:
        """This metric with `pos_label`, by default the rarer class, as the positive one."""
        if not is_binary(self.task):
            if pos_label is not None:
                raise ValueError("pos_label is for a target with two classes. Leave it out.")
            return self
        labels = self.task.classes.tolist()
        if pos_label is None:
            return replace(self, positive=int(self.task.codes(y).mean() <= 0.5))
        if pos_label not in labels:
            raise ValueError(f"pos_label={pos_label!r} is not one of the classes {labels}.")
        return replace(self, positive=labels.index(pos_label))

    def in_users_units(self) -> Self:
        """This metric for predictions that are not logs, even if the model learnt the log."""
        task = self.task
        return replace(self, task=Regression(task.width)) if isinstance(task, Regression) else self

    def check(self, y: np.ndarray, weights: np.ndarray | None, X: Any) -> None:
        """Try the scorer on made-up predictions, so that a wrong one fails before any fitting."""
        named = isinstance(self.scoring, str)
        if self.scoring in self.objective.exact_scorers:
            return
        if named and self.scoring in _REGRESSION_ONLY and not isinstance(self.task, Regression):
            raise ValueError(f"scoring={self.scoring!r} is for regression, not for classes.")
        if classes_compete(self.task) and (other := FOR_MANY_CLASSES.get(str(self.scoring))):
            raise ValueError(
                f"scoring={self.scoring!r} does not suit this target: it is for two classes. "
                f"Use {other!r}."
            )
        truth = self.task.encode(y)
        try:
            score = self._by_scorer(
                y, Predictions(0.9 * truth + 0.1 * truth.mean(axis=0)), weights, X
            )
        except (AttributeError, TypeError, ValueError) as error:
            if named and isinstance(error, AttributeError) and isinstance(self.task, Regression):
                raise ValueError(
                    f"scoring={self.scoring!r} does not suit this target: it is for classes, "
                    "not for regression."
                ) from None
            hint = "" if named else _SCORER_HINT
            raise ValueError(
                f"scoring={self.scoring!r} does not suit this target: {error}{hint}"
            ) from error
        if np.isnan(score):
            raise ValueError(f"scoring={self.scoring!r} gives NaN, even for good predictions.")

    @property
    def label(self) -> str:
        if isinstance(self.scoring, str):
            return _LABELS.get(self.scoring, self.scoring.removeprefix("neg_").replace("_", " "))
        name = self._function_name or "score"
        return name.replace("_", " ") if self._scorer_settings else name

    @property
    def lower_is_better(self) -> bool:
        if isinstance(self.scoring, str):
            return self.scoring.startswith("neg_")
        return any(isinstance(value, int) and value == -1 for value in self._scorer_settings)

    @property
    def may_read_features(self) -> bool:
        """A user's own callable is given `X`. scikit-learn's scorers only pass it to the model."""
        return callable(self.scoring) and not self._scorer_settings

    @property
    def objective(self) -> Objective:
        """The loss to minimise in order to do well by this metric."""
        name = self.scoring if isinstance(self.scoring, str) else self._function_name
        return objective_for(self.task, name)

    @property
    def _scorer_settings(self) -> list[Any]:
        """What a scorer from `make_scorer` holds: among the rest, its function and its sign."""
        return list(vars(self.scoring).values()) if isinstance(self.scoring, _SCORER_CLASS) else []

    @property
    def _function_name(self) -> str:
        function = next(filter(callable, self._scorer_settings), self.scoring)
        return getattr(function.func if isinstance(function, partial) else function, "__name__", "")

    def shown(self, score: float) -> float:
        return -score if self.lower_is_better else score

    def score(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None, X: Any = None
    ) -> float:
        losses = self.row_losses(y, predicted.block)
        if losses is not None:
            means = np.average(losses, axis=0, weights=weights)
            return -float(np.mean(np.sqrt(means) if self.label == "RMSE" else means))
        try:
            return self._by_scorer(y, predicted, weights, X)
        except ValueError:
            if isinstance(self.task, Regression) and self.task.decide(predicted.block).min() <= 0:
                return -np.inf  # A log error or a deviance is not defined for such a prediction.
            if not isinstance(self.task, Classification):
                raise
            present = np.unique(self.task.codes(y))
            if not 1 < len(present) < len(self.task.classes):
                raise
        # Scorers of probabilities refuse a column for a class that these rows lack.
        fewer = Metric(Classification(self.task.classes[present]), self.scoring)
        block = predicted.block[:, present] + 1e-15
        block /= block.sum(axis=1, keepdims=True)
        return fewer._by_scorer(y, Predictions(block[:, -fewer.task.width :]), weights, X)

    def _by_scorer(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None, X: Any
    ) -> float:
        task = self.task
        if isinstance(task, Classification) and isinstance(self.scoring, str):
            # Codes score many times as fast as text labels, and put the positive class at 1.
            y, task = task.codes(y), Classification(np.arange(len(task.classes)))
            if self.positive == 0:
                y, predicted = 1 - y, predicted.flipped()
        weighted = {} if weights is None else {"sample_weight": weights}
        X = predicted.block if X is None else X
        return float(get_scorer(self.scoring)(_replayed(task, predicted), X, y, **weighted))

    def row_losses(self, y: np.ndarray, block: np.ndarray) -> np.ndarray | None:
        """Each row's loss for each target, where the metric is built on one."""
        objective = self.objective
        if self.scoring not in objective.exact_scorers:
            return None
        if isinstance(self.task, Regression):  # In the user's units, also under a log transform.
            return objective.losses(
                self.task.decide(block).reshape(block.shape), y.reshape(block.shape)
            )
        return objective.losses(block, self.task.encode(y))


def _replayed(task: Task, predicted: Predictions) -> BaseEstimator:
    """A stand-in for a model, since a scorer takes a model rather than its predictions."""
    kind = _ReplayedRegressor if isinstance(task, Regression) else _ReplayedClassifier
    return kind(task, predicted)


class _Replayed(BaseEstimator):
    def __init__(self, task: Any, predicted: Predictions) -> None:
        self.task = task
        self.predicted = predicted

    def predict(self, X: Any) -> np.ndarray:
        if self.predicted.thresholds is not None:
            return self.task.decide(self.predicted.block, self.predicted.thresholds)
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

    def decision_function(self, X: Any) -> np.ndarray:
        margins = self.predicted.margins
        if margins is None:
            block = np.clip(self.predicted.block, 1e-300, 1 - 1e-16)
            margins = np.log(block if classes_compete(self.task) else block / (1 - block))
        return margins[:, 0] if self.task.width == 1 else margins
