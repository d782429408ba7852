"""How many folds a budget can afford, and the corners that were cut."""

import numpy as np
import pandas as pd

from outfold.engine.dataset import Dataset
from outfold.engine.fitting import FittedMember
from outfold.engine.folds import Fold, most_folds, set_aside, split
from outfold.learners.base import Learner
from outfold.learners.boosting import BoostedTrees
from outfold.learners.encoding.table import EncodedTable

# About what one learner needs to do well, for each cell of the table, on one core.
_SECONDS_PER_CELL = 2.5e-6
_SECONDS_AT_LEAST = 0.5
_LEARNERS_WORTH_HAVING = 3
_MOST_FOLDS = 8
_VALIDATION_ROWS = 30_000


def seconds_per_fit(table: EncodedTable, n_outputs: int) -> float:
    words = 0 if table.words is None else table.words.nnz / 8
    cells = len(table) * (min(table.shape[1], BoostedTrees.most_columns) + 10) + words
    return _SECONDS_AT_LEAST + _SECONDS_PER_CELL * cells * n_outputs**0.5


def affordable_folds(data: Dataset, cpu_seconds: float, seed: int) -> tuple[list[Fold], list[str]]:
    """Folds that fit the budget, and notes on any corner that was cut."""
    fits = cpu_seconds / (_LEARNERS_WORTH_HAVING * seconds_per_fit(data.X, data.task.width))
    if fits >= 0.6 or len(data) < 5000:
        # More time is shared between more folds and longer fits.
        n_folds = min(round(np.clip(2 * fits**0.5, 3, _MOST_FOLDS)), most_folds(data))
        if data.groups is not None and n_folds > 2:  # Stopping is judged by a fold's other groups.
            n_folds = min(n_folds, max(2, len(pd.unique(data.groups)) // 3))
        if n_folds < 2:
            raise ValueError("Validation needs at least 2 groups, or 3 distinct times.")
        return split(data, n_folds, seed), []
    train, test = set_aside(data, max(0.05, min(0.2, _VALIDATION_ROWS / len(data))), seed)
    note = (
        f"To keep the time budget, there is one split: members were scored on {len(test):,} of "
        f"the {len(data):,} rows, and trained on the others."
    )
    return [Fold(train, test)], [note]


def notes_on_members(models: dict[str, list[FittedMember]]) -> list[str]:
    """Which learners took only a part of the table."""
    notes = []
    for name, (model, *_) in models.items():
        learner, parts = model.estimator, []
        if isinstance(learner, Learner) and learner.row_share_ < 1:
            parts.append(f"{learner.row_share_:.0%} of its training rows")
        if isinstance(learner, Learner) and learner.screen_:
            parts.append(f"the {learner.most_columns:,} most promising columns")
        notes += [f"To save time and memory, {name} used {' and '.join(parts)}."] if parts else []
    return notes
