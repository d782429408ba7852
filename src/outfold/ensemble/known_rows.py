"""Predictions for later rows that are exact copies of training rows.

Copies share a fold, so the combiner has only met new rows. But where a table has copies by nature,
later rows will be copies too, and their originals' targets say more than any member does.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pandas.util import hash_array

from outfold.core.dataset import Dataset
from outfold.ensemble.oof_table import OOFTable
from outfold.learners.encoding import EncodedTable
from outfold.tables.containers import to_pandas
from outfold.tables.text import TEXT

_WORTHS = np.geomspace(0.01, 30, 15)
# Fewer copies than this cannot show how far a copy is to be trusted.
_MIN_COPIES = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The training rows by their sorted `hashes`, with each one's count and sum of targets.

    Beside a row's originals, the stack's own prediction counts as `worth` rows. `texts` names the
    columns that are compared as they are, since encoding drops their rare words.
    """

    texts: list[Any]
    hashes: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    worth: float

    @classmethod
    def fit(
        cls,
        data: Dataset,
        encoded: EncodedTable,
        texts: list[Any],
        table: OOFTable,
        oof: np.ndarray,
    ) -> Self | None:
        """Each copy in `table` is predicted from the others and `oof`. None if they do not help."""
        hashes, positions = np.unique(_hashes(data.X, encoded, texts), return_inverse=True)
        weights, truth = data.row_weights / data.row_weights.mean(), data.task.encode(data.target)
        counts, sums = np.bincount(positions, weights), np.zeros((len(hashes), truth.shape[1]))
        np.add.at(sums, positions, weights[:, None] * truth)
        is_copy = np.bincount(positions)[positions[table.rows]] > 1
        copies, predicted = table.rows[is_copy], oof[is_copy]
        own, truth = weights[copies], truth[copies]
        n_others = (counts[positions[copies]] - own).clip(0)
        of_others = sums[positions[copies]] - own[:, None] * truth

        def loss(block: np.ndarray) -> float:
            objective = table.metric.objective
            return own @ objective.losses(*map(objective.scale.invert, (block, truth))).sum(axis=1)

        losses = [loss(_pooled(predicted, worth, n_others, of_others)) for worth in _WORTHS]
        if len(copies) < _MIN_COPIES or not min(losses) < loss(predicted):
            return None
        return cls(texts, hashes, counts, sums, float(_WORTHS[np.argmin(losses)]))

    def apply(self, block: np.ndarray, X: Any, encoded: EncodedTable) -> np.ndarray:
        at = np.searchsorted(self.hashes[:-1], hashes := _hashes(X, encoded, self.texts))
        pooled = _pooled(block, self.worth, self.counts[at], self.sums[at])
        return np.where((self.hashes[at] == hashes)[:, None], pooled, block)


def _pooled(block: np.ndarray, worth: float, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return (worth * block + sums) / (worth + counts[:, None])


def _hashes(X: Any, table: EncodedTable, texts: list[Any]) -> np.ndarray:
    """64 bits for each row: a sum over its cells, each mixed with its column's position."""
    written = (to_pandas(X)[name].astype(TEXT).fillna("").to_numpy(object) for name in texts)
    cells = np.column_stack([table.cell_bits(), *map(hash_array, written)]).astype(np.uint64)
    bits = (cells ^ (np.arange(cells.shape[1], dtype=np.uint64) << np.uint64(32))) * _MIXER
    bits = (bits ^ (bits >> np.uint64(32))) * _MIXER
    return (bits ^ (bits >> np.uint64(29))).sum(axis=1)
