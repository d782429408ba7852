"""The mean target and the row count of each level, value, or combination of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.crosses import Crosses
from outfold.learners.sample import Sample

_SMOOTHING = 5.0
_MAX_TARGETS = 4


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
        return cls(crosses, values), features.reshape(len(train), -1)

    def transform(self, table: EncodedTable) -> np.ndarray:
        return self.values.take(self.crosses.slots(table), axis=0).reshape(len(table), -1)


def _main_targets(truth: np.ndarray) -> np.ndarray:
    """With many classes, only the commonest get columns of their own."""
    return truth[:, np.argsort(-truth.sum(axis=0), kind="stable")[:_MAX_TARGETS]]
