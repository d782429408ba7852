"""A linear model that goes on rising past the range that it was trained on."""

import numpy as np
from scipy import sparse

from outfold.engine.dataset import Dataset
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.linear import LinearModel

# Larger inputs need smaller coefficients, so a steady slope goes to these and not to the ramps.
_SLOPE_SCALE = 10.0
# In standard deviations. Beyond this, a value is more likely a slip than a trend.
_FURTHEST = 30.0


class TrendLinear(LinearModel):
    def suits(self, data: Dataset) -> bool:
        """Only folds that look forward can show that following a trend pays."""
        return data.times is not None and self.loss != "log"

    def _design(self, table: EncodedTable) -> tuple[np.ndarray, sparse.csr_array]:
        dense, thin = super()._design(table)
        scaled = (table.numbers.astype(float) - self.scaling_.centre) * self.scaling_.scale
        straight = np.nan_to_num(scaled).clip(-_FURTHEST, _FURTHEST)
        dense[:, 1 : 1 + straight.shape[1]] = _SLOPE_SCALE * straight  # In place of the bent ones.
        return dense, thin
