"""Which columns of an OOF file and its test file are one model's, and whether the two agree."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from outfold.cli.prediction_files import PredictionFile
from outfold.cli.text import tell
from outfold.core.tasks import Task, is_binary
from outfold.members.given import named_class
from outfold.tables.profile import listed

_MIN_ROWS, _MAX_ROWS = 50, 20_000
# Two models that correlate this well on the OOF rows keep this part of it on any test rows.
_ALIKE, _LEAST_PART = 0.5, 0.25
# How far a model's spread, as a factor, and its mean, in spreads, may move beside the others'.
_MAX_STRETCH, _MAX_SHIFT = 3.0, 2.0


@dataclass(eq=False)
class Library:
    """Each model's predictions for the rows of `y` and for the test rows, as a blend takes them.

    `about_first` has the models whose one column is named for the first of two classes.
    """

    task: Task
    y: pd.Series
    oof: dict[str, pd.DataFrame] = field(default_factory=dict)
    test: dict[str, pd.DataFrame] = field(default_factory=dict)
    about_first: set[str] = field(default_factory=set)

    def add(self, name: str | None, file: PredictionFile, tests: PredictionFile | None) -> None:
        """A file may hold several models. Those of the only file need no `name` before theirs."""
        own, theirs = self._predictions_in(file), tests.members(self.task) if tests else {}
        if tests and len(own) == 1 and not own.keys() & theirs.keys():
            theirs = {self.y.name: theirs[self.y.name]} if self.y.name in theirs else theirs
            theirs = dict.fromkeys(own, *theirs.values()) if len(theirs) == 1 else theirs
        if tests and (lacking := [key for key in own if key not in theirs]):
            if len(lacking) == len(own):
                raise ValueError(
                    f"{file.path} has the columns {listed(list(own))}, and {tests.path} has "
                    f"{listed(list(theirs))}. Give a model's column one name in both."
                )
            tell(f"{tests.path} has no {listed(lacking)}: left out.")
            own = {key: each for key, each in own.items() if key in theirs}
        for key, columns in own.items():
            label = key if name is None else name if len(own) == 1 else f"{name}: {key}"
            self.oof[label] = self._by_class(columns)
            if is_binary(self.task) and named_class(columns.columns[0], self.task) == 0:
                self.about_first.add(label)
            if tests:
                are_same = set(theirs[key]) == set(columns)
                self.test[label] = self._by_class(
                    theirs[key][list(columns)] if are_same else theirs[key]
                )

    def _predictions_in(self, file: PredictionFile) -> dict[Any, pd.DataFrame]:
        """Beside a column that is named like the target and is not the target, none counts."""
        truth = self.task.encode(self.y.to_numpy())
        found = {k: each.take(self.y.index) for k, each in file.members(self.task).items()}
        own = {
            k: each for k, each in found.items() if not np.allclose(each, truth, 1e-6, 0)
        } or found
        if self.y.name in own and len(own) > 1:
            tell(f"Of the columns in {file.path}, {self.y.name!r} is taken as the prediction.")
            return {self.y.name: own[self.y.name]}
        return own

    def _by_class(self, columns: pd.DataFrame) -> pd.DataFrame:
        """One column of two classes becomes the second's, if it is named for the first."""
        if not (is_binary(self.task) and named_class(columns.columns[0], self.task) == 0):
            return columns
        are_probabilities = not ((columns < 0) | (columns > 1)).any(axis=None)
        return (are_probabilities - columns).set_axis(self.task.column_labels(), axis=1)

    def refuse_mismatches(self, trusted: list[str]) -> None:
        """A model's test predictions must be like its OOF ones, as far as the others' are."""
        if not self.test or len(next(iter(self.test.values()))) < _MIN_ROWS:
            return
        for column in range(self.task.width):
            before, after = (_side_by_side(each, column) for each in (self.oof, self.test))
            problems = {
                "are on another scale than its OOF predictions. Is one of them in logs, in "
                "percent or in log odds": _changes_of_scale(before, after),
                "do not agree with the other models', though its OOF predictions do. Are its rows "
                "or its classes in another order": _disagreements(before, after),
            }
            for problem, sizes in problems.items():
                if (sizes := sizes.drop(trusted, errors="ignore")).max() > 1:
                    raise ValueError(
                        f"The test predictions of {sizes.idxmax()!r} {problem}, or is it the wrong "
                        "file? If it is right, name it in --trusted."
                    )


def _side_by_side(blocks: dict[str, pd.DataFrame], column: int) -> pd.DataFrame:
    step = 1 + len(next(iter(blocks.values()))) // _MAX_ROWS
    return pd.DataFrame({name: each.to_numpy()[::step, column] for name, each in blocks.items()})


def _changes_of_scale(before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
    """Over 1 is too much. The test rows may truly differ, and then every model moves a little."""
    least = 0.05 * before.std().median() + 1e-300  # A constant has no scale to change.
    spreads = before.std().clip(lower=least)
    stretches = np.log(after.std().clip(lower=least) / spreads) / np.log(_MAX_STRETCH)
    shifts = (after.mean() - before.mean()) / spreads.clip(lower=spreads.median()) / _MAX_SHIFT
    sizes = pd.Series(0.0, before.columns)
    for moves in (stretches, shifts):
        usual = np.clip(moves.iloc[moves.abs().fillna(np.inf).argmin()], -0.5, 0.5)
        sizes = np.fmax(sizes, (moves - usual).abs())
    return sizes


def _disagreements(before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
    """Over 1 is too much."""
    alike, later = _correlations(before), _correlations(after)
    kept = (later / alike).where((alike.abs() > _ALIKE) & ~np.eye(len(alike), dtype=bool))
    return (1 - kept.dropna(axis=1, how="all").median()) / (1 - _LEAST_PART)


def _correlations(frame: pd.DataFrame) -> pd.DataFrame:
    ranks = frame.rank(pct=True)
    centred = (ranks - ranks.mean()).fillna(0)
    return centred.T @ centred / np.outer(*[np.linalg.norm(centred, axis=0) + 1e-12] * 2)
