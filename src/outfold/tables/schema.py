"""The columns seen at fit, and how later tables are matched to them."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from outfold.tables.containers import column_names, from_dicts, is_frame, sliceable, to_pandas
from outfold.tables.levels import Levels, level_key


@dataclass(frozen=True)
class Schema:
    """Frames are matched by column name; anything else by position."""

    width: int | None
    names: list[Any] | None = None
    library: str | None = None
    categories: dict[Any, pd.CategoricalDtype] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any) -> Self:
        names = column_names(X)
        if names is None:
            return cls(_width(X))
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has two columns named {repeated!r}. Rename or drop one.")
        if not isinstance(X, pd.DataFrame):
            return cls(len(names), names, nw.get_native_namespace(X).__name__)
        dtypes = X.dtypes.items()
        categories = {name: kind for name, kind in dtypes if isinstance(kind, pd.CategoricalDtype)}
        return cls(len(names), names, "pandas", categories)

    def conform(self, X: Any, owner: str = "the model", levels: bool = True) -> Any:
        """Give `X` the container, column order and category `levels` of the training table."""
        X = sliceable(X if self.names is None else from_dicts(X))
        if self.names is None or not is_frame(X):
            self._check_width(X, owner)
            if self.names is None:
                return X
            X = to_pandas(X).set_axis(self.names, axis=1).infer_objects()
        require_columns(self.names, names := column_names(X) or [])
        if self.library != "pandas":
            frame = nw.from_native(X)
            frame = frame if names == self.names else frame.select(self.names)
            return frame.to_polars() if self.library == "polars" else frame.to_native()
        X = to_pandas(X)
        if names != self.names:
            X = X[self.names]
        return self._with_fitted_levels(X) if self.categories and levels else X

    def conform_with_new_levels(self, X: Any, owner: str) -> Any:
        """As `conform`, but a category's new levels follow those that it had, and are kept."""
        X = self.conform(X, owner, levels=False)
        levels = {name: _widened(kind, X[name]) for name, kind in self.categories.items()}
        return replace(self, categories=levels).conform(X) if levels else X

    def feature_names(self, given: Any = None) -> list[str]:
        """The columns' names as text, for `get_feature_names_out`."""
        own = self.names or [f"x{position}" for position in range(self.width or 0)]
        return [str(name) for name in (own if given is None else given)]

    def _check_width(self, X: Any, owner: str) -> None:
        width = _width(X)
        if self.width is None or width == self.width:
            return
        if width is None:
            raise ValueError(
                f"X must be a table of {self.width} columns. "
                "Reshape your data: one row is `X.reshape(1, -1)`."
            )
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {self.width} features as input."
        )

    def _with_fitted_levels(self, X: pd.DataFrame) -> pd.DataFrame:
        X = X.copy(deep=False)
        for name, dtype in self.categories.items():
            codes = dtype.categories.get_indexer(pd.Index(X[name], dtype=object))
            if (codes < 0).any():  # A file may give "7" where the training table had 7.
                known = Levels(name, [level_key(level) for level in dtype.categories])
                positions, values = pd.factorize(X[name])
                codes = np.array([*known.positions(values.tolist()), -1])[positions]
            X[name] = pd.Categorical.from_codes(codes, dtype=dtype)
        return X


def require_columns(wanted: Iterable[Any], present: Iterable[Any]) -> None:
    """Name the columns that a table lacks, with a suggestion for a misspelt one."""
    wanted, have = list(wanted), set(present)
    missing = [name for name in wanted if name not in have]
    if not missing:
        return
    listed = ", ".join(repr(name) for name in missing[:10]) + (", ..." * (len(missing) > 10))
    spare = {str(name).casefold(): name for name in have.difference(wanted)}
    close = difflib.get_close_matches(str(missing[0]).casefold(), spare, n=1)
    hint = f"Did you mean {spare[close[0]]!r}?" if close else "Check the names in its header."
    raise ValueError(f"The table has no column {listed}. {hint}")


def _widened(kind: pd.CategoricalDtype, column: pd.Series) -> pd.CategoricalDtype:
    cells = column.dropna().astype(object).unique()
    new = cells[kind.categories.get_indexer(cells) < 0]
    return pd.CategoricalDtype([*kind.categories, *new], kind.ordered) if len(new) else kind


def _width(X: Any) -> int | None:
    if hasattr(X, "shape"):
        return int(X.shape[1]) if len(X.shape) > 1 else None
    return len(X[0]) if len(X) and isinstance(X[0], list | tuple | np.ndarray) else None


class SchemaMixin:
    """scikit-learn's attributes about the input, read from `schema_`."""

    schema_: Schema

    @property
    def n_features_in_(self) -> int:
        if self.schema_.width is None:
            raise AttributeError("X was not a table with columns.")
        return self.schema_.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self.schema_.names
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("X had no column names.")
        return np.array(names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def _check_fitted(self) -> None:
        # scikit-learn's check gathers the tags first, which takes longer than predicting a row.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _conform(self, X: Any) -> Any:
        """`X` as it was at fit, except that a category keeps any new levels."""
        self._check_fitted()
        return self.schema_.conform_with_new_levels(X, type(self).__name__)

    def _input_names(self, given: Any) -> list[str]:
        self._check_fitted()
        if given is not None and len(given) != (self.schema_.width or len(given)):
            raise ValueError(f"input_features should have length equal to {self.schema_.width}.")
        return self.schema_.feature_names(given)
