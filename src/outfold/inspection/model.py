"""A fitted model of any kind, with its predictions in one form."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.utils.validation import check_is_fitted

from outfold.core.dataset import Dataset
from outfold.core.decisions import Decision
from outfold.core.estimates import Estimate, estimate
from outfold.core.metrics import Metric, Predictions
from outfold.core.tasks import Regression, Task, classes_compete
from outfold.ensemble.result import FitResult
from outfold.ensemble.stack import Stack
from outfold.guest import caught_warnings
from outfold.stacking.base import StackModel
from outfold.stacking.graph.pipeline import GraphPipeline
from outfold.tables.schema import Schema

_NEED_PROBABILITIES = ("neg_log_loss", "neg_brier_score", "roc_auc_ovr", "roc_auc_ovo")


@dataclass(frozen=True, eq=False)
class InspectedModel:
    """A graph has no `stack`.

    Both metrics are in the user's units, even where the model learnt the log. `fitted_metric` is
    the leaderboard's, and is not `metric` if there are no probabilities.
    """

    model: Any
    result: FitResult
    stack: Stack | None
    metric: Metric
    fitted_metric: Metric

    @classmethod
    def of(cls, model: Any) -> Self:
        if not isinstance(model, StackModel | GraphPipeline):
            raise TypeError(
                "This is for a fitted AutoStack, Blend, StackSearch, Stacker or GraphPipeline, "
                f"not for {type(model).__name__!r}. To use a model file, `load` it first."
            )
        check_is_fitted(model)
        if not (model.result_.metric and hasattr(model, "predict")):
            raise ValueError(
                "This graph predicts no target, so there is nothing to report. "
                "End it in a regressor or a classifier."
            )
        metric = fitted = model.result_.metric.in_users_units()
        if metric.scoring in _NEED_PROBABILITIES and not hasattr(model, "predict_proba"):
            metric = replace(metric, scoring="accuracy")
        stack = model.stack_ if isinstance(model, StackModel) else None
        return cls(model, model.result_, stack, metric, fitted)

    @property
    def task(self) -> Task:
        return self.metric.task

    @property
    def schema(self) -> Schema:
        return self.model.schema_

    @property
    def decision(self) -> Decision | None:
        return self.stack.decision if self.stack else None

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.model, "predict_proba")

    def predict(self, X: Any) -> Predictions:
        model, task = self.model, self.task
        if self.gives_probabilities:
            return self.decided(model.predict_proba(X)[:, -task.width :])
        if isinstance(task, Regression) or not hasattr(model, "decision_function"):
            return Predictions(task.encode(model.predict(X)))
        margins = model.decision_function(X).reshape(-1, task.width)
        ranks = softmax(margins, axis=1) if classes_compete(task) else expit(margins)
        return Predictions(ranks, margins)

    def decided(self, block: np.ndarray) -> Predictions:
        """A block, with the model's own rule for picking a class."""
        return Predictions(block, decision=self.decision)

    def columns_read(self) -> np.ndarray:
        """The positions of the columns that can move a prediction. A user's model gets all."""
        stack, names = self.stack, self.schema.names or range(self.schema.width or 0)
        if stack is None or stack.has_users_members or stack.combiner.passthrough:
            return np.arange(len(names))
        read = {*self.result.profile.columns, *stack.given_columns}
        return np.flatnonzero([name in read for name in names])


def measured(metric: Metric, data: Dataset, predicted: Predictions) -> Estimate | None:
    """A score, unless these rows allow none, as ROC AUC on rows of one class."""
    if (data.X is None and metric.may_read_features) or metric.refusal(data.target, str):
        return None
    with caught_warnings():  # A constant guess leaves precision undefined.
        try:
            found = estimate(metric, data, predicted)
        except ValueError:
            return None
    return found if np.isfinite(found.score) else None
