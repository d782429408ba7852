"""Find a row of totals near either end of a table, where it would pass for data."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from outfold.tables.reading.formats import Options
from outfold.tables.text import TEXT

_LABEL = re.compile(r"(grand )?(total|sum\b|summe|gesamt|totaal)", re.IGNORECASE)
_END_ROWS = 20
# Fewer numbers than this can add up to another by chance.
_MIN_ADDENDS = 6


def ends_of(frame: pd.DataFrame) -> pd.DataFrame:
    if len(frame) <= 2 * _END_ROWS:
        return frame
    return frame.take(np.r_[:_END_ROWS, -_END_ROWS:0])


def find_totals_row(ends: pd.DataFrame, pieces: Iterable[pd.DataFrame], options: Options) -> None:
    """`ends` is indexed by row number. The `pieces` are read only if one of its rows is suspect."""
    names = ends.select_dtypes("number").columns.drop(list(options.unused), errors="ignore")
    if options.keep_totals or names.empty:
        return
    rows = _numbers(ends, names)
    words = ends.select_dtypes([TEXT, object]).to_numpy()
    labelled = np.array([any(_LABEL.match(str(cell)) for cell in row) for row in words])
    if not (labelled | _in_most_cells(_stands_out(rows, np.abs(rows).sum(axis=0)), rows)).any():
        return

    sums, sizes, counts = np.zeros((3, len(names)))
    for piece in pieces:
        numbers = _numbers(piece, names)
        sums += numbers.sum(axis=0)
        sizes += np.abs(numbers).sum(axis=0)
        counts += np.count_nonzero(numbers, axis=0)

    def add_up(times: int) -> np.ndarray:
        return (rows != 0) & (counts > times + 1) & np.isclose(sums - rows, times * rows, 1e-3, 0)

    # With subtotals among them, the other rows add up to twice the total.
    by_label = (add_up(1) | (add_up(2) & (counts > _MIN_ADDENDS))) & labelled[:, None]
    by_sums = add_up(1) & _stands_out(rows, sizes)
    is_clear = _in_most_cells(by_sums, rows) & (by_sums @ (counts - 1) >= _MIN_ADDENDS)
    for row, column in np.argwhere(by_label | (by_sums & is_clear[:, None]))[:1]:
        options.problems.append(
            f"Row {ends.index[row]} holds totals, such as that of column {names[column]!r}. "
            "Remove it and any subtotals or, if it is data, pass keep_totals=True (--keep-totals)."
        )


def _numbers(frame: pd.DataFrame, names: pd.Index) -> np.ndarray:
    numbers = frame.select_dtypes("number").reindex(columns=names).to_numpy(dtype=float)
    return np.where(np.abs(numbers) < 1e300, numbers, 0)


def _stands_out(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Numbers of both signs can cancel, and so add up to any one of them."""
    return (rows != 0) & (4 * np.abs(rows) >= sizes)


def _in_most_cells(found: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return found.any(axis=1) & (2 * found.sum(axis=1) >= np.count_nonzero(rows, axis=1))
