"""Rules that turn probabilities into one class for each row, and the metrics that score them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Decision(Protocol):
    def codes(self, block: np.ndarray) -> np.ndarray:
        """Each row's class, by its position in the task's `classes`."""


@dataclass(frozen=True)
class Threshold:
    """Of two classes, the one at `positive` wins where its probability is above `value`."""

    value: float
    positive: int = 1

    def codes(self, block: np.ndarray) -> np.ndarray:
        if self.positive:
            return (block[:, 0] > self.value).astype(int)
        return 1 - (1 - block[:, 0] > self.value)

    def value_for(self, position: int) -> float:
        return self.value if position == self.positive else 1 - self.value


@dataclass(frozen=True, eq=False)
class ClassWeights:
    """The class whose probability, times its weight, is largest."""

    weights: np.ndarray

    def codes(self, block: np.ndarray) -> np.ndarray:
        return (block * self.weights).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class CutPoints:
    """For ordered classes: `cuts` divide the expected rank. `ranks` has that of each class."""

    ranks: np.ndarray
    cuts: np.ndarray

    def codes(self, block: np.ndarray) -> np.ndarray:
        return np.argsort(self.ranks)[np.searchsorted(self.cuts, block @ self.ranks)]


# Each takes a confusion matrix of shares, whose lines are the actual classes. They agree with
# scikit-learn's functions, and are a hundred times as fast, which tuning a decision needs.


def _balanced_accuracy(shares: np.ndarray) -> float:
    actual = shares.sum(axis=1)
    return np.mean(np.diag(shares)[actual > 0] / actual[actual > 0])


def _f1_of_each(shares: np.ndarray) -> np.ndarray:
    return 2 * np.diag(shares) / np.maximum(shares.sum(axis=0) + shares.sum(axis=1), 1e-300)


def _occurring(shares: np.ndarray) -> np.ndarray:
    occurs = shares.any(axis=0) | shares.any(axis=1)
    return shares[occurs][:, occurs]


def _matthews(shares: np.ndarray) -> float:
    actual, decided = shares.sum(axis=1), shares.sum(axis=0)
    spread = (1 - actual @ actual) * (1 - decided @ decided)
    return (np.trace(shares) - actual @ decided) / np.sqrt(spread) if spread > 1e-14 else 0.0


def _quadratic_kappa(shares: np.ndarray) -> float:
    shares = _occurring(shares)
    distances = np.subtract.outer(np.arange(len(shares)), np.arange(len(shares))) ** 2
    by_chance = shares.sum(axis=1) @ distances @ shares.sum(axis=0)
    return 1 - (distances * shares).sum() / by_chance if by_chance else np.nan


# The classes come in their order, and of two, the positive one is last.
CONFUSION_SCORES: dict[str, Callable[[np.ndarray], float]] = {
    "accuracy": np.trace,
    "balanced_accuracy": _balanced_accuracy,
    "f1": lambda shares: _f1_of_each(shares)[-1],
    "f1_macro": lambda shares: _f1_of_each(_occurring(shares)).mean(),
    "matthews_corrcoef": _matthews,
    "kappa": _quadratic_kappa,
}
