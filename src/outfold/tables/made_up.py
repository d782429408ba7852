"""Rows that could have been in a table, for a stack to label and a small model to learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from outfold.tables.containers import take_cells

# A row's partner is the nearest of so many others, or of this part of a small table.
_CANDIDATES, _PART_FOR_CANDIDATES = 600, 0.1
_ROWS_AT_ONCE = 1000
# The chances that a cell comes from the partner, and from any row at all.
_FROM_PARTNER, _FROM_ANYWHERE = 0.4, 0.06
_CONTINUOUS = 30


@dataclass(frozen=True, eq=False)
class RowMaker:
    """Mixes each row with a near one, so that columns that go together still do (as in MUNGE).

    `points` place the rows of `frame`. The `continuous` columns get values between the two rows'.
    """

    frame: pd.DataFrame
    points: np.ndarray
    continuous: list[int]
    rng: np.random.Generator

    @classmethod
    def of(cls, frame: pd.DataFrame, points: np.ndarray, numbers: list[int], seed: int) -> Self:
        """`numbers` are the positions of the columns that hold quantities."""
        continuous = [
            at
            for at in numbers
            if frame.dtypes.iloc[at] in (np.float32, np.float64)
            and frame.iloc[:10_000, at].nunique() > _CONTINUOUS
        ]
        return cls(frame, points, continuous, np.random.default_rng(seed))

    def rows(self, count: int) -> pd.DataFrame:
        rng, (n_rows, width) = self.rng, self.frame.shape
        own = rng.integers(n_rows, size=count)
        pieces = np.array_split(own, 1 + count // min(_ROWS_AT_ONCE, max(50, n_rows // 4)))
        partners = np.concatenate([self._partners(piece) for piece in pieces])
        draws = rng.random((count, width), dtype=np.float32)
        sources = np.where(draws < _FROM_PARTNER, partners[:, None], own[:, None])
        is_far = draws > 1 - _FROM_ANYWHERE
        sources[is_far] = rng.integers(n_rows, size=is_far.sum())
        made = take_cells(self.frame, sources)
        for at in self.continuous:
            values, cells = self.frame.iloc[:, at].to_numpy(), made.iloc[:, at].to_numpy()
            with np.errstate(invalid="ignore"):
                between = values[own] + rng.random(count) * (values[partners] - values[own])
            # A zero often means "none", and half way to it is no real amount.
            is_mixed = np.isfinite(between) & (values[own] != 0) & (values[partners] != 0)
            is_mixed &= draws[:, at] < _FROM_PARTNER
            made.isetitem(at, np.where(is_mixed, between, cells).astype(values.dtype))
        return made

    def _partners(self, rows: np.ndarray) -> np.ndarray:
        n_rows = len(self.points)
        count = int(np.clip(_PART_FOR_CANDIDATES * n_rows, 1, _CANDIDATES))
        others = self.rng.integers(n_rows, size=count)
        theirs = self.points[others]
        apart = (theirs**2).sum(axis=1) - 2 * self.points[rows] @ theirs.T
        apart[rows[:, None] == others] = np.inf
        return others[apart.argmin(axis=1)]
