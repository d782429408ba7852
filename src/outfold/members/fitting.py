"""Fitting a user's estimator on some rows, as it would be fitted alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, draw_folds, set_aside
from outfold.core.tasks import Classification, Task
from outfold.guest import caught_warnings
from outfold.members.boosters import Booster, booster_of
from outfold.members.introspection import (
    class_name,
    clone_estimator,
    fit_arguments,
    is_frozen,
    last_step,
    limit_threads,
    nested_estimators,
    predicts_rows_independently,
    splits_by_group,
    steps_of,
    tags_of,
)
from outfold.tables.containers import Rows, arrow_words, count_rows, take_columns

VALIDATION_SHARE = 1 / 8
_TRIAL_ROWS = 200
Stop = tuple[float, dict[str, Any]]
"""The round at which a booster stopped, and the settings that train to that round."""


class FittedMember(ABC):
    """A trained model in a stack: a user's estimator, or what a built-in learner left."""

    # Whether it is given the encoder's output, in place of the user's table.
    reads_encoded: ClassVar[bool] = False
    # A user's own estimator gets a copy of the whole table, since it may write into it.
    is_users: ClassVar[bool] = False

    @abstractmethod
    def predict(self, X: Any, method: str | None = None) -> np.ndarray:
        """Return the block that `method` gives, by default the member's own."""

    @property
    @abstractmethod
    def gives_margins(self) -> bool:
        """Whether its blocks need calibrating before they are probabilities."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What to call it in a picture."""

    @property
    def can_split_rows(self) -> bool:
        """Whether several threads may each predict a part of a table."""
        return False


@dataclass(frozen=True, eq=False)
class FittedEstimator(FittedMember):
    """A trained estimator whose output lines up with the task's classes.

    `classes` are the user's labels for the estimator's columns; if `coded`, it knows them as
    0 to K-1. `kernel_columns` are the training rows of an estimator with a precomputed kernel.
    """

    estimator: Any
    method: str
    task: Task
    classes: Any = None
    coded: bool = False
    kernel_columns: Rows | None = None

    is_users: ClassVar[bool] = True

    def predict(self, X: Any, method: str | None = None) -> np.ndarray:
        method = method or self.method
        output = self._call(method, X)
        if method == "predict" and self.coded:
            output = self.classes[np.asarray(output).astype(int)]
        block = self.task.to_block(output, method, self.classes)
        if block.shape != (count_rows(X), self.task.width):
            raise ValueError(f"{method} gave shape {np.shape(output)} for {count_rows(X)} rows.")
        if not np.isfinite(block).all():
            raise ValueError(f"{method} returned NaN or infinite values.")
        return block

    @property
    def gives_margins(self) -> bool:
        return self.task.gives_margins(self.method)

    @property
    def label(self) -> str:
        return class_name(self.estimator)

    @property
    def can_split_rows(self) -> bool:
        return predicts_rows_independently(self.estimator)

    def _call(self, method: str, X: Any) -> Any:
        if self.kernel_columns is not None:
            X = take_columns(X, self.kernel_columns)
        if booster := booster_of(last_step(self.estimator)):
            if not isinstance(self.estimator, Pipeline):
                booster.check(X)
            X = booster.prepare(X)
        return getattr(self.estimator, method)(X)


def fit_estimator(
    estimator: Any, method: str, data: Dataset, rows: Rows, threads: int, seed: int
) -> FittedEstimator:
    """Fit a copy of `estimator` on these rows."""
    task = data.task
    if is_frozen(estimator):
        classes = getattr(estimator, "classes_", None)
        return FittedEstimator(estimator, method, task, classes)

    estimator = clone_estimator(estimator)
    limit_threads(estimator, threads)
    # Always a copy: an estimator may write into its input.
    train, validation = data.take(rows), None
    kernel_columns = rows if _takes_kernel(estimator) else None
    if kernel_columns is not None:
        train = replace(train, X=take_columns(train.X, rows))
    if stops_early(estimator):
        train, validation = validation_split(train, seed)

    classes, coded = None, False
    if isinstance(task, Classification):
        classes = task.classes[np.unique(task.codes(train.target))]
        if len(classes) == 1:
            return FittedEstimator(OneClass(), method, task, classes, coded=True)
        if coded := task.needs_codes or _needs_codes(estimator):
            train, validation = _coded(train, classes), validation and _coded(validation, classes)

    if arrow_words(train.X):
        _check_what_boosters_get(estimator, train.take(np.arange(min(len(train), _TRIAL_ROWS))))
    with temporary_cv(group_folds(estimator, train, seed)):
        if validation is None:
            estimator.fit(train.X, train.y, **fit_arguments(estimator, train))
        else:
            fit_with_validation(estimator, train, validation)
    if not coded:
        classes = getattr(estimator, "classes_", classes)
    return FittedEstimator(estimator, method, task, classes, coded, kernel_columns)


def _check_what_boosters_get(estimator: Any, trial: Dataset) -> None:
    """Only a trial shows whether a pipeline's first steps encode the columns of words."""
    inner = list(nested_estimators(estimator))
    if booster := booster_of(estimator):
        booster.check(trial.X)
    elif not any(map(booster_of, inner)):
        return
    elif isinstance(estimator, Pipeline):
        X = trial.X
        try:
            with caught_warnings():
                X = (
                    clone_estimator(estimator[:-1]).fit_transform(X, trial.y)
                    if estimator[:-1]
                    else X
                )
        except Exception:  # The rows may be too few for it. The real fit will tell.
            return
        _check_what_boosters_get(estimator[-1], replace(trial, X=X))
    else:
        position = 1
        while position < len(inner):  # Each estimator that it holds directly.
            _check_what_boosters_get(inner[position], trial)
            position += len(list(nested_estimators(inner[position])))


@dataclass(frozen=True)
class OneClass:
    """Stands in where a fold holds a single class, which most classifiers refuse."""

    def predict(self, X: Any) -> np.ndarray:
        return np.zeros(count_rows(X), dtype=int)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.ones((count_rows(X), 1))

    def decision_function(self, X: Any) -> np.ndarray:
        return np.full(count_rows(X), 0.5)


def _needs_codes(estimator: Any) -> bool:
    """Whether the estimator needs its labels as 0 to K-1."""
    boosters = filter(None, map(booster_of, nested_estimators(estimator)))
    return any(booster.needs_label_codes for booster in boosters)


def _coded(data: Dataset, classes: np.ndarray) -> Dataset:
    return replace(data, y=np.searchsorted(classes, data.target))


def _takes_kernel(estimator: Any) -> bool:
    tags = tags_of(estimator)
    return tags is not None and tags.input_tags.pairwise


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
    return draw_folds(
        splitter, replace(data, X=labels, target=labels, times=None, cutoffs=None), seed
    )


@contextmanager
def temporary_cv(folds: Mapping[Any, Any]) -> Iterator[None]:
    """Replace each step's `cv` for the length of a fit."""
    own = {step: step.cv for step in folds}
    for step, cv in folds.items():
        step.cv = cv
    yield
    for step, cv in own.items():
        step.cv = cv


def stops_early(estimator: Any) -> bool:
    booster = booster_of(last_step(estimator))
    return booster is not None and booster.stops_early(last_step(estimator))


def validation_split(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    train, held = set_aside(data, VALIDATION_SHARE, seed)
    if isinstance(data.task, Classification):
        # A booster refuses a validation label that it has not been trained on.
        known = np.isin(data.target[held], data.target[train])
        if data.together is None and data.times is None:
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
    with caught_warnings("'eval_set' is deprecated"):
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
