"""`outfold fit`: an AutoStack or, with --models, a search over the candidates in a user's file."""

import runpy
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from outfold.cli.evaluating import TestFile
from outfold.cli.options import FitOptions, ReadOptions
from outfold.cli.preparing import DEFAULT_SECONDS, TrainingData, find_label, prepare
from outfold.cli.text import (
    print_json,
    result_text,
    summary_of,
    tell,
)
from outfold.core.dataset import Dataset, read_target
from outfold.core.folds import Fold
from outfold.core.metrics import Metric
from outfold.core.tasks import Classification
from outfold.ensemble.oof_table import in_users_units
from outfold.execution.jobs import MemberRun
from outfold.execution.pool import Pool
from outfold.execution.schedules import Budget
from outfold.execution.search_policy import SearchPolicy
from outfold.members.member import active_models, prepare_members
from outfold.stacking.auto.estimators import AutoStackClassifier, AutoStackRegressor
from outfold.stacking.base import parts_of
from outfold.stacking.search.estimators import StackSearchClassifier, StackSearchRegressor
from outfold.storage.model_file import save
from outfold.tables.containers import unique_names
from outfold.tables.text import TEXT
from outfold.tables.writing import TABLE_ENDINGS, check_output, write_table
from outfold.transformers.all_numbers import AllNumbers

_TRIAL_ROWS = 200


def fit_file(path: Path, options: FitOptions, reading: ReadOptions) -> None:
    check_outputs(path, options, options.models)
    _check_flags(options)
    data = prepare(path, options, reading)
    train_and_tell(partial(_unfitted, data, options, reading), data, options, reading)


def train_and_tell(
    unfitted: Callable[[], Any], data: TrainingData, options: FitOptions, reading: ReadOptions
) -> None:
    test = _test_rows(options.test, data, options, reading) if options.test else None
    with redirect_stdout(sys.stderr):  # A user's models may print.
        model = unfitted()
        features = data.features[list(data.profile.kinds)] if options.models else data.features
        # `fit_transform` gives every row a fold, however short the time.
        fit = model.fit_transform if options.oof and not options.models else model.fit
        rows = {"sample_weight": data.weights, "groups": data.groups}
        fit(features, data.target, **rows, profile=data.profile)
    save(model, options.out)
    tell(f"Saved the model as {options.out}.")

    if options.json:
        findings = {"rows_without_target": data.unlabelled}
        tested = test.as_json(test.scores(model)) if test else None
        print_json({"file": str(options.out), **summary_of(model), **findings, "test": tested})
    else:
        print(result_text(model))
        if test:
            print(f"\n{test.as_text(test.scores(model))}")
    if options.oof:
        write_table([_oof_table(model, data)], options.oof)
        tell(f"Wrote the out-of-fold predictions to {options.oof}.")
    if options.report:
        from outfold import write_report

        pair = (test.features, test.target) if test else ()
        write_report(model, options.report, *pair, sample_weight=test.weights if test else None)
        tell(f"Wrote the report to {options.report}.")


def _oof_table(model: Any, data: TrainingData) -> pd.DataFrame:
    """A line for each row of the file. The stack's columns are named as `predict` names them."""
    parts, columns = parts_of(model), list[tuple[str, Any]]()
    for target, part in parts.items():
        result, task = part.result_, part.stack_.task
        if not columns:
            folds = result.cross_fitted.folds
            columns.append(("fold", pd.array(np.where(folds < 0, None, folds + 1), "Int64")))
        own, names = in_users_units(task, result.cross_fitted.block), ["prediction"]
        if isinstance(task, Classification):
            own, names = task.probabilities(own), [f"probability_{each}" for each in task.classes]
        names = [name if target is None else f"{name}_{target}" for name in names]
        columns += zip(names, own.T, strict=True)
    columns += ((name, each.to_numpy()) for name, each in model.oof_.items())
    names = unique_names((name for name, _ in columns), data.cells.columns)
    values = dict(zip(names, (each for _, each in columns), strict=True))
    return data.cells.join(pd.DataFrame(values, index=data.features.index))


