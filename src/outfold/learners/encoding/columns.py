"""One raw column as numbers, level codes or words."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from outfold.learners.encoding.kinds import has_phrases
from outfold.learners.encoding.words import Vocabulary
from outfold.tables.reading import ColumnFormat
from outfold.tables.reading.cells import GAPS_AMONG_VALUES
from outfold.tables.schema import level_key

_GAP = "\x00"
_FLOAT32_LIMIT = 1e30


@dataclass(frozen=True, eq=False)
class ColumnCode:
    """Values come as a Series or, for a few rows, as a plain array of objects, which is faster."""

    name: Any
    format: ColumnFormat
    levels: list[str] = field(default_factory=list)
    vocabulary: Vocabulary | None = None
    offset: float = 0.0

    @classmethod
    def fit(cls, column: pd.Series, format: ColumnFormat) -> Self:
        code = cls(column.name, format)
        if format.kind == "number":
            # Timestamps and the like would lose their differences in single precision.
            finite = (values := code._floats(column))[np.isfinite(values)]
            if len(finite) and abs(finite[0]) > 1e4 * np.ptp(finite):
                return replace(code, offset=float(finite.min()))
        if format.kind not in ("category", "text"):
            return code
        positions, keys = _level_keys(column)
        counts = pd.Series(np.bincount(positions, minlength=len(keys))).groupby(keys).sum()
        ranked = counts[counts > 0].sort_values(ascending=False, kind="stable")
        repeats = format.kind == "category" or len(ranked) < 0.5 * len(column)
        vocabulary = (
            Vocabulary.fit(column) if format.kind == "text" or has_phrases(column) else None
        )
        return replace(code, levels=ranked.index.tolist() if repeats else [], vocabulary=vocabulary)

    def numbers(self, values: Any) -> list[np.ndarray]:
        if self.format.kind == "date":
            return _calendar(self._moments(values))
        if self.format.kind in ("number", "boolean"):
            numbers = self._floats(values) - self.offset
            finite = np.where(np.isfinite(numbers), numbers, np.nan)
            return [np.minimum(np.maximum(finite, -_FLOAT32_LIMIT), _FLOAT32_LIMIT)]
        return []

    def codes(self, values: Any) -> np.ndarray:
        positions, keys = _level_keys(values)
        return np.array([self._codes.get(key, 0) for key in keys], dtype=np.int32)[positions]

    @cached_property
    def code_values(self) -> np.ndarray | None:
        """Each level as a number, if all are numbers: nearby zipcodes tend to be alike."""
        if len(self.levels) < 10 or not all(key.isdecimal() or key == _GAP for key in self.levels):
            return None
        values = [np.nan if key == _GAP else float(key) for key in self.levels]
        return pd.Series([np.nan, *values]).rank().to_numpy()

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels, start=1)}

    def _floats(self, values: Any) -> np.ndarray:
        if not isinstance(values, pd.Series):
            if not any(isinstance(value, str) for value in values):
                with suppress(TypeError, ValueError):
                    return values.astype(float)
            values = pd.Series(values).infer_objects()
        if types.is_timedelta64_dtype(values):
            values = values.dt.total_seconds()
        if not types.is_numeric_dtype(values):
            values = self._parsed(values)
        return values.to_numpy(dtype=float, na_value=np.nan)

    def _moments(self, values: Any) -> np.ndarray:
        if not isinstance(values, pd.Series):
            if all(isinstance(value, pd.Timestamp) for value in values):
                return np.array([value.asm8 for value in values], "M8[s]")
            values = pd.Series(values).infer_objects()
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        if not types.is_datetime64_any_dtype(values):
            values = self._parsed(values)
        # In UTC, as the file reader gives them, so that an instant means the same in any zone.
        return (
            pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None).to_numpy("M8[s]")
        )

    def _parsed(self, values: pd.Series) -> pd.Series:
        parsed = self.format.parse(values.rename(self.name))
        lost = values[values.notna() & parsed.isna()].astype("str")
        if len(lost := lost[~lost.str.strip().isin(GAPS_AMONG_VALUES)]):
            warnings.warn(
                f"Column {self.name!r}: {len(lost):,} values, such as {lost.iloc[0]!r}, cannot be "
                f"read as a {self.format.kind}, and count as gaps.",
                stacklevel=2,
            )
        return parsed


def _level_keys(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the distinct values. A gap is the last."""
    positions, distinct = pd.factorize(values)
    keys = map(level_key, distinct.tolist())
    return np.where(positions < 0, len(distinct), positions), [*keys, _GAP]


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
