"""The leaderboard as the page shows it: honest scores only, never `selection_score`."""

from dataclasses import dataclass

import numpy as np

from outfold.metrics import Metric
from outfold.report.evidence import Evidence, measured
from outfold.report.subject import Subject
from outfold.report.verdict import training_basis


@dataclass(frozen=True)
class Row:
    name: str
    score: float
    status: str
    weight: float = np.nan
    seconds: float = np.nan


@dataclass(frozen=True)
class Leaderboard:
    metric: Metric
    basis: str
    rows: list[Row]


def leaderboard(subject: Subject, test: Evidence | None) -> Leaderboard | None:
    if subject.is_graph:
        return _of_a_graph(subject.metric, test) if test else None
    rows = [
        Row("plain average" if name == "average" else name, *values)
        for name, *values in subject.model.leaderboard_[
            ["score", "status", "weight", "time"]
        ].itertuples()
    ]
    return Leaderboard(subject.fitted_metric, training_basis(subject), rows)


def _of_a_graph(metric: Metric, test: Evidence) -> Leaderboard | None:
    if not (stack := measured(metric, test.data, test.stack)):
        return None
    members = {name: measured(metric, test.data, each) for name, each in test.members.items()}
    ranked = sorted((-each.score, name) for name, each in members.items() if each)
    rows = [Row("stack", metric.shown(stack.score), "the whole graph")]
    rows += [Row(name, metric.shown(-loss), "used") for loss, name in ranked]
    return Leaderboard(metric, test.basis, rows)
