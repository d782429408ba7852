"""`outfold evaluate`, and the test rows of `outfold fit --test`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.cli.options import EvaluateOptions, ReadOptions
from outfold.cli.preparing import LabelledRows
from outfold.cli.text import print_json, records, scores_text, tell
from outfold.inspection.evaluation import evaluate
from outfold.stacking.base import parts_of, result_of
from outfold.storage.model_file import load
from outfold.tables.profile import ColumnChanges, Profile, counted
from outfold.tables.reading import ColumnFormat, read_file
from outfold.tables.reading.cells import as_text
from outfold.tables.reading.reader import naming_the_file
from outfold.tables.schema import require_columns


def evaluate_file(
    model_path: Path, path: Path, options: EvaluateOptions, reading: ReadOptions
) -> None:
    model = load(model_path, trust=options.trust)
    rows = labelled_rows_for(model, model_path, path, options.target, reading)
    scores = rows.scores(model)
    if options.json:
        print_json(rows.as_json(scores))
    else:
        print(rows.as_text(scores))


def labelled_rows_for(
    model: Any, model_path: Path, path: Path, named: list[str], reading: ReadOptions
) -> "TestFile":
    """A table, read as the model's own was. `named` are its targets, if they have other names."""
    profile = result_of(model).profile
    parts, source = parts_of(model).values(), profile.source
    targets = named or (source.targets if source else [])
    if len(targets) != len(parts):
        found = (
            f"predicts {counted(len(parts), 'target')}" if targets else "does not name its target"
        )
        raise ValueError(f"{model_path} {found}. Name each column with --target.")
    if source and set(targets) == set(source.targets):
        targets = source.targets
    elif source:  # The same targets, under other names.
        renamed = {
            new: source.formats[old] for new, old in zip(targets, source.targets, strict=True)
        }
        profile = replace(profile, source=replace(source, formats=source.formats | renamed))
    classes = {n: getattr(part, "classes_", None) for n, part in zip(targets, parts, strict=True)}
    return TestFile.read(path, reading, profile, classes)


@dataclass(frozen=True, eq=False)
class TestFile:
    """A file's test rows, less those without a target or with a class unknown to the model."""

    name: str
    features: pd.DataFrame
    target: pd.Series | pd.DataFrame
    weights: pd.Series | None
    unlabelled: int
    of_unknown_class: int

    @classmethod
    def read(
        cls,
        path: Path,
        reading: ReadOptions,
        profile: Profile,
        classes: Mapping[str, np.ndarray | None],
    ) -> Self:
        """`classes` has each target's name, and its classes if it has any."""
        source = profile.source
        table = read_file(path, **reading.as_keywords(), formats=source.formats if source else {})
        tell(f"Read {path.name}: {counted(len(table.frame), 'row')}.")
        with naming_the_file(path):
            require_columns([*classes, *(profile.columns if source else ())], table.frame.columns)
            labels = {n: () if each is None else each.tolist() for n, each in classes.items()}
            rows = LabelledRows.of(table, labels)
            weights = None
            if source and (weight := source.weight):
                if weight in rows.frame:
                    weights = rows.weights(weight)
                else:
                    tell(f"It has no column {weight!r}, so all of its rows weigh the same.")
            columns = [
                rows.targets[n]
                if each is None
                else _as_classes(rows.targets[n], each, table.formats[n])
                for n, each in classes.items()
            ]
            values = pd.concat(columns, axis=1, join="inner").squeeze(axis=1)
        changes = ColumnChanges(profile)
        changes.count(table)
        for sentence in changes.sentences():
            tell(sentence)
        weights = None if weights is None else weights[values.index]
        unknown = len(rows.targets) - len(values)
        features = rows.frame.loc[values.index]
        return cls(path.name, features, values, weights, rows.unlabelled, unknown)

    def scores(self, model: Any) -> pd.DataFrame:
        return evaluate(model, self.features, self.target, self.weights)

    def as_text(self, scores: pd.DataFrame) -> str:
        weighted = "" if self.weights is None else f", weighted by {self.weights.name!r}"
        heading = f"On {counted(len(self.target), 'row')} of {self.name}{weighted}:"
        cautions = [f"Warning: {caution}" for caution in scores.attrs["cautions"]]
        return "\n".join([heading, scores_text(scores), *scores.attrs["notes"], *cautions])

    def as_json(self, scores: pd.DataFrame) -> dict[str, Any]:
        return {
            "rows": len(self.target),
            "rows_without_target": self.unlabelled,
            "rows_of_unknown_class": self.of_unknown_class,
            "weighted": self.weights is not None,
            "scores": records(scores),
            "notes": scores.attrs["notes"],
            "cautions": scores.attrs["cautions"],
        }


def _as_classes(values: pd.Series, classes: np.ndarray, format: ColumnFormat) -> pd.Series:
    """Match labels by their meaning: the model's TRUE is this file's true."""
    meanings = format.parse(as_text(pd.Series(classes))).tolist()
    codes = values.map({meaning: code for code, meaning in enumerate(meanings)})
    if len(unknown := values[codes.isna()]):
        example = f"a class that the model does not know, such as {unknown.tolist()[0]!r}"
        if len(unknown) == len(values):
            raise ValueError(f"Every row has {example}. One that it knows is {meanings[0]!r}.")
        tell(f"Left out {counted(len(unknown), 'row')} with {example}.")
    codes = codes.dropna().astype(int)
    return pd.Series(classes[codes.to_numpy()], index=codes.index, name=values.name)
