"""Folds for the transformers that split their own training rows, by the graph's groups and time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.preprocessing import TargetEncoder

from outfold.engine.dataset import Dataset
from outfold.engine.folds import Fold, draw_folds, most_folds, split
from outfold.stacking.graph.label_free import steps_of

_SPLITTING = (TargetEncoder, RFECV, SequentialFeatureSelector)
_DEFAULT_COUNT = 5  # What scikit-learn means by `cv=None`.


@contextmanager
def lending_folds(transformer: Any, data: Dataset, seed: int) -> Iterator[None]:
    """Replace each step's `cv` for the length of a fit."""
    own = {step: step.cv for step in steps_of(transformer) if isinstance(step, _SPLITTING)}
    for step in own:
        step.cv = _folds_for(step, data, seed)
    yield
    for step, cv in own.items():
        step.cv = cv


def _folds_for(step: Any, data: Dataset, seed: int) -> Any:
    cv = _DEFAULT_COUNT if step.cv is None else step.cv
    if not isinstance(cv, Integral):
        if data.groups is None:
            return cv
        labels = np.asarray(data.y)
        return draw_folds(cv, replace(data, X=labels, target=labels, times=None), seed)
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
