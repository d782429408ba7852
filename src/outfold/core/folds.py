"""Splits that respect classes, groups and time order."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from outfold.core.dataset import Dataset
from outfold.core.tasks import Classification
from outfold.core.time_order import time_order
from outfold.guest import caught_warnings
from outfold.tables.containers import Rows

# Past this, groups are small enough to balance by chance, and stratifying them takes seconds.
_MAX_STRATIFIED_GROUPS = 2000


class Fold(NamedTuple):
    train: Rows
    test: Rows


def draw_folds(cv: Any, data: Dataset, seed: int) -> list[Fold]:
    """Turn a user's `cv` into folds, or say why it cannot be used."""
    if isinstance(cv, Integral):
        _check_count(int(cv), data)
        return split(data, int(cv), seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or (train, test) index pairs, not {cv!r}. "
            "To stack a model that is already fitted, wrap it in FrozenEstimator."
        )
    folds = [Fold(*(_as_rows(rows, data) for rows in pair)) for pair in _pairs(cv, data, seed)]
    if not folds:
        raise ValueError("cv gave no splits. If it is a generator, it is used up: pass a list.")
    for number, fold in enumerate(folds, start=1):
        _check_fold(number, fold, data)
    return _with_gap(folds, data.times, data.cutoffs)


def with_time_order(data: Dataset, folds: list[Fold]) -> Dataset:
    """If a user's folds only ever look forward, inner splits must too: give the rows times."""
    if data.times is not None:
        return data
    if all(fold.train.max() < fold.test.min() for fold in folds):
        return replace(data, times=np.arange(len(data)), units=None)
    # The rows may be in another order. Then each fold's past holds the last fold's present.
    if len(folds) > 1 and all(
        np.isin(np.r_[earlier], later.train).all() for earlier, later in pairwise(folds)
    ):
        period = np.zeros(len(data), dtype=int)
        for number, fold in enumerate(folds, start=1):
            period[fold.test] = number
        return replace(data, times=period * len(data) + np.arange(len(data)), units=None)
    return data


def covered_rows(folds: list[Fold], n_rows: int) -> np.ndarray:
    covered = np.zeros(n_rows, dtype=bool)
    for fold in folds:
        covered[fold.test] = True
    return covered


def merged_folds(folds: list[Fold], n_folds: int) -> list[Fold]:
    """Up to `n_folds` splits of the covered rows, by position among them; none if too few.

    Rows that a fold predicted together stay together, perhaps for reasons that we cannot see.
    """
    tested = np.concatenate([fold.test for fold in folds])
    numbers = np.arange(len(folds)).repeat([len(fold.test) for fold in folds])
    first_fold = numbers[np.unique(tested, return_index=True)[1]]
    part = pd.factorize(first_fold, sort=True)[0] % n_folds
    masks = [part == number for number in range(part.max() + 1)] if part.any() else []
    return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def max_folds(data: Dataset) -> int:
    """How many folds the rows, groups and times allow."""
    limit = len(data) if data.together is None else len(pd.unique(data.together))
    if data.times is None:
        return limit
    return min(limit, len(np.unique(data.times[_have_a_past(data.times, data.cutoffs)])))


def split(data: Dataset, n_folds: int, seed: int) -> list[Fold]:
    """Shuffled, stratified folds of whole groups; forward-only where the rows have times."""
    if data.times is not None:
        return _forward_folds(data.times, data.cutoffs, data.groups, n_folds, seed)
    if data.units is not None and data.groups is None:  # Split one row of each, to stratify.
        _, firsts, unit = np.unique(data.units, return_index=True, return_inverse=True)
        folds = split(replace(data, X=None, y=None, units=None).take(firsts), n_folds, seed)
        return [Fold(*(np.flatnonzero(np.isin(unit, side)) for side in fold)) for fold in folds]
    classes = data.task.codes(data.target) if isinstance(data.task, Classification) else None
    stratify = classes is not None and np.bincount(classes).max() >= n_folds
    groups = None if data.together is None else pd.factorize(data.together)[0]
    if groups is None:
        splitter = StratifiedKFold if stratify else KFold
    else:
        stratify &= groups.max() < _MAX_STRATIFIED_GROUPS
        splitter = StratifiedGroupKFold if stratify else GroupKFold
    with caught_warnings("The least populated class|The number of unique classes"):
        pairs = splitter(n_folds, shuffle=True, random_state=seed).split(
            data.target, classes, groups
        )
        return [Fold(train, test) for train, test in pairs if len(train) and len(test)]


def set_aside(data: Dataset, share: float, seed: int) -> Fold:
    """One split that holds out about `share` of the rows: the latest, if they have times."""
    n_parts = max(2, round(1 / share))
    n_folds = min(n_parts - (data.times is not None), max_folds(data))
    if n_folds < (2 if data.times is None else 1):
        remedy = "" if data.cutoffs is None else " Use a shorter time gap."
        raise ValueError(
            f"There are too few rows, groups or dates to set validation rows aside.{remedy}"
        )
    return split(data, n_folds, seed)[-1]


