"""The table that built-in learners read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

_PIECE_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """`numbers` has NaN for gaps. In `levels`, 0 is unseen and 1 is the commonest level.

    `words` is the TF-IDF matrix of all text columns, if there are any.
    """

    numbers: np.ndarray
    levels: np.ndarray
    words: sparse.csr_array | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        """Take any other table as all numbers."""
        if isinstance(X, cls):
            return X
        numbers = check_array(X, dtype=np.float32, ensure_all_finite="allow-nan")
        return cls(numbers, np.empty((len(numbers), 0), dtype=np.int32))

    @property
    def shape(self) -> tuple[int, int]:
        width = self.numbers.shape[1] + self.levels.shape[1] + (self.words is not None)
        return len(self.numbers), width

    def in_pieces(self, function: Callable[["EncodedTable"], np.ndarray]) -> np.ndarray:
        """Apply a function of rows piece by piece, so that what it allocates stays small."""
        size = max(1, _PIECE_CELLS // (self.shape[1] + 10))
        if len(self) <= size:
            return function(self)
        first = function(self[:size])
        output = np.empty((len(self), first.shape[1]), first.dtype)
        output[:size] = first
        for start in range(size, len(self), size):
            output[start : start + size] = function(self[start : start + size])
        return output

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "EncodedTable":
        words = None if self.words is None else self.words[rows]
        return EncodedTable(self.numbers[rows], self.levels[rows], words)
