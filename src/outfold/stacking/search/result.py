"""A finished search as a `FitResult`: its leaderboard, ranking, history and verdict."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from outfold.core.estimates import Estimate
from outfold.ensemble.held_out import HeldOut
from outfold.ensemble.oof_table import prediction_frame
from outfold.ensemble.result import (
    Entry,
    FitResult,
    RankedMetaModel,
    SearchResult,
    SearchStep,
    figure,
    leaderboard_entries,
    member_entries,
    verdict,
)
from outfold.execution.runs import OUT_OF_TIME
from outfold.stacking.search.finalists import Finalists
from outfold.stacking.search.selection import Selection
from outfold.stacking.search.trials import Attempt, TrialResult
from outfold.tables.profile import Profile


def result_of_search(selection: Selection, profile: Profile, X: Any, started: float) -> FitResult:
    finalists, winner = selection.finalists, selection.winner
    trials, rows = finalists.trials, finalists.rows
    estimate, held_out = finalists.chosen_estimate(winner), None
    if estimate:
        scored = rows.clean if len(rows.clean) else finalists.table.rows
        held_out = HeldOut.of(rows.data, scored, winner.predicted.block[scored])
    name = winner.trial.meta.name if winner.trial else "blend" if len(winner.members) > 1 else None
    ranking, history = _ranking(selection), list(map(_step, trials.history))
    blocks = {member: block[: len(rows.data)] for member, block in trials.table.blocks.items()}
    return FitResult(
        profile,
        trials.metric,
        _entries(selection, estimate, started),
        prediction_frame(rows.data.task, blocks, X),
        list(blocks),
        estimate.se if estimate else np.nan,
        _verdict(finalists, estimate, None if name else winner.members[0]),
        held_out=held_out,
        search=SearchResult(name, list(winner.members), ranking, history, len(rows.clean)),
    )


def _entries(selection: Selection, estimate: Estimate | None, started: float) -> dict[str, Entry]:
    finalists, winner = selection.finalists, selection.winner
    table, rows = finalists.trials.table, finalists.rows
    selected_on = np.unique(np.concatenate([fold.test for fold in rows.selection]))
    scores = {name: each.score for name, each in finalists.member_estimates.items()}
    members = member_entries(selection.runs, scores, selection.combiner)
    for name, each in finalists.members.items():
        members[name] = replace(
            members[name], selection_score=table.score(each.predicted, selected_on)
        )

    plain = np.mean(list(finalists.trials.calibrated.values()), axis=0)
    average = finalists.estimate(finalists.finalist([], None, plain, rows.covered))
    assert average
    score, seconds = estimate.score if estimate else np.nan, time.perf_counter() - started
    if winner.trial:
        chosen_by = next(each.score for each in selection.results if each.trial is winner.trial)
        stack = Entry(f"meta model {winner.trial.meta.name}", score, chosen_by, time=seconds)
    else:
        status = "blend" if len(winner.members) > 1 else "one member"
        stack = Entry(status, score, table.score(winner.predicted, selected_on), 1.0, seconds)
    return leaderboard_entries(stack, average.score, members)


def _ranking(selection: Selection) -> list[RankedMetaModel]:
    def status(result: TrialResult) -> str:
        if failure := result.trial.run.failure:
            return f"failed: {failure.message}"
        if np.isnan(result.score):
            return OUT_OF_TIME
        return "chosen" if result.trial is selection.winner.trial else result.status

    results = sorted(
        selection.results,
        key=lambda each: (each.status != "ranked", -np.nan_to_num(each.score, nan=-np.inf)),
    )
    return [
        RankedMetaModel(
            each.trial.meta.name,
            list(each.trial.members),
            each.score,
            each.baseline,
            len(each.trial.run.outcomes),
            selection.finalists.trials.seconds(each.trial.meta),
            status(each),
        )
        for each in results
    ]


def _step(attempt: Attempt) -> SearchStep:
    trial, added = attempt.trial, list(attempt.added)
    n_folds, kept = len(trial.run.outcomes), bool(attempt.kept)
    return SearchStep(trial.meta.name, list(trial.members), added, attempt.score, n_folds, kept)


def _verdict(finalists: Finalists, estimate: Estimate | None, alone: str | None) -> str:
    name, metric = finalists.best_scoring, finalists.table.metric
    best = finalists.member_estimates[name]
    if estimate:
        return verdict(metric, estimate, name, best, alone)
    return (
        "No rows were set aside, so there is no honest score for the stack to set beside "
        f"its best member, {name} ({metric.label} {figure(metric.shown(best.score))})."
    )
