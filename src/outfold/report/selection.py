"""How the stack came to be. Every score here was seen by the choice, so none is honest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.report.evidence import Evidence, measured
from outfold.report.subject import Subject


@dataclass(frozen=True)
class Step:
    added: list[str]
    score: float
    weight: float = np.nan


@dataclass(frozen=True)
class MetaPath:
    name: str
    steps: list[Step]
    unstacked: float
    status: str


def meta_paths(subject: Subject) -> list[MetaPath]:
    """For each meta model of a search, the additions that it kept, or else its first try."""
    if not hasattr(subject.model, "history_"):
        return []
    history, paths = subject.model.history_, []
    for name, standing in subject.model.stacks_.iterrows():
        tried = history[(history["meta_model"] == name) & history["added"].map(len).gt(0)]
        shown = tried[tried["kept"]] if tried["kept"].any() else tried[:1]
        if not standing["members"]:
            shown = tried[:0]
        steps = [Step(row.added, row.selection_score) for row in shown.itertuples()]
        paths.append(MetaPath(name, steps, standing["baseline"], standing["status"]))
    return paths


def blend_steps(subject: Subject, rows: Evidence | None) -> list[Step]:
    """The score of the weighted average as members join it, the heaviest first."""
    if rows is None or subject.is_graph:
        return []
    weights: pd.Series = subject.members["weight"]
    weights = weights[weights > 0].sort_values(ascending=False, kind="stable")
    if len(weights) < 2 or not rows.members.keys() >= set(weights.index):
        return []
    # A model of the log averages logs.
    learnt = subject.model.stack_.task.encode if subject.log else np.asarray
    steps, total = [], np.zeros_like(rows.stack.block)
    for name, weight, so_far in zip(weights.index, weights, weights.cumsum(), strict=True):
        with np.errstate(divide="ignore"):
            total = total + weight * learnt(rows.members[name].block)
        predicted = subject.decided(subject.in_users_units(total / so_far))
        found = measured(subject.metric, rows.data, predicted)
        steps.append(Step([name], subject.metric.shown(found.score) if found else np.nan, weight))
    return steps
