"""From a file to what `fit` trains on. Each decision is shown before the work starts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from outfold.cli.options import FitOptions, ReadOptions
from outfold.cli.text import all_left_out, columns_text, formats_text, giveaway_warnings, tell
from outfold.core.dataset import read_target
from outfold.core.metrics import Metric
from outfold.core.scorer_names import is_for_classes, name_of
from outfold.stacking.auto.constraints import Constraints
from outfold.tables.profile import Profile, SourceFile, counted, listed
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
from outfold.tables.text import TEXT

# Among classes, these four may be real answers.
NO_LABEL = frozenset(
    cell
    for cell in MISSING_AMONG_VALUES
    if cell.lower() not in ("none", "nil", "missing", "unknown")
)
DEFAULT_SECONDS = 60
ROLES = {"group": "groups", "weight": "weights", "fold": "folds"}
_MAX_FOLDS = 100
_MAX_LABELS = 12
_MAX_NUMBERED_CLASSES = 50


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The index holds each row's place in the table. `unlabelled` counts the rows left out."""

    frame: pd.DataFrame
    targets: pd.DataFrame
    unlabelled: int

    @classmethod
    def of(cls, table: Reading, classes: Mapping[str, Collection[object]]) -> Self:
        """The rows that have every target. `NA` and the like are none, unless among its classes."""
        known = np.logical_and.reduce([_has_label(table, *each) for each in classes.items()])
        if not known.any():
            raise ValueError(f"No row has a value of every target: {listed(list(classes))}.")
        frame = table.frame[known]
        return cls(frame.drop(columns=list(classes)), frame[list(classes)], int((~known).sum()))

    def complete_column(self, name: str, role: str) -> pd.Series:
        column = self.frame[name]
        if column.hasnans:
            missing = counted(column.isna().sum(), "missing value")
            raise ValueError(
                f"The {role} column {name!r} has {missing}, first in "
                f"data row {column.isna().idxmax() + 1}. Give every row its {role}."
            )
        return column

    def groups(self, name: str) -> pd.Series:
        """Letter case never parts a group: to join two is harmless, but to split one leaks."""
        column = self.complete_column(name, "group")
        return map_distinct(column, level_spelling, TEXT) if column.dtype == TEXT else column

    def folds(self, name: str) -> list[tuple[np.ndarray, np.ndarray]]:
        codes, distinct = pd.factorize(self.complete_column(name, "fold"), sort=True)
        if not 2 <= len(distinct) <= _MAX_FOLDS:
            raise ValueError(
                f"The fold column {name!r} has {counted(len(distinct), 'value')}, and there must "
                f"be 2 to {_MAX_FOLDS} folds. For customers or the like, use --group."
            )
        return list(PredefinedSplit(codes).split())

    def check_exposure(self, name: str) -> None:
        column = self.complete_column(name, "exposure")
        if column.dtype.kind in "iuf" and (refused := ~(np.isfinite(column) & (column > 0))).any():
            raise ValueError(
                f"The exposure column {name!r} is {column[refused].iloc[0]:g} in data row "
                f"{refused.idxmax() + 1}. Every training row needs an exposure above 0."
            )

    def weights(self, name: str) -> pd.Series:
        column = self.complete_column(name, "weight")
        is_number = column.dtype.kind in "iuf" and np.isfinite(column).all()
        if not is_number or column.min() < 0 or not column.any():
            raise ValueError(
                f"The weight column {name!r} must hold numbers: none below 0, and some above."
            )
        return column


