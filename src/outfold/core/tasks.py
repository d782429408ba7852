"""What is predicted: numbers, one class of several, or several yes/no labels.

A *block* is one model's output as a 2-D float array: a column for each numeric target, one for
the second of two classes, one for each of three or more classes, or one for each label.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeGuard

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target

from outfold.tables.containers import plain_name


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
    """`classes` are sorted. `given_ranks` has each one's place in an ordered categorical."""

    classes: np.ndarray
    given_ranks: np.ndarray | None = None

    role = "classifier"
    default_scoring = "neg_log_loss"
    methods = ("predict_proba", "decision_function", "predict")

    @property
    def width(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def ranks(self) -> np.ndarray | None:
        """Each class's place in their order, if they have one."""
        is_text = isinstance(self.classes[0], str | bytes)
        if self.given_ranks is not None or (is_text and self.width > 1):
            return self.given_ranks
        return np.arange(len(self.classes))

    @cached_property
    def needs_codes(self) -> bool:
        """Whether scikit-learn refuses these labels, as it does fractions and intervals."""
        # Repeated, or it would warn that every label is unique.
        return type_of_target(self.classes.repeat(3)) not in ("binary", "multiclass")

    def column_labels(self) -> list[str]:
        return [str(label) for label in self.classes[-self.width :]]

    def codes(self, labels: Any) -> np.ndarray:
        """Each label's position in `classes`."""
        labels = np.asarray(labels).ravel()
        if labels.dtype.kind == self.classes.dtype.kind == "U":
            order = np.argsort(self.classes)
            bounds = self.classes.take(order[:-1])
            codes = order.take(bounds.searchsorted(labels))
            codes[self.classes[codes] != labels] = -1
        else:
            dtype = object if labels.dtype == object else None  # Or pandas would convert the text.
            codes = pd.Index(self.classes, dtype).get_indexer(pd.Index(labels, dtype))
        if (codes < 0).any():
            raise ValueError(
                f"The label {labels[codes < 0].tolist()[0]!r} is not one of the training classes."
            )
        return codes

    def encode(self, y: np.ndarray) -> np.ndarray:
        indicators = self.codes(y)[:, None] == np.arange(len(self.classes))
        return indicators[:, -self.width :].astype(float)

    def decide(self, block: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        return self.classes[self.likeliest(block, threshold)]

    def likeliest(self, block: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        """The code of each row's likeliest class."""
        return (block[:, 0] > threshold).astype(int) if self.width == 1 else block.argmax(axis=1)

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


def is_binary(task: Task) -> TypeGuard[Classification]:
    return isinstance(task, Classification) and task.width == 1


def learns_logs(task: Task) -> bool:
    return isinstance(task, Regression) and task.log_offset is not None


def classes_compete(task: Task) -> bool:
    """Whether the columns of a block are probabilities that sum to 1."""
    return isinstance(task, Classification) and task.width > 1
