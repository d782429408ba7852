"""Rows that the model was not trained on, with its predictions for them."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from outfold.blending.blend import Blend
from outfold.engine.dataset import Dataset, checked_weights
from outfold.engine.estimates import Estimate, estimate
from outfold.metrics import Metric
from outfold.predictions import Predictions
from outfold.report.subject import Subject
from outfold.tables.containers import count_rows
from outfold.targets import read_test_target
from outfold.tasks import Regression


@dataclass(frozen=True, eq=False)
class Evidence:
    """`basis` names the rows, for people. Only test rows have a table in `data.X`."""

    basis: str
    data: Dataset
    stack: Predictions
    decisions: np.ndarray
    members: dict[str, Predictions]

    @classmethod
    def from_test_rows(cls, subject: Subject, X: Any, y: Any, weights: Any) -> Self | None:
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            raise ValueError("Test rows need both X_test and y_test.")
        X = subject.model._conform(X)
        target = read_test_target(y, count_rows(X), subject.task)
        data = Dataset(X, target, target, subject.task, checked_weights(weights, len(target)))
        members = _members(subject, data, subject.member_blocks(X))
        basis = f"{len(data):,} test row{'s' * (len(data) > 1)}"
        return cls(basis, data, subject.predict(X), subject.model.predict(X), members)

    @classmethod
    def from_training_rows(cls, subject: Subject) -> Self | None:
        """Search and auto keep their predictions for the rows that their score rests on."""
        held = getattr(subject.model, "_held_out", None)
        if held is None:
            return None
        data = Dataset(None, held.target, held.target, subject.task, held.weights)
        block = subject.in_users_units(held.block)
        return cls(
            f"{len(data):,} training rows, each predicted by models that were fitted without it",
            data,
            subject.decided(block),
            subject.task.decide(block, subject.threshold),
            _members(subject, data, subject.oof_blocks(held.rows)),
        )

    @property
    def truth(self) -> np.ndarray:
        return self.data.task.encode(self.data.target)


def measured(metric: Metric, data: Dataset, predicted: Predictions) -> Estimate | None:
    """A score, unless these rows allow none, as ROC AUC on rows of one class."""
    if data.X is None and _may_read_the_table(metric):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A constant guess leaves precision undefined.
        try:
            found = estimate(metric, data, predicted)
        except ValueError:
            return None
    return found if np.isfinite(found.score) else None


def _may_read_the_table(metric: Metric) -> bool:
    return callable(metric.scoring) and not repr(metric.scoring).startswith("make_scorer(")


def _members(
    subject: Subject, data: Dataset, blocks: dict[str, np.ndarray]
) -> dict[str, Predictions]:
    members = {}
    for name, block in blocks.items():
        members[name] = subject.decided(block)
        if not isinstance(data.task, Regression) and (block.min() < 0 or block.max() > 1 + 1e-6):
            # Margins. A calibration on these very rows can only flatter the stack's rival.
            truth = data.task.encode(data.target)
            alone = Blend.fit({name: block}, truth, data.weights, subject.metric, margins=[name])
            members[name] = replace(members[name], block=alone.apply(blocks), margins=block)
    return members
