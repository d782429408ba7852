"""The columns that a model relies on, and how the leading ones move its prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.core.tasks import Classification
from outfold.guest import caught_warnings
from outfold.inspection.importance import Importance, permutation_importance, shuffled
from outfold.report.model import ReportedModel, ScoredRows
from outfold.tables.containers import count_rows, take_rows, to_pandas
from outfold.tables.reading.cells import shown_value

SECONDS = 10.0
_MAX_SHOWN = 15
_MAX_EFFECTS, _EFFECT_ROWS, _EFFECT_VALUES = 4, 100, 7


@dataclass(frozen=True)
class ColumnImportance:
    name: str
    position: int
    value: float
    se: float

    @property
    def is_clear(self) -> bool:
        # Among many columns, some pass two standard errors by chance.
        return self.value > 3 * self.se


@dataclass(frozen=True)
class Effect:
    """The mean of an `output`, if every row had each of these `values` in one column."""

    name: str
    output: str
    values: list[str]
    means: list[float]


@dataclass(frozen=True, eq=False)
class Reliance:
    found: Importance
    columns: list[ColumnImportance]
    effects: list[Effect]


def reliance(reported: ReportedModel, test: ScoredRows) -> Reliance | None:
    found = permutation_importance(reported, test.data, seconds=SECONDS, n_wanted=_MAX_SHOWN)
    if not found:
        return None
    names, top = reported.schema.feature_names(), found.harms.dropna(subset="importance")
    columns = [ColumnImportance(names[at], at, *row) for at, *row in top[:_MAX_SHOWN].itertuples()]
    X = test.data.X
    is_plain = len(getattr(X, "shape", ())) == 2 and not sparse.issparse(X)
    # One moment holds a trend, a season and an hour at once, so a few of them would mislead.
    dates = {str(name) for name, kind in reported.result.profile.kinds.items() if kind == "date"}
    leading = [each for each in columns if each.is_clear and is_plain and each.name not in dates]
    leading = leading[:_MAX_EFFECTS]
    return Reliance(found, columns, [_effect(reported, X, each) for each in leading])


def _effect(reported: ReportedModel, X: Any, column: ColumnImportance) -> Effect:
    """Partial dependence. Each value is one that a test row has."""
    cells = to_pandas(X).iloc[:, column.position].reset_index(drop=True)
    sources = _typical_rows(cells)
    rows = np.random.default_rng(0).permutation(count_rows(X))[:_EFFECT_ROWS]
    table = take_rows(X, np.r_[sources, np.tile(rows, len(sources))])
    order = np.r_[: len(sources), np.arange(len(sources)).repeat(len(rows))]
    with caught_warnings():
        block = reported.predict(shuffled(table, np.array([column.position]), order)).block
    means = block[len(sources) :].reshape(len(sources), len(rows), -1).mean(axis=1)
    moved, task = int(np.ptp(means, axis=0).argmax()), reported.task
    output = "prediction" + f" of target {moved}" * (task.width > 1)
    if isinstance(task, Classification):
        means = task.probabilities(means)
        moved = moved if task.width > 1 else reported.metric.positive
        output = f"probability of “{task.classes[moved]}”"
    values = [shown_value(each) for each in cells[sources]]
    return Effect(column.name, output, values, means[:, moved].tolist())


def _typical_rows(cells: pd.Series) -> np.ndarray:
    """Those with values from low to high or, for words, with the commonest."""
    if cells.dtype.kind in "iufMm" and cells.nunique() > _EFFECT_VALUES:
        ordered = cells.dropna().sort_values()
        places = np.linspace(0.03, 0.97, _EFFECT_VALUES) * len(ordered)
        return ordered.iloc[places.astype(int)].drop_duplicates().index.to_numpy()
    codes = pd.factorize(cells.map(shown_value))[0]
    common = np.argsort(-np.bincount(codes), kind="stable")[:_EFFECT_VALUES]
    chosen = cells[np.unique(codes, return_index=True)[1][common]]
    return (chosen.sort_values() if cells.dtype.kind in "biufMm" else chosen).index.to_numpy()
