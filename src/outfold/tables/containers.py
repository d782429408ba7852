"""Rows and columns of any container that scikit-learn takes: NumPy, sparse, pandas, polars.

Where tables are joined, rows are matched by position.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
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


def count_bytes(X: Any) -> int:
    """Roughly: each cell that is stored counts as a number."""
    return 8 * (X.nnz if sparse.issparse(X) else math.prod(getattr(X, "shape", (0,))))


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


def take_cells(X: Any, sources: np.ndarray) -> Any:
    """A dense table whose every cell is from the row of `X` that `sources` has in its place."""
    if isinstance(X, pd.DataFrame):
        columns = (each.array.take(sources[:, at]) for at, (_, each) in enumerate(X.items()))
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(X.columns, axis=1)
        frame.attrs = X.attrs
        return frame
    if is_frame(X):
        pairs = enumerate(nw.from_native(X).iter_columns())
        return nw.from_dict({each.name: each[sources[:, at]] for at, each in pairs}).to_native()
    return np.take_along_axis(np.asarray(X), sources, axis=0)


def from_dicts(X: Any) -> Any:
    """A dict of one row's cells, a dict of columns or a list of dicts as a frame. Or else `X`."""
    if isinstance(X, Mapping) and not sparse.issparse(X):  # One sparse format is a dict.
        is_one_row = not any(map(pd.api.types.is_list_like, X.values()))
        return pd.DataFrame([X] if is_one_row else dict(X))
    if not (isinstance(X, list | tuple) and len(X) and isinstance(X[0], Mapping)):
        return X
    # Only the keys that all have, so that a misspelt one is an error, as it is in a row by itself.
    return pd.DataFrame(list(X), columns=[k for k in X[0] if all(k in row for row in X)])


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


def arrow_words(X: Any) -> list[str]:
    """The columns of a polars or Arrow table that are neither plain numbers nor booleans."""
    if isinstance(X, pd.DataFrame) or not is_frame(X):
        return []
    kinds = nw.from_native(X).schema.items()
    return [n for n, k in kinds if not (k.is_integer() or k.is_float() or k == nw.Boolean)]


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


def plain_name(name: str) -> str:
    """A column name without the characters that LightGBM and XGBoost refuse."""
    return re.sub(r'[\[\]{}":,<]', "_", name)


def side_by_side(tables: Sequence[Any], names: Sequence[str]) -> Any:
    """Sparse if any table is, or else a frame with `names` if any is one, or else an array."""
    if any(map(sparse.issparse, tables)):
        return sparse.hstack([_as_sparse(table) for table in tables], format="csr")
    frames = [table for table in tables if is_frame(table)]
    if not frames:
        # Beside an array of text, NumPy would turn the numbers into text too.
        arrays = map(np.asarray, tables)
        return np.column_stack([a.astype(object) if a.dtype.kind in "US" else a for a in arrays])
    if all(type(table) is type(frames[0]) and row_labels(table) is None for table in tables):
        return _natively(tables, names)
    index = to_pandas(frames[0]).index
    parts = [to_pandas(table).set_axis(index) for table in tables]
    return pd.concat(parts, axis=1).set_axis(names, axis=1)


def one_above_another(top: Any, bottom: Any) -> Any:
    """Two tables with the same columns, as one."""
    if sparse.issparse(top):
        return sparse.vstack([top, bottom], format="csr")
    if isinstance(top, pd.DataFrame | pd.Series):
        return pd.concat([top, bottom], ignore_index=True)
    if is_frame(top):
        first = nw.from_native(top)
        second = nw.from_native(bottom).select(nw.col(n).cast(t) for n, t in first.schema.items())
        return nw.concat([first, second]).to_native()
    return np.concatenate([top, bottom]) if hasattr(top, "shape") else [*top, *bottom]


def append_columns(X: Any, values: np.ndarray, names: Sequence[str]) -> Any:
    """Put numeric columns to the right of `X`, keeping its container and dtypes."""
    if not len(names):
        return X
    # scikit-learn refuses a mix of text and other column names.
    own_names = map(str, column_names(X) or ())
    return side_by_side([X, table_like(X, values, names)], [*own_names, *names])


def in_container_of(X: Any, frame: pd.DataFrame) -> Any:
    """`frame` in the library and with the row labels of `X`, or an array if `X` is no frame."""
    if isinstance(X, pd.DataFrame):
        return frame.set_axis(X.index)
    if not is_frame(X):
        return frame.to_numpy(copy=True)
    backend = nw.get_native_namespace(X)
    columns = nw.from_native(frame.reset_index(drop=True)).to_arrow()
    return nw.from_arrow(columns, backend=backend).to_native()


def as_floats(frame: pd.DataFrame) -> np.ndarray:
    """A new array with NaN for missing values, or an error that names a column without numbers."""
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=float, na_value=np.nan, copy=True)
    return np.column_stack([_column_as_floats(column) for _, column in frame.items()])


def _column_as_floats(column: pd.Series) -> np.ndarray:
    cells = column.astype(object)
    try:
        return cells.where(cells.notna(), np.nan).to_numpy().astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {column.name!r} does not hold numbers ({error}). Encode it first, with "
            "NumericalEncoder or CountVectorizerWrapper (turn dates into numbers yourself), "
            "or leave it out of `columns_to_use`."
        ) from None


def _as_sparse(table: Any) -> Any:
    return sparse.csr_matrix(table if sparse.issparse(table) else as_floats(to_pandas(table)))


def _natively(tables: Sequence[Any], names: Sequence[str]) -> Any:
    """A trip through pandas would change the dtypes of a polars frame."""
    columns = [column for table in tables for column in nw.from_native(table).iter_columns()]
    return nw.from_dict(dict(zip(names, columns, strict=True))).to_native()
