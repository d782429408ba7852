"""Finding out which loss serves a scorer that has none of its own, such as a user's callable."""

from dataclasses import replace

import numpy as np

from outfold.core import objectives
from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.links import LOG
from outfold.core.metrics import Metric, Predictions
from outfold.core.objectives import Objective, Pinball
from outfold.core.scorer_names import label_of
from outfold.core.tasks import Regression, learns_logs
from outfold.ensemble.oof_table import OOFTable
from outfold.execution.jobs import MemberRun, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import Budget, ByDeadline, FitRequest
from outfold.guest import caught_warnings
from outfold.learners.base import LearnerMember
from outfold.learners.trees import BoostedTrees

_QUICK_TREES = BoostedTrees(settings={"num_leaves": 8, "max_bin": 63}, rate_scale=4.0)
_PART_OF_BUDGET, _MAX_PART_OF_BUDGET = 0.15, 0.4
_ROWS_WANTED = 1000
_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]


def with_best_loss(
    metric: Metric,
    raw: Dataset,
    encoded: Dataset,
    folds: list[Fold],
    budget: Budget,
    pool: Pool,
    seed: int,
) -> tuple[Metric, list[str]]:
    """Train quick trees for each loss, and score their OOF values. Returns a note on the winner."""
    if not isinstance(metric.task, Regression) or metric.own_objective:
        return metric, []
    folds = folds[: 1 + np.searchsorted(np.cumsum([len(f.test) for f in folds]), _ROWS_WANTED)]
    table = OOFTable(raw, metric, folds, seed)
    runs = [
        MemberRun(
            LearnerMember.of(name, _QUICK_TREES, replace(metric, surrogate=name), seed),
            encoded,
            folds,
        )
        for name in (each.name for each in _candidates(table, raw, encoded.X.exposure is not None))
    ]
    requests = [FitRequest(run, number) for run in runs for number in range(len(folds))]
    left = budget.seconds_until(budget.deadline)
    target, limit = (
        budget.clock() + part * left for part in (_PART_OF_BUDGET, _MAX_PART_OF_BUDGET)
    )
    pool.run([ByDeadline(requests, budget, target, limit)])
    table = table.with_members(oof_of(run for run in runs if run.complete))
    scores = {name: _score(table, table.predictions(name)) for name in table.blocks}
    default, best = runs[0].name, max(scores, key=scores.__getitem__, default=runs[0].name)
    if best != default and np.isfinite(scores.get(default, np.nan)):
        ours, plain = (table.estimate(table.predictions(name)) for name in (best, default))
        best = best if ours.beats(plain, 1.0) else default
    note = f"Of the losses that were tried, {label_of(best)} served your scorer best."
    return replace(metric, surrogate=best), [note] if scores else []


def _candidates(table: OOFTable, raw: Dataset, has_exposure: bool) -> list[Objective]:
    """The default comes first."""
    candidates = [
        each
        for each in objectives.OBJECTIVES
        if each.suits(raw.task) and not isinstance(each, Pinball)
        if not (each.refuses(raw.target).any() or (each.link is LOG and raw.target.min() < 0))
        if not (learns_logs(raw.task) and each.on_logs() is not each)
        if not (has_exposure and each.degree is None)
    ]
    # The scorer's best constant shows how lopsided it is, and so which quantile it is after.
    constants = np.quantile(table.truth, _LEVELS)
    scores = [_score(table, Predictions(np.full(table.truth.shape, each))) for each in constants]
    level = float(np.median(_LEVELS[np.equal(scores, max(scores))]))
    return candidates if abs(level - 0.5) < 0.06 else [*candidates, Pinball(round(level, 3))]


def _score(table: OOFTable, predicted: Predictions) -> float:
    with caught_warnings():  # A constant has no correlation, for one.
        return float(np.nan_to_num(table.score(predicted), nan=-np.inf, neginf=-np.inf))
