"""From a file to what `fit` trains on. Each decision is shown before the work starts."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from outfold.cli.options import FitOptions, ReadOptions
from outfold.cli.text import columns_text, formats_text, giveaway_warnings, listed, tell
from outfold.core.dataset import read_target
from outfold.tables.profile import Profile, SourceFile, counted
from outfold.tables.reading import ColumnFormat, Reading, read_file
from outfold.tables.reading.cells import (
    LARGEST_EXACT_FLOAT,
    MISSING_AMONG_VALUES,
    as_text,
    level_spelling,
    map_distinct,
)
from outfold.tables.reading.formats import guess_kind
from outfold.tables.schema import require_columns

# Among classes, these four may be real answers.
NO_LABEL = frozenset(
    cell
    for cell in MISSING_AMONG_VALUES
    if cell.lower() not in ("none", "nil", "missing", "unknown")
)
_MAX_LABELS = 12


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The index holds each row's place in the table. `unlabelled` counts the rows left out."""

    frame: pd.DataFrame
    target: pd.Series
    unlabelled: int

    @classmethod
    def of(cls, table: Reading, target: str, classes: Collection[object] = ()) -> Self:
        """The rows that have a target. `NA` and the like are none, unless among `classes`."""
        values = table.frame[target]
        known = np.isfinite(values) if values.dtype.kind == "f" else values.notna()
        no_label = values.isin(NO_LABEL.difference(classes)) & (values.dtype == "str")
        known &= ~no_label
        if not known.any():
            raise ValueError(f"No row has a value of the target {target!r}.")
        unlabelled, unreadable = int((~known).sum()), table.unreadable.get(target, 0)
        if empty := unlabelled - unreadable:
            tell(f"Left out {counted(empty, 'row')} without a value of {target!r}.")
        if no_label.any():
            tell(
                f"That includes {listed(values[no_label].unique().tolist())}. To train on such a "
                f'class, pass --column-kinds "{target}=category".'
            )
        if unreadable:
            kind = table.formats[target].kind
            tell(f"Left out {counted(unreadable, 'row')} whose {target!r} is no readable {kind}.")
        return cls(table.frame.drop(columns=target)[known], values[known], unlabelled)

    def complete_column(self, name: str, role: str) -> pd.Series:
        column = self.frame[name]
        if column.hasnans:
            missing = counted(column.isna().sum(), "missing value")
            raise ValueError(
                f"The {role} column {name!r} has {missing}, first in "
                f"data row {column.isna().idxmax() + 1}. Give every row a {role}."
            )
        return column

    def groups(self, name: str) -> pd.Series:
        """Letter case never parts a group: to join two is harmless, but to split one leaks."""
        column = self.complete_column(name, "group")
        return map_distinct(column, level_spelling, "str") if column.dtype == "str" else column

    def weights(self, name: str) -> pd.Series:
        column = self.complete_column(name, "weight")
        is_number = column.dtype.kind in "iuf" and np.isfinite(column).all()
        if not is_number or column.min() < 0 or not column.any():
            raise ValueError(
                f"The weight column {name!r} must hold numbers: none below 0, and some above."
            )
        return column


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`features` still holds the columns that were found to be of no use."""

    features: pd.DataFrame
    target: pd.Series
    weights: pd.Series | None
    groups: pd.Series | None
    task: str
    profile: Profile
    unlabelled: int


def prepare(path: Path, options: FitOptions, reading: ReadOptions) -> TrainingData:
    named = _named_columns(options)
    unused = [*options.drop, *filter(None, [options.group])]
    table = read_file(path, **reading.as_keywords(), unused=unused)
    require_columns(named, table.frame.columns)
    n_rows, n_columns = table.frame.shape
    tell(f"Read {path.name}: {counted(n_rows, 'row')}, {counted(n_columns, 'column')}.")
    if written := formats_text(table.formats):
        tell(written)
    for name, count in table.unreadable.items():
        tell(f"Column {name!r}: {counted(count, 'unreadable cell')}, taken as missing.")

    is_declared = options.target in reading.kinds()
    rows = LabelledRows.of(table, options.target, NO_LABEL if is_declared else ())
    if not is_declared and options.task != "classification":
        _refuse_words_among_numbers(rows.target)
    task, target = _task_and_target(rows.target, table.cells[options.target], options)
    weights = rows.weights(options.weight) if options.weight else None
    groups = rows.groups(options.group) if options.group else None
    set_aside = dict.fromkeys(options.drop, "--drop") | {
        name: role
        for name, role in ((options.group, "groups"), (options.weight, "weights"))
        if name
    }
    features = rows.frame.drop(columns=list(set_aside))
    if options.time_column:
        rows.complete_column(options.time_column, "time")
    kinds = {name: kind for name, kind in reading.kinds().items() if name in features}
    time_column, classes = options.time_column, task == "classification"
    profile = Profile.parsed(
        features, np.asarray(target), classes, kinds, time_column, [time_column]
    )
    if not profile.columns:
        reasons = ", ".join(f"{name!r}: {reason}" for name, reason in profile.left_out.items())
        raise ValueError(
            f"No column is left to predict from{f' ({reasons})' if reasons else ''}. "
            "Add columns, or keep one by naming it in --column-kinds."
        )
    needed = {*profile.columns, options.target, options.weight}
    formats = {name: format for name, format in table.formats.items() if name in needed}
    profile = replace(
        profile, source=SourceFile(options.target, options.weight, formats, set_aside)
    )
    tell(columns_text(profile))
    for warning in giveaway_warnings(profile):
        tell(warning)
    return TrainingData(features, target, weights, groups, task, profile, rows.unlabelled)


def _named_columns(options: FitOptions) -> list[str]:
    """The columns that flags name. Each can play one part."""
    flags: dict[str, str] = {}
    for flag, name in [
        ("--target", options.target),
        ("--group", options.group),
        ("--weight", options.weight),
        ("--time-column", options.time_column),
        *(("--drop", name) for name in options.drop),
    ]:
        is_redundant = flag == "--drop" and name in (options.group, options.weight)
        if name is not None and flags.setdefault(name, flag) != flag and not is_redundant:
            raise ValueError(f"{flags[name]} and {flag} both name {name!r}. Leave one out.")
    return list(flags)


def _refuse_words_among_numbers(target: pd.Series) -> None:
    """One word such as "pending" must not turn quantities into classes."""
    if target.dtype != "str" or guess_kind(target) != "number":
        return
    is_number = ColumnFormat("number").parse(target).notna()
    if target[is_number].nunique() > 1 and not is_number.all():
        raise ValueError(
            f"The target {target.name!r} holds numbers, but also {target[~is_number].iloc[0]!r}. "
            f'Pass --column-kinds "{target.name}=number" to leave such rows out, or '
            "--task classification if all are classes."
        )


def _task_and_target(
    target: pd.Series, cells: pd.Series, options: FitOptions
) -> tuple[str, pd.Series]:
    if target.dtype.kind == "M":
        raise ValueError(
            f"The target {target.name!r} holds dates. Predict a number of days instead."
        )
    task, reason = (options.task, "as asked") if options.task else _choose_task(target)
    if task == "regression":
        read_target(target, "regressor", "log" if options.log_target else None)
    elif options.log_target:
        raise ValueError("--log-target is for regression, but the target holds classes.")
    else:
        target = _as_labels(target, cells[target.index])
        read_target(target, "classifier")
    tell(f"Predicting {target.name!r} by {task}, {reason}.")
    if task == "classification":
        counts = [f"{label!r} ({n:,})" for label, n in target.value_counts().items()]
        tell(f"  labels: {', '.join(counts[:_MAX_LABELS])}{', ...' * (len(counts) > _MAX_LABELS)}")
    return task, target


def _choose_task(target: pd.Series) -> tuple[str, str]:
    distinct = target.nunique()
    if target.dtype.kind not in "iuf" or distinct == 2:
        return "classification", f"since it has {distinct:,} labels"
    hint = " (if they are classes, pass --task classification)" if distinct <= 20 else ""
    return "regression", f"since it holds numbers{hint}"


def _as_labels(target: pd.Series, cells: pd.Series) -> pd.Series:
    """Predictions should read TRUE, 1 or 1.5 if the file does."""
    if target.dtype.kind not in "bf" or cells.dtype.kind == "b":
        return target
    if (
        target.dtype.kind == "f"
        and ((target % 1 == 0) & (target.abs() < LARGEST_EXACT_FLOAT)).all()
    ):
        return target.astype("int64")
    return as_text(cells).groupby(target).transform("first")
