"""What nearby rows say about a row, in the plane of two columns such as latitude and longitude."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from outfold.learners.dense_features import Ramps, Scaling
from outfold.learners.encoding import EncodedTable
from outfold.learners.training import Sample

_COUNTS = np.array([3, 10, 30])
_MAX_COLUMNS = 6
_SEARCH_ROWS = 3000
_MIN_ROWS = 1000
# How well a row's residual must correlate with its neighbours' for a plane to be worth having.
_MIN_AGREEMENT = 0.1


@dataclass(frozen=True, eq=False)
class Neighbours:
    """`values` holds each training row's target, and its residual under some model."""

    plane: np.ndarray
    scaling: Scaling | None = None
    points: np.ndarray | None = None
    values: np.ndarray | None = None

    @classmethod
    def fit(cls, train: Sample, ranked: list[int]) -> tuple[Self, np.ndarray]:
        """Choose among the `ranked` columns, by the residuals of an additive model."""
        numbers = train.table.numbers
        ranked = [column for column in ranked if column < numbers.shape[1]][:20]
        if train.truth.shape[1] > 1 or len(_fine_columns(numbers, ranked)) < 2:
            return cls.in_plane(train, (), train.truth)
        others = numbers[:, ranked]
        scaled = Scaling.fit(others).transform(others)
        residuals = _residuals(np.hstack([scaled, Ramps.fit(others, 6).transform(others)]), train)
        plane = best_plane(numbers, ranked, residuals, _MIN_AGREEMENT)
        return cls.in_plane(train, plane, residuals)

    @classmethod
    def in_plane(
        cls, train: Sample, plane: tuple[int, ...], residuals: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        if not plane:
            return cls(np.empty(0, dtype=int)), np.empty((len(train), 0), dtype=np.float32)
        numbers = train.table.numbers
        scaling = Scaling.fit(numbers[:, plane])
        points = scaling.transform(numbers[:, plane])
        values = np.column_stack([train.linear_truth, residuals]).astype(np.float32)
        features = np.full((len(train), 3 * len(_COUNTS)), np.nan, dtype=np.float32)
        for known, asked in train.inner_folds:
            features[asked] = _summaries(KDTree(points[known]), values[known], points[asked])
        return cls(np.array(plane), scaling, points, values), features

    def transform(self, table: EncodedTable) -> np.ndarray:
        if self.scaling is None or self.values is None:
            return np.empty((len(table), 0), dtype=np.float32)
        points = self.scaling.transform(table.numbers[:, self.plane])
        return _summaries(self._tree, self.values, points)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)


def best_plane(
    numbers: np.ndarray,
    ranked: list[int],
    residuals: np.ndarray,
    min_agreement: float,
    n_rows: int = _SEARCH_ROWS,
) -> tuple[int, ...]:
    """The two columns in whose plane a row's residual is most like its neighbours', if any."""
    fine = _fine_columns(numbers, ranked)[:_MAX_COLUMNS]
    sample = slice(None, None, 1 + len(numbers) // n_rows)
    if len(fine) < 2:
        return ()
    values = numbers[sample][:, fine]
    scaled = Scaling.fit(values).transform(values)
    agreement: dict[tuple[int, ...], float] = {(): min_agreement}
    for first, second in combinations(range(len(fine)), 2):
        points = scaled[:, [first, second]]
        agreement[fine[first], fine[second]] = _agreement(points, residuals[sample])
    return max(agreement, key=agreement.__getitem__)


def _fine_columns(numbers: np.ndarray, ranked: list[int]) -> list[int]:
    """Those with enough rows and distinct values for nearness to mean something."""
    if len(numbers) < _MIN_ROWS:
        return []
    return [column for column in ranked if len(np.unique(numbers[:_SEARCH_ROWS, column])) > 200]


def _residuals(design: np.ndarray, train: Sample) -> np.ndarray:
    design = (design - design.mean(axis=0)).astype(float)
    target = train.linear_truth[:, 0] - train.linear_truth.mean()
    weighted = design.T * train.weights
    gram = weighted @ design + 10 * np.eye(design.shape[1])
    return target - design @ np.linalg.solve(gram, weighted @ target)


def _agreement(points: np.ndarray, residuals: np.ndarray) -> float:
    nearest = KDTree(points).query(points, k=5)[1]
    others = nearest != np.arange(len(points))[:, None]
    nearby = (residuals[nearest] * others).sum(axis=1) / others.sum(axis=1)
    return float(nearby @ residuals / (np.linalg.norm(nearby) * np.linalg.norm(residuals) + 1e-12))


def _summaries(tree: KDTree, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each count of neighbours: their mean target and residual, and how far they reach."""
    counts = np.minimum(_COUNTS, tree.n)
    distances, nearest = tree.query(points, k=np.arange(1, counts[-1] + 1))
    means = values[nearest].cumsum(axis=1)[:, counts - 1] / counts[:, None]
    reach = np.log(distances[:, counts - 1] + 1e-3)
    return np.concatenate([means.reshape(len(points), -1), reach], axis=1, dtype=np.float32)
