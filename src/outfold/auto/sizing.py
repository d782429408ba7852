"""How many folds, and how many rows, a budget can afford."""

import numpy as np

from outfold.engine.dataset import Dataset
from outfold.engine.folds import Fold, most_folds, set_aside, split
from outfold.learners.encoding.table import EncodedTable

# About what one learner needs to do well, for each cell of the table, on one core.
_SECONDS_PER_CELL = 2.5e-6
_SECONDS_AT_LEAST = 0.5
_LEARNERS_WORTH_HAVING = 3
_MOST_FOLDS = 8
_MOST_VALIDATION_ROWS = 50_000


def seconds_per_fit(table: EncodedTable, n_outputs: int) -> float:
    words = 0 if table.words is None else table.words.nnz / 8
    cells = len(table) * (table.shape[1] + 10) + words
    return _SECONDS_AT_LEAST + _SECONDS_PER_CELL * cells * n_outputs**0.5


def affordable_folds(data: Dataset, cpu_seconds: float, seed: int) -> tuple[list[Fold], list[str]]:
    """Folds that fit the budget, and notes on any corner that was cut."""
    fits = cpu_seconds / (_LEARNERS_WORTH_HAVING * seconds_per_fit(data.X, data.task.width))
    if fits >= 0.6 or len(data) < 5000:
        # More time is shared between more folds and longer fits.
        n_folds = min(round(np.clip(2 * fits**0.5, 3, _MOST_FOLDS)), most_folds(data))
        if n_folds < 2:
            raise ValueError("Validation needs at least 2 groups, or 3 distinct times.")
        return split(data, n_folds, seed), []
    rng = np.random.default_rng(seed)
    train, test = set_aside(data, 0.1, seed)
    n_train = max(3000, int(2.5 * fits * len(data)))
    train = np.sort(rng.permutation(train)[:n_train])
    test = np.sort(rng.permutation(test)[: min(_MOST_VALIDATION_ROWS, len(train) // 3)])
    note = (
        f"To keep the time budget, members were trained on {len(train):,} of the {len(data):,} "
        f"rows and scored on {len(test):,} others."
    )
    return [Fold(train, test)], [note]
