"""`PassThrough`: the features themselves, as a node of a graph."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from outfold.tables.containers import sliceable, take_columns
from outfold.tables.schema import Schema
from outfold.transformers.base import KnowsColumns
from outfold.transformers.selection import select


class PassThrough(KnowsColumns, TransformerMixin, BaseEstimator):
    """Returns its input, container and names included.

    Args:
        columns_to_use: "all", names, positions, or a kind: "CAT", "NUM" or "TEXT".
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
