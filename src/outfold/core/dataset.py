"""A checked training table: its target, and the weights, groups and times of its rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from outfold.core.tasks import Classification, Multilabel, Regression, Task
from outfold.core.time_order import time_order
from outfold.tables.containers import Rows, count_rows, row_labels, sliceable, take_rows, to_pandas
from outfold.tables.copies import find_copies, joined
from outfold.tables.limits import check_classes, check_columns, check_rows

# Fractions such as half stars are classes only if they are few, and repeat.
_MAX_FRACTIONAL_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Dataset:
    """`y` is the target as members get it; `target` is the user's, as an array.

    `times` ranks the rows in time, where splits must only look forward. Under a time gap,
    `cutoffs` has for each row the latest of those ranks that may be trained on to predict it.
    `units` gives one number to the copies of a row and, with groups, to the groups that they join.
    """

    X: Any
    y: Any
    target: np.ndarray
    task: Task
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    X_test: Any = None
    cutoffs: np.ndarray | None = None
    units: np.ndarray | None = None

    @classmethod
    def checked(
        cls,
        X: Any,
        y: Any,
        role: str,
        sample_weight: Any = None,
        groups: Any = None,
        target_transform: str | None = None,
        time_column: Any = None,
        time_gap: Any = None,
    ) -> Self:
        """Build a dataset from a user's arguments, or say what is wrong with them."""
        X = sliceable(X)
        _check_sizes(X, y=y, sample_weight=sample_weight, groups=groups)
        task, target = read_target(y, role, target_transform)
        if isinstance(task, Regression) and task.log_offset is not None:
            y = _target_like(y, task.encode(target).reshape(target.shape))
        elif len(getattr(y, "shape", ())) != target.ndim or hasattr(y, "toarray"):
            y = target
        elif isinstance(y, pd.Series) and y.dtype == object and target.dtype != object:
            y = _target_like(y, target)  # As `dropna` leaves booleans. No member would take them.
        times, cutoffs = time_order(X, time_column, time_gap)
        weights, groups = checked_weights(sample_weight, len(target)), _checked_groups(groups)
        return cls(X, y, target, task, weights, groups, times, cutoffs=cutoffs)

    def with_copies(self, X: Any = None, loosely: bool = False) -> Self:
        """Look for copies in `X`, by default its own. Splits by time part none."""
        if self.times is not None:
            return self
        classes = not isinstance(self.task, Regression)
        return self.with_units(
            find_copies(self.X if X is None else X, self.target, classes, loosely)
        )

    def with_units(self, units: np.ndarray | None) -> Self:
        if units is not None and self.groups is not None:
            groups = pd.factorize(self.groups)[0]
            _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
            merged = joined(np.array([groups, groups[firsts][units]]), groups.max() + 1)
            # Copies that tie most groups together would leave nothing to split.
            units = merged[groups] if np.bincount(merged).max() <= len(merged) / 10 else None
        return replace(self, units=units)

    @property
    def together(self) -> np.ndarray | None:
        """A label for each row, shared by those that no split may part."""
        return self.groups if self.units is None else self.units

    def like(self, X: Any, y: Any) -> "Dataset":
        """Further rows for the same task."""
        _check_sizes(X, y=y)
        target = np.asarray(y).ravel()
        with np.errstate(all="ignore"):
            encoded = self.task.encode(target)
        if not np.isfinite(encoded).all():
            raise ValueError(
                "The target of these rows has values that are missing, or have no log."
            )
        regression = isinstance(self.task, Regression)
        return Dataset(X, encoded[:, 0] if regression else target, target, self.task)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def row_weights(self) -> np.ndarray:
        """The weights, or ones where there are none or these few rows all have zero."""
        return (
            self.weights if self.weights is not None and self.weights.any() else np.ones(len(self))
        )

    def take(self, rows: Rows) -> Self:
        parts = ("X", "y", "target", "weights", "groups", "times", "cutoffs", "units")
        return replace(self, **{part: take_rows(getattr(self, part), rows) for part in parts})


