"""What is predicted: numbers, one class of several, or several yes/no labels.

A *block* is one model's output as a 2-D float array: a column for each numeric target, one for
the second of two classes, one for each of three or more classes, or one for each label.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from outfold.tables.joining import plain_name
from outfold.tables.limits import check_classes


class Task(ABC):
    role: ClassVar[str]
    default_scoring: ClassVar[str]
    methods: ClassVar[tuple[str, ...]]

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns in a block."""

    @abstractmethod
    def encode(self, y: np.ndarray) -> np.ndarray:
        """The block that a perfect model would give."""

    @abstractmethod
    def decide(self, block: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        """Predictions in the shape, units and labels of the user's target."""

    @abstractmethod
    def to_block(self, output: Any, method: str, classes: Any) -> np.ndarray:
        """Align what `method` returned, for a model that was trained on `classes`."""

    def column_labels(self) -> list[str]:
        return [str(column) for column in range(self.width)]

    def columns(self, name: str) -> list[str]:
        if self.width == 1:
            return [name]
        return [f"{name}__{plain_name(label)}" for label in self.column_labels()]

    def method_of(self, estimator: Any) -> str | None:
        """The most informative prediction method that `estimator` has."""
        return next((method for method in self.methods if hasattr(estimator, method)), None)

    def gives_margins(self, method: str) -> bool:
        return method != self.methods[0]


@dataclass(frozen=True)
class Regression(Task):
    """With `log_offset`, models learn `log(log_offset + y)` and their blocks hold logs."""

    n_targets: int = 1
    log_offset: float | None = None

    role = "regressor"
    default_scoring = "neg_root_mean_squared_error"
    methods = ("predict",)

    @property
    def width(self) -> int:
        return self.n_targets

    def encode(self, y: np.ndarray) -> np.ndarray:
        values = np.asarray(y, dtype=float).reshape(len(y), self.width)
        return values if self.log_offset is None else np.log(values + self.log_offset)

    def decide(self, block: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        if self.log_offset is not None:
            # The cap keeps a wild extrapolation finite, even once it is squared.
            block = np.exp(np.minimum(block, 200.0)) - self.log_offset
        return block[:, 0] if self.width == 1 else block

    def to_block(self, output: Any, method: str, classes: Any) -> np.ndarray:
        return np.asarray(output, dtype=float).reshape(-1, self.width)


@dataclass(frozen=True, eq=False)
class Classification(Task):
    classes: np.ndarray

    role = "classifier"
    default_scoring = "neg_log_loss"
    methods = ("predict_proba", "decision_function", "predict")

    @property
    def width(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def column_labels(self) -> list[str]:
        return [str(label) for label in self.classes[-self.width :]]

    def codes(self, labels: Any) -> np.ndarray:
        """Each label's position in `classes`."""
        labels = np.asarray(labels).ravel()
        codes = pd.Index(self.classes).get_indexer(labels)
        if (codes < 0).any():
            raise ValueError(
                f"The label {labels[codes < 0].tolist()[0]!r} is not one of the training classes."
            )
        return codes

    def encode(self, y: np.ndarray) -> np.ndarray:
        indicators = self.codes(y)[:, None] == np.arange(len(self.classes))
        return indicators[:, -self.width :].astype(float)

    def decide(self, block: np.ndarray, threshold: Any = 0.5) -> np.ndarray:
        chosen = (block[:, 0] > threshold).astype(int) if self.width == 1 else block.argmax(axis=1)
        return self.classes[chosen]

    def probabilities(self, block: np.ndarray) -> np.ndarray:
        return np.hstack([1 - block, block]) if self.width == 1 else block

    def to_block(self, output: Any, method: str, classes: Any) -> np.ndarray:
        if method == "predict":
            return self.encode(output)
        values = np.asarray(output, dtype=float).reshape(len(output), -1)
        if method == "decision_function" and len(classes) == 2:
            values = np.hstack([-values, values])
        if values.shape[1] != len(classes):
            raise ValueError(f"{method} gave {values.shape[1]} columns for {len(classes)} classes.")
        if not np.array_equal(classes, self.classes):
            # A class that the training fold lacked is impossible, or ranks last by margin.
            absent = 0.0 if method == "predict_proba" else values.min(axis=1, keepdims=True) - 1
            aligned = np.zeros((len(values), len(self.classes))) + absent
            aligned[:, self.codes(classes)] = values
            values = aligned
        return values[:, -self.width :]


@dataclass(frozen=True)
class Multilabel(Task):
    n_labels: int
    dtype: str

    role = "classifier"
    default_scoring = "neg_log_loss"
    methods = Classification.methods

    @property
    def width(self) -> int:
        return self.n_labels

    @property
    def classes(self) -> np.ndarray:
        return np.arange(self.n_labels)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(y, dtype=float)

    def decide(self, block: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        return (block > threshold).astype(self.dtype)

    def probabilities(self, block: np.ndarray) -> np.ndarray:
        return block

    def to_block(self, output: Any, method: str, classes: Any) -> np.ndarray:
        if not isinstance(output, list):
            return np.asarray(output, dtype=float)
        pairs = zip(output, classes, strict=True)
        return np.column_stack([values @ (np.asarray(seen) == 1) for values, seen in pairs])


def read_target(y: Any, role: str, transform: str | None = None) -> tuple[Task, np.ndarray]:
    """Check a target, and return its task and its values as an array."""
    if y is None:
        raise ValueError("Stacking requires y to be passed, but the target y is None.")
    values = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if values.ndim != 2 or values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    _refuse_gaps(values)
    if values.dtype == object and values.ndim == 1 and hasattr(y, "infer_objects"):
        values = np.asarray(pd.Series(values, dtype=object).infer_objects())
    if len(values) == 1:
        raise ValueError("The table has 1 sample. Stacking needs rows to train on and to predict.")
    if (values == values[0]).all():
        raise ValueError(
            f"The target is {values[:1].tolist()[0]!r} in every row: with one class or value "
            "there is nothing to learn. Check that it is the right column."
        )
    if role == "regressor":
        return _regression(values, transform)
    return _classification(values), values


def _refuse_gaps(values: np.ndarray) -> None:
    gaps = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    rows = np.flatnonzero(gaps.reshape(len(values), -1).any(axis=1))
    if len(rows):
        raise ValueError(
            f"The target y is missing (NaN) or infinite in {len(rows)} of {len(values)} rows, "
            f"first at position {rows[0]}. Fill those rows in or leave them out."
        )


def _regression(values: np.ndarray, transform: str | None) -> tuple[Task, np.ndarray]:
    if values.dtype.kind in "mMc":
        raise ValueError(f"Regression needs a real number as its target, not {values.dtype}.")
    try:
        values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Regression needs a numeric target ({error}). For labels, use a classifier."
        ) from None
    if transform not in (None, "log"):
        raise ValueError(f"target_transform must be None or 'log', not {transform!r}.")
    if transform and values.min() < 0:
        raise ValueError(
            f"The target goes down to {values.min():g}, and a negative number has no log. "
            "Fit without the log transform."
        )
    offset = float(values.min() == 0) if transform else None
    return Regression(1 if values.ndim == 1 else values.shape[1], offset), values


def _classification(values: np.ndarray) -> Task:
    if values.ndim == 2:
        if not np.isin(values, (0, 1)).all():
            raise ValueError(
                "A classification target with several columns must hold only 0 and 1. "
                "Fit one model for each column instead."
            )
        return Multilabel(values.shape[1], values.dtype.str)
    try:
        classes = np.sort(pd.unique(values)).astype(values.dtype)
    except TypeError:
        raise ValueError("The target mixes text and numbers. Convert it to one type.") from None
    # Repeated, or scikit-learn would warn that every label is unique.
    kind = type_of_target(classes.repeat(3))
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. Classes must be text, booleans or whole numbers; "
            "for a continuous target, use a regressor."
        )
    check_classes(len(classes), len(values))
    return Classification(classes)
