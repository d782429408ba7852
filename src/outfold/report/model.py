"""The model that a page is about, and its predictions for rows that it was not trained on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.utils.validation import check_is_fitted

from outfold.core.dataset import Dataset, check_aligned, checked_weights, read_test_target
from outfold.core.decisions import Decision
from outfold.core.estimates import Estimate, estimate
from outfold.core.metrics import Metric, OOFColumn, Predictions
from outfold.core.tasks import Regression, Task, classes_compete
from outfold.ensemble.combiners import NON_NEGATIVE
from outfold.ensemble.oof_table import OOFTable
from outfold.ensemble.result import FitResult
from outfold.ensemble.stack import BEST_MEMBER, Stack
from outfold.guest import caught_warnings
from outfold.stacking.base import StackModel
from outfold.stacking.graph.pipeline import GraphPipeline
from outfold.tables.containers import count_rows
from outfold.tables.schema import Schema

_NEED_PROBABILITIES = ("neg_log_loss", "neg_brier_score", "roc_auc_ovr", "roc_auc_ovo")


@dataclass(frozen=True, eq=False)
class ReportedModel:
    """A fitted model and its result, with its predictions as the page needs them.

    A graph has no `stack`. Both metrics are in the user's units, even where the model learnt the
    log. `fitted_metric` is the leaderboard's, and is not `metric` if there are no probabilities.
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
                "A report is for a fitted AutoStack, Blend, StackSearch, Stacker or GraphPipeline, "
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
    def is_graph(self) -> bool:
        return self.stack is None

    @property
    def log(self) -> bool:
        """Whether the members learnt the log of the target."""
        task = self.stack.task if self.stack else None
        return isinstance(task, Regression) and task.log_offset is not None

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

    def in_users_units(self, block: np.ndarray) -> np.ndarray:
        return self.model.stack_.task.decide(block).reshape(block.shape) if self.log else block

    def member_blocks(self, X: Any) -> dict[str, np.ndarray]:
        """The output of each member in use, best first, for a table that conforms to the schema."""
        if stack := self.stack:
            blocks = dict(stack.member_blocks(X))
            # A search may have kept its best member, even though the stack does not use it.
            for rival in stack.rivals:
                if rival.role == BEST_MEMBER and rival.combiner:
                    blocks[rival.name] = stack.rival_block(rival, X)
            ranked = [name for name in self.result.scored_members if name in blocks]
            return {name: self.in_users_units(blocks[name]) for name in ranked}
        nodes = filter(self._predicts_the_target, list(self.model.nodes_)[:-1])
        return {
            name: np.asarray(self.model.get_subpipeline(name).transform(X), dtype=float)
            for name in nodes
        }

    def _predicts_the_target(self, node: str) -> bool:
        """A graph may also hold, say, a regressor that reads the classes as numbers."""
        member = self.model.nodes_[node].member
        return member is not None and type(member.task) is type(self.task)


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """`basis` names the rows, for people. Only test rows have a table in `data.X`."""

    basis: str
    data: Dataset
    stack: Predictions
    decisions: np.ndarray
    members: dict[str, Predictions]

    @classmethod
    def from_test_rows(cls, reported: ReportedModel, X: Any, y: Any, weights: Any) -> Self | None:
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            raise ValueError("Test rows need both X_test and y_test.")
        check_aligned(X, y_test=y, sample_weight=weights)
        X = reported.model._conform(X)
        target = read_test_target(y, count_rows(X), reported.task)
        data = Dataset(X, target, target, reported.task, checked_weights(weights, len(target)))
        members = _members(reported, data, reported.member_blocks(X))
        basis = f"{len(data):,} test row{'s' * (len(data) > 1)}"
        return cls(basis, data, reported.predict(X), reported.model.predict(X), members)

    @classmethod
    def from_training_rows(cls, reported: ReportedModel) -> Self | None:
        """Search and auto keep their predictions for the rows that their score rests on."""
        held = reported.result.held_out
        if held is None:
            return None
        data = Dataset(None, held.target, held.target, reported.task, held.weights)
        block, oof = reported.in_users_units(held.block), reported.result.oof_blocks(held.rows)
        return cls(
            f"{len(data):,} training rows, each predicted by models that were fitted without it",
            data,
            reported.decided(block),
            reported.model.stack_.decide(held.block),
            _members(reported, data, {name: oof[name] for name in reported.result.scored_members}),
        )

    @property
    def truth(self) -> np.ndarray:
        return self.data.task.encode(self.data.target)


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


def _members(
    reported: ReportedModel, data: Dataset, blocks: dict[str, np.ndarray]
) -> dict[str, Predictions]:
    members = {}
    for name, block in blocks.items():
        members[name] = reported.decided(block)
        if not isinstance(data.task, Regression) and (block.min() < 0 or block.max() > 1 + 1e-6):
            # Margins. A calibration on these very rows can only flatter the stack's rival.
            table = OOFTable(data, reported.metric).with_members({name: OOFColumn(block, True)})
            alone = table.fit(NON_NEGATIVE)
            members[name] = replace(members[name], block=alone.predict(blocks), margins=block)
    return members
