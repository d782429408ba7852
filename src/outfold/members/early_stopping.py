"""Boosters that stop early: validation rows for the folds, a round count for the refit."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from outfold.core.dataset import Dataset
from outfold.core.folds import set_aside
from outfold.core.tasks import Classification
from outfold.members.boosters import Booster, booster_of
from outfold.members.introspection import clone_estimator, fit_arguments, last_step

VALIDATION_SHARE = 1 / 8
Stop = tuple[float, dict[str, Any]]
"""The round at which a booster stopped, and the settings that train to that round."""


def stops_early(estimator: Any) -> bool:
    booster = booster_of(last_step(estimator))
    return booster is not None and booster.stops_early(last_step(estimator))


def validation_split(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    train, held = set_aside(data, VALIDATION_SHARE, seed)
    if isinstance(data.task, Classification):
        # A booster refuses a validation label that it has not been trained on.
        known = np.isin(data.target[held], data.target[train])
        if data.groups is None and data.times is None:
            train = np.sort(np.r_[train, held[~known]])
        held = held[known]
    return data.take(train), data.take(held)


def fit_with_validation(estimator: Any, train: Dataset, validation: Dataset) -> None:
    """Fit a booster, or a pipeline whose preprocessing the validation rows also pass through."""
    if isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            head = estimator[:-1]
            train = replace(train, X=head.fit_transform(train.X, train.y))
            validation = replace(validation, X=head.transform(validation.X))
            estimator.steps[:-1] = head.steps
        fit_with_validation(estimator[-1], train, validation)
        return
    arguments = fit_arguments(estimator, train)
    weights = validation.weights if arguments else None
    arguments |= _booster(estimator).validation_arguments(validation.X, validation.y, weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
        estimator.fit(train.X, train.y, **arguments)


def stop_of(fitted: Any) -> Stop | None:
    if not stops_early(fitted):
        return None
    model = last_step(fitted)
    return _booster(model).best_rounds(model), _booster(model).refit_settings(model)


def for_refit(estimator: Any, stop: Stop) -> Any:
    """A copy of `estimator` that trains for as many rounds as one that ended at `stop`."""
    if isinstance(estimator, Pipeline):
        copy = clone_estimator(estimator)
        name, step = copy.steps[-1]
        return copy.set_params(**{name: for_refit(step, stop)})
    _, settings = stop
    parameters = estimator.get_params(deep=False) | settings
    # CatBoost refuses a parameter that is set to None.
    return type(estimator)(**{k: v for k, v in parameters.items() if v is not None})


def _booster(model: Any) -> Booster:
    booster = booster_of(model)
    assert booster is not None
    return booster
