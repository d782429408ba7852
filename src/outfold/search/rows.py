"""Which rows do what in a search: train the members, select a stack, or judge it."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from outfold.engine.dataset import Dataset
from outfold.engine.folds import (
    Fold,
    covered_rows,
    draw_folds,
    most_folds,
    set_aside,
    split,
    with_time_order,
)
from outfold.tables.containers import Rows, take_rows
from outfold.tables.joining import one_above_another
from outfold.tasks import Classification

DEFAULT_FOLDS = 5
# Fewer clean rows than this, or than this many of the second commonest class, tell too little.
_FEWEST_CLEAN_ROWS = 30
_FEWEST_OF_A_CLASS = 5

NO_ROWS: Rows = np.empty(0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class SearchRows:
    """Positions refer to `everything`: the training rows, then the user's validation rows.

    No member or meta model is trained on `clean` or `validation` rows while a stack is chosen.
    `data` is the training rows, and its `X_test` holds those two sets, in that order.
    """

    data: Dataset
    everything: Dataset
    folds: list[Fold]
    selection: list[Fold]
    covered: Rows
    clean: Rows
    validation: Rows


def divide_rows(
    data: Dataset, validation: Dataset | None, cv: Any, selection_cv: Any, holdout: float, seed: int
) -> SearchRows:
    if not 0 <= holdout <= 0.5:
        raise ValueError(f"holdout is the share of rows to set aside, 0 to 0.5, not {holdout!r}.")
    folds = draw_folds(_default_count(data) if cv is None else cv, data, seed)
    clean = NO_ROWS
    if cv is None or isinstance(cv, Integral):
        if holdout:
            clean, folds = _fresh_split(data, set_aside(data, holdout, seed), folds, seed)
    else:
        data = with_time_order(data, folds)
        if holdout:
            clean, folds = _last_split(data, folds, seed)

    covered = np.flatnonzero(covered_rows(folds, len(data)))
    everything, validation_rows = data, NO_ROWS
    if validation is None:
        selection = _selection_folds(selection_cv, data, folds, covered, seed)
    else:
        everything = _joined(data, validation)
        validation_rows = np.arange(len(data), len(everything))
        selection = [Fold(covered, validation_rows)]
    unseen = np.r_[clean, validation_rows]
    data = replace(data, X_test=take_rows(everything.X, unseen) if len(unseen) else None)
    return SearchRows(data, everything, folds, selection, covered, clean, validation_rows)


def _default_count(data: Dataset) -> int:
    return max(2, min(DEFAULT_FOLDS, most_folds(data)))


def _fresh_split(
    data: Dataset, outer: Fold, folds: list[Fold], seed: int
) -> tuple[Rows, list[Fold]]:
    """The clean rows, and as many folds on the rest. With too few rows: none, and `folds`."""
    inner = data.take(outer.train)
    n_folds = min(max(2, len(folds)), most_folds(inner))
    if not _enough(data, outer.test) or n_folds < 2:
        return NO_ROWS, folds
    return outer.test, _placed(split(inner, n_folds, seed), outer.train)


def _last_split(data: Dataset, folds: list[Fold], seed: int) -> tuple[Rows, list[Fold]]:
    last = folds[-1]
    if not _enough(data, last.test):
        return NO_ROWS, folds
    others = [Fold(*(rows[~np.isin(rows, last.test)] for rows in fold)) for fold in folds[:-1]]
    if others := [fold for fold in others if len(fold.train) and len(fold.test)]:
        return last.test, others
    inner = data.take(last.train)
    return last.test, _placed(split(inner, _default_count(inner), seed), last.train)


def _enough(data: Dataset, clean: Rows) -> bool:
    if isinstance(data.task, Classification):
        counts = np.bincount(data.task.codes(data.target[clean]), minlength=2)
        if np.sort(counts)[-2] < _FEWEST_OF_A_CLASS:
            return False
    return len(clean) >= _FEWEST_CLEAN_ROWS


def _selection_folds(
    cv: Any, data: Dataset, folds: list[Fold], covered: Rows, seed: int
) -> list[Fold]:
    inner = data.take(covered)
    if isinstance(cv, Integral):
        if data.times is None and sum(len(fold.test) for fold in folds) == len(covered):
            # A user's own folds may keep rows together for reasons that we cannot see.
            shared = [Fold(np.setdiff1d(covered, fold.test), fold.test) for fold in folds]
            if len(shared) == cv:
                return shared
        return _placed(draw_folds(min(int(cv), max(2, most_folds(inner))), inner, seed), covered)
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
    weights, groups, times = data.weights, data.groups, data.times
    return Dataset(
        one_above_another(data.X, validation.X),
        np.r_[np.asarray(data.y), np.asarray(validation.y)],
        np.r_[data.target, validation.target],
        data.task,
        None if weights is None else np.r_[weights, np.full(len(added), weights.mean())],
        None if groups is None else np.r_[pd.factorize(groups)[0], -added],
        None if times is None else np.r_[times, times.max() + added],
    )
