"""From a user's target to its task, or to an error that says what is wrong with it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from outfold.tables.containers import sliceable
from outfold.tables.limits import check_classes
from outfold.tasks import Classification, Multilabel, Regression, Task


def read_target(y: Any, role: str, transform: str | None = None) -> tuple[Task, np.ndarray]:
    """Check a target, and return its task and its values as an array."""
    if y is None:
        raise ValueError("Stacking requires y to be passed, but the target y is None.")
    values = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if values.ndim != 2 or values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    _refuse_gaps(values, "The target y")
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
    return _classification(values), values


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
    _refuse_gaps(values, "The test target")
    if isinstance(task, Classification):
        return task.classes[task.codes(values)]
    return values[:, 0] if width == 1 else values


def _refuse_gaps(values: np.ndarray, title: str) -> None:
    gaps = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    rows = np.flatnonzero(gaps.reshape(len(values), -1).any(axis=1))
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


def _classification(values: np.ndarray) -> Task:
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
    # Repeated, or scikit-learn would warn that every label is unique.
    kind = type_of_target(classes.repeat(3))
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. Classes must be text, booleans or whole numbers; "
            "for a continuous target, use a regressor."
        )
    check_classes(len(classes), len(values))
    return Classification(classes)