def _has_label(table: Reading, target: str, classes: Collection[object]) -> np.ndarray:
    values = table.frame[target]
    known = np.isfinite(values) if values.dtype.kind == "f" else values.notna()
    no_label = values.isin(NO_LABEL.difference(classes)) & (values.dtype == TEXT)
    known &= ~no_label
    if not known.any():
        raise ValueError(f"No row has a value of the target {target!r}.")
    unreadable = table.unreadable.get(target, 0)
    if empty := int((~known).sum()) - unreadable:
        tell(f"Left out {counted(empty, 'row')} without a value of {target!r}.")
    if no_label.any():
        tell(
            f"That includes {listed(values[no_label].unique().tolist())}. To train on such a "
            f'class, pass --column-kinds "{target}=category".'
        )
    if unreadable:
        kind = table.formats[target].kind
        tell(f"Left out {counted(unreadable, 'row')} whose {target!r} is no readable {kind}.")
    return known.to_numpy(dtype=bool)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`features` still holds the columns that were found to be of no use.

    `cells` are the ids and targets of all the file's rows, as they were written.
    """

    features: pd.DataFrame
    targets: pd.DataFrame
    weights: pd.Series | None
    groups: pd.Series | None
    folds: list[tuple[np.ndarray, np.ndarray]] | None
    task: str
    profile: Profile
    unlabelled: int
    cells: pd.DataFrame

    @property
    def target(self) -> pd.Series | pd.DataFrame:
        return self.targets.squeeze(axis=1)


def prepare(
    path: Path, options: FitOptions, reading: ReadOptions, like: Profile | None = None
) -> TrainingData:
    """To be `like` an earlier table is to use the same columns, and read them in the same way."""
    named = [*named_columns(options), *(like.columns if like else ())]
    unused = [*options.drop, *filter(None, [options.group])]
    formats = like.source.formats if like and like.source else {}
    table = read_file(path, **reading.as_keywords(), unused=unused, formats=formats)
    if like and options.fold and options.fold not in table.frame:
        tell(f"There is no column {options.fold!r}, so the folds are drawn anew.")
        named.remove(options.fold)
        options = replace(options, fold=None)
    require_columns(named, table.frame.columns)
    n_rows, n_columns = table.frame.shape
    tell(f"Read {path.name}: {counted(n_rows, 'row')}, {counted(n_columns, 'column')}.")
    if written := formats_text(table.formats):
        tell(written)
    for name, count in table.unreadable.items():
        tell(f"Column {name!r}: {counted(count, 'unreadable cell')}, taken as missing.")

    rows, task, targets = read_targets(table, options, reading)
    weights = rows.weights(options.weight) if options.weight else None
    groups = rows.groups(options.group) if options.group else None
    folds = rows.folds(options.fold) if options.fold else None
    declared, set_aside = reading.kinds(), dict.fromkeys(options.drop, "--drop")
    if like:
        declared, reasons = like.kinds | declared, all_left_out(like)
        set_aside = {n: reasons.get(n, "new") for n in rows.frame if n not in named}
    set_aside |= {name: role for flag, role in ROLES.items() if (name := getattr(options, flag))}
    features = rows.frame.drop(columns=list(set_aside))
    if options.time_column:
        rows.complete_column(options.time_column, "time")
    if options.exposure:
        rows.check_exposure(options.exposure)
    rules = Constraints(options.exposure, options.directions())
    kinds = rules.kinds(features) | {n: kind for n, kind in declared.items() if n in features}
    time_column, classes = options.time_column, task == "classification"
    values = np.column_stack([np.asarray(each) for _, each in targets.items()])
    seconds = None if options.models else options.time or DEFAULT_SECONDS
    given = options.prediction_column
    profile = Profile.parsed(
        features, values, classes, kinds, time_column, rules.columns, seconds, given
    )
    if not profile.columns:
        why = ", ".join(f"{name!r}: {reason}" for name, reason in profile.left_out.items())
        raise ValueError(
            f"No column is left to predict from{f' ({why})' if why else ''}. "
            "Add columns, or keep one by naming it in --column-kinds."
        )
    needed = {*profile.columns, *options.target, options.weight, *given}
    formats = {name: format for name, format in table.formats.items() if name in needed}
    profile = replace(profile, source=SourceFile(list(targets), options.weight, formats, set_aside))
    tell(columns_text(profile))
    for warning in giveaway_warnings(profile):
        tell(warning)
    ids = [n for n in all_left_out(profile) if options.oof and is_an_id(table.frame[n])]
    cells = table.cells[[*ids, *targets]]
    return TrainingData(
        features, targets, weights, groups, folds, task, profile, rows.unlabelled, cells
    )


def is_an_id(column: pd.Series) -> bool:
    return column.dtype.kind not in "fb" and column.is_unique


def read_targets(
    table: Reading, options: FitOptions, reading: ReadOptions
) -> tuple[LabelledRows, str, pd.DataFrame]:
    """The rows that have targets, the task, and the targets as they are to be learnt."""
    declared = reading.kinds()
    rows = LabelledRows.of(table, {n: NO_LABEL if n in declared else () for n in options.target})
    for name, column in rows.targets.items():
        if name not in declared and options.task != "classification":
            _refuse_words_among_numbers(column)
    task, reason = _choose_task(rows.targets, options)
    targets = {
        name: _target(column, table.cells[name], task, reason, options)
        for name, column in rows.targets.items()
    }
    return rows, task, pd.DataFrame(targets)


def find_label(written: str, target: pd.Series, task: str) -> Any:
    labels = target.unique().tolist() if task == "classification" else []
    for label in labels:
        if str(label).casefold() == written.strip().casefold():
            return label
    known = f"The labels are {listed(labels)}." if labels else "It is for two classes."
    raise ValueError(f"--pos-label {written!r} is no class of the target. {known}")


def named_columns(options: FitOptions) -> list[str]:
    """The columns that flags name. Each can play one part."""
    flags: dict[str, str] = {}
    for flag, name in [
        *(("--target", name) for name in options.target),
        ("--exposure", options.exposure),
        ("--group", options.group),
        ("--weight", options.weight),
        ("--fold", options.fold),
        ("--time-column", options.time_column),
        *(("--prediction-column", name) for name in options.prediction_column),
        *(("--drop", name) for name in options.drop),
    ]:
        is_redundant = flag == "--drop" and name in (options.group, options.weight)
        if name is not None and flags.setdefault(name, flag) != flag and not is_redundant:
            raise ValueError(f"{flags[name]} and {flag} both name {name!r}. Leave one out.")
    for name in options.directions():
        if flags.setdefault(name, "--time-column") != "--time-column":
            raise ValueError(f"{flags[name]} and --monotone both name {name!r}. Leave one out.")
    return list(flags)


def _refuse_words_among_numbers(target: pd.Series) -> None:
    """One word such as "pending" must not turn quantities into classes."""
    if target.dtype != TEXT or guess_kind(target) != "number":
        return
    is_number = ColumnFormat("number").parse(target).notna()
    if target[is_number].nunique() > 1 and not is_number.all():
        raise ValueError(
            f"The target {target.name!r} holds numbers, but also {target[~is_number].iloc[0]!r}. "
            f'Pass --column-kinds "{target.name}=number" to leave such rows out, or '
            "--task classification if all are classes."
        )


def _choose_task(targets: pd.DataFrame, options: FitOptions) -> tuple[str, str]:
    """The task, and the reason for it."""
    for name, target in targets.items():
        if target.dtype.kind == "M":
            raise ValueError(f"The target {name!r} holds dates. Predict a number of days instead.")
    metric = options.metric and name_of(options.metric)
    distinct, are_numbers = targets.nunique(), [each.kind in "iuf" for each in targets.dtypes]
    if options.task:
        return options.task, "as asked"
    if all(are_numbers) and (metric or options.exposure or options.quantiles):
        if not (metric and is_for_classes(metric)):
            return "regression", "since it holds numbers"
        if distinct.max() <= _MAX_NUMBERED_CLASSES:
            return "classification", f"since {options.metric} is a metric for classes"
    if all(are_numbers) and distinct.max() > 2:
        hint = " (if they are classes, pass --task classification)" if distinct.max() <= 20 else ""
        return "regression", f"since it holds numbers{hint}"
    if len(distinct) > 1 and distinct.max() > 2:
        raise ValueError(
            f"Several targets must be all numbers or all yes/no labels, but {distinct.idxmax()!r} "
            f"has {distinct.max():,} values and {targets.columns[are_numbers.index(False)]!r} is "
            "no number. Fit one model for each."
        )
    return "classification", f"since it has {distinct.max():,} labels"


def _target(
    target: pd.Series, cells: pd.Series, task: str, reason: str, options: FitOptions
) -> pd.Series:
    """One target as it is to be learnt, checked against the task and the metric."""
    if task == "regression":
        learnt, values = read_target(target, "regressor", "log" if options.log_target else None)
        metric = Metric.of(options.metric, learnt)
        if refusal := metric.refusal(values, lambda at: f"in data row {target.index[at] + 1}"):
            raise ValueError(f"Column {target.name!r}: {refusal}")
    elif flags := [f for f in ("log_target", "quantiles", "exposure") if getattr(options, f)]:
        flag = flags[0].replace("_", "-")
        raise ValueError(f"--{flag} is for regression, but the target holds classes.")
    else:
        target = _as_labels(target, cells[target.index])
        read_target(target, "classifier")
    tell(f"Predicting {target.name!r} by {task}, {reason}.")
    if task == "classification":
        counts = [f"{label!r} ({n:,})" for label, n in target.value_counts().items()]
        tell(f"  labels: {', '.join(counts[:_MAX_LABELS])}{', ...' * (len(counts) > _MAX_LABELS)}")
    return target


def _as_labels(target: pd.Series, cells: pd.Series) -> pd.Series:
    """Predictions should read TRUE, 1 or 1.5 if the file does."""
    if target.dtype.kind not in "bf" or cells.dtype.kind == "b":
        return target
    if (
        target.dtype.kind == "f"
        and ((target % 1 == 0) & (target.abs() < LARGEST_EXACT_FLOAT)).all()
    ):
        return target.astype("int64")
    spellings = as_text(cells).groupby(target).first()  # In the order of their values.
    return target.map(spellings).astype(pd.CategoricalDtype(spellings, ordered=True))
