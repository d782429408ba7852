"""`NumImputer`: gaps in numbers filled, and marked."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer

from outfold.tables.containers import as_floats
from outfold.transformers.base import ColumnWise

_STRATEGIES = {"mean": "mean", "median": "median", "fix": "constant"}


class NumImputer(ColumnWise):
    """Fills gaps and infinities in numeric columns. A column of text is refused by name.

    Args:
        strategy: "mean", "median", or "fix" for `fix_value`.
        add_is_null: Append `<column>_isnull` for each column that had gaps at fit.
        fix_value: The value that "fix" fills in.
        columns_to_use: "all", names, positions, or a kind: "CAT", "NUM" or "TEXT".
        regex_match: Read the names in `columns_to_use` as regular expressions.
        drop_used_columns: If False, the chosen columns are returned as they were, too.
        drop_unused_columns: If False, the other columns are returned too.

    Attributes:
        imputer_: The fitted `SimpleImputer`.

    Examples:
        >>> import pandas as pd
        >>> from outfold import NumImputer
        >>> NumImputer().fit_transform(pd.DataFrame({"rooms": [2, None, 4]}))
           rooms  rooms_isnull
        0    2.0           0.0
        1    3.0           1.0
        2    4.0           0.0
    """

    def __init__(
        self,
        strategy: str = "mean",
        add_is_null: bool = True,
        fix_value: float = 0,
        *,
        columns_to_use: Any = "all",
        regex_match: bool = False,
        drop_used_columns: bool = True,
        drop_unused_columns: bool = True,
    ) -> None:
        self.strategy = strategy
        self.add_is_null = add_is_null
        self.fix_value = fix_value
        self.columns_to_use = columns_to_use
        self.regex_match = regex_match
        self.drop_used_columns = drop_used_columns
        self.drop_unused_columns = drop_unused_columns

    def _learn(self, columns: Any) -> list[Any]:
        if self.strategy not in _STRATEGIES:
            raise ValueError(f"strategy must be one of {list(_STRATEGIES)}, not {self.strategy!r}.")
        self.imputer_ = SimpleImputer(
            strategy=_STRATEGIES[self.strategy],
            fill_value=self.fix_value,
            add_indicator=self.add_is_null,
            keep_empty_features=True,
        ).set_output(transform="default")
        if self.imputer_.fit(_numbers(columns)).add_indicator:
            # The indicator is a transformer too, and would follow the global setting.
            self.imputer_.indicator_.set_output(transform="default")
        return self._convert(columns)

    def _convert(self, columns: Any) -> list[Any]:
        return [self.imputer_.transform(_numbers(columns))]

    def _new_names(self, names: list[str]) -> list[str]:
        indicator = self.imputer_.indicator_
        incomplete = [] if indicator is None else indicator.features_
        return [*names, *(f"{names[position]}_isnull" for position in incomplete)]


def _numbers(columns: Any) -> Any:
    table = columns.astype(float) if sparse.issparse(columns) else as_floats(columns)
    cells: Any = table.data if sparse.issparse(table) else table
    cells[np.isinf(cells)] = np.nan
    return table
