"""Fitting one member on some rows, as it would be fitted alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from outfold.engine.boosters import booster_of
from outfold.engine.dataset import Dataset
from outfold.engine.early_stopping import fit_with_validation, stops_early, validation_split
from outfold.engine.estimators import (
    fit_arguments,
    fresh,
    last_step,
    limit_threads,
    parts,
    tags_of,
)
from outfold.engine.inner_splits import group_folds, lending
from outfold.engine.members import Member, is_frozen
from outfold.tables.containers import Rows, count_rows, take_columns
from outfold.tasks import Classification, Task


@dataclass(frozen=True, eq=False)
class FittedMember:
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

    def predict(self, X: Any, method: str | None = None) -> np.ndarray:
        """Return the block that `method` gives, by default the member's own."""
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

    def _call(self, method: str, X: Any) -> Any:
        if self.kernel_columns is not None:
            X = take_columns(X, self.kernel_columns)
        if booster := booster_of(last_step(self.estimator)):
            X = booster.prepare(X)
        return getattr(self.estimator, method)(X)


def fit_learner(
    member: Member, data: Dataset, rows: Rows, test: Rows | None, seconds: float | None
) -> tuple[FittedMember, np.ndarray | None]:
    """A built-in learner may stop on the `test` rows, and then gives their predictions itself."""
    learner = fresh(member.estimator)
    if seconds is not None:
        learner.set_params(max_seconds=seconds)
    block = learner.fit_fold(data.take(rows), None if test is None else data.take(test))
    if block is not None and not np.isfinite(block).all():
        raise ValueError(f"{member.method} returned NaN or infinite values.")
    return FittedMember(
        learner, member.method, data.task, getattr(learner, "classes_", None)
    ), block


def fit_member(member: Member, data: Dataset, rows: Rows, threads: int) -> FittedMember:
    task = data.task
    if is_frozen(member.estimator):
        classes = getattr(member.estimator, "classes_", None)
        return FittedMember(member.estimator, member.method, task, classes)

    estimator = fresh(member.estimator)
    limit_threads(estimator, threads)
    # Always a copy: an estimator may write into its input.
    train, validation = data.take(rows), None
    kernel_columns = rows if _takes_kernel(estimator) else None
    if kernel_columns is not None:
        train = replace(train, X=take_columns(train.X, rows))
    if stops_early(estimator):
        train, validation = validation_split(train, member.seed)

    classes, coded = None, False
    if isinstance(task, Classification):
        classes = task.classes[np.unique(task.codes(train.target))]
        if len(classes) == 1:
            only_class = _OneClass().fit(train.target, train.target)
            return FittedMember(only_class, member.method, task, classes)
        if coded := _needs_codes(estimator):
            train, validation = _coded(train, classes), validation and _coded(validation, classes)

    with lending(group_folds(estimator, train, member.seed)):
        if validation is None:
            estimator.fit(train.X, train.y, **fit_arguments(estimator, train))
        else:
            fit_with_validation(estimator, train, validation)
    if not coded:
        classes = getattr(estimator, "classes_", classes)
    return FittedMember(estimator, member.method, task, classes, coded, kernel_columns)


class _OneClass(DummyClassifier):
    """Stands in where a fold holds a single class, which most classifiers refuse."""

    def decision_function(self, X: Any) -> np.ndarray:
        return np.full(count_rows(X), 0.5)


def _needs_codes(estimator: Any) -> bool:
    """Whether the estimator needs its labels as 0 to K-1."""
    boosters = filter(None, map(booster_of, parts(estimator)))
    return any(booster.needs_label_codes for booster in boosters)


def _coded(data: Dataset, classes: np.ndarray) -> Dataset:
    return replace(data, y=np.searchsorted(classes, data.target))


def _takes_kernel(estimator: Any) -> bool:
    tags = tags_of(estimator)
    return tags is not None and tags.input_tags.pairwise
