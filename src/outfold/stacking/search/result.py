"""A finished search as a `FitResult`, and its winner as an unfitted estimator."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, PredefinedSplit

from outfold.core.estimates import Estimate
from outfold.core.folds import Fold, ForwardSplit
from outfold.ensemble.combiners import NON_NEGATIVE
from outfold.ensemble.held_out import CrossFitted, HeldOut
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
from outfold.execution.jobs import OUT_OF_TIME, MemberRun, oof_of
from outfold.execution.pool import Pool
from outfold.execution.search_policy import SearchPolicy
from outfold.members.introspection import clone_estimator
from outfold.members.member import active_models
from outfold.stacking.on_new import Measured, NewFolds
from outfold.stacking.search.rows import DEFAULT_FOLDS
from outfold.stacking.search.selection import Finalists, Selection
from outfold.stacking.search.trials import Attempt, TrialResult
from outfold.stacking.stackers import StackerClassifier, StackerRegressor
from outfold.tables.profile import Profile


def result_of_search(selection: Selection, profile: Profile, X: Any, started: float) -> FitResult:
    finalists, winner = selection.finalists, selection.winner
    trials, rows = finalists.trials, finalists.rows
    estimate, held_out, own = finalists.chosen_estimate(winner), None, None
    if estimate:
        scored = rows.clean if len(rows.clean) else finalists.table.rows
        held_out = HeldOut.of(rows.data, scored, winner.predicted.block[scored])
        # The stacking leak reaches a meta model's predictions for all but the clean rows.
        honest = scored if winner.trial else np.union1d(scored, finalists.table.rows)
        block, folds = winner.predicted.block[honest], [*rows.folds, *rows.outer]
        n_rows = len(rows.data)
        folds = [Fold(train, test[test < n_rows]) for train, test in folds]
        own = CrossFitted.of(n_rows, honest, block, folds)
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
        cross_fitted=own,
        search=SearchResult(name, list(winner.members), ranking, history, len(rows.clean)),
    )


def measured_on_new(
    selection: Selection,
    profile: Profile,
    columns: dict[Any, str],
    pool: Pool,
    policy: SearchPolicy,
    seed: int,
) -> list[Measured]:
    """The winner's members stand in for it, weighted as they would be on ordinary folds."""
    finalists, measured = selection.finalists, []
    names = selection.winner.members or finalists.best_member.members
    chosen = [run for run in selection.runs if run.name in names]
    for name, kind in columns.items():
        if not (new := NewFolds.of(finalists.rows.data, profile, name, kind, np.inf, seed)):
            continue
        blend = finalists.table.with_members(oof_of(chosen)).fit(NON_NEGATIVE)
        runs = [MemberRun(r.member, new.data, new.folds) for r in chosen if r.name in blend.members]
        pool.run(policy.fits((run, fold) for run in runs for fold in range(len(new.folds))))
        if all(run.complete for run in runs):
            measured.append(Measured(new, blend.predict({run.name: run.oof() for run in runs})))
    return measured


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


def best_stack(search: Any, selection: Selection) -> Any:
    """With the tuned threshold or the log transform around it, if the search used one."""
    scoring, log_offset = search.scoring, getattr(search.stack_.task, "log_offset", None)
    if log_offset is not None:  # The stacker will see logs.
        scoring = selection.finalists.table.metric.objective.name
    best = _structure(search, selection, scoring)
    if getattr(search, "threshold_", 0.5) != 0.5 and hasattr(best, "predict_proba"):
        return FixedThresholdClassifier(
            best,
            threshold=search.threshold_,
            pos_label=np.asarray(search.pos_label_).item(),
            response_method="predict_proba",
        )
    if log_offset is None:
        return best
    log, exp = (np.log1p, np.expm1) if log_offset else (np.log, np.exp)
    return TransformedTargetRegressor(best, func=log, inverse_func=exp)


def _structure(search: Any, selection: Selection, scoring: Any) -> Any:
    winner, given = selection.winner, dict(active_models(search.models))
    metas = given if search.meta_models is None else dict(active_models(search.meta_models))
    blender = clone_estimator(metas[winner.trial.meta.name]) if winner.trial else None
    if not winner.members:
        return blender
    stacker = StackerRegressor if search.stack_.task.role == "regressor" else StackerClassifier
    return stacker(
        {name: clone_estimator(given[name]) for name in winner.members},
        _reusable_cv(search.cv, search.time_column, search.time_gap),
        blender,
        search.random_state,
        passthrough=search.passthrough and blender is not None,
        scoring=scoring,
        n_jobs=search.n_jobs,
    )


def _reusable_cv(cv: Any, time_column: Any, time_gap: Any) -> Any:
    """Splits that name rows would not fit next month's."""
    is_splitter = hasattr(cv, "split") and not isinstance(cv, PredefinedSplit)
    cv = cv if is_splitter or isinstance(cv, int) else DEFAULT_FOLDS
    return cv if time_column is None else ForwardSplit(time_column, cv, time_gap)
