"""How much a column says about the target: a quick test, for decisions that come before any fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

_MAX_SCORES = 5
# Tables have many columns, so one in a thousand is no evidence yet.
CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Target:
    """`values` has a column for each target."""

    values: np.ndarray
    classes: bool

    @classmethod
    def of(cls, target: np.ndarray, classes: bool) -> "Target":
        return cls(np.asarray(target).reshape(len(target), -1), classes)

    def take(self, rows: np.ndarray | slice) -> "Target":
        return Target(self.values[rows], self.classes)

    @cached_property
    def scores(self) -> np.ndarray:
        """Standardised ranks, or marks of the commonest classes."""
        columns = []
        for values in self.values.T[:_MAX_SCORES]:
            codes = pd.factorize(values, sort=not self.classes)[0]
            counts = np.bincount(codes)
            if self.classes:
                common = np.argsort(-counts, kind="stable")[: min(len(counts) - 1, _MAX_SCORES)]
                columns += [codes == code for code in common]
            else:
                columns.append((counts.cumsum() - counts / 2)[codes])
        scores = np.column_stack(columns or [np.zeros(len(self.values))]).astype(float)
        return (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-12)


def level_means(codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(codes, column) for column in scores.T])
    return sums / np.maximum(np.bincount(codes), 1)[:, None]


def explained(codes: np.ndarray, scores: np.ndarray) -> float:
    """The share of the scores' variance that levels explain, or 0 if chance could do as much."""
    n_levels, n_rows = np.count_nonzero(np.bincount(codes)), len(codes)
    total = scores.var(axis=0).sum()
    if not (1 < n_levels < n_rows and total > 1e-9):
        return 0.0
    within = ((scores - level_means(codes, scores)[codes]) ** 2).sum() / n_rows / total
    between, free = n_levels - 1, n_rows - n_levels
    ratio = (1 - within) / between / max(within / free, 1e-300)
    if special.fdtrc(between * scores.shape[1], free * scores.shape[1], ratio) > CHANCE:
        return 0.0
    return float(1 - within * (n_rows - 1) / free)
