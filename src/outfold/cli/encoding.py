"""Encoding a raw table for the candidates that cannot take it as it is."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from outfold.engine.dataset import Dataset
from outfold.engine.folds import Fold
from outfold.engine.members import active_models, prepare_members
from outfold.engine.runs import MemberRun
from outfold.learners.encoding.encoder import TableEncoder
from outfold.search.trainer import Trainer
from outfold.tasks import Classification

_TRIAL_ROWS = 200
_MOST_LEVELS = 100
_MOST_WORDS = 200


class AllNumbers(TransformerMixin, BaseEstimator):
    """Dates become numbers, common levels and words become columns, and gaps get the median."""

    def __init__(self, kinds: Mapping[Any, str] | None = None) -> None:
        self.kinds = kinds

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        # Columns without a kind are members' predictions.
        kinds = {name: (self.kinds or {}).get(name, "number") for name in X}
        self.encoder_, table = TableEncoder.fit(X, kinds)
        self.medians_ = np.nanmedian(table.numbers, axis=0) if table.numbers.size else np.empty(0)
        self.gappy_ = np.isnan(table.numbers).any(axis=0)
        self.n_levels_ = np.minimum(table.levels.max(axis=0), _MOST_LEVELS)
        if table.words is not None:
            self.words_ = np.argsort(-np.bincount(table.words.indices), kind="stable")[:_MOST_WORDS]
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        table = self.encoder_.transform(X)
        gaps = np.isnan(table.numbers)
        blocks = [np.where(gaps, self.medians_, table.numbers), gaps[:, self.gappy_]]
        for codes, n_levels in zip(table.levels.T, self.n_levels_, strict=True):
            blocks.append(codes[:, None] == np.arange(1, n_levels + 1))
        if table.words is not None:
            blocks.append(table.words[:, self.words_].toarray())
        return np.concatenate(blocks, axis=1, dtype=float)


def encoded_where_needed(
    models: Any, data: Dataset, kinds: Mapping[Any, str], trainer: Trainer
) -> tuple[dict[str, Any], list[str]]:
    """Try each candidate on a few rows, and put `AllNumbers` before those that fail.

    Return the candidates, and the names of those that were changed.
    """
    trial, given = _trial_rows(data, kinds), dict(active_models(models))
    encoded = {
        name: Pipeline([("encode", AllNumbers(kinds)), ("model", given[name])])
        for name in _refusing(given, trial, trainer)
    }
    for name in _refusing(encoded, trial, trainer) if encoded else ():
        del encoded[name]  # Its trouble lies elsewhere, and the search will report it.
    return given | encoded, list(encoded)


def _trial_rows(data: Dataset, kinds: Mapping[Any, str]) -> Dataset:
    """A few rows, with each column's first gap and some of each class."""
    shuffled = np.random.default_rng(0).permutation(len(data))
    rows = np.union1d(shuffled[:_TRIAL_ROWS], data.X.isna().to_numpy().argmax(axis=0))
    if isinstance(data.task, Classification):
        rows = np.union1d(rows, pd.Series(shuffled).groupby(data.target[shuffled]).head(10))
    trial = data.take(rows)
    for name, column in trial.X.items():
        # Most models would take a zipcode for a quantity, without complaint.
        if (
            kinds[name] == "category"
            and column.dropna().astype("str").str.fullmatch(r"[\d.]+").all()
        ):
            trial.X[name] = "level " + column.astype("str")
    return trial


def _refusing(models: dict[str, Any], trial: Dataset, trainer: Trainer) -> list[str]:
    every_row = [Fold(np.arange(len(trial)), np.arange(len(trial)))]
    runs = [MemberRun(member, trial, every_row) for member in prepare_members(models, trial, 0)]
    trainer.fit([(run, 0) for run in runs], patience=0.1)
    return [r.member.name for r in runs if r.failure and r.failure.kind is not TimeoutError]
