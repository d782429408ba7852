"""Permutation importance: how much worse the score is when a column is shuffled."""

import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from outfold.core.dataset import (
    Dataset,
    check_aligned,
    checked_weights,
    columns_for,
    read_test_target,
)
from outfold.guest import as_guest, caught_warnings
from outfold.inspection.model import InspectedModel, measured
from outfold.stacking.base import parts_of
from outfold.tables.containers import Rows, count_rows, is_frame, take_rows, to_pandas

MAX_ROWS, _MIN_ROWS = 2000, 200
_MAX_REPEATS = 5
# Against the clock, more columns than this are first shuffled in groups, and only groups that
# matter are split.
_MAX_GROUPS = 64
_SPLIT_INTO = 4


@as_guest
def importances(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, max_rows: int = MAX_ROWS
) -> pd.DataFrame:
    """How much worse the model's metric is when the values of one column are shuffled.

    Args:
        model: A fitted model of Outfold's.
        X, y: Rows that it was not trained on. A small table is shuffled up to five times.
        sample_weight: A weight for each row.
        max_rows: The most rows to predict for each column.

    Returns:
        A row for each of your columns, the most important first, with its `importance` and the
        standard error of that, `se`. With several targets, each has its own rows.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor, importances
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = AutoStackRegressor(None, learners=["linear"]).fit(X[:300], y[:300])
        >>> sorted(importances(model, X[300:], y[300:]).index[:2])
        ['bmi', 's5']
    """
    if not (isinstance(max_rows, int) and max_rows > 1):
        raise ValueError(f"max_rows must be a whole number above 1, not {max_rows!r}.")
    if len(parts := parts_of(model)) > 1:
        frames = {
            name: importances(parts[name], X, column, sample_weight, max_rows=max_rows)
            for name, column in columns_for(list(parts), y).items()
        }
        return pd.concat(frames, names=["target"])
    inspected = InspectedModel.of(model)
    check_aligned(X, y=y, sample_weight=sample_weight)
    X = model._conform(X)
    target = read_test_target(y, count_rows(X), inspected.task)
    data = Dataset(X, target, target, inspected.task, checked_weights(sample_weight, len(target)))
    if not (found := permutation_importance(inspected, data, max_rows)):
        raise ValueError(
            f"Importances need a table whose columns vary, and rows on which "
            f"{inspected.metric.label} can be computed."
        )
    names = inspected.schema.names or inspected.schema.feature_names()
    frame = found.harms.reindex(range(len(names)), fill_value=0.0)
    frame = frame.set_axis(pd.Index(names, name="column", tupleize_cols=False))
    frame.attrs["metric"] = inspected.metric.label
    return frame.sort_values("importance", ascending=False, kind="stable")


@dataclass(frozen=True, eq=False)
class Importance:
    """`harms` has the columns that were shuffled alone, by position, of `n_columns` that vary."""

    harms: pd.DataFrame
    n_rows: int
    n_columns: int
    out_of_time: bool


def permutation_importance(
    model: InspectedModel,
    data: Dataset,
    max_rows: int = MAX_ROWS,
    seconds: float = np.inf,
    n_wanted: int = 1,
) -> Importance | None:
    """Within some `seconds`, it seeks the `n_wanted` that matter most.

    None if the input has no columns, or the rows allow no score.
    """
    if model.schema.width is None:
        return None
    deadline, rng = time.perf_counter() + seconds, np.random.default_rng(0)
    if isinstance(data.X, list | tuple):
        data = replace(data, X=np.array(data.X, dtype=object))
    rows = np.resize(rng.permutation(len(data)), min(max_rows, len(data) * _MAX_REPEATS))
    columns = _columns_in_use(model, take_rows(data.X, rows))
    rows = _affordable(model, data, rows, len(columns), seconds)
    # The repeats of a row are one group, so that they do not shrink the standard error.
    sample = replace(data.take(rows), groups=rows)
    before = measured(model.metric, sample, model.predict(sample.X))
    if before is None or not len(columns):
        return None

    order = rng.permutation(len(rows))
    n_groups = min(len(columns), _MAX_GROUPS) if seconds < np.inf else len(columns)
    waiting = deque(np.array_split(columns, n_groups))
    found, groups = dict[int, tuple[float, float]](), list[tuple[float, Rows]]()
    while waiting:
        group = waiting.popleft()
        mixed = replace(sample, X=shuffled(sample.X, group, order))
        with caught_warnings():  # The rows as they are have given any.
            after = measured(model.metric, mixed, model.predict(mixed.X))
        lost = before - after if after else None
        if len(group) == 1:
            found[int(group[0])] = (lost.score, lost.se) if lost else (np.nan, np.nan)
        elif lost:
            groups.append((lost.score, group))
        if not waiting:
            waiting.extend(_parts_worth_measuring(groups, found, n_wanted))
        if time.perf_counter() > deadline:
            break
    harms = pd.DataFrame(found.values(), list(found), ["importance", "se"], float)
    harms = harms.sort_values("importance", ascending=False, kind="stable")
    return Importance(harms, len(set(rows)), len(columns), bool(waiting))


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
    groups: list[tuple[float, Rows]], found: dict[int, tuple[float, float]], n_wanted: int
) -> list[Rows]:
    """Take the group that matters most apart, if one of its columns could be among those wanted."""
    groups.sort(key=lambda each: each[0])
    harms = sorted((harm for harm, _ in found.values()), reverse=True)
    if not groups or (len(harms) >= n_wanted and groups[-1][0] <= harms[n_wanted - 1]):
        return []
    _, group = groups.pop()
    return np.array_split(group, min(len(group), _SPLIT_INTO))


def _columns_in_use(model: InspectedModel, X: Any) -> Rows:
    """Shuffling changes nothing in a column that is constant, or that no member reads."""
    if sparse.issparse(X):
        return np.unique(X.nonzero()[1])
    if not is_frame(X) and X.ndim > 2:
        return np.arange(X.shape[1])
    frame = to_pandas(X)
    return np.array([at for at in model.columns_read() if _varies(frame.iloc[:, at])], dtype=int)


def _varies(column: pd.Series) -> bool:
    try:
        return bool(column.nunique(dropna=False) > 1)
    except TypeError:  # Its cells are lists, or the like.
        return True


def _affordable(
    model: InspectedModel, data: Dataset, rows: Rows, n_columns: int, seconds: float
) -> Rows:
    """Fewer rows, if a slow model would not get through the columns on all of them."""
    if len(rows) <= _MIN_ROWS or seconds == np.inf:
        return rows
    n_rows, allowed = _MIN_ROWS, 0.7 * seconds / np.clip(n_columns, 1, 3 * _MAX_GROUPS)
    while n_rows < len(rows):
        started = time.perf_counter()
        model.predict(take_rows(data.X, rows[:n_rows]))
        if 2 * (time.perf_counter() - started) > allowed:
            break
        n_rows *= 2
    return rows[:n_rows]
