"""A whole raw frame as an `EncodedTable`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.learners.encoding.columns import ColumnCode
from outfold.learners.encoding.kinds import survey
from outfold.learners.encoding.table import EncodedTable
from outfold.tables.reading import KINDS
from outfold.tables.schema import require_columns

_FEW_ROWS = 16
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """`left_out` gives the reason for each unused column. `varying` picks the useful numbers."""

    columns: list[ColumnCode]
    left_out: dict[Any, str]
    varying: np.ndarray | None = None

    @classmethod
    def fit(cls, frame: pd.DataFrame, kinds: Mapping[Any, str]) -> tuple[Self, EncodedTable]:
        """Return the encoder and the encoded frame. A column named in `kinds` is always used."""
        require_columns(kinds, frame.columns)
        for name, kind in kinds.items():
            if kind not in KINDS:
                raise ValueError(f"Column {name!r}: the kind {kind!r} is not one of {KINDS}.")
        formats, left_out = survey(frame, kinds)
        encoder = cls(
            [ColumnCode.fit(frame[name], each) for name, each in formats.items()], left_out
        )
        table = encoder.transform(frame)
        gaps = np.isnan(table.numbers)
        spread = np.fmax.reduce(table.numbers) > np.fmin.reduce(table.numbers)
        varying = np.flatnonzero(spread | (gaps.any(axis=0) & ~gaps.all(axis=0)))
        if len(varying) < len(spread):
            table = replace(table, numbers=table.numbers.take(varying, axis=1))
        if not table.shape[1]:
            reasons = ", ".join(f"{name!r} is {why}" for name, why in left_out.items())
            raise ValueError(
                f"No column is of any use ({reasons or 'none varies'}). "
                "Add columns, or name one in `column_kinds` to keep it."
            )
        return replace(encoder, varying=varying), table

    @property
    def kinds(self) -> dict[Any, str]:
        return {column.name: column.format.kind for column in self.columns}

    def transform(self, frame: pd.DataFrame) -> EncodedTable:
        source: Any = frame
        if len(frame) <= _FEW_ROWS:
            source = dict(zip(frame.columns.tolist(), frame.to_numpy(dtype=object).T, strict=True))
        numbers, levels, words = [], [], []
        for column in self.columns:
            values = source[column.name]
            numbers += [each.astype(np.float32) for each in column.numbers(values)]
            if column.levels:
                levels.append(column.codes(values))
                if column.code_values is not None:
                    numbers.append(column.code_values[levels[-1]])
            if column.vocabulary:
                matrix, lengths = column.vocabulary.transform(values)
                words += [matrix] if matrix.shape[1] else []
                numbers += [lengths] if column.format.kind == "text" else []
        if self.varying is not None:
            numbers = [numbers[position] for position in self.varying]
        return EncodedTable(
            _side_by_side(numbers, len(frame), np.float32),
            _side_by_side(levels, len(frame), np.int32),
            sparse.hstack(words, format="csr") if words else None,
        )


def _side_by_side(columns: list[np.ndarray], n_rows: int, dtype: type) -> np.ndarray:
    matrix: np.ndarray = np.empty((n_rows, len(columns)), dtype)
    for start in range(0, n_rows if columns else 0, _ROWS_AT_ONCE):  # So it stays in the cache.
        piece = slice(start, start + _ROWS_AT_ONCE)
        matrix[piece] = np.array([column[piece] for column in columns], dtype).T
    return matrix