def check_outputs(path: Path, options: FitOptions, other_input: Path | None) -> None:
    inputs = [path, *filter(None, [other_input, options.test])]
    check_output("--out", options.out, inputs, ".outfold")
    check_output("--report", options.report, inputs, ".html", ".htm")
    check_output("--oof", options.oof, inputs, *TABLE_ENDINGS)
    test = options.test
    if options.test_sheet:
        if not test:
            raise ValueError("--test-sheet needs --test, which may name the training file.")
    elif test and test.is_file() and path.is_file() and test.samefile(path):
        raise ValueError(
            "--test names the training file. Test on rows that the model has not seen, or "
            "name their sheet with --test-sheet."
        )


def _check_flags(options: FitOptions) -> None:
    needing_learners = {
        "--quantiles": options.levels(),
        "--exposure": options.exposure,
        "--monotone": options.directions(),
        "--text-model": options.text_model,
        "--prediction-column": options.prediction_column,
        "A second --target": len(set(options.target)) > 1,
    }
    for flag, is_given in needing_learners.items():
        if is_given and options.models:
            raise ValueError(f"{flag} needs the built-in learners. Leave --models out.")


def _test_rows(
    path: Path, data: TrainingData, options: FitOptions, reading: ReadOptions
) -> TestFile:
    is_classes = data.task == "classification"
    classes = {n: np.asarray(y.unique()) if is_classes else None for n, y in data.targets.items()}
    reading = replace(reading, sheet=options.test_sheet)
    try:
        return TestFile.read(path, reading, data.profile, classes)
    except ValueError as error:
        raise ValueError(str(error).replace("(--sheet)", "(--test-sheet)")) from error


def _unfitted(data: TrainingData, options: FitOptions, reading: ReadOptions) -> Any:
    settings, used = _settings(data, options), data.profile.kinds
    if options.models:
        return search_for(options.models, data, settings)
    auto = AutoStackRegressor if data.task == "regression" else AutoStackClassifier
    settings["time_budget"] = DEFAULT_SECONDS if options.time is None else options.time
    wanted = {*reading.kinds(), options.time_column}
    return auto(**settings, column_kinds={n: kind for n, kind in used.items() if n in wanted})


def _settings(data: TrainingData, options: FitOptions) -> dict[str, Any]:
    role = "regressor" if data.task == "regression" else "classifier"
    task, _ = read_target(data.targets.iloc[:, 0], role)
    settings: dict[str, Any] = {
        "time_budget": options.time,
        "scoring": options.metric and Metric.of(options.metric, task).scoring,
        "time_column": options.time_column,
        "time_gap": options.gap,
        "n_jobs": options.jobs,
        "random_state": options.seed,
        "cache": options.cache,
        "client": options.scheduler,
        "verbose": 1,
    }
    optional = {
        "target_transform": "log" if options.log_target else None,
        "pos_label": options.pos_label
        and find_label(options.pos_label, data.targets.iloc[:, 0], data.task),
        "cv": data.folds,
        "prediction_columns": options.prediction_column or None,
        "quantiles": options.levels(),
        "exposure_column": options.exposure,
        "text_model": options.text_model,
        "monotone": options.directions() or None,
    }
    return settings | {name: value for name, value in optional.items() if value is not None}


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
            and column.dropna().astype(TEXT).str.fullmatch(r"[\d.]+").all()
        ):
            trial.X[name] = "level " + column.astype(TEXT)
    return trial


def _refusing(
    models: dict[str, Any], trial: Dataset, pool: Pool, policy: SearchPolicy
) -> list[str]:
    every_row = [Fold(np.arange(len(trial)), np.arange(len(trial)))]
    runs = [MemberRun(member, trial, every_row) for member in prepare_members(models, trial, 0)]
    pool.run(policy.fits([(run, 0) for run in runs], patience=0.1))
    return [r.member.name for r in runs if r.failure and r.failure.kind is not TimeoutError]
