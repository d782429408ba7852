"""The mean target and the row count of each level, value, or combination of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from outfold.learners.base import Sample
from outfold.learners.encoding.table import EncodedTable

_SMOOTHING = 5.0
_MAX_TARGETS = 4
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class TargetMeans:
    """Each row of `sources` names three columns, counting numbers first and then levels.

    A single column or a pair repeats a name. `values` has a row for each key, then one for
    keys that training never saw: the smoothed mean of each target, then the log count.
    """

    sources: np.ndarray
    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(cls, train: Sample, combinations: Sequence[Sequence[int]]) -> tuple[Self, np.ndarray]:
        sources = np.array([[*each, each[0], each[0]][:3] for each in combinations], dtype=int)
        sources = sources.reshape(-1, 3)
        slots, keys = pd.factorize(_keys(train.table, sources).ravel())
        slots = slots.reshape(len(train), len(sources))
        truth = _main_targets(train.truth)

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
        return cls(sources, keys, values), features.reshape(len(train), -1)

    def transform(self, table: EncodedTable) -> np.ndarray:
        if not len(self.sources):
            return np.empty((len(table), 0), dtype=np.float32)
        slots = self._index.get_indexer(_keys(table, self.sources).ravel())
        return self.values.take(slots, axis=0).reshape(len(table), -1)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys)


def _keys(table: EncodedTable, sources: np.ndarray) -> np.ndarray:
    """One 64-bit hash for each row and combination, so that a single look-up serves them all."""
    numbers = np.where(np.isnan(table.numbers), np.float32(np.inf), table.numbers + np.float32(0))
    cells = np.hstack([numbers.view(np.uint32), table.levels.view(np.uint32)])
    keys = np.arange(1, len(sources) + 1, dtype=np.uint64) * _MIXERS[2]
    for columns, mixer in zip(sources.T, _MIXERS, strict=True):
        keys = (keys ^ cells[:, columns]) * mixer
        keys ^= keys >> np.uint64(29)
    return keys


def _main_targets(truth: np.ndarray) -> np.ndarray:
    """With many classes, only the commonest get columns of their own."""
    return truth[:, np.argsort(-truth.sum(axis=0), kind="stable")[:_MAX_TARGETS]]
