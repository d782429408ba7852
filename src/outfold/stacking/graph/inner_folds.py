"""Folds for the transformers that split their own training rows, by the graph's groups and time."""

from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.preprocessing import TargetEncoder

from outfold.engine.dataset import Dataset
from outfold.engine.estimators import steps_of
from outfold.engine.folds import Fold, most_folds, split
from outfold.engine.inner_splits import index_pairs, lending

_SPLITTING = (TargetEncoder, RFECV, SequentialFeatureSelector)
_DEFAULT_COUNT = 5  # What scikit-learn means by `cv=None`.


def lending_folds(transformer: Any, data: Dataset, seed: int) -> AbstractContextManager[None]:
    steps = (step for step in steps_of(transformer) if isinstance(step, _SPLITTING))
    return lending({step: _folds_for(step, data, seed) for step in steps})


def _folds_for(step: Any, data: Dataset, seed: int) -> Any:
    cv = _DEFAULT_COUNT if step.cv is None else step.cv
    if not isinstance(cv, Integral):
        return cv if data.groups is None else index_pairs(cv, data, seed)
    count = min(int(cv), most_folds(data))
    if isinstance(step, TargetEncoder):  # Even without groups, since its own folds have no seed.
        return _covering_folds(data, count, seed)
    return cv if data.groups is None and data.times is None else split(data, count, seed)


def _covering_folds(data: Dataset, count: int, seed: int) -> list[Fold]:
    """Folds that predict each row once, from other groups and, given times, from earlier periods.

    Rows that have no such past are predicted from the earliest period that has other groups.
    """
    folds = split(replace(data, times=None), count, seed)
    if data.times is None:
        return folds
    period = np.searchsorted(np.sort(data.times), data.times) * (count + 1) // len(data)
    return [
        Fold(train[period[train] <= max(now - 1, period[train].min())], test[period[test] == now])
        for train, test in folds
        for now in np.unique(period[test])
    ]
