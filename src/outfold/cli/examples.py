"""Rows with a known target, for training or for a test."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from outfold.cli.text import counted, tell
from outfold.tables.reading import Reading


@dataclass(frozen=True, eq=False)
class Examples:
    """The index holds each row's place in the table. `unlabelled` counts the rows left out."""

    frame: pd.DataFrame
    target: pd.Series
    unlabelled: int

    @classmethod
    def of(cls, table: Reading, target: str) -> Self:
        """The rows that have a target. `frame` holds their other columns."""
        values = table.frame[target]
        known = np.isfinite(values) if values.dtype.kind == "f" else values.notna()
        if not known.any():
            raise ValueError(f"No row has a value of the target {target!r}.")
        if unlabelled := int((~known).sum()):
            tell(f"Left out {counted(unlabelled, 'row')} without a value of {target!r}.")
        return cls(table.frame.drop(columns=target)[known], values[known], unlabelled)

    def complete_column(self, name: str, role: str) -> pd.Series:
        column = self.frame[name]
        if column.hasnans:
            raise ValueError(
                f"The {role} column {name!r} has {counted(column.isna().sum(), 'gap')}, first in "
                f"data row {column.isna().idxmax() + 1}. Give every row a {role}."
            )
        return column

    def weights(self, name: str) -> pd.Series:
        column = self.complete_column(name, "weight")
        is_number = column.dtype.kind in "iuf" and np.isfinite(column).all()
        if not is_number or column.min() < 0 or not column.any():
            raise ValueError(
                f"The weight column {name!r} must hold numbers: none below 0, and some above."
            )
        return column
