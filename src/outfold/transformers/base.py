"""Choosing columns: `PassThrough`, and the base of the transformers that convert them."""

import re
from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array

from outfold.tables.containers import (
    Rows,
    column_names,
    in_container_of,
    is_frame,
    side_by_side,
    sliceable,
    take_columns,
    to_pandas,
    unique_names,
)
from outfold.tables.kinds import kind_as_stored
from outfold.tables.schema import Schema, SchemaMixin, require_columns

_KINDS = {"CAT": "category", "NUM": "number", "TEXT": "text"}


class PassThrough(SchemaMixin, TransformerMixin, BaseEstimator):
    """Returns its input, container and names included.

    Args:
        columns_to_use: "all", names, positions, or a kind: "CAT", "NUM" or "TEXT".

    Examples:
        >>> import pandas as pd
        >>> from outfold import PassThrough
        >>> PassThrough("NUM").fit_transform(pd.DataFrame({"town": ["Ayr"], "rooms": [3]}))
           rooms
        0      3
    """

    def __init__(self, columns_to_use: Any = "all") -> None:
        self.columns_to_use = columns_to_use

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns. `y` is ignored."""
        X = sliceable(X)
        schema, used = Schema.of(X), None
        if not (isinstance(self.columns_to_use, str) and self.columns_to_use == "all"):
            if schema.width is None:
                raise ValueError("columns_to_use needs X to be a table with columns.")
            used = select(_with_shape(X), self.columns_to_use)
            if not len(used):
                raise ValueError(f"columns_to_use={self.columns_to_use!r} matches no column of X.")
        self.schema_, self._used = schema, used
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns."""
        X = self._conform(X)
        return X if self._used is None else take_columns(_with_shape(X), self._used)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the chosen columns."""
        names = np.array(self._input_names(input_features), dtype=object)
        return names if self._used is None else names[self._used]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.no_validation = True
        return tags


def _with_shape(X: Any) -> Any:
    return X if hasattr(X, "shape") else np.array(X, dtype=object)


class ColumnWise(SchemaMixin, TransformerMixin, BaseEstimator, ABC):
    """Subclasses see only the chosen columns, as a pandas frame or a sparse matrix."""

    columns_to_use: Any
    regex_match: bool
    drop_used_columns: bool
    drop_unused_columns: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the chosen columns. `y` is ignored."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from the chosen columns and convert them, in one pass."""
        X = self._as_table(X)
        self.__dict__.pop("schema_", None)  # A fit that fails must not leave half of a model.
        schema, table = Schema.of(X), _workable(X)
        self._used = select(table, self.columns_to_use, self.regex_match)
        kept = np.full(table.shape[1], not self._drops_unused())
        kept[self._used] = not self.drop_used_columns
        self._kept = np.flatnonzero(kept)
        if not len(self._used) and not len(self._kept):
            raise ValueError(
                f"columns_to_use={self.columns_to_use!r} matches no column of X, so "
                f"{type(self).__name__} has nothing to return. Name the columns that it should use."
            )
        made = self._learn(take_columns(table, self._used)) if len(self._used) else []
        self.schema_ = schema
        self._names = self.get_feature_names_out().tolist()
        return self._assemble(X, table, made)

    def transform(self, X: Any) -> Any:
        """The columns that are kept, then the new ones."""
        X = self._conform(self._as_table(X))
        table = _workable(X)
        made = self._convert(take_columns(table, self._used)) if len(self._used) else []
        return self._assemble(X, table, made)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        names = np.array(self._input_names(input_features), dtype=object)
        made = self._new_names(names[self._used].tolist()) if len(self._used) else []
        return np.array(unique_names([*names[self._kept], *made]), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _learn(self, columns: Any) -> list[Any]:
        """Fit, and return what `_convert` would."""

    @abstractmethod
    def _convert(self, columns: Any) -> list[Any]:
        """The new columns, as tables to put side by side."""

    @abstractmethod
    def _new_names(self, names: list[str]) -> list[str]: ...

    def _drops_unused(self) -> bool:
        return bool(self.drop_unused_columns)

    def _as_table(self, X: Any) -> Any:
        if is_frame(X):
            return X
        # As objects, or NumPy would turn the numbers of a mixed list into text.
        dtype = object if isinstance(X, list | tuple) else None
        return check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)

    def _assemble(self, X: Any, table: Any, made: list[Any]) -> Any:
        kept = [take_columns(table, self._kept)] if len(self._kept) else []
        joined = side_by_side([*kept, *made], self._names)
        if sparse.issparse(joined):
            return joined
        return in_container_of(X, pd.DataFrame(joined, columns=self._names))


def _workable(X: Any) -> Any:
    if sparse.issparse(X):
        return X
    return to_pandas(X) if is_frame(X) else pd.DataFrame(X).infer_objects()


def lists_columns(wanted: Any) -> bool:
    """Whether `wanted` gives names or positions, as opposed to "all" or a kind."""
    return not (isinstance(wanted, str) and wanted in ("all", *_KINDS))


def select(X: Any, wanted: Any, regex_match: bool = False) -> Rows:
    """The positions of the wanted columns. Names and positions keep the order given."""
    width = X.shape[1]
    if not lists_columns(wanted):
        return np.arange(width) if wanted == "all" else np.flatnonzero(_kinds(X) == _KINDS[wanted])
    items = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    if all(isinstance(item, Integral) and not isinstance(item, bool) for item in items):
        if outside := [item for item in items if not -width <= item < width]:
            raise ValueError(
                f"columns_to_use has position {outside[0]}, but X has only {width} columns."
            )
        return pd.unique(np.arange(width)[items])
    if not all(isinstance(item, str) for item in items):
        raise TypeError(
            f"columns_to_use must be 'all', one of {tuple(_KINDS)}, names or positions, "
            f"not {wanted!r}."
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


def distinct_texts(column: pd.Series, missing: str) -> tuple[np.ndarray, Rows]:
    """The distinct cells as text, with `missing` last, and each row's position among them."""
    positions, cells = pd.factorize(column)
    # A missing value in the batch turns 1 into 1.0, and it must stay the same level.
    texts = [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in cells]
    return np.array([*texts, missing], dtype=object), positions


def _kinds(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return np.full(X.shape[1], "number")
    return np.array([kind_as_stored(column) for _, column in to_pandas(X).items()])


def _matching(pattern: str, names: list[Any]) -> list[Any]:
    if matches := [name for name in names if re.search(pattern, str(name))]:
        return matches
    raise ValueError(f"No column matches the pattern {pattern!r} in columns_to_use.")
