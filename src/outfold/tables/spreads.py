"""How the training table's numbers are spread, in a few figures, and which of them matter."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.tables.association import Target, explained

_SAMPLE_ROWS = 2000
_LEVELS = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
_MAX_TESTED = 16
_MAX_WATCHED = 8
_MIN_EXPLAINED = 0.01


@dataclass(frozen=True, eq=False)
class Spreads:
    """Each array has a row for each of `names`. Dates count as seconds.

    `cuts` are quantiles, and `under` has the share of values up to each. `ends` are the least and
    the greatest value.
    """

    names: list[Any]
    cuts: np.ndarray
    under: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, names: list[Any], values: np.ndarray) -> Self:
        """`values` has a row for each column."""
        sample = values[:, sampled(values.shape[1])]
        sample = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=1)
        counts = np.count_nonzero(~np.isnan(sample), axis=1)[:, None]
        cuts = np.take_along_axis(sample, (_LEVELS * (counts - 1)).round().astype(int), axis=1)
        under = [np.count_nonzero(sample <= cut[:, None], axis=1) for cut in cuts.T]
        ends = np.column_stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])
        return cls(names, cuts, np.transpose(under) / np.maximum(counts, 1), ends)

    def shift(self, name: Any, values: np.ndarray) -> float:
        """The widest gap between the two cumulative distributions, at the cuts."""
        at = self.names.index(name)
        under = np.searchsorted(np.sort(values), self.cuts[at], side="right") / len(values)
        return float(max(np.abs(under - self.under[at]).max(), np.mean(values < self.ends[at, 0])))

    def outside(self, name: Any, values: np.ndarray) -> float:
        low, high = self.ends[self.names.index(name)]
        return float(np.mean((values < low) | (values > high)))

    def is_wholly_off(self, name: Any, values: np.ndarray) -> bool:
        """As cents are from euros. Zeros are the same in any unit, and few rows may be extreme."""
        at, values = self.names.index(name), values[np.isfinite(values) & (values != 0)]
        low, high = self.ends[at]
        if len(values) < 20:
            low, high = low - (high - low), high + (high - low)
        elif self.cuts[at, 1] < self.cuts[at, -2]:
            low, high = self.cuts[at, [0, -1]]
        return bool(np.count_nonzero((values < low) | (values > high)) > 0.9 * len(values))


def sampled(n_rows: int) -> np.ndarray | slice:
    if n_rows <= _SAMPLE_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False))


def telling_columns(frame: pd.DataFrame, target: Target) -> list[Any]:
    """The few columns that, each alone, say most about the target."""
    rows = sampled(len(frame))
    frame, scores = frame.iloc[rows], target.take(rows).scores
    if frame.shape[1] > _MAX_TESTED:
        numbers = frame.select_dtypes("number")
        with np.errstate(all="ignore"):
            values = np.nan_to_num(numbers.to_numpy(dtype=float, na_value=np.nan))
            slopes = np.abs((values - values.mean(axis=0)).T @ scores).max(axis=1) / values.std(
                axis=0
            )
        leading = numbers.columns[np.argsort(-np.nan_to_num(slopes))[:_MAX_TESTED]]
        frame = frame[[*leading, *frame.columns.drop(numbers.columns)[:_MAX_TESTED]]]
    shares = {name: explained(_bins(column), scores) for name, column in frame.items()}
    ranked = sorted(shares, key=lambda name: -shares[name])
    return [name for name in ranked[:_MAX_WATCHED] if shares[name] > _MIN_EXPLAINED]


def _bins(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "iuf":
        return pd.factorize(column)[0] + 1
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return np.searchsorted(np.sort(values)[len(values) * np.arange(1, 6) // 6], values)
