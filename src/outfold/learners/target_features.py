"""Features that read the labels: target means of levels and their crosses, and a score for text.

Each `fit` returns the fitted object and the features of the training rows. Those come from inner
folds, so that no row's feature has seen that row's label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.learners.encoding import EncodedTable
from outfold.learners.training import Sample

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], dtype=np.uint64)
_SMOOTHING = 5.0
_MAX_MEAN_TARGETS = 4
_RIDGE_PENALTY = 2.0
_RIDGE_STEPS = 12
_MAX_TEXT_TARGETS = 10


@dataclass(frozen=True, eq=False)
class Crosses:
    """Each row of `sources` names three columns, counting numbers first and then levels.

    A single column or a pair repeats a name. A combination's slot is its position in `keys`.
    """

    sources: np.ndarray
    keys: np.ndarray

    @classmethod
    def fit(
        cls, table: EncodedTable, columns: Sequence[Sequence[int]], min_rows: int = 1
    ) -> tuple[Self, np.ndarray]:
        """Return the crosses, and the table's own `slots`."""
        sources = np.array([[*each, each[0], each[0]][:3] for each in columns], dtype=int)
        sources = sources.reshape(-1, 3)
        slots, keys = pd.factorize(_keys(table, sources).ravel())
        common = np.bincount(slots, minlength=len(keys)) >= min_rows
        slots = np.where(common, common.cumsum() - 1, -1)[slots]
        return cls(sources, keys[common]), slots.reshape(len(table), len(sources))

    def slots(self, table: EncodedTable) -> np.ndarray:
        """A slot for each row and source, or -1 for a combination that is not known."""
        if not len(self.sources):
            return np.empty((len(table), 0), dtype=int)
        return self._index.get_indexer(_keys(table, self.sources).ravel()).reshape(len(table), -1)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys)


def _keys(table: EncodedTable, sources: np.ndarray) -> np.ndarray:
    """One 64-bit hash for each row and combination, so that a single look-up serves them all."""
    cells = table.cell_bits()
    keys = np.arange(1, len(sources) + 1, dtype=np.uint64) * _MIXERS[2]
    for columns, mixer in zip(sources.T, _MIXERS, strict=True):
        keys = (keys ^ cells[:, columns]) * mixer
        keys ^= keys >> np.uint64(29)
    return keys


@dataclass(frozen=True, eq=False)
class TargetMeans:
    """`values` has a row for each slot, then one for combinations that training never saw.

    A row holds the smoothed mean of each target, then the log count.
    """

    crosses: Crosses
    values: np.ndarray

    @classmethod
    def fit(cls, train: Sample, columns: Sequence[Sequence[int]]) -> tuple[Self, np.ndarray]:
        crosses, slots = Crosses.fit(train.table, columns)
        sources, keys = crosses.sources, crosses.keys
        truth = _main_targets(train.linear_truth)

        def means(rows: np.ndarray | slice) -> np.ndarray:
            weights, flat = train.weights[rows], slots[rows].ravel()
            mass = np.bincount(flat, weights.repeat(len(sources)), len(keys) + 1) + _SMOOTHING
            centred = truth[rows] - weights @ truth[rows] / max(weights.sum(), 1e-9)
            totals = [
                np.bincount(flat, (weights * column).repeat(len(sources)), len(keys) + 1)
                for column in centred.T
            ]
            return (np.array(totals) / mass).T.astype(np.float32)

        features = np.zeros((*slots.shape, truth.shape[1] + 1), dtype=np.float32)
        for inner_train, inner_test in train.inner_folds:
            features[inner_test, :, :-1] = means(inner_train)[slots[inner_test]]
        counts = np.bincount(slots.ravel(), minlength=len(keys) + 1)
        features[:, :, -1] = np.log(counts[slots])  # One fewer: a new row does not count itself.
        values = np.column_stack([means(slice(None)), np.log1p(counts)]).astype(np.float32)
        return cls(crosses, values), features.reshape(len(train), -1)

    def transform(self, table: EncodedTable) -> np.ndarray:
        return self.values.take(self.crosses.slots(table), axis=0).reshape(len(table), -1)


def _main_targets(truth: np.ndarray) -> np.ndarray:
    """With many classes, only the commonest get columns of their own."""
    return truth[:, np.argsort(-truth.sum(axis=0), kind="stable")[:_MAX_MEAN_TARGETS]]


@dataclass(frozen=True, eq=False)
class TextScore:
    """A ridge regression on the words, for learners that cannot take sparse input."""

    coefficients: np.ndarray | None
    intercept: np.ndarray

    @classmethod
    def fit(cls, train: Sample) -> tuple[Self, np.ndarray]:
        words = train.table.words
        if words is None:
            return cls(None, np.empty(0)), np.empty((len(train), 0), dtype=np.float32)
        truth = train.linear_truth[
            :, np.argsort(-train.linear_truth.sum(axis=0), kind="stable")[:_MAX_TEXT_TARGETS]
        ]
        # Every inner fold and the final model are solved together: each is a set of row weights.
        row_weights = np.zeros((len(train), len(train.inner_folds) + 1), dtype=np.float32)
        row_weights[:, -1] = train.weights
        for number, fold in enumerate(train.inner_folds):
            row_weights[fold.train, number] = train.weights[fold.train]
        width = truth.shape[1]
        targets = np.tile(truth, row_weights.shape[1])
        coefficients, intercept = ridge(words, targets, row_weights.repeat(width, axis=1))
        scores = (words @ coefficients + intercept).reshape(len(train), -1, width)
        features = np.tile(truth.mean(axis=0), (len(train), 1))
        for number, fold in enumerate(train.inner_folds):
            features[fold.test] = scores[fold.test, number]
        return cls(coefficients[:, -width:].copy(), intercept[-width:]), features

    def transform(self, table: EncodedTable) -> np.ndarray:
        if self.coefficients is None or table.words is None:
            return np.empty((len(table), 0), dtype=np.float32)
        return table.words @ self.coefficients + self.intercept


def ridge(
    words: sparse.csr_array, targets: np.ndarray, weights: np.ndarray, steps: int = _RIDGE_STEPS
) -> tuple[np.ndarray, np.ndarray]:
    """Conjugate gradients on many problems at once, a column of `targets` and `weights` each."""
    shares = weights / np.maximum(weights.sum(axis=0), 1e-9)

    def back_projected(values: np.ndarray) -> np.ndarray:
        return words.T @ (weights * (values - (shares * values).sum(axis=0)))

    residual = back_projected(targets)
    solution, direction = np.zeros_like(residual), residual.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    for _ in range(steps):
        image = back_projected(words @ direction) + _RIDGE_PENALTY * direction
        step = size / (np.einsum("ij,ij->j", direction, image) + 1e-20)
        solution += step * direction
        residual -= step * image
        previous, size = size, np.einsum("ij,ij->j", residual, residual)
        direction = residual + size / (previous + 1e-20) * direction
    return solution, (shares * (targets - words @ solution)).sum(axis=0)
