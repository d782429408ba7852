"""Stored predictions, and a way to hand them to a scorer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from outfold.tasks import Regression, Task, classes_compete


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


def replayed(task: Task, predicted: Predictions) -> BaseEstimator:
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
