"""A stack's predictions for rows that it was not trained on, and the intervals that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.tasks import Task
from outfold.tables.containers import Rows

MAX_HELD_ROWS = 50_000
N_BACKGROUND_ROWS = 100
_MAX_BANDS = 5
# A band should have about this many errors outside its interval.
_MISSES_PER_BAND = 40


def representative_rows(block: np.ndarray, count: int = N_BACKGROUND_ROWS) -> Rows:
    """Rows from the lowest output to the highest, or class by class, in even steps."""
    order = np.lexsort([block.max(axis=1), block.argmax(axis=1)])
    count = min(count, len(order))
    return order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """The stack's output for every training row, or NaN. `folds` count from 0, and -1 is none."""

    block: np.ndarray
    folds: np.ndarray

    @classmethod
    def of(cls, n_rows: int, rows: Rows, block: np.ndarray, folds: Sequence[Fold] = ()) -> Self:
        """`block` is for these `rows`. A row that several folds predict counts for the first."""
        whole, numbers = np.full((n_rows, block.shape[1]), np.nan), np.full(n_rows, -1, np.int32)
        whole[rows] = block
        for number, fold in reversed(list(enumerate(folds))):
            numbers[fold.test] = number
        return cls(whole, numbers)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A sample of rows, by their positions in the training table, and the stack's output."""

    rows: Rows
    target: np.ndarray
    block: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def of(cls, data: Dataset, rows: Rows, block: np.ndarray) -> Self:
        kept = np.sort(np.random.default_rng(0).permutation(len(rows))[:MAX_HELD_ROWS])
        if data.weights is not None:
            kept = kept[data.weights[rows[kept]] > 0]
        weights = None if data.weights is None else data.weights[rows[kept]]
        return cls(rows[kept], data.target[rows[kept]], block[kept], weights)

    def interval(self, task: Task, block: np.ndarray, coverage: float) -> np.ndarray:
        """Conformal bounds, from the errors in each prediction's band of similar predictions."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage is a share between 0 and 1, such as 0.9, not {coverage!r}.")
        tail, predicted = (1 - coverage) / 2 + 1e-12, self.block[:, 0]
        if (len(predicted) + 1) * tail < 1:
            raise ValueError(
                f"{len(predicted)} out-of-sample rows are too few for a coverage of {coverage}. "
                "Ask for less, or train on more rows."
            )
        n_bands = int(np.clip(len(predicted) * 2 * tail / _MISSES_PER_BAND, 1, _MAX_BANDS))
        bands = np.array_split(np.argsort(predicted, kind="stable"), n_bands)
        errors = task.encode(self.target)[:, 0] - predicted
        offsets = []
        for band in bands:
            rank = int((len(band) + 1) * tail)
            offsets.append(np.sort(errors[band])[[rank - 1, -rank]])
        # The width passes smoothly from one band to the next.
        middles = [np.median(predicted[band]) for band in bands]
        low, high = (np.interp(block, middles, side) for side in np.transpose(offsets))
        bounds = block + np.minimum(low, 0), block + np.maximum(high, 0)
        interval = np.column_stack([task.decide(bound) for bound in bounds])
        if self.target.min() >= 0:  # Prices and counts, say.
            least = task.decide(block).clip(max=0)
            interval[:, 0] = interval[:, 0].clip(min=least)
        return interval