def _check_sizes(X: Any, **companions: Any) -> None:
    n_rows, shape = count_rows(X), getattr(X, "shape", ())
    if n_rows == 0:
        raise ValueError("The table is empty: it has no rows to learn from.")
    if 0 in shape:
        raise ValueError(
            f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required. "
            "Give it a column besides the target."
        )
    check_rows(n_rows)
    if len(shape) == 2 and not sparse.issparse(X):  # Counts of words rightly have millions.
        check_columns(X.shape[1])
    for name, values in companions.items():
        if values is None:
            continue
        if np.isscalar(values):
            raise ValueError(f"{name} must hold a value for each row, not {values!r}.")
        if (length := count_rows(sliceable(values))) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows but {name} has {length}. They must match, row for row."
            )
    check_aligned(X, **companions)


def check_aligned(X: Any, **companions: Any) -> None:
    """Rows are paired by position, which cannot be meant if their labels come in another order."""
    own = row_labels(X)
    for name, values in companions.items():
        theirs = row_labels(values)
        if own is None or theirs is None or len(own) != len(theirs) or own.equals(theirs):
            continue
        if own.isin(theirs).all() and theirs.isin(own).all():
            raise ValueError(
                f"The index of {name} has the same labels as that of X, in another order. To pair "
                f"rows by label, pass {name}.loc[X.index]; by position, {name}.to_numpy()."
            )


def _target_like(y: Any, values: np.ndarray) -> Any:
    if isinstance(y, pd.Series):
        return pd.Series(values, index=row_labels(y), name=y.name)
    return values


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (n_rows,) or not (weights.min() >= 0 and weights.sum() < np.inf):
        raise ValueError(
            f"sample_weight must be a finite, non-negative number for each of the {n_rows} rows."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero, so no row counts. Check sample_weight.")
    return weights


def _checked_groups(groups: Any) -> np.ndarray | None:
    if groups is None:
        return None
    values = np.asarray(groups)
    if values.ndim != 1:
        raise ValueError("groups must be one label for each row.")
    if pd.isna(values).any():
        raise ValueError(
            f"groups is missing at position {pd.isna(values).argmax()}. Give every row a group."
        )
    return values


def target_columns(y: Any) -> dict[Any, Any]:
    """The columns of a target that has several, by name or position. Or else `{None: y}`."""
    table = y if y is None or hasattr(y, "shape") else np.array(y, dtype=object)
    if len(getattr(table, "shape", ())) != 2 or table.shape[1] < 2:
        return {None: y}
    frame = to_pandas(table).infer_objects()
    if frame.columns.has_duplicates:
        raise ValueError("y has two columns of the same name. Rename or drop one.")
    return dict(frame.items())


def columns_for(targets: list[Any], y: Any) -> dict[Any, Any]:
    """The test values of each of these targets: by name if `y` has those, or else by position."""
    columns = target_columns(y)
    if set(targets) <= columns.keys():
        return {name: columns[name] for name in targets}
    if len(columns) != len(targets) or set(targets) & columns.keys():
        raise ValueError(f"The test target must have a column for each of {targets}.")
    return dict(zip(targets, columns.values(), strict=True))


def read_target(y: Any, role: str, transform: str | None = None) -> tuple[Task, np.ndarray]:
    """Check a target, and return its task and its values as an array."""
    if y is None:
        raise ValueError("Stacking requires y to be passed, but the target y is None.")
    values = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if values.ndim != 2 or values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    _refuse_missing(values, "The target y")
    if values.dtype == object and values.ndim == 1 and hasattr(y, "infer_objects"):
        values = np.asarray(pd.Series(values, dtype=object).infer_objects())
    if len(values) == 1:
        raise ValueError("The table has 1 sample. Stacking needs rows to train on and to predict.")
    if (values == values[0]).all():
        raise ValueError(
            f"The target is {values[:1].tolist()[0]!r} in every row: with one class or value "
            "there is nothing to learn. Check that it is the right column."
        )
    if role == "regressor":
        return _regression(values, transform)
    return _classification(values, getattr(y, "dtype", None)), values


def read_test_target(y: Any, n_rows: int, task: Task) -> np.ndarray:
    values = y.toarray() if hasattr(y, "toarray") else np.asarray(sliceable(y))
    if not n_rows:
        raise ValueError("The test table is empty. Give it rows.")
    if values.shape[:1] != (n_rows,):
        length = len(values) if values.ndim else "a single value"
        raise ValueError(f"The test table has {n_rows} rows but its target has {length}.")
    values = values.reshape(n_rows, -1)
    width = 1 if isinstance(task, Classification) else task.width
    if values.shape[1] != width:
        raise ValueError(
            f"The test target has {values.shape[1]} columns, but the model predicts {width}."
        )
    if isinstance(task, Regression):
        try:
            values = np.where(pd.isna(values), np.nan, values).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The test target must hold numbers for a regressor: {error}"
            ) from None
    _refuse_missing(values, "The test target")
    if isinstance(task, Classification):
        return task.classes[task.codes(values)]
    return values[:, 0] if width == 1 else values


