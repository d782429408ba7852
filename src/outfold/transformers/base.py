"""What the column-wise transformers share: choosing columns, and keeping or dropping the rest."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array

from outfold.tables.containers import is_frame, take_columns, to_pandas, unique_names
from outfold.tables.joining import in_container_of, side_by_side
from outfold.tables.knows_columns import KnowsColumns
from outfold.tables.schema import Schema
from outfold.transformers.selection import select


class ColumnWise(KnowsColumns, TransformerMixin, BaseEstimator, ABC):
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
