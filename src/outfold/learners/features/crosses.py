"""The combinations of values that one, two or three columns take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from outfold.learners.encoding.table import EncodedTable

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class Crosses:
    """Each row of `sources` names three columns, counting numbers first and then levels.

    A single column or a pair repeats a name. A combination's slot is its position in `keys`.
    """

    sources: np.ndarray
    keys: np.ndarray

    @classmethod
    def fit(
        cls, table: EncodedTable, columns: Sequence[Sequence[int]], least_rows: int = 1
    ) -> tuple[Self, np.ndarray]:
        """Return the crosses, and the table's own `slots`."""
        sources = np.array([[*each, each[0], each[0]][:3] for each in columns], dtype=int)
        sources = sources.reshape(-1, 3)
        slots, keys = pd.factorize(_keys(table, sources).ravel())
        common = np.bincount(slots, minlength=len(keys)) >= least_rows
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
    numbers = np.where(np.isnan(table.numbers), np.float32(np.inf), table.numbers + np.float32(0))
    cells = np.hstack([numbers.view(np.uint32), table.levels.view(np.uint32)])
    keys = np.arange(1, len(sources) + 1, dtype=np.uint64) * _MIXERS[2]
    for columns, mixer in zip(sources.T, _MIXERS, strict=True):
        keys = (keys ^ cells[:, columns]) * mixer
        keys ^= keys >> np.uint64(29)
    return keys
