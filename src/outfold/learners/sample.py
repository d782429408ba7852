"""The rows that a learner is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from outfold.engine.dataset import Dataset
from outfold.engine.folds import Fold, most_folds, split
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.screening import Screen

_INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to learn from or to stop on. Numeric targets are standardised; weights average 1."""

    data: Dataset
    truth: np.ndarray
    weights: np.ndarray
    seed: int

    @property
    def table(self) -> EncodedTable:
        return self.data.X

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.data.take(rows), self.truth[rows], self.weights[rows], self.seed)

    def thinned(self, n_rows: int) -> "Sample":
        if len(self) <= n_rows:
            return self
        return self.take(np.sort(np.random.default_rng(self.seed).permutation(len(self))[:n_rows]))

    def screened(self, screen: Screen | None) -> "Sample":
        if screen is None:
            return self
        return replace(self, data=replace(self.data, X=screen.apply(self.table)))

    @cached_property
    def inner_folds(self) -> list[Fold]:
        """For features that read labels. They respect groups and time order."""
        n_folds = min(_INNER_FOLDS, most_folds(self.data))
        return split(self.data, n_folds, self.seed) if n_folds > 1 else []
