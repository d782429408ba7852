"""The page's tables: the leaderboard, how the stack was chosen, and how each column was read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.core.links import LINKS
from outfold.core.metrics import Metric
from outfold.ensemble.combiners import Blend
from outfold.inspection.model import measured
from outfold.report.model import ReportedModel, ScoredRows
from outfold.report.verdict import training_basis
from outfold.tables.reading import ColumnFormat

_KINDS = {"boolean": "yes or no"}
_MAX_LEVELS = 5


@dataclass(frozen=True)
class LeaderboardRow:
    name: str
    score: float
    status: str
    weight: float = np.nan
    seconds: float = np.nan


@dataclass(frozen=True)
class Leaderboard:
    """Honest scores only, never a selection score."""

    metric: Metric
    basis: str
    rows: list[LeaderboardRow]


def leaderboard(reported: ReportedModel, test: ScoredRows | None) -> Leaderboard | None:
    if reported.is_graph:
        return _of_a_graph(reported.metric, test) if test else None
    metric = reported.fitted_metric
    rows = [
        LeaderboardRow(
            "plain average" if name == "average" else name,
            metric.shown(each.score),
            each.status,
            each.weight,
            each.time,
        )
        for name, each in reported.result.entries.items()
    ]
    return Leaderboard(metric, training_basis(reported.result), rows)


def _of_a_graph(metric: Metric, test: ScoredRows) -> Leaderboard | None:
    if not (stack := measured(metric, test.data, test.stack)):
        return None
    members = {name: measured(metric, test.data, each) for name, each in test.members.items()}
    ranked = sorted((-each.score, name) for name, each in members.items() if each)
    rows = [LeaderboardRow("stack", metric.shown(stack.score), "the whole graph")]
    rows += [LeaderboardRow(name, metric.shown(-loss), "used") for loss, name in ranked]
    return Leaderboard(metric, test.basis, rows)


@dataclass(frozen=True)
class Addition:
    """Members that joined a stack. The choice saw this `score`, so it is not honest."""

    added: list[str]
    score: float
    weight: float = np.nan


@dataclass(frozen=True)
class MetaPath:
    name: str
    steps: list[Addition]
    unstacked: float
    status: str


def meta_paths(reported: ReportedModel) -> list[MetaPath]:
    """For each meta model of a search, the additions that it kept, or else its first try."""
    if not (search := reported.result.search):
        return []
    shown, paths = reported.fitted_metric.shown, []
    for ranked in search.ranking:
        tried = [
            step for step in search.history if step.meta_model == ranked.meta_model and step.added
        ]
        path = ([step for step in tried if step.kept] or tried[:1]) if ranked.members else []
        steps = [Addition(step.added, shown(step.selection_score)) for step in path]
        paths.append(MetaPath(ranked.meta_model, steps, shown(ranked.baseline), ranked.status))
    return paths


def blend_steps(reported: ReportedModel, rows: ScoredRows | None) -> list[Addition]:
    """The score of the weighted average as members join it, the heaviest first."""
    if rows is None or not isinstance(reported.stack and reported.stack.combiner, Blend):
        return []
    weights = pd.Series({n: each.weight for n, each in reported.result.scored_members.items()})
    weights = weights[weights > 0].sort_values(ascending=False, kind="stable")
    if len(weights) < 2 or not rows.members.keys() >= set(weights.index):
        return []
    # A model of the log averages logs.
    scale = LINKS[reported.model.stack_.combiner.scale]
    learnt = reported.model.stack_.task.encode if reported.log else scale.invert
    steps, total = [], np.zeros_like(rows.stack.block)
    for name, weight, so_far in zip(weights.index, weights, weights.cumsum(), strict=True):
        with np.errstate(divide="ignore"):
            total = total + weight * learnt(rows.members[name].block)
        predicted = reported.decided(reported.in_users_units(scale.apply(total / so_far)))
        found = measured(reported.metric, rows.data, predicted)
        steps.append(
            Addition([name], reported.metric.shown(found.score) if found else np.nan, weight)
        )
    return steps


@dataclass(frozen=True)
class ColumnRow:
    name: str
    kind: str
    detail: str
    used: bool = True


def column_readings(reported: ReportedModel) -> list[ColumnRow]:
    """Columns that were left out come first. Empty if the members got the table as it was."""
    profile = reported.result.profile
    if not profile.is_parsed:
        return []
    source, kinds = profile.source, profile.kinds
    left_out = profile.left_out | (source.set_aside if source else {})
    formats = source.formats if source else {}
    return [
        *(ColumnRow(_name(reported, key), "left out", why, False) for key, why in left_out.items()),
        *(
            ColumnRow(_name(reported, key), _KINDS.get(kind, kind), _spelling(formats.get(key)))
            for key, kind in kinds.items()
        ),
    ]


def _name(reported: ReportedModel, key: object) -> str:
    return str(key) if reported.schema.names else f"x{key}"


def _spelling(format: ColumnFormat | None) -> str:
    """What the file's own way of writing the column was taken to mean."""
    if format is None:
        return ""
    details = format.habits()
    if format.levels:
        more = len(format.levels) - _MAX_LEVELS
        listed = ", ".join(format.levels[:_MAX_LEVELS])
        details.append(listed + f" and {more:,} more" * (more > 0))
    return "; ".join(details)
