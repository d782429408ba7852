"""Rows that the model was not trained on, with its predictions for them."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.blending.blend import Blend
from outfold.engine.dataset import Dataset
from outfold.engine.estimates import Estimate, estimate
from outfold.metrics import Metric, Predictions
from outfold.report.subject import Subject
from outfold.tables.containers import count_rows, sliceable
from outfold.tasks import Classification, Regression, Task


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
        target = _checked_target(y, count_rows(X), subject.task)
        data = Dataset(X, target, target, subject.task, _checked_weights(weights, len(target)))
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


def _checked_target(y: Any, n_rows: int, task: Task) -> np.ndarray:
    values = y.toarray() if hasattr(y, "toarray") else np.asarray(sliceable(y))
    if not n_rows:
        raise ValueError("X_test is empty. Give it rows, or write the report without test rows.")
    if values.shape[:1] != (n_rows,):
        length = len(values) if values.ndim else "a single value"
        raise ValueError(f"X_test has {n_rows} rows but y_test has {length}. They must match.")
    values = values.reshape(n_rows, -1)
    width = 1 if isinstance(task, Classification) else task.width
    if values.shape[1] != width:
        raise ValueError(f"y_test has {values.shape[1]} columns, but the model predicts {width}.")
    if isinstance(task, Regression):
        try:
            values = np.where(pd.isna(values), np.nan, values).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"y_test must hold numbers for a regressor: {error}") from None
    gaps = (~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)).any(axis=1)
    if gaps.any():
        raise ValueError(
            f"y_test is missing or infinite in {gaps.sum()} of {n_rows} rows, first at position "
            f"{gaps.argmax()}. Leave those rows out."
        )
    if isinstance(task, Classification):
        return task.classes[task.codes(values)]
    return values[:, 0] if width == 1 else values


def _checked_weights(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    weights = np.asarray(given, dtype=float)
    if weights.shape != (n_rows,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError(
            f"sample_weight must be a finite, non-negative number for each of the {n_rows} test "
            "rows, and not all zero."
        )
    return weights
