"""Which columns `columns_to_use` means."""

import re
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.tables.containers import Rows, column_names, to_pandas
from outfold.tables.schema import require_columns

KINDS = ("CAT", "NUM", "TEXT")

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_MOMENTS = ("datetime", "datetime64", "date", "timedelta", "timedelta64", "time", "period")


def lists_columns(wanted: Any) -> bool:
    """Whether `wanted` gives names or positions, as opposed to "all" or a kind."""
    return not (isinstance(wanted, str) and wanted in ("all", *KINDS))


def select(X: Any, wanted: Any, regex_match: bool = False) -> Rows:
    """The positions of the wanted columns. Names and positions keep the order given."""
    width = X.shape[1]
    if not lists_columns(wanted):
        return np.arange(width) if wanted == "all" else np.flatnonzero(_kinds(X) == wanted)
    items = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    if all(isinstance(item, Integral) and not isinstance(item, bool) for item in items):
        if outside := [item for item in items if not -width <= item < width]:
            raise ValueError(
                f"columns_to_use has position {outside[0]}, but X has only {width} columns."
            )
        return pd.unique(np.arange(width)[items])
    if not all(isinstance(item, str) for item in items):
        raise TypeError(
            f"columns_to_use must be 'all', one of {KINDS}, names or positions, not {wanted!r}."
        )
    names = column_names(X)
    if names is None:
        raise ValueError(
            f"columns_to_use names {items}, but X has no column names. "
            "Give positions, or pass a frame."
        )
    if regex_match:
        items = [name for pattern in items for name in _matching(pattern, names)]
    require_columns(items, names)
    return pd.unique(pd.Index(names).get_indexer(items))


def kind_of(column: pd.Series) -> str:
    """One of `KINDS`, or "DATE"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "CAT"
    content = pd.api.types.infer_dtype(column)
    if content in _NUMBERS:
        return "NUM"
    if content in _MOMENTS:
        return "DATE"
    return "TEXT" if content == "string" and _is_prose(column.dropna()) else "CAT"


def distinct_texts(column: pd.Series, missing: str) -> tuple[np.ndarray, Rows]:
    """The distinct cells as text, with `missing` last, and each row's position among them."""
    positions, cells = pd.factorize(column)
    # A gap elsewhere in the batch turns 1 into 1.0, and it must stay the same level.
    texts = [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in cells]
    return np.array([*texts, missing], dtype=object), positions


def _kinds(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return np.full(X.shape[1], "NUM")
    return np.array([kind_of(column) for _, column in to_pandas(X).items()])


def _is_prose(cells: pd.Series) -> bool:
    """Whole sentences, or phrases that seldom repeat."""
    distinct = cells.unique()
    if not len(distinct):
        return False
    words = np.mean([len(cell.split()) for cell in distinct[:1000]])
    return bool(words >= 6 or (words >= 2 and len(distinct) > max(20, len(cells) / 2)))


def _matching(pattern: str, names: list[Any]) -> list[Any]:
    if matches := [name for name in names if re.search(pattern, str(name))]:
        return matches
    raise ValueError(f"No column matches the pattern {pattern!r} in columns_to_use.")
