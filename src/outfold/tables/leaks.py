"""Two leaks that a table itself shows: a column that gives the target away, and reused rows."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.tables.text import TEXT

_MAX_HASHES = 50_000
_STANDARD_ERRORS = 3
_GIVEAWAY_ROWS = 5000
# A column is a giveaway if it leaves less than this share of the target's variation unexplained.
_MAX_UNEXPLAINED = 0.02
_MIN_CHANGES = 10
_CELLS_AT_ONCE = 250_000


def giveaways(features: pd.DataFrame, target: np.ndarray, classes: bool) -> list[Any]:
    """The columns in whose order neighbouring rows have nearly the same target.

    That finds a copy, a rising or falling function of it, and missing values that tell.
    """
    n_rows = min(len(target), _GIVEAWAY_ROWS)
    rows = np.random.default_rng(0).permutation(len(target))[:n_rows]
    codes = pd.factorize(np.asarray(target)[rows], sort=not classes)[0]
    counts = np.bincount(codes)
    if n_rows - counts.max() < _MIN_CHANGES:
        return []  # So few rows differ from the rest that chance could line them up.
    values = codes if classes else (counts.cumsum() - counts / 2)[codes]  # Ranks.

    def variation(ordered: np.ndarray) -> np.ndarray:
        steps = np.diff(ordered)
        if classes:  # Even a perfect order has to pass from each class to the next.
            return np.count_nonzero(steps, axis=1) - codes.max()
        return np.einsum("ij,ij->i", steps, steps)

    found, bar = [], _MAX_UNEXPLAINED * variation(values[None])
    sample, width = features.take(rows), _CELLS_AT_ONCE // n_rows
    for start in range(0, sample.shape[1], width):
        part = sample.iloc[:, start : start + width]
        order = _sort_keys(part).argsort(axis=1)
        found += part.columns[variation(values[order]) < bar].tolist()
    return found


@dataclass(frozen=True, eq=False)
class RowHashes:
    """Every training row whose hash is at most `limit` has it in `hashes`.

    `repeats` is the share of rows that equal another, as a new row then may by chance.
    """

    hashes: np.ndarray
    limit: int
    repeats: float

    @classmethod
    def of(cls, features: pd.DataFrame, target: np.ndarray) -> Self:
        hashes, counts = np.unique(_row_hashes(features, target), return_counts=True)
        limit = int(hashes[_MAX_HASHES - 1]) if len(hashes) > _MAX_HASHES else 2**64 - 1
        repeats = float((counts[counts > 1].sum() + 1) / (len(features) + 1))
        return cls(hashes[:_MAX_HASHES].copy(), limit, repeats)

    def caution(self, features: pd.DataFrame, target: np.ndarray) -> str | None:
        """A sentence, if more of these rows equal a training row than chance explains."""
        hashes = _row_hashes(features, target)
        checked = hashes[hashes <= np.uint64(self.limit)]
        if not len(checked):
            return None
        share, chance = np.isin(checked, self.hashes).mean(), self.repeats
        if share <= chance + _STANDARD_ERRORS * math.sqrt(chance * (1 - chance) / len(checked)):
            return None
        return (
            f"About {100 * share:.3g}% of the test rows are also training rows, so the scores on "
            "them are far too good. Test on rows that the model has not seen."
        )


def _row_hashes(features: pd.DataFrame, target: np.ndarray) -> np.ndarray:
    """What `pandas.util.hash_pandas_object` gives, without its cost for each column.

    Model files hold these hashes, so they must never change.
    """
    tables = features, pd.DataFrame(np.asarray(target))
    width = sum(table.shape[1] for table in tables)
    factors = 1_000_003 + np.cumsum([0, *(82_520 + 2 * np.arange(width, 1, -1))], dtype=np.uint64)
    hashes = np.full(len(features), 0x345678, dtype=np.uint64)
    size = max(2000, _CELLS_AT_ONCE // width)
    for start in range(0, len(hashes), size):
        piece = hashes[start : start + size]
        cells = (_cell_hashes(table.iloc[start : start + size]) for table in tables)
        for column, factor in zip(chain(*cells), factors, strict=True):
            piece ^= column
            piece *= factor
    return hashes + np.uint64(97_531)


def _cell_hashes(table: pd.DataFrame) -> list[np.ndarray]:
    """Numbers are hashed as floats, since one missing value turns whole numbers into those."""
    numeric = _are_numeric(table)
    numbers = _floats(table if numeric.all() else table.loc[:, numeric])
    hashed = iter(pd.util.hash_array(numbers.ravel()).reshape(numbers.shape))
    return [
        next(hashed) if is_number else _hashed_words(table.iloc[:, position])
        for position, is_number in enumerate(numeric)
    ]


def _hashed_words(column: pd.Series) -> np.ndarray:
    is_moment = column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype)
    try:
        comparable = column.dt.as_unit("us") if is_moment else column.astype(TEXT)
    except ValueError:  # Bytes that are no UTF-8, say.
        comparable = column.map(ascii).astype(TEXT)
    return pd.util.hash_pandas_object(comparable, index=False).to_numpy()


def _sort_keys(table: pd.DataFrame) -> np.ndarray:
    """A row of numbers for each column."""
    numeric = _are_numeric(table)
    if numeric.all():
        return _floats(table)
    keys = np.empty(table.shape[::-1])
    keys[numeric] = _floats(table.loc[:, numeric])
    for position in np.flatnonzero(~numeric):
        column = table.iloc[:, position]
        # Words go by first appearance, or identifiers would show how the file is sorted.
        keys[position] = pd.factorize(column, sort=column.dtype.kind == "M")[0]
    return keys


def _are_numeric(table: pd.DataFrame) -> np.ndarray:
    return np.array([dtype.kind in "biuf" for dtype in table.dtypes], dtype=bool)


def _floats(table: pd.DataFrame) -> np.ndarray:
    """A row for each column. Adding 0 turns -0 into 0, and a missing value becomes infinity."""
    values = np.add(table.to_numpy(dtype=float, na_value=np.nan).T, 0.0, order="C")
    return np.fmin(values, np.inf, out=values)
