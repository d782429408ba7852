"""The tables that travel along the edges, and the names of their columns."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.core.dataset import Dataset
from outfold.stacking.graph.edges import SOURCE
from outfold.tables.containers import (
    Rows,
    count_rows,
    in_container_of,
    is_frame,
    row_labels,
    side_by_side,
    table_like,
    take_columns,
    take_rows,
    to_pandas,
    unique_names,
)

OUTPUT_TYPES = ("DataFrame", "NumpyArray", "SparseArray")


@dataclass(frozen=True)
class PerRow:
    """A fit argument with a value for each row, which is cut along with the rows."""

    values: Any


@dataclass(frozen=True, eq=False)
class Flow:
    """Some nodes' outputs for the same rows. The engine cuts it into folds like any table.

    `frame` is one column of `X`, if that is a frame: dense outputs take its library and row
    labels. During a fit, `data` holds the labels, weights and groups, and `arguments` each
    node's own fit arguments. `n_jobs` is for predicting new rows.
    """

    tables: dict[str, Any]
    names: dict[str, list[str]]
    frame: Any = None
    data: Dataset | None = None
    arguments: dict[str, dict[str, Any]] = field(default_factory=dict)
    n_jobs: int | None = 1

    @classmethod
    def of(cls, X: Any, names: list[str], n_jobs: int | None = 1) -> Self:
        frame = take_columns(X, np.arange(1)) if is_frame(X) else None
        return cls({SOURCE: X}, {SOURCE: names}, frame, n_jobs=n_jobs)

    @property
    def shape(self) -> tuple[int]:
        return (count_rows(next(iter(self.tables.values()))),)

    def __getitem__(self, rows: Rows) -> Self:
        return replace(
            self,
            tables={name: take_rows(table, rows) for name, table in self.tables.items()},
            frame=take_rows(self.frame, rows),
            data=None if self.data is None else self.data.take(rows),
            arguments={
                node: {key: _cut(value, rows) for key, value in arguments.items()}
                for node, arguments in self.arguments.items()
            },
        )

    def adding(self, node: str, table: Any, names: list[str]) -> Self:
        return replace(self, tables=self.tables | {node: table}, names=self.names | {node: names})

    def arguments_of(self, node: str) -> dict[str, Any]:
        own = self.arguments.get(node, {})
        return {key: v.values if isinstance(v, PerRow) else v for key, v in own.items()}

    def joined_names(self, parents: tuple[str, ...]) -> list[str]:
        """A name that two parents give gets the name of each parent in front."""
        if len(parents) == 1:
            return self.names[parents[0]]
        uses = Counter(name for parent in parents for name in self.names[parent])
        return unique_names(
            f"{parent}__{name}" if uses[name] > 1 else name
            for parent in parents
            for name in self.names[parent]
        )

    def joined(self, parents: tuple[str, ...], names: list[str]) -> Any:
        tables = [self.tables[parent] for parent in parents]
        return tables[0] if len(tables) == 1 else side_by_side(tables, names)

    def labelled(self, table: Any, names: list[str], output_type: str | None = None) -> Any:
        """A node's output as a frame where `X` is one, so that the next node sees the names."""
        if output_type == "SparseArray":
            return sparse.csr_matrix(table)
        if output_type == "DataFrame":
            return pd.DataFrame(table, columns=names, index=row_labels(self.frame))
        is_dense = isinstance(table, np.ndarray) and table.ndim == 2
        if output_type or self.frame is None or not is_dense:
            return table
        if table.dtype.kind == "f" and not np.isnan(table).any():  # In polars, missing is null.
            return table_like(self.frame, table, names)
        return in_container_of(self.frame, pd.DataFrame(table, columns=names).infer_objects())


def with_missing_rows(table: Any, rows: Rows, whole: Flow) -> Any:
    """Spread a table of only some `rows` over all of them, with NaN in the others."""
    (n_rows,) = whole.shape
    if len(rows) == n_rows:
        return table
    if sparse.issparse(table):
        positions = np.full(n_rows, len(rows))
        positions[rows] = np.arange(len(rows))
        missing = sparse.csr_matrix(np.full((1, table.shape[1]), np.nan))
        return sparse.vstack([table, missing], format="csr")[positions]
    spread = to_pandas(table).set_axis(rows).reindex(np.arange(n_rows))
    if not is_frame(table):
        return spread.to_numpy(copy=True)
    return spread if whole.frame is None else in_container_of(whole.frame, spread)


def _cut(value: Any, rows: Rows) -> Any:
    return PerRow(take_rows(value.values, rows)) if isinstance(value, PerRow) else value