def _refuse_missing(values: np.ndarray, title: str) -> None:
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    rows = np.flatnonzero(missing.reshape(len(values), -1).any(axis=1))
    if len(rows):
        raise ValueError(
            f"{title} is missing (NaN) or infinite in {len(rows)} of {len(values)} rows, "
            f"first at position {rows[0]}. Fill those rows in or leave them out."
        )


def _regression(values: np.ndarray, transform: str | None) -> tuple[Task, np.ndarray]:
    if values.dtype.kind in "mMc":
        raise ValueError(f"Regression needs a real number as its target, not {values.dtype}.")
    try:
        values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Regression needs a numeric target ({error}). For labels, use a classifier."
        ) from None
    if transform not in (None, "log"):
        raise ValueError(f"target_transform must be None or 'log', not {transform!r}.")
    if transform and values.min() < 0:
        raise ValueError(
            f"The target goes down to {values.min():g}, and a negative number has no log. "
            "Fit without the log transform."
        )
    offset = float(values.min() == 0) if transform else None
    return Regression(1 if values.ndim == 1 else values.shape[1], offset), values


def _classification(values: np.ndarray, dtype: Any) -> Task:
    if values.ndim == 2:
        if not np.isin(values, (0, 1)).all():
            raise ValueError(
                "A classification target with several columns must hold only 0 and 1. "
                "Fit one model for each column instead."
            )
        return Multilabel(values.shape[1], values.dtype.str)
    try:
        classes = np.sort(pd.unique(values)).astype(values.dtype)
    except TypeError:
        raise ValueError("The target mixes text and numbers. Convert it to one type.") from None
    task = Classification(classes, _given_ranks(classes, dtype))
    repeats = len(classes) <= min(_MAX_FRACTIONAL_CLASSES, len(values) / 2)
    is_known = isinstance(classes[0], pd.Interval) or (classes.dtype.kind == "f" and repeats)
    if task.needs_codes and not is_known:
        raise ValueError(
            f"Unknown label type: {'continuous' if classes.dtype.kind == 'f' else 'unknown'}. "
            "Classes must be text, booleans, intervals or a few distinct numbers; for a "
            "continuous target, use a regressor."
        )
    check_classes(len(classes), len(values))
    return task


def _given_ranks(classes: np.ndarray, dtype: Any) -> np.ndarray | None:
    """From an ordered categorical of pandas, or an Enum of polars."""
    if not getattr(dtype, "ordered", type(dtype).__name__ == "Enum"):
        return None
    order = list(dtype.categories)
    return np.argsort(np.argsort([order.index(label) for label in classes.tolist()]))
