"""`outfold fit`."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from outfold.cli.evaluating import TestFile
from outfold.cli.options import FitOptions, ReadOptions
from outfold.cli.preparing import TrainingData, prepare
from outfold.cli.searching import search_for
from outfold.cli.text import leaderboard_text, print_json, stacks_text, summary_of, tell
from outfold.core.metrics import FOR_MANY_CLASSES, SHORT_NAMES
from outfold.ensemble.result import FitResult
from outfold.stacking.auto import AutoStackClassifier, AutoStackRegressor
from outfold.storage.model_file import save
from outfold.tables.writing import check_ending, check_writable

DEFAULT_SECONDS = 60


def fit_file(path: Path, options: FitOptions, reading: ReadOptions) -> None:
    _check_outputs(path, options)
    data = prepare(path, options, reading)
    test = _test_rows(options.test, data, options, reading) if options.test else None
    with redirect_stdout(sys.stderr):  # A user's models may print.
        model = _fitted(data, options, reading)
    save(model, options.out)
    tell(f"Saved the model as {options.out}.")

    if options.json:
        findings = {"rows_without_target": data.unlabelled}
        tested = test.as_json(test.scores(model)) if test else None
        print_json({"file": str(options.out), **summary_of(model), **findings, "test": tested})
    else:
        print(_result_text(model.result_))
        if test:
            print(f"\n{test.as_text(test.scores(model))}")
    if options.report:
        from outfold import write_report

        rows = (test.features, test.target) if test else ()
        write_report(model, options.report, *rows, sample_weight=test.weights if test else None)
        tell(f"Wrote the report to {options.report}.")


def _check_outputs(path: Path, options: FitOptions) -> None:
    inputs = [path, *filter(None, [options.models, options.test])]
    check_writable(options.out, inputs)
    check_ending("--out", options.out, ".outfold")
    if options.report:
        check_writable(options.report, inputs)
        check_ending("--report", options.report, ".html", ".htm")
    test = options.test
    if options.test_sheet:
        if not test:
            raise ValueError("--test-sheet needs --test, which may name the training file.")
    elif test and test.is_file() and path.is_file() and test.samefile(path):
        raise ValueError(
            "--test names the training file. Test on rows that the model has not seen, or "
            "name their sheet with --test-sheet."
        )


def _test_rows(
    path: Path, data: TrainingData, options: FitOptions, reading: ReadOptions
) -> TestFile:
    classes = np.asarray(data.target.unique()) if data.task == "classification" else None
    reading = replace(reading, sheet=options.test_sheet)
    try:
        return TestFile.read(path, reading, data.profile, options.target, classes)
    except ValueError as error:
        raise ValueError(str(error).replace("(--sheet)", "(--test-sheet)")) from error


def _fitted(data: TrainingData, options: FitOptions, reading: ReadOptions) -> Any:
    settings, used = _settings(data, options), data.profile.kinds
    if options.models:
        model, features = search_for(options.models, data, settings), data.features[list(used)]
    else:
        auto = AutoStackRegressor if data.task == "regression" else AutoStackClassifier
        settings["time_budget"] = DEFAULT_SECONDS if options.time is None else options.time
        wanted = {*reading.kinds(), options.time_column}
        kinds = {name: kind for name, kind in used.items() if name in wanted}
        model, features = auto(**settings, column_kinds=kinds), data.features
    return model.fit(
        features, data.target, sample_weight=data.weights, groups=data.groups, profile=data.profile
    )


def _settings(data: TrainingData, options: FitOptions) -> dict[str, Any]:
    metric = (options.metric or "").lower()
    scoring = SHORT_NAMES.get(metric, metric or None)
    if data.task == "classification" and data.target.nunique() > 2:
        scoring = FOR_MANY_CLASSES.get(scoring or "", scoring)
    settings: dict[str, Any] = {
        "time_budget": options.time,
        "scoring": scoring,
        "time_column": options.time_column,
        "n_jobs": options.jobs,
        "random_state": options.seed,
        "cache": options.cache,
        "client": options.scheduler,
        "verbose": 1,
    }
    return settings | ({"target_transform": "log"} if options.log_target else {})


def _result_text(result: FitResult) -> str:
    parts = list(result.notes)
    if result.search and result.metric:
        label = result.metric.label
        heading = f"The {label} of each meta model, with members and without. It can be too good:"
        parts += [f"{heading}\n{stacks_text(result.stacks)}"]
        parts += [f"The scores below rest on {result.score_basis}."]
    return "\n\n".join([*parts, leaderboard_text(result.leaderboard), result.verdict or ""])
