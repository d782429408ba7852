"""The splits that an estimator makes inside its own `fit`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from outfold.engine.dataset import Dataset
from outfold.engine.estimators import splits_by_group, steps_of
from outfold.engine.folds import Fold, draw_folds


def group_folds(estimator: Any, data: Dataset, seed: int) -> dict[Any, list[Fold]]:
    """Index pairs for each step whose `cv` needs groups that its `fit` cannot be given."""
    if data.groups is None:
        return {}
    steps = filter(splits_by_group, steps_of(estimator))
    return {
        step: index_pairs(step.cv, data, seed)
        for step in steps
        if not has_fit_parameter(step, "groups")
    }


def index_pairs(splitter: Any, data: Dataset, seed: int) -> list[Fold]:
    labels = np.asarray(data.y)
    return draw_folds(splitter, replace(data, X=labels, target=labels, times=None), seed)


@contextmanager
def lending(folds: Mapping[Any, Any]) -> Iterator[None]:
    """Replace each step's `cv` for the length of a fit."""
    own = {step: step.cv for step in folds}
    for step, cv in folds.items():
        step.cv = cv
    yield
    for step, cv in own.items():
        step.cv = cv
