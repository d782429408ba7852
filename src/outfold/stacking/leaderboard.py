"""The table that sets a stack beside its members."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.blending.blend import Blend
from outfold.engine.judging import Judge
from outfold.engine.runs import MemberRun
from outfold.metrics import Metric
from outfold.predictions import Predictions


@dataclass
class Entry:
    """One row. Scores are in the scorer's sign; one that a leak can reach is `selection_score`."""

    status: str
    score: float = np.nan
    selection_score: float = np.nan
    weight: float = np.nan
    time: float = np.nan


def member_predictions(judge: Judge, runs: list[MemberRun]) -> dict[str, Predictions]:
    return {run.member.name: judge.predictions(run) for run in runs if not run.failure}


def plain_average(predictions: Mapping[str, Predictions]) -> Predictions:
    return Predictions(np.mean([each.block for each in predictions.values()], axis=0))


def member_entries(
    runs: list[MemberRun], scores: Mapping[str, float], used: Blend | list[str]
) -> dict[str, Entry]:
    """`used` is the blend, or the names of the members under a meta model."""
    entries = {}
    for run in runs:
        name = run.member.name
        if run.failure:
            entries[name] = Entry(f"failed: {run.failure.message}", time=run.seconds)
            continue
        weight = used.weights.get(name, 0.0) if isinstance(used, Blend) else np.nan
        status = "used" if name in (used.weights if isinstance(used, Blend) else used) else "unused"
        entries[name] = Entry(status, scores.get(name, np.nan), weight=weight, time=run.seconds)
    return entries


def make_leaderboard(
    metric: Metric, stack: Entry, average: float, members: Mapping[str, Entry]
) -> pd.DataFrame:
    """The stack, the plain average, then the members from best to worst."""
    ranked = sorted(members.items(), key=lambda item: -np.nan_to_num(item[1].score, nan=-np.inf))
    entries = {"stack": stack, "average": Entry("for comparison", average), **dict(ranked)}
    rows = [
        (
            metric.label,
            metric.shown(e.score),
            metric.shown(e.selection_score),
            e.weight,
            e.time,
            e.status,
        )
        for e in entries.values()
    ]
    columns = ["metric", "score", "selection_score", "weight", "time", "status"]
    return pd.DataFrame(rows, columns=columns, index=pd.Index(list(entries), name="model"))
