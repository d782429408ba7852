"""A linear model with a coefficient for each repeated pair or triple of levels."""

from itertools import combinations

import numpy as np
from scipy import sparse

from outfold.engine.dataset import Dataset
from outfold.learners.base import Clock
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.crosses import Crosses
from outfold.learners.linear import LinearModel
from outfold.learners.sample import Sample
from outfold.learners.stopping import Stopping

_TOP_FOR_PAIRS = 9
_TOP_FOR_TRIPLES = 6
_MANY_LEVELS = 20
_CROSS_SCALE = 0.5


class CrossedLinear(LinearModel):
    most_cells = 3e6
    cells_per_second = 1e6

    def suits(self, data: Dataset) -> bool:
        """Trees find the crosses of columns with few levels for themselves."""
        return (data.X.levels.max(axis=0) > _MANY_LEVELS).sum() >= 2 and data.task.width < 5

    def _learn(self, train: Sample, stopping: Stopping, clock: Clock) -> None:
        table = train.table
        ranked = table.numbers.shape[1] + np.argsort(-table.levels.max(axis=0), kind="stable")
        pairs = combinations(ranked[:_TOP_FOR_PAIRS], 2)
        triples = combinations(ranked[:_TOP_FOR_TRIPLES], 3)
        self.crosses_, _ = Crosses.fit(table, [*pairs, *triples], least_rows=2)
        super()._learn(train, stopping, clock)

    def _design(self, table: EncodedTable) -> tuple[np.ndarray, sparse.csr_array]:
        dense, thin = super()._design(table)
        slots = self.crosses_.slots(table)
        rows, known = np.nonzero(slots >= 0)[0], slots[slots >= 0]
        crossed = sparse.csr_array(
            (np.full(len(rows), _CROSS_SCALE, np.float32), (rows, known)),
            shape=(len(table), len(self.crosses_.keys)),
        )
        return dense, sparse.hstack([thin, crossed], format="csr")
