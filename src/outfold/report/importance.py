"""Permutation importance on test rows, within a time limit."""

import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from outfold.core.dataset import Dataset
from outfold.report.model import ReportedModel, ScoredRows, measured
from outfold.tables.containers import Rows, is_frame, take_rows, to_pandas

SECONDS = 10.0
_MAX_SHOWN = 15
_MAX_ROWS, _MIN_ROWS = 2000, 200
_MAX_REPEATS = 5
# Columns beyond this many are first shuffled in groups, and only groups that matter are split.
_MAX_GROUPS = 64
_SPLIT_INTO = 4


@dataclass(frozen=True)
class ColumnImportance:
    """How much worse the score is when a column is shuffled."""

    name: str
    value: float
    se: float

    @property
    def is_clear(self) -> bool:
        # Among many columns, some pass two standard errors by chance.
        return self.value > 3 * self.se


@dataclass(frozen=True)
class Importance:
    """`n_measured` counts the columns that were shuffled alone, of `n_columns` that vary."""

    columns: list[ColumnImportance]
    n_rows: int
    n_measured: int
    n_columns: int
    out_of_time: bool


def permutation_importance(reported: ReportedModel, test: ScoredRows) -> Importance | None:
    """None if the input has no columns, or the rows allow no score."""
    if reported.schema.width is None:
        return None
    deadline, names = time.perf_counter() + SECONDS, reported.schema.feature_names()
    data = test.data
    if isinstance(data.X, list | tuple):
        data = replace(data, X=np.array(data.X, dtype=object))
    rng = np.random.default_rng(0)
    rows = np.resize(rng.permutation(len(data)), min(_MAX_ROWS, len(data) * _MAX_REPEATS))
    columns = _columns_in_use(reported, take_rows(data.X, rows))
    rows = _affordable(reported, data, rows, len(columns))
    # The repeats of a row are one group, so that they do not shrink the standard error.
    sample = replace(data.take(rows), groups=rows)
    before = measured(reported.metric, sample, test.stack.take(rows))
    if before is None or not len(columns):
        return None

    order = rng.permutation(len(rows))
    waiting = deque(np.array_split(columns, min(len(columns), _MAX_GROUPS)))
    found: list[ColumnImportance] = []
    groups: list[tuple[float, Rows]] = []
    while waiting:
        group = waiting.popleft()
        mixed = replace(sample, X=shuffled(sample.X, group, order))
        if after := measured(reported.metric, mixed, reported.predict(mixed.X)):
            lost = before - after
            if len(group) == 1:
                found.append(ColumnImportance(names[group[0]], lost.score, lost.se))
            else:
                groups.append((lost.score, group))
        found.sort(key=lambda each: -each.value)
        if not waiting:
            waiting.extend(_parts_worth_measuring(groups, found))
        if time.perf_counter() > deadline:
            break
    return Importance(found[:_MAX_SHOWN], len(set(rows)), len(found), len(columns), bool(waiting))


def shuffled(X: Any, columns: Rows, order: Rows) -> Any:
    """A copy of `X`, of the same type, in which these columns have their rows in `order`."""
    if sparse.issparse(X):
        chosen = np.isin(np.arange(X.shape[1]), columns)
        kept, moved = (sparse.diags_array(mask, dtype=X.dtype) for mask in (~chosen, chosen))
        return type(X)(X @ kept + X[order] @ moved)
    if is_frame(X) and not isinstance(X, pd.DataFrame):
        frame = nw.from_native(X)
        return frame.with_columns(frame[frame.columns[k]][order] for k in columns).to_native()
    copy = X.copy()
    if isinstance(X, pd.DataFrame):
        for column in columns:
            copy.isetitem(column, X.iloc[order, column].set_axis(X.index))
    else:
        copy[:, columns] = X[:, columns][order]
    return copy


def _parts_worth_measuring(
    groups: list[tuple[float, Rows]], found: list[ColumnImportance]
) -> list[Rows]:
    """Take the group that matters most apart, if one of its columns could be among those shown."""
    groups.sort(key=lambda each: each[0])
    to_beat = found[_MAX_SHOWN - 1].value if len(found) >= _MAX_SHOWN else -np.inf
    if not groups or groups[-1][0] <= to_beat:
        return []
    _, group = groups.pop()
    return np.array_split(group, min(len(group), _SPLIT_INTO))


def _columns_in_use(reported: ReportedModel, X: Any) -> Rows:
    """Shuffling changes nothing in a column that is constant, or that no member reads."""
    if sparse.issparse(X):
        return np.unique(X.nonzero()[1])
    if not is_frame(X) and X.ndim > 2:
        return np.arange(X.shape[1])
    stack, frame = reported.stack, to_pandas(X)
    # A user's own member gets every column.
    left_out = reported.result.profile.left_out if stack and not stack.has_users_members else {}
    unread = left_out.keys() - (stack.given_columns if stack else ())
    return np.flatnonzero([name not in unread and _varies(each) for name, each in frame.items()])


def _varies(column: pd.Series) -> bool:
    try:
        return bool(column.nunique(dropna=False) > 1)
    except TypeError:  # Its cells are lists, or the like.
        return True


def _affordable(reported: ReportedModel, data: Dataset, rows: Rows, n_columns: int) -> Rows:
    """Fewer rows, if a slow model would not get through the columns on all of them."""
    if len(rows) <= _MIN_ROWS:
        return rows
    n_rows, allowed = _MIN_ROWS, 0.7 * SECONDS / np.clip(n_columns, 1, 3 * _MAX_GROUPS)
    while n_rows < len(rows):
        started = time.perf_counter()
        reported.predict(take_rows(data.X, rows[:n_rows]))
        if 2 * (time.perf_counter() - started) > allowed:
            break
        n_rows *= 2
    return rows[:n_rows]
