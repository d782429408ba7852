"""Rows and columns of any container that scikit-learn takes: NumPy, sparse, pandas, polars."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

Rows = NDArray[np.intp]


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return False
    return isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)


def sliceable(X: Any) -> Any:
    """Return `X` itself if its rows can be taken, or else the nearest container that allows it."""
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if type(X).__name__ == "LazyFrame":
        raise TypeError("X is a lazy frame. Call `.collect()` on it first.")
    return X if hasattr(X, "__getitem__") else np.asarray(X)


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Rows) -> Any:
    """Copy rows by position into a container of the same type. `None` stays `None`."""
    if X is None:
        return None
    if isinstance(X, pd.DataFrame | pd.Series):
        # Taking every row gives a view, whose arrays an estimator could write into.
        return X.take(rows).copy() if len(rows) == len(X) else X.take(rows)
    if is_frame(X) or nw.dependencies.is_into_series(X):
        return nw.from_native(X, allow_series=True)[rows].to_native()
    if hasattr(X, "shape"):
        return X[rows]
    return [X[row] for row in rows]


def copy_rows(X: Any) -> Any:
    """A copy to hand to an estimator, which may write into its input."""
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    if hasattr(X, "copy") and hasattr(X, "shape"):
        return X.copy()
    if is_frame(X):
        return nw.from_native(X).clone().to_native()
    return take_rows(X, np.arange(count_rows(X)))


def take_columns(X: Any, columns: Rows) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.take(columns, axis=1)
    if is_frame(X):
        return nw.from_native(X)[:, columns.tolist()].to_native()
    return (X if hasattr(X, "shape") else np.asarray(X))[:, columns]


def column_names(X: Any) -> list[Any] | None:
    if isinstance(X, pd.DataFrame):
        return X.columns.tolist()
    return nw.from_native(X).columns if is_frame(X) else None


def to_pandas(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if is_frame(X):
        return nw.from_native(X).to_pandas()
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X)


def row_labels(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else None


def table_like(X: Any, values: np.ndarray, names: Sequence[str]) -> Any:
    """Wrap `values` in a frame of `X`'s library, or leave them an array if `X` is no frame."""
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(values, columns=names, index=X.index)
    if is_frame(X):
        backend = nw.get_native_namespace(X)
        values = np.ascontiguousarray(values)  # Or polars may take a square array by columns.
        return nw.from_numpy(values, schema=list(names), backend=backend).to_native()
    return values


def unique_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Number the repeats: `a, a` becomes `a, a_2`."""
    wanted, used, unique = list(names), set(taken), []
    for name in wanted:
        candidate, number = name, 1
        while candidate in used or (number > 1 and candidate in wanted):
            number += 1
            candidate = f"{name}_{number}"
        used.add(candidate)
        unique.append(candidate)
    return unique
