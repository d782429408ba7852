"""Bounded inputs without missing values, for the learners that are not trees."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from outfold.learners.encoding import EncodedTable
from outfold.learners.target_features import TargetMeans, TextScore
from outfold.learners.training import Sample

_QUANTILE_ROWS = 5000
_MIN_LEVEL_ROWS = 4
_MANY_LEVELS = 12
_TOP_FOR_PAIRS, _TOP_FOR_TRIPLES = 8, 5
_FAR_OFF = 20  # Times the range of the other values.


@dataclass(frozen=True, eq=False)
class Scaling:
    """Centres and scales robustly, clips softly, and fills missing values with the median."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        sample = _filled_sample(values)
        low, centre, high = np.quantile(sample, [0.1, 0.5, 0.9], axis=0).astype(np.float32)
        # Half a standard deviation stands in where most values are equal.
        spread = np.maximum((high - low) / 2.5, sample.std(axis=0, dtype=float) / 2)
        return cls(centre, (1 / np.where(spread > 1e-18, spread, np.inf)).astype(np.float32))

    def transform(self, values: np.ndarray) -> np.ndarray:
        scaled = np.minimum(np.maximum((values - self.centre) * self.scale, -1e6), 1e6)
        scaled /= np.sqrt(1 + scaled * scaled / 16)
        scaled[np.isnan(scaled)] = 0
        return scaled


@dataclass(frozen=True, eq=False)
class Ramps:
    """Piecewise-linear bins: each output rises from -0.5 to 0.5 across one quantile range."""

    columns: np.ndarray
    middles: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, n_bins: int) -> Self:
        sample = _filled_sample(values)
        if n_bins > 1:  # A common value, such as the 0 of a sparse column, must not take every bin.
            most = max(1, len(sample) // (2 * n_bins))
            sample[most:][sample[most:] == sample[:-most]] = np.nan
            sample = _stretched(np.sort(sample, axis=0))
        edges = np.quantile(sample, np.linspace(0, 1, n_bins + 1), axis=0, method="nearest").T
        widths = np.diff(edges, axis=1)
        useful = widths > 1e-18
        useful &= useful.sum(axis=1, keepdims=True) > 1
        middles = edges[:, :-1] + widths / 2
        return cls(np.nonzero(useful)[0], middles[useful], 1 / widths[useful])

    def transform(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            ramps = (values[:, self.columns] - self.middles) * self.slopes
        ramps[np.isnan(ramps)] = 0
        return np.minimum(np.maximum(ramps, -0.5, out=ramps), 0.5, out=ramps)


@dataclass(frozen=True, eq=False)
class DenseFeatures:
    """Scaled numbers, ramps, missing marks, common levels, target means and the text score."""

    means: TargetMeans
    text: TextScore
    scaling: Scaling
    ramps: Ramps
    incomplete: np.ndarray
    level_columns: np.ndarray
    level_codes: np.ndarray

    @classmethod
    def fit(
        cls, train: Sample, n_bins: int, max_levels: int, crosses: bool = True
    ) -> tuple[Self, np.ndarray]:
        table = train.table
        counts = [np.bincount(column) for column in table.levels.T]
        common = [
            (column, code)
            for column, rows in enumerate(counts)
            for code in np.flatnonzero(rows >= _MIN_LEVEL_ROWS)[:max_levels]
        ]
        by_size = np.argsort([-len(rows) for rows in counts], kind="stable")
        many_levels = [table.numbers.shape[1] + c for c in by_size if len(counts[c]) > _MANY_LEVELS]
        keys: list[tuple[int, ...]] = [(column,) for column in many_levels]
        if crosses:
            keys += combinations(many_levels[:_TOP_FOR_PAIRS], 2)
            keys += combinations(many_levels[:_TOP_FOR_TRIPLES], 3)
        means, mean_values = TargetMeans.fit(train, keys)
        text, text_values = TextScore.fit(train)
        continuous = EncodedTable(
            np.hstack([table.numbers, mean_values, text_values]), table.levels
        )
        features = cls(
            means,
            text,
            Scaling.fit(continuous.numbers),
            Ramps.fit(table.numbers, n_bins),
            np.flatnonzero(np.isnan(table.numbers).any(axis=0)),
            *np.array(common, dtype=int).reshape(-1, 2).T,
        )
        return features, continuous.in_pieces(features._assemble)

    def transform(self, table: EncodedTable) -> np.ndarray:
        derived = self.means.transform(table), self.text.transform(table)
        continuous = EncodedTable(np.hstack([table.numbers, *derived]), table.levels)
        return continuous.in_pieces(self._assemble)

    def sources(self) -> tuple[np.ndarray, np.ndarray]:
        """For each input, a number for its column, and its kind: 0 scaled, 1 a ramp, 2 a mark."""
        width = len(self.scaling.centre)
        marks = np.r_[self.incomplete, width + self.level_columns]
        parts = np.arange(width), self.ramps.columns, marks
        return np.concatenate(parts), np.repeat([0, 1, 2], [len(part) for part in parts])

    def _assemble(self, table: EncodedTable) -> np.ndarray:
        """The table's numbers are followed by the derived ones."""
        blocks = [
            self.scaling.transform(table.numbers),
            self.ramps.transform(table.numbers),
            np.isnan(table.numbers[:, self.incomplete]),
            table.levels[:, self.level_columns] == self.level_codes,
        ]
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _filled_sample(values: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, with each missing value replaced by another from its column.

    A few values that are very far off, as 0 is among timestamps, are pulled in.
    """
    sample = _stretched(np.sort(values[:: 1 + len(values) // _QUANTILE_ROWS], axis=0))
    trimmed = min(1 + len(sample) // 50, (len(sample) - 1) // 2)
    low, high = sample[trimmed], sample[-1 - trimmed]
    reach = np.where(high > low, _FAR_OFF * (high - low), np.inf)
    return np.where(sample < low - reach, low, np.where(sample > high + reach, high, sample))


def _stretched(ordered: np.ndarray) -> np.ndarray:
    """Sorted columns, whose values are repeated evenly to take the place of missing ones."""
    present = (~np.isnan(ordered)).sum(axis=0)
    positions = np.arange(len(ordered))[:, None] * present // len(ordered)
    return np.nan_to_num(np.take_along_axis(ordered, positions, axis=0))
