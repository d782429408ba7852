"""Choosing the columns of a wide table that each, alone, say most about the target."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from outfold.learners.encoding import EncodedTable

_MAX_ROWS = 10_000
_COLUMNS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """The positions of the numbers and levels to keep."""

    numbers: np.ndarray
    levels: np.ndarray

    @classmethod
    def fit(cls, table: EncodedTable, truth: np.ndarray, weights: np.ndarray, count: int) -> Self:
        rows = slice(None, None, 1 + len(table) // _MAX_ROWS)
        numbers, truth, weights = table.numbers[rows], truth[rows], weights[rows]
        targets = (truth - np.average(truth, axis=0, weights=weights + 1e-9)) * weights[:, None]
        targets /= targets.std(axis=0) + 1e-12
        starts = range(0, numbers.shape[1], _COLUMNS_AT_ONCE)
        scores = [_of_numbers(numbers[:, at : at + _COLUMNS_AT_ONCE], targets) for at in starts]
        scores += [_of_levels(column, targets) for column in table.levels[rows].T]
        kept = np.sort(np.argsort(-np.hstack(scores), kind="stable")[:count])
        width = numbers.shape[1]
        return cls(kept[kept < width], kept[kept >= width] - width)

    def apply(self, table: EncodedTable) -> EncodedTable:
        numbers = table.numbers.take(self.numbers, axis=1)
        return replace(table, numbers=numbers, levels=table.levels.take(self.levels, axis=1))


def _of_numbers(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The evidence of a slope, of a V shape, and of a difference where values are missing."""
    missing = np.isnan(values)
    filled = np.where(missing, 0, values.astype(float))
    centred = np.where(
        missing, 0, filled - filled.sum(axis=0) / np.maximum((~missing).sum(axis=0), 1)
    )
    evidence = np.zeros(values.shape[1])
    for shape in (centred, np.abs(centred), missing.astype(float))[: 2 + missing.any()]:
        shape = shape - shape.mean(axis=0)
        energy = np.einsum("ij,ij->j", shape, shape) + 1e-30
        explained = ((shape.T @ targets) ** 2).sum(axis=1) / energy
        evidence = np.maximum(evidence, _beyond_chance(explained, targets.shape[1]))
    return evidence


def _of_levels(codes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    sums = np.array([np.bincount(codes, target) for target in targets.T])
    freedom = max(1, np.count_nonzero(counts) - 1) * targets.shape[1]
    return _beyond_chance((sums**2 / np.maximum(counts, 1)).sum(), freedom)


def _beyond_chance(chi_squared: np.ndarray, freedom: int) -> np.ndarray:
    return (chi_squared - freedom) / np.sqrt(2 * freedom)
