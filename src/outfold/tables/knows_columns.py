"""What every estimator here knows of its training table."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from outfold.tables.schema import Schema


class KnowsColumns:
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
