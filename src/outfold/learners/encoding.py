"""A raw frame as the arrays that built-in learners read.

Nothing here reads the target, so one encoding serves all folds.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from outfold.learners.embeddings import Embedding, TextModel
from outfold.learners.vocabulary import Vocabulary
from outfold.tables.kinds import has_phrases
from outfold.tables.levels import MISSING_LEVEL, Levels, level_key
from outfold.tables.reading import ColumnFormat
from outfold.tables.reading.notation import WAY_NAMES

_PIECE_CELLS = 200_000
FLOAT32_LIMIT = 1e30
_FEW_ROWS = 16
# All the axes of an embedding join the words, and so many of them the numbers too.
_EMBEDDED_NUMBERS = 8
_ROWS_AT_ONCE = 2048
# From so many values, a column that is mostly unreadable has changed. Fewer may be typing errors.
_MIN_UNREADABLE = 5
# Numbers that spread over less or more than this are rescaled, to suit single precision.
_MIN_SPREAD, _MAX_SPREAD = 1e-6, 1e12


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """`numbers` has NaN where missing. In `levels`, 0 is unseen and 1 is the commonest level.

    `words` is the TF-IDF matrix of all text columns, if there are any. `exposure` multiplies each
    row's prediction. `directions` has 1 or -1 for each number that predictions must be monotone in.
    """

    numbers: np.ndarray
    levels: np.ndarray
    words: sparse.csr_array | None = None
    exposure: np.ndarray | None = None
    directions: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        width = self.numbers.shape[1] + self.levels.shape[1] + (self.words is not None)
        return len(self.numbers), width

    def cell_bits(self) -> np.ndarray:
        """The numbers and then the levels, to hash. Equal cells have equal bits, missing or not."""
        numbers = np.where(np.isnan(self.numbers), np.float32(np.inf), self.numbers + np.float32(0))
        return np.hstack([numbers.view(np.uint32), self.levels.view(np.uint32)])

    def in_pieces(self, function: Callable[["EncodedTable"], np.ndarray]) -> np.ndarray:
        """Apply a function of rows piece by piece, so that what it allocates stays small."""
        size = max(1, _PIECE_CELLS // (self.shape[1] + 10))
        if len(self) <= size:
            return function(self)
        first = function(self[:size])
        output = np.empty((len(self), first.shape[1]), first.dtype)
        output[:size] = first
        for start in range(size, len(self), size):
            output[start : start + size] = function(self[start : start + size])
        return output

    def above(self, other: "EncodedTable") -> "EncodedTable":
        return EncodedTable(
            np.vstack([self.numbers, other.numbers]),
            np.vstack([self.levels, other.levels]),
            None if self.words is None else sparse.vstack([self.words, other.words], format="csr"),
            None if self.exposure is None else np.r_[self.exposure, other.exposure],
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "EncodedTable":
        words, exposure = (
            None if each is None else each[rows] for each in (self.words, self.exposure)
        )
        return EncodedTable(self.numbers[rows], self.levels[rows], words, exposure, self.directions)


@dataclass(frozen=True, eq=False)
class ColumnCode:
    """Values come as a Series or, for a few rows, as a plain array of objects, which is faster."""

    name: Any
    format: ColumnFormat
    levels: list[str] = field(default_factory=list)
    vocabulary: Vocabulary | None = None
    offset: float = 0.0
    factor: float = 1.0
    embedding: Embedding | None = None

    @classmethod
    def fit(cls, column: pd.Series, format: ColumnFormat, max_length: int | None = None) -> Self:
        code = cls(column.name, format)
        if format.kind == "number":
            return cls(column.name, format, [], None, *_single_precision(code.floats(column)))
        if format.kind not in ("category", "text"):
            return code
        positions, distinct = _distinct(column)
        keys = list(map(level_key, distinct))
        counts = pd.Series(np.bincount(positions, minlength=len(keys))).groupby(keys).sum()
        ranked = counts[counts > 0].sort_values(ascending=False, kind="stable")
        repeats = format.kind == "category" or len(ranked) < 0.5 * len(column)
        vocabulary = (
            Vocabulary.fit(column, max_length)
            if format.kind == "text" or has_phrases(column)
            else None
        )
        return replace(code, levels=ranked.index.tolist() if repeats else [], vocabulary=vocabulary)

    def numbers(self, values: Any) -> list[np.ndarray]:
        if self.format.kind == "date":
            return _calendar(self._moments(values))
        if self.format.kind in ("number", "boolean"):
            numbers = (self.floats(values) - self.offset) * self.factor
            finite = np.where(np.isfinite(numbers), numbers, np.nan)
            return [np.minimum(np.maximum(finite, -FLOAT32_LIMIT), FLOAT32_LIMIT)]
        return []

    def exposures(self, values: Any) -> np.ndarray:
        exposures = self.floats(values)
        if len(refused := np.flatnonzero(~(np.isfinite(exposures) & (exposures >= 0)))):
            value = exposures[refused[0]]
            raise ValueError(
                f"The exposure column {self.name!r} is {'missing' if np.isnan(value) else value} "
                f"at position {refused[0]}. Give every row an exposure, and none below 0."
            )
        return exposures

    @property
    def n_numbers(self) -> int:
        """How many of the encoded table's numbers come from this column."""
        own = {"date": 5, "number": 1, "boolean": 1}.get(self.format.kind, 0)
        has_length = self.vocabulary is not None and self.format.kind == "text"
        n_axes = min(self.embedding.axes.shape[1], _EMBEDDED_NUMBERS) if self.embedding else 0
        return own + (self.code_values is not None) + has_length + n_axes

    @property
    def n_words(self) -> int:
        """How many columns of the encoded table's `words` come from it."""
        n_terms = len(self.vocabulary.terms) if self.vocabulary else 0
        return n_terms + (self.embedding.axes.shape[1] if self.embedding else 0)

    def codes(self, values: Any) -> np.ndarray:
        positions, distinct = _distinct(values)
        self._levels.refuse_damaged(distinct, values.dtype == np.float32)
        return (self._levels.positions(distinct) + 1)[positions]

    @cached_property
    def code_values(self) -> np.ndarray | None:
        """Each level as a number, if all are numbers: nearby zipcodes tend to be alike."""
        if len(self.levels) < 10 or not all(
            key.isdecimal() or key == MISSING_LEVEL for key in self.levels
        ):
            return None
        values = [np.nan if key == MISSING_LEVEL else float(key) for key in self.levels]
        return pd.Series([np.nan, *values]).rank().to_numpy()

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.name, self.levels)

    def floats(self, values: Any) -> np.ndarray:
        """Numbers as they are, and dates as seconds since 1970."""
        if self.format.kind == "date":
            return (self._moments(values) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        is_plain = not self.format.clock
        if not isinstance(values, pd.Series):
            if is_plain and not any(isinstance(value, str | np.timedelta64) for value in values):
                with suppress(TypeError, ValueError):
                    return values.astype(float)
            values = pd.Series(values)
        values = values.infer_objects() if values.dtype == object else values
        if not (is_plain and types.is_numeric_dtype(values)):
            values = self._parsed(values)
        return values.to_numpy(dtype=float, na_value=np.nan)

    def _moments(self, values: Any) -> np.ndarray:
        """In UTC, as the file reader gives them, so that an instant means the same in any zone."""
        if not isinstance(values, pd.Series):
            zoned = self.format.zoned
            if all(type(v) is pd.Timestamp and zoned in (None, bool(v.tzinfo)) for v in values):
                return np.array([value.asm8 for value in values], "M8[s]")
            values = pd.Series(values).infer_objects()
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        return self._parsed(values).to_numpy("M8[s]")

    def _parsed(self, values: pd.Series) -> pd.Series:
        name, trained = self.name, self.format.way
        column = self.format.read(values.rename(name))
        clues, lost = column.clues, column.misfits
        for way, cell in clues.proofs.items():
            if clues.ambiguous and trained not in (None, way):
                raise ValueError(
                    f"Column {name!r} had the {WAY_NAMES[trained or False]} in training, but "
                    f"{cell.text!r} has the {WAY_NAMES[way]}. So {clues.ambiguous.text!r} could "
                    f"mean two things. Convert the column to {self.format.kind}s yourself."
                )
        if lost is not None:
            problem = (
                f"Column {name!r}: {len(lost):,} values, such as {lost.iloc[0]!r}, cannot be "
                f"read as a {self.format.kind}"
            )
            if len(lost) >= max(_MIN_UNREADABLE, column.values.count()):
                raise ValueError(f"{problem}, as it was in training. Write them as they were then.")
            warnings.warn(f"{problem}, and count as missing.", stacklevel=2)
        return column.values


def _single_precision(values: np.ndarray) -> tuple[float, float]:
    """An offset and a factor under which single precision keeps the differences of most values.

    Timestamps need the one, and very large or small numbers the other. Outliers have no say.
    """
    sample = values[:: 1 + len(values) // 1000]
    for each in (sample, values):  # A sparse column may be constant in the sample.
        if len(distinct := np.unique(each[np.isfinite(each)])) > 1:
            low, high = distinct[[len(distinct) // 4, len(distinct) * 3 // 4]]
            spread = high / 2 - low / 2
            factor = 1.0 if _MIN_SPREAD < spread < _MAX_SPREAD else 1 / max(spread, 1e-300)
            return (float(low) if abs(low) > 4e4 * spread else 0.0), float(factor)
    return 0.0, 1.0


def _distinct(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct values. Missing is the last."""
    positions, distinct = pd.factorize(values)
    return np.where(positions < 0, len(distinct), positions), [*distinct.tolist(), MISSING_LEVEL]


def _calendar(moments: np.ndarray) -> list[np.ndarray]:
    """Days since 2000, the day of the year, of the month and of the week, and the hour."""
    days = moments.astype("M8[D]")
    one_day = np.timedelta64(1, "D")
    since_2000 = (moments - np.datetime64("2000-01-03")) / one_day
    return [
        since_2000,
        (days - days.astype("M8[Y]")) / one_day,
        (days - days.astype("M8[M]")) / one_day,
        np.floor(since_2000) % 7,
        (moments - days) / np.timedelta64(1, "h"),
    ]


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """`varying` picks the numbers that are not constant. The `exposure` is not a feature."""

    columns: list[ColumnCode]
    varying: np.ndarray | None = None
    exposure: ColumnCode | None = None

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        formats: Mapping[Any, ColumnFormat],
        left_out: Mapping[Any, str],
        exposure: Any = None,
        max_length: int | None = None,
        text_model: TextModel | None = None,
    ) -> tuple[Self, EncodedTable]:
        """Return the encoder and the encoded frame. `survey` gives `formats` and `left_out`."""
        codes = [
            ColumnCode.fit(frame[n], each, max_length)
            for n, each in formats.items()
            if n != exposure
        ]
        codes = [
            replace(each, embedding=Embedding.fit(text_model, frame[each.name]))
            if text_model and each.vocabulary
            else each
            for each in codes
        ]
        encoder = cls(
            codes, None, None if exposure is None else ColumnCode(exposure, formats[exposure])
        )
        table = encoder.transform(frame)
        missing = np.isnan(table.numbers)
        spread = np.fmax.reduce(table.numbers) > np.fmin.reduce(table.numbers)
        varying = np.flatnonzero(spread | (missing.any(axis=0) & ~missing.all(axis=0)))
        if len(varying) < len(spread):
            table = replace(table, numbers=table.numbers.take(varying, axis=1))
        if not table.shape[1]:
            reasons = ", ".join(f"{name!r} is {why}" for name, why in left_out.items())
            raise ValueError(
                f"No column is of any use ({reasons or 'none varies'}). "
                "Add columns, or name one in `column_kinds` to keep it."
            )
        return replace(encoder, varying=varying), table

    def for_each_number(self, values: Mapping[Any, int]) -> np.ndarray:
        """Each encoded number gets the value of the column that it came from, or else 0."""
        counts = [column.n_numbers for column in self.columns]
        return np.repeat([values.get(each.name, 0) for each in self.columns], counts)[self.varying]

    def without(self, table: EncodedTable, name: Any) -> EncodedTable:
        """The table with one column made constant. What learns from it never reads that column."""
        numbers = np.where(self.for_each_number({name: 1}), np.float32(0), table.numbers)
        is_own = np.array([each.name == name for each in self.columns if each.levels], dtype=bool)
        return replace(table, numbers=numbers, levels=np.where(is_own, np.int32(0), table.levels))

    @property
    def names(self) -> list[Any]:
        """The columns that it reads, with any exposure last."""
        return [each.name for each in (*self.columns, self.exposure) if each]

    def take_cells(self, table: EncodedTable, sources: np.ndarray) -> EncodedTable:
        """Rows made of cells from other rows. `sources` has a column for each of `names`."""
        positions = {name: position for position, name in enumerate(self.names)}
        of_levels = [positions[each.name] for each in self.columns if each.levels]
        blocks, start = [], 0
        for position, each in enumerate(self.columns):
            if each.n_words and table.words is not None:
                blocks.append(table.words[:, start : start + each.n_words][sources[:, position]])
                start += each.n_words
        return EncodedTable(
            np.take_along_axis(table.numbers, sources[:, self.for_each_number(positions)], axis=0),
            np.take_along_axis(table.levels, sources[:, of_levels], axis=0),
            sparse.hstack(blocks, format="csr") if blocks else None,
            None if table.exposure is None else table.exposure[sources[:, -1]],
        )

    def transform(self, frame: pd.DataFrame) -> EncodedTable:
        source: Any = frame
        if len(frame) <= _FEW_ROWS and not frame.attrs:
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
            if column.embedding:
                embedded = column.embedding.transform(values)
                words.append(sparse.csr_array(embedded))
                numbers += list(embedded.T[:_EMBEDDED_NUMBERS])
        if self.varying is not None:
            numbers = [numbers[position] for position in self.varying]
        return EncodedTable(
            _side_by_side(numbers, len(frame), np.float32),
            _side_by_side(levels, len(frame), np.int32),
            sparse.hstack(words, format="csr") if words else None,
            self.exposure.exposures(source[self.exposure.name]) if self.exposure else None,
        )


def _side_by_side(columns: list[np.ndarray], n_rows: int, dtype: type) -> np.ndarray:
    matrix: np.ndarray = np.empty((n_rows, len(columns)), dtype)
    for start in range(0, n_rows if columns else 0, _ROWS_AT_ONCE):  # So it stays in the cache.
        piece = slice(start, start + _ROWS_AT_ONCE)
        matrix[piece] = np.array([column[piece] for column in columns], dtype).T
    return matrix
