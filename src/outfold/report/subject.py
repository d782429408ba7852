"""One view of a fitted model, whichever of the four ways in made it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.utils.validation import check_is_fitted

from outfold.metrics import Metric
from outfold.predictions import Predictions
from outfold.stacking.base import StackModel
from outfold.stacking.evaluation import own_metric
from outfold.stacking.graph import GraphPipeline
from outfold.stacking.rivals import BEST_MEMBER
from outfold.tables.schema import Schema
from outfold.tasks import Regression, Task, classes_compete

_NEED_PROBABILITIES = ("neg_log_loss", "neg_brier_score", "roc_auc_ovr", "roc_auc_ovo")


@dataclass(frozen=True, eq=False)
class Subject:
    """The metric's task is in the user's units, even where the model learnt the `log`."""

    model: Any
    metric: Metric
    schema: Schema
    log: bool = False
    threshold: float = 0.5

    @classmethod
    def of(cls, model: Any) -> Self:
        if not isinstance(model, StackModel | GraphPipeline):
            raise TypeError(
                "A report is for a fitted AutoStack, StackSearch, Stacker or GraphPipeline, not "
                f"for {type(model).__name__!r}. To use a model file, `load` it first."
            )
        check_is_fitted(model)
        if isinstance(model, GraphPipeline):
            if not (model._task and hasattr(model, "predict")):
                raise ValueError(
                    "This graph predicts no target, so there is nothing to report. "
                    "End it in a regressor or a classifier."
                )
            return cls(model, _metric(model, model._task), model.schema_)
        stack, task = model.stack_, model.stack_.task
        log = isinstance(task, Regression) and task.log_offset is not None
        return cls(model, _metric(model, task), stack.schema, log, stack.threshold)

    @property
    def task(self) -> Task:
        return self.metric.task

    @property
    def fitted_metric(self) -> Metric:
        """The leaderboard's. It is not `metric` where a meta model gives no probabilities."""
        return replace(self.metric, scoring=Metric.of(self.model.scoring, self.task).scoring)

    @property
    def is_graph(self) -> bool:
        return isinstance(self.model, GraphPipeline)

    @property
    def training_file(self) -> dict[str, Any]:
        """What `outfold fit` noted of the file that it read. Empty after a fit in Python."""
        return getattr(self.model, "training_table_", {})

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.model, "predict_proba")

    @property
    def members(self) -> pd.DataFrame:
        """The leaderboard's rows for the members that were scored, best first."""
        board = self.model.leaderboard_.drop(index=["stack", "average"])
        return board[[self.task.columns(name)[0] in self.model.oof_ for name in board.index]]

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
        """A block, with the model's own cut between two classes."""
        tuned = self.threshold != 0.5
        return Predictions(block, thresholds=np.full(len(block), self.threshold) if tuned else None)

    def in_users_units(self, block: np.ndarray) -> np.ndarray:
        return self.model.stack_.task.decide(block).reshape(block.shape) if self.log else block

    def member_blocks(self, X: Any) -> dict[str, np.ndarray]:
        """The output of each member in use, best first, for a table that conforms to the schema."""
        if not self.is_graph:
            blocks = self.model.stack_.member_blocks(X)
            # A search may have kept its best member, even though the stack does not use it.
            for rival in getattr(self.model, "rivals_", None) or ():
                if rival.role == BEST_MEMBER and rival.stack:
                    blocks = {**blocks, rival.name: rival.stack.block(X, "predict")}
            ranked = [name for name in self.members.index if name in blocks]
            return {name: self.in_users_units(blocks[name]) for name in ranked}
        nodes = filter(self._predicts_the_target, list(self.model.models_)[:-1])
        return {
            name: np.asarray(self.model.get_subpipeline(name).transform(X), dtype=float)
            for name in nodes
        }

    def oof_blocks(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Every scored member's out-of-fold output for these training rows."""
        oof, task = self.model.oof_, self.task
        starts = {name: oof.columns.get_loc(task.columns(name)[0]) for name in self.members.index}
        return {
            name: oof.iloc[rows, start : start + task.width].to_numpy(dtype=float)
            for name, start in starts.items()
        }

    def _predicts_the_target(self, node: str) -> bool:
        """A graph may also hold, say, a regressor that reads the classes as numbers."""
        member = self.model._fitted[node].member
        return member is not None and type(member.task) is type(self.task)


def _metric(model: Any, task: Task) -> Metric:
    metric = own_metric(model, task)
    if metric.scoring in _NEED_PROBABILITIES and not hasattr(model, "predict_proba"):
        metric = replace(metric, scoring="accuracy")
    return metric
