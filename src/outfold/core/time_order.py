"""The order of the rows in time, and the gap that must lie between training and validation rows."""

import datetime
import re
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from outfold.tables.containers import to_pandas
from outfold.tables.reading import infer_format
from outfold.tables.schema import require_columns


def time_order(X: Any, name: Any, gap: Any = None) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each row's rank in time and, given a gap, the latest rank that is more than that before."""
    if name is None:
        if gap is not None:
            raise ValueError("time_gap (--gap) needs time_column (--time-column). Name the column.")
        return None, None
    ranks, moments = pd.factorize(_times(X, name), sort=True)
    if gap is None:
        return ranks, None
    if isinstance(moments, pd.PeriodIndex):
        moments = moments.to_timestamp()
    if moments.dtype.kind not in "mM":
        moments = pd.Index(moments.to_numpy(dtype=float))
    # By differences, since a gap may be finer than the column's own unit.
    elapsed = (moments - moments[0]).to_numpy()
    cutoffs = np.searchsorted(elapsed, elapsed - _length(gap, name, moments.dtype.kind != "f")) - 1
    if cutoffs[-1] < 0:
        raise ValueError(
            f"The time gap {gap!r} is no shorter than the whole of {name!r}, from {moments[0]} to "
            f"{moments[-1]}, so no row could be predicted from earlier ones. Use a shorter gap."
        )
    return ranks, cutoffs[ranks]


def _times(X: Any, name: Any) -> pd.Series:
    frame = to_pandas(X)
    require_columns([name], frame.columns)
    column = frame[name]
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.PeriodDtype):
        format = infer_format(column)
        if format.kind not in ("date", "number"):
            raise ValueError(f"The time column {name!r} must hold dates or numbers.")
        column = format.parse(column)
    if column.hasnans:
        raise ValueError(
            f"The time column {name!r} is missing at position {column.isna().argmax()}. "
            "Give every row a time."
        )
    return column


def _length(gap: Any, name: Any, of_dates: bool) -> Any:
    """The gap in the column's terms. pandas would take a bare number for nanoseconds."""
    number: Any = gap if isinstance(gap, Real) and not isinstance(gap, np.timedelta64) else None
    if isinstance(gap, str):
        with suppress(ValueError):
            number = float(gap)
    if not of_dates and number is not None and 0 <= number < np.inf:
        return number
    if of_dates and number == 0:
        return np.timedelta64(0, "s")
    is_length = isinstance(gap, str | datetime.timedelta | np.timedelta64)
    may_be_months = isinstance(gap, str) and re.fullmatch(r"\d+ ?m", gap.strip())
    if of_dates and number is None and is_length and not may_be_months:
        with suppress(ValueError):
            if (length := pd.Timedelta(gap)) >= pd.Timedelta(0):
                return length.to_timedelta64()
    holds, wanted = "numbers", "a number, 0 or more"
    if of_dates:
        holds, wanted = "dates", "a length of time in weeks, days or less, such as '14D' or '36h'"
    raise ValueError(f"{name!r} holds {holds}, so the time gap must be {wanted}, not {gap!r}.")
