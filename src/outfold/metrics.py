"""Any scikit-learn scorer, applied to stored predictions."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from outfold.predictions import Predictions, replayed
from outfold.tasks import Classification, Regression, Task, classes_compete, is_binary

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
# These are means of a loss for each row, so NumPy scores them far faster than a scorer does.
_ROW_LOSSES = {
    "neg_root_mean_squared_error": "squared",
    "neg_mean_squared_error": "squared",
    "neg_mean_absolute_error": "absolute",
    "neg_log_loss": "log",
}
_REGRESSION_ONLY = {"r2", *(name for name, loss in _ROW_LOSSES.items() if loss != "log")}
_SCORER_HINT = (
    ". A scorer is called as scorer(estimator, X, y), with sample_weight if there are weights, "
    "and must predict all of X at once. To use a metric function, wrap it in make_scorer."
)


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

    def check(self, y: np.ndarray, weights: np.ndarray | None, X: Any) -> None:
        """Try the scorer on made-up predictions, so that a wrong one fails before any fitting."""
        named = isinstance(self.scoring, str)
        if named and _ROW_LOSSES.get(str(self.scoring)) == self.loss:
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
        return float(get_scorer(self.scoring)(replayed(task, predicted), X, y, **weighted))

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
