"""`outfold fit --models`: a search over the candidates in a user's file."""

import runpy
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from outfold.cli.preparing import TrainingData
from outfold.cli.text import tell
from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.tasks import Classification
from outfold.execution.pool import Pool
from outfold.execution.runs import MemberRun
from outfold.execution.schedules import Budget
from outfold.execution.search_policy import SearchPolicy
from outfold.members.member import active_models, prepare_members
from outfold.stacking.search.estimators import StackSearchClassifier, StackSearchRegressor
from outfold.transformers.all_numbers import AllNumbers

_TRIAL_ROWS = 200


def search_for(path: Path, data: TrainingData, settings: dict[str, Any]) -> Any:
    """An unfitted search, for the columns that are used."""
    models, budget = _read_models(path), settings["time_budget"]
    deadline = time.perf_counter() + (budget or np.inf)
    kinds = data.profile.kinds
    features, regression = data.features[list(kinds)], data.task == "regression"
    if features.isna().any(axis=None) or set(kinds.values()) - {"number", "boolean"}:
        rows = Dataset.checked(features, data.target, "regressor" if regression else "classifier")
        with Pool(settings["n_jobs"]) as pool:
            policy = SearchPolicy(Budget(pool.cores, deadline), "skip")
            models, encoded = _encoded_where_needed(models, rows, kinds, pool, policy)
        if encoded:
            names = ", ".join(encoded)
            tell(f"Categories, dates and missing values are encoded as numbers for: {names}.")
    if budget and budget > 0:
        settings = settings | {"time_budget": max(deadline - time.perf_counter(), budget / 2)}
    search = StackSearchRegressor if regression else StackSearchClassifier
    return search(models, **settings, keep_rivals=True)


def _read_models(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path} for --models.")
    try:
        # Under a name that cannot be imported, classes in the file are saved with the model.
        models = runpy.run_path(str(path), run_name="outfold_user_models").get("models")
    except Exception as error:
        raise ValueError(f"{path} could not be run: {type(error).__name__}: {error}") from error
    if not isinstance(models, dict):
        raise ValueError(f'{path} must define a dict, such as models = {{"ridge": Ridge()}}.')
    return models


def _encoded_where_needed(
    models: Any, data: Dataset, kinds: Mapping[Any, str], pool: Pool, policy: SearchPolicy
) -> tuple[dict[str, Any], list[str]]:
    """Try each candidate on a few rows, and put `AllNumbers` before those that fail.

    Return the candidates, and the names of those that were changed.
    """
    trial, given = _trial_rows(data, kinds), dict(active_models(models))
    encoded = {
        name: Pipeline([("encode", AllNumbers(kinds)), ("model", given[name])])
        for name in _refusing(given, trial, pool, policy)
    }
    for name in _refusing(encoded, trial, pool, policy) if encoded else ():
        del encoded[name]  # Its trouble lies elsewhere, and the search will report it.
    return given | encoded, list(encoded)


def _trial_rows(data: Dataset, kinds: Mapping[Any, str]) -> Dataset:
    """A few rows, with each column's first missing value and some of each class."""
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


def _refusing(
    models: dict[str, Any], trial: Dataset, pool: Pool, policy: SearchPolicy
) -> list[str]:
    every_row = [Fold(np.arange(len(trial)), np.arange(len(trial)))]
    runs = [MemberRun(member, trial, every_row) for member in prepare_members(models, trial, 0)]
    pool.run(policy.fits([(run, 0) for run in runs], patience=0.1))
    return [r.member.name for r in runs if r.failure and r.failure.kind is not TimeoutError]
