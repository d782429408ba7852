"""Which rows do what in a search: train the members, select a stack, or judge it."""

import re
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.folds import (
    Fold,
    covered_rows,
    draw_folds,
    max_folds,
    merged_folds,
    set_aside,
    split,
    with_time_order,
)
from outfold.core.tasks import Classification
from outfold.tables.containers import Rows, one_above_another

DEFAULT_FOLDS = 5
# Fewer clean rows than this, or fewer groups or rows of the second class, tell too little.
_MIN_CLEAN_ROWS = 30
_MIN_OF_A_KIND = 5
NO_ROWS: Rows = np.empty(0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class SearchRows:
    """Positions refer to `everything`: the training rows, then the user's validation rows.

    No member or meta model is trained on `clean` or `validation` rows while a stack is chosen.
    `data` is the training rows, and its `X_test` is the validation rows. `outer` holds the split
    that predicts the clean rows, if there are any: one model, as in the end, not an average.
    """

    data: Dataset
    everything: Dataset
    folds: list[Fold]
    outer: list[Fold]
    selection: list[Fold]
    covered: Rows
    clean: Rows
    validation: Rows

    @property
    def predicted(self) -> Rows:
        """The training rows for which the members have out-of-sample predictions."""
        return np.sort(np.r_[self.covered, self.clean])


def divide_rows(
    data: Dataset, validation: Dataset | None, cv: Any, selection_cv: Any, holdout: float, seed: int
) -> SearchRows:
    if not (isinstance(holdout, Real) and 0 <= float(holdout) <= 0.5):
        raise ValueError(f"holdout is the share of rows to set aside, 0 to 0.5, not {holdout!r}.")
    folds = draw_folds(_default_count(data) if cv is None else cv, data, seed)
    outer: list[Fold] = []
    if cv is None or isinstance(cv, Integral):
        if holdout:
            outer, folds = _fresh_split(data, set_aside(data, holdout, seed), folds, seed)
    else:
        data = with_time_order(data, folds)
        if holdout:
            outer, folds = _last_split(data, folds, seed)

    clean = outer[0].test if outer else NO_ROWS
    covered = np.flatnonzero(covered_rows(folds, len(data)))
    everything, validation_rows = data, NO_ROWS
    if validation is None:
        try:
            selection = _selection_folds(selection_cv, data, folds, covered, seed)
        except ValueError as error:
            raise ValueError(re.sub(r"\bcv\b", "selection_cv", str(error))) from None
    else:
        everything = _joined(data, validation)
        validation_rows = np.arange(len(data), len(everything))
        selection = [Fold(covered, validation_rows)]
        data = replace(data, X_test=validation.X)
    return SearchRows(data, everything, folds, outer, selection, covered, clean, validation_rows)


def _default_count(data: Dataset) -> int:
    return max(2, min(DEFAULT_FOLDS, max_folds(data)))


def _fresh_split(
    data: Dataset, outer: Fold, folds: list[Fold], seed: int
) -> tuple[list[Fold], list[Fold]]:
    """The outer split, and as many folds on the rest. With too few rows: none, and `folds`."""
    inner = data.take(outer.train)
    n_folds = min(max(2, len(folds)), max_folds(inner))
    if not _enough(data, outer.test) or n_folds < 2:
        return [], folds
    return [outer], _placed(split(inner, n_folds, seed), outer.train)


def _last_split(data: Dataset, folds: list[Fold], seed: int) -> tuple[list[Fold], list[Fold]]:
    last = folds[-1]
    if not _enough(data, last.test):
        return [], folds
    others = [Fold(*(rows[~np.isin(rows, last.test)] for rows in fold)) for fold in folds[:-1]]
    if others := [fold for fold in others if len(fold.train) and len(fold.test)]:
        return [last], others
    inner = data.take(last.train)
    return [last], _placed(split(inner, _default_count(inner), seed), last.train)


def _enough(data: Dataset, clean: Rows) -> bool:
    if data.weights is not None:
        clean = clean[data.weights[clean] > 0]
    if data.together is not None and len(pd.unique(data.together[clean])) < _MIN_OF_A_KIND:
        return False
    if isinstance(data.task, Classification):
        counts = np.bincount(data.task.codes(data.target[clean]), minlength=2)
        if np.sort(counts)[-2] < _MIN_OF_A_KIND:
            return False
    return len(clean) >= _MIN_CLEAN_ROWS


def _selection_folds(
    cv: Any, data: Dataset, folds: list[Fold], covered: Rows, seed: int
) -> list[Fold]:
    inner = data.take(covered)
    if isinstance(cv, Integral):
        if data.times is None and (merged := merged_folds(folds, max(int(cv), 1))):
            return _placed(merged, covered)
        return _placed(draw_folds(min(int(cv), max(2, max_folds(inner))), inner, seed), covered)
    if hasattr(cv, "split"):
        return _placed(draw_folds(cv, inner, seed), covered)
    pairs = draw_folds(cv, data, seed)
    kept = [Fold(*(rows[np.isin(rows, covered)] for rows in fold)) for fold in pairs]
    return [fold for fold in kept if len(fold.train) and len(fold.test)]


def _placed(folds: list[Fold], rows: Rows) -> list[Fold]:
    return [Fold(rows[train], rows[test]) for train, test in folds]


def _joined(data: Dataset, validation: Dataset) -> Dataset:
    """Validation rows get the mean weight, a group each, and times after all others."""
    added = np.arange(1, len(validation) + 1)
    weights, groups, times, cutoffs = data.weights, data.groups, data.times, data.cutoffs
    return Dataset(
        one_above_another(data.X, validation.X),
        np.r_[np.asarray(data.y), np.asarray(validation.y)],
        np.r_[data.target, validation.target],
        data.task,
        None if weights is None else np.r_[weights, np.full(len(added), weights.mean())],
        None if groups is None else np.r_[pd.factorize(groups)[0], -added],
        None if times is None else np.r_[times, times.max() + added],
        cutoffs=None if cutoffs is None else np.r_[cutoffs, np.full(len(added), cutoffs.max())],
        units=None if data.units is None else np.r_[data.units, -added],
    )