class ForwardSplit(BaseEstimator):
    """A splitter that does what `time_column` does, for estimators that take only `cv`."""

    time_gap = None  # For one that format 1 pickled.

    def __init__(self, time_column: Any, cv: Any = 5, time_gap: Any = None) -> None:
        self.time_column = time_column
        self.cv = cv
        self.time_gap = time_gap

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterable[Any]:
        times, cutoffs = time_order(X, self.time_column, self.time_gap)
        assert times is not None
        if isinstance(self.cv, Integral):
            return _forward_folds(times, cutoffs, groups, int(self.cv), seed=0)
        return _with_gap([Fold(*pair) for pair in self.cv.split(X, y, groups)], times, cutoffs)


def _have_a_past(times: np.ndarray, cutoffs: np.ndarray | None) -> np.ndarray:
    return times > times.min() if cutoffs is None else cutoffs >= times.min()


def _with_gap(folds: list[Fold], times: Any, cutoffs: np.ndarray | None) -> list[Fold]:
    """Take out the training rows that are too close to a fold's test rows."""
    if cutoffs is None:
        return folds
    folds = [Fold(train[times[train] <= cutoffs[test].min()], test) for train, test in folds]
    if not (folds := [fold for fold in folds if len(fold.train)]):
        raise ValueError("The time gap leaves no split any training rows. Use a shorter one.")
    return folds


def _forward_folds(
    times: np.ndarray, cutoffs: np.ndarray | None, groups: Any, n_folds: int, seed: int
) -> list[Fold]:
    """Cut time into `n_folds + 1` periods of about equal size, and predict each from its past."""
    # The first period is longer by the gap, so that as much of it is left to train on.
    ordered = np.sort(times[_have_a_past(times, cutoffs) | (times == times.min())])
    moments = np.unique(ordered)
    starts = np.unique(ordered[len(ordered) * np.arange(1, n_folds + 1) // (n_folds + 1)])
    starts = starts[starts > moments[0]]
    if len(starts) < n_folds:  # A few moments hold most of the rows.
        starts = moments[len(moments) * np.arange(1, n_folds + 1) // (n_folds + 1)]
    period = np.searchsorted(starts, times, side="right")
    folds = []
    for number in range(1, n_folds + 1):
        train, test = period < number, period == number
        if groups is not None:
            held = _held_out_groups(pd.factorize(groups)[0], train, test, seed + number)
            train, test = train & ~held, test & held
        if train.any() and test.any():
            folds.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
    if not folds:
        raise ValueError("No split has later rows from groups that the earlier rows lack.")
    return _with_gap(folds, times, cutoffs)


def _held_out_groups(groups: np.ndarray, past: np.ndarray, now: np.ndarray, seed: int) -> Any:
    """The groups that are new in this period and, where those are few, a quarter of the rest."""
    held = ~np.isin(groups, groups[past])
    if held[now].mean() >= 0.25:
        return held
    returning = np.random.default_rng(seed).permutation(np.unique(groups[now & ~held]))
    return held | np.isin(groups, returning[: max(1, len(returning) // 4)])


def _pairs(cv: Any, data: Dataset, seed: int) -> Iterator[Any]:
    if not hasattr(cv, "split"):
        return iter(cv)
    splitter = copy.deepcopy(cv)
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter.random_state = seed
    # `_check_fold` refuses a splitter that ignores groups, if it does part any.
    with caught_warnings("The groups parameter is ignored"):
        return iter(list(splitter.split(data.X, data.target, data.groups)))


def _as_rows(rows: Any, data: Dataset) -> Rows:
    try:
        return np.arange(len(data))[np.asarray(rows) if len(rows) else []]
    except IndexError as error:
        raise ValueError(f"cv must give row positions of X: {error}.") from None


def _check_count(n_folds: int, data: Dataset) -> None:
    if n_folds < 2:
        raise ValueError(f"cv={n_folds} leaves no rows to predict. Use at least 2 folds.")
    if n_folds > (limit := max_folds(data)):
        unit = "groups" if data.groups is not None else "distinct " * (limit < len(data)) + "rows"
        reason = f"there are only {limit} {unit}"
        if data.times is not None:
            reason = f"the {unit} and their times allow only {limit}"
        raise ValueError(f"cv asks for {n_folds} folds, but {reason}. Use fewer folds.")


def _check_fold(number: int, fold: Fold, data: Dataset) -> None:
    where = f"Split {number} of cv"
    if not len(fold.train) or not len(fold.test):
        raise ValueError(f"{where} has no training rows or no test rows.")
    if np.isin(fold.test, fold.train).any():
        raise ValueError(f"{where} trains on rows that it predicts, which would leak their labels.")
    if data.groups is not None:
        shared = set(data.groups[fold.train].tolist()) & set(data.groups[fold.test].tolist())
        if shared:
            raise ValueError(
                f"{where} has group {min(shared, key=str)!r} on both sides. "
                "Use a number of folds or a group splitter as cv, or leave `groups` out."
            )
    if data.times is not None and data.times[fold.train].max() >= data.times[fold.test].min():
        raise ValueError(
            f"{where} predicts rows that are no later than its training rows. "
            "Use a number of folds as cv, or leave `time_column` out."
        )
