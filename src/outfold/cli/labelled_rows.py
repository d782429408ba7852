"""Rows with a known target, for training or for a test."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from outfold.cli.text import listed, tell
from outfold.tables.profile import counted
from outfold.tables.reading import Reading
from outfold.tables.reading.cells import MISSING_AMONG_VALUES, level_spelling, map_distinct

# Among classes, these four may be real answers.
NO_LABEL = frozenset(
    cell
    for cell in MISSING_AMONG_VALUES
    if cell.lower() not in ("none", "nil", "missing", "unknown")
)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The index holds each row's place in the table. `unlabelled` counts the rows left out."""

    frame: pd.DataFrame
    target: pd.Series
    unlabelled: int

    @classmethod
    def of(cls, table: Reading, target: str, classes: Collection[object] = ()) -> Self:
        """The rows that have a target. `NA` and the like are none, unless among `classes`."""
        values = table.frame[target]
        known = np.isfinite(values) if values.dtype.kind == "f" else values.notna()
        no_label = values.isin(NO_LABEL.difference(classes)) & (values.dtype == "str")
        known &= ~no_label
        if not known.any():
            raise ValueError(f"No row has a value of the target {target!r}.")
        unlabelled, unreadable = int((~known).sum()), table.unreadable.get(target, 0)
        if empty := unlabelled - unreadable:
            tell(f"Left out {counted(empty, 'row')} without a value of {target!r}.")
        if no_label.any():
            tell(
                f"That includes {listed(values[no_label].unique().tolist())}. To train on such a "
                f'class, pass --column-kinds "{target}=category".'
            )
        if unreadable:
            kind = table.formats[target].kind
            tell(f"Left out {counted(unreadable, 'row')} whose {target!r} is no readable {kind}.")
        return cls(table.frame.drop(columns=target)[known], values[known], unlabelled)

    def complete_column(self, name: str, role: str) -> pd.Series:
        column = self.frame[name]
        if column.hasnans:
            missing = counted(column.isna().sum(), "missing value")
            raise ValueError(
                f"The {role} column {name!r} has {missing}, first in "
                f"data row {column.isna().idxmax() + 1}. Give every row a {role}."
            )
        return column

    def groups(self, name: str) -> pd.Series:
        """Letter case never parts a group: to join two is harmless, but to split one leaks."""
        column = self.complete_column(name, "group")
        return map_distinct(column, level_spelling, "str") if column.dtype == "str" else column

    def weights(self, name: str) -> pd.Series:
        column = self.complete_column(name, "weight")
        is_number = column.dtype.kind in "iuf" and np.isfinite(column).all()
        if not is_number or column.min() < 0 or not column.any():
            raise ValueError(
                f"The weight column {name!r} must hold numbers: none below 0, and some above."
            )
        return column
