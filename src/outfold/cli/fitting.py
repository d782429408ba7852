"""`outfold fit`."""

from pathlib import Path
from typing import Any

import pandas as pd

from outfold import AutoStackClassifier, AutoStackRegressor, save
from outfold.cli.options import FitOptions, ReadOptions
from outfold.cli.searching import search_for
from outfold.cli.text import describe_columns, leaderboard_text, stacks_text, tell
from outfold.tables.reading import read_file
from outfold.tables.schema import require_columns
from outfold.tables.writing import check_writable

DEFAULT_SECONDS = 60

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet"}
_SCORERS = {
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "logloss": "neg_log_loss",
    "log_loss": "neg_log_loss",
    "auc": "roc_auc",
}


def fit_file(path: Path, options: FitOptions, reading: ReadOptions) -> None:
    check_writable(options.out, inputs=[path, options.models or path])
    if _TABLE_SUFFIXES.intersection(suffix.lower() for suffix in options.out.suffixes):
        raise ValueError(
            f"--out is for the model, but {options.out} names a table. End it in .outfold."
        )
    table = read_file(path, **reading.as_keywords())
    require_columns([options.target, *options.drop], table.frame.columns)
    target = table.frame[options.target]
    features = table.frame.drop(columns=[options.target, *options.drop])
    tell(f"Read {path.name}: {len(features):,} rows, {table.frame.shape[1]} columns.")
    if target.hasnans:
        raise ValueError(
            f"The target {options.target!r} is missing in {target.isna().sum():,} of "
            f"{len(target):,} rows, first in data row {target.isna().argmax() + 1}. "
            "Fill those rows in or remove them."
        )

    task, reason = (options.task, "as asked") if options.task else _choose_task(target)
    if task == "classification":
        target = _labels_as_written(target, table.cells[options.target])
    tell(f"Predicting {options.target!r} by {task}, {reason}.")
    settings = _settings(task, options)
    kinds = {name: kind for name, kind in reading.kinds().items() if name in features}
    model: Any
    if options.models:
        model, features = search_for(options.models, task, settings, features, target, kinds)
    else:
        auto = AutoStackRegressor if task == "regression" else AutoStackClassifier
        settings["time_budget"] = DEFAULT_SECONDS if options.time is None else options.time
        model = auto(**settings, column_kinds=kinds)
    model.fit(features, target)
    # What `outfold predict` needs to read a later file in the same way.
    model.file_formats_, model.target_name_ = table.formats, options.target
    save(model, options.out)

    if options.models:
        print(f"{stacks_text(model.stacks_)}\n\nThe scores below rest on {model.score_basis_}.")
    else:
        print(describe_columns(model.column_kinds_, model.left_out_), *model.notes_, sep="\n")
    print(f"Saved the model as {options.out}.")
    print(f"\n{leaderboard_text(model.leaderboard_)}\n\n{model.verdict_}")


def _choose_task(target: pd.Series) -> tuple[str, str]:
    if target.dtype.kind == "M":
        raise ValueError(
            f"The target {target.name!r} holds dates. Predict a number of days instead."
        )
    distinct = target.nunique()
    if target.dtype.kind not in "iuf" or distinct == 2:
        return "classification", f"since it has {distinct:,} labels"
    hint = " (if they are classes, pass --task classification)" if distinct <= 20 else ""
    return "regression", f"since it holds numbers{hint}"


def _labels_as_written(target: pd.Series, cells: pd.Series) -> pd.Series:
    """Predictions should read TRUE or 1.5 if the file does."""
    if target.dtype.kind not in "bf" or cells.dtype.kind == "b":
        return target
    return cells.astype("str").groupby(target).transform("first")


def _settings(task: str, options: FitOptions) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "time_budget": options.time,
        "scoring": _SCORERS.get((options.metric or "").lower(), options.metric),
        "n_jobs": options.jobs,
        "random_state": options.seed,
        "verbose": 1,
    }
    if task == "regression":
        return settings | {"target_transform": "log" if options.log_target else None}
    if options.log_target:
        raise ValueError("--log-target is for regression, but the target holds classes.")
    return settings
