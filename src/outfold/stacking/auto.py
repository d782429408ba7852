"""`AutoStackRegressor` and `AutoStackClassifier`: a raw table and some seconds in, a model out."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags, check_array

from outfold.core.dataset import Dataset
from outfold.core.estimates import Estimate
from outfold.core.folds import Fold, draw_folds, with_time_order
from outfold.core.metrics import Metric, Predictions
from outfold.ensemble.choosing import choose_against_best_member
from outfold.ensemble.combiners import AUTO_METHODS, NON_NEGATIVE, Combiner
from outfold.ensemble.held_out import HeldOut
from outfold.ensemble.oof_table import OOFTable, prediction_frame
from outfold.ensemble.result import Entry, FitResult, leaderboard_entries, member_entries, verdict
from outfold.ensemble.stack import Stack
from outfold.execution.auto_policy import (
    MAX_BLEND_CELLS,
    MIN_WEIGHT,
    AutoPolicy,
    Priority,
    affordable_folds,
)
from outfold.execution.jobs import OUT_OF_TIME, MemberRun, Outcome, check_on_error, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import Budget
from outfold.learners.base import LearnerMember
from outfold.learners.encoding import EncodedTable, TableEncoder
from outfold.learners.portfolio import LEARNER_NAMES, PORTFOLIO
from outfold.members.member import active_models, as_seed, prepare_members
from outfold.stacking.base import ChosenRegressor, ChosenStack, StackClassifier, from_result
from outfold.stacking.second_layer import with_second_layer
from outfold.tables.containers import is_frame, to_pandas
from outfold.tables.profile import Profile
from outfold.tables.schema import Schema

# How often choosing a blend calls the scorer, and how often a standard error does.
_SCORINGS, _SCORINGS_FOR_ERRORS = 15, 15
_MAX_SPARSE_CELLS = 500_000_000


class _AutoStack(ChosenStack):
    _models_parameter = "extra_models"

    extra_models: Any
    column_kinds: dict[Any, str] | None
    learners: list[str] | None
    column_kinds_ = from_result("profile.kinds")
    left_out_ = from_result("profile.left_out")
    notes_ = from_result("notes")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        profile: Profile | None = None,
    ) -> Self:
        """Train members for as long as `time_budget` allows, and stack them.

        `profile` is for the command line, which has already made that of `X` in order to show it.
        """
        started = time.perf_counter()
        raw, metric = self._checked_data(_as_table(X), y, sample_weight, groups)
        seed, schema = as_seed(self.random_state), Schema.of(raw.X)
        check_on_error(self.on_error)
        pool = Pool.of(self)
        budget = Budget(pool.cores, started + (self.time_budget or np.inf))

        frame, classes = to_pandas(raw.X), self._role == "classifier"
        kinds = self.column_kinds or {}
        profile = profile or Profile.parsed(frame, raw.target, classes, kinds, self.time_column)
        formats = {name: column.format for name, column in profile.columns.items()}
        encoder, encoded = TableEncoder.fit(frame, formats, profile.left_out)
        if self.cv is None:
            cpu_seconds = (self.time_budget or np.inf) * pool.cores
            folds, notes = affordable_folds(replace(raw, X=encoded), cpu_seconds, seed)
        else:
            folds, notes = draw_folds(self.cv, raw, seed), []
            raw = with_time_order(raw, folds)
        table = OOFTable(raw, metric, folds, seed, tune_threshold=True, max_cells=MAX_BLEND_CELLS)
        priorities = self._priorities(raw, replace(raw, X=encoded), folds, metric, seed)
        policy = AutoPolicy(priorities, budget, partial(_blend_weights, raw, table), self.on_error)

        with pool:
            runs = self._train_members(policy, table, encoded, pool)
            table = table.with_members(oof_of(policy.complete))
            choice, scores = choose_against_best_member(table, AUTO_METHODS, MIN_WEIGHT)
            combiner, gain = with_second_layer(choice.combiner, table, encoded, policy, pool)
            best, average = max(scores, key=scores.__getitem__), table.score(table.average())
            threshold, ours = table.threshold(choice.predicted), table.estimate(choice.predicted)
            sentence, status = _describe(combiner, ours, best, table)
            # The best member is kept even without a weight, to be compared with on new rows.
            kept = [run for run in policy.complete if run.name in combiner.members]
            kept += [run for run in policy.complete if run.name == best and run not in kept]
            pool.run(policy.refits(kept))
            outcomes = {run.name: _final_outcomes(run, policy, pool) for run in kept}

        members = {name: [o.model for o in each if o.model] for name, each in outcomes.items()}
        entries = member_entries(runs, scores, combiner)
        entries |= {r.name: Entry(why, time=r.seconds) for r, why in policy.unfinished.items()}
        entry = Entry(status, ours.score, ours.score + gain, 1.0, time.perf_counter() - started)
        blocks = {run.name: run.oof() for run in runs if run.complete}
        self.stack_ = Stack(raw.task, schema, members, combiner, threshold, encoder, self.n_jobs)
        self.result_ = FitResult(
            profile,
            metric,
            leaderboard_entries(entry, average, entries),
            prediction_frame(raw.task, blocks, X),
            list(blocks),
            ours.se,
            sentence,
            notes + _notes(outcomes, policy),
            HeldOut.of(raw, table.rows, choice.predicted.block),
        )
        return self

    @property
    def best_stack_(self) -> Self:
        """An unfitted copy that trains only the members that this fit used."""
        used = self.stack_.combiner.members
        extras = {name: model for name, model in self._named_models().items() if name in used}
        learners = [name for name in LEARNER_NAMES if name in used]
        return clone(self).set_params(learners=learners, extra_models=extras or None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.non_deterministic = self.time_budget is not None
        return tags

    def _conform(self, X: Any) -> Any:
        self._check_fitted()
        X, stack = _as_table(X), self.stack_
        if is_frame(X) and stack.schema.names is None:
            X = to_pandas(X).set_axis(range(X.shape[1]), axis=1)
        elif is_frame(X) and not stack.has_users_members:
            # A table need not hold the columns that were left out.
            absent = [name for name in self.left_out_ if name not in X.columns]
            X = to_pandas(X).reindex(columns=[*X.columns, *absent]) if absent else X
        return stack.schema.conform(X, type(self).__name__, levels=False)

    def _priorities(
        self, raw: Dataset, encoded: Dataset, folds: list[Fold], metric: Metric, seed: int
    ) -> dict[MemberRun, Priority]:
        wanted = LEARNER_NAMES if self.learners is None else self.learners
        if unknown := [name for name in wanted if name not in LEARNER_NAMES]:
            raise ValueError(f"There is no learner {unknown[0]!r}. Choose from {LEARNER_NAMES}.")
        priorities, outputs = {}, "multiclass" if raw.task.width > 1 else "single"
        for recipe in (recipe for recipe in PORTFOLIO if recipe.name in wanted):
            if self.learners is None and not recipe.learner.suits(encoded, metric.objective):
                continue
            learner = LearnerMember.of(recipe.name, recipe.learner, metric, seed)
            original = recipe.variant_of if recipe.variant_of in wanted else None
            priority = Priority(recipe.share, outputs in recipe.first_wave, original)
            priorities[MemberRun(learner, encoded, folds, keep_fold_models=True)] = priority
        extras = active_models(self.extra_models or [])
        if clash := [name for name, _ in extras if name in LEARNER_NAMES]:
            raise ValueError(f"{clash[0]!r} is the name of a built-in learner. Rename your model.")
        for member in prepare_members(extras, raw, seed) if extras else ():
            priorities[MemberRun(member, raw, folds, keep_fold_models=True)] = Priority()
        if not priorities:
            raise ValueError("There is nothing to train: give `learners` or `extra_models`.")
        return priorities

    def _train_members(
        self, policy: AutoPolicy, table: OOFTable, encoded: EncodedTable, pool: Pool
    ) -> list[MemberRun]:
        """Run the members' folds, and return the runs that began."""
        if any(run.failure for run in policy.priorities):  # Known before any fitting.
            pool.survivors(list(policy.priorities), self.on_error)
        n_rows, n_outputs = table.truth.shape
        policy.reserve(_scoring_seconds(table), n_rows, n_outputs, encoded.shape[1])
        pool.run(policy.waves(policy.minds_a_cold_worker and pool.warm_up()))
        ended = [run for run in policy.priorities if run.failure or run in policy.complete]
        pool.survivors(ended, self.on_error)
        if self.cv is None:
            pool.run(policy.repeats(table.seed))
        return [run for run in policy.priorities if run in ended or run in policy.unfinished]


class AutoStackRegressor(ChosenRegressor, _AutoStack):
    """The most accurate regressor that `time_budget` seconds can buy, from a raw table.

    Args:
        time_budget: Seconds for the whole of `fit`. None runs a fixed plan, reproducibly.
        scoring: A scikit-learn scorer or its name. Default: RMSE. With MAE, members train for it.
        cv: As for `StackerRegressor`. By default, as many folds as the budget affords.
        extra_models: Your own estimators, to join the built-in ones. They get `X` as it is.
        column_kinds: Maps a column to "number", "category", "boolean", "date" or "text".
        time_column: The column that orders the rows. Splits then only look forward.
        target_transform: "log" trains on the log of the target, and scores and predicts in
            its own units.
        learners: The names of the built-in learners to use. Default: all.
        on_error: "skip" a member that fails, or "raise".
        n_jobs: The cores to use. -1 means all.
        random_state: Seeds the folds and the members.
        cache, client: As for `StackerRegressor`.
        verbose: Show progress.

    Attributes:
        score_, score_se_: The honest score, in the scorer's sign, and its standard error.
        verdict_: A sentence on how the stack compares with its best member.
        leaderboard_, oof_: As for `StackerRegressor`.
        column_kinds_: How each column that is used was read.
        left_out_: The columns that are not used, each with the reason.
        notes_: Any corner that was cut to keep the budget.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = AutoStackRegressor(time_budget=1).fit(X, y)
        >>> 50 < -model.score_ < 65  # The honest RMSE.
        True
        >>> model.predict_interval(X[:3], coverage=0.9).shape
        (3, 2)
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        scoring: Any = None,
        cv: Any = None,
        extra_models: Any = None,
        column_kinds: dict[Any, str] | None = None,
        time_column: Any = None,
        target_transform: str | None = None,
        learners: list[str] | None = None,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


class AutoStackClassifier(StackClassifier, _AutoStack):
    """The most accurate classifier that `time_budget` seconds can buy, from a raw table.

    It is used as `AutoStackRegressor` is. The default metric is log loss.

    Args:
        pos_label: Of two classes, the one that a metric such as "f1" is about. Default: the rarer.

    Attributes:
        threshold_: For two classes, the probability of `pos_label_` above which it is predicted.
            It is tuned where the metric depends on it, and is otherwise 0.5.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from outfold import AutoStackClassifier
        >>> iris = load_iris(as_frame=True)
        >>> species = iris.target_names[iris.target]
        >>> model = AutoStackClassifier(time_budget=1).fit(iris.data, species)
        >>> model.predict(iris.data[::50]).tolist()
        ['setosa', 'versicolor', 'virginica']
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        scoring: Any = None,
        cv: Any = None,
        extra_models: Any = None,
        column_kinds: dict[Any, str] | None = None,
        time_column: Any = None,
        pos_label: Any = None,
        learners: list[str] | None = None,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


def _as_table(X: Any) -> Any:
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > _MAX_SPARSE_CELLS:
        raise ValueError(
            f"AutoStack makes a sparse matrix dense, and {X.shape[0]:,} x {X.shape[1]:,} is too "
            "large for that. Give it the raw text or categories, or use a StackSearch."
        )
    if is_frame(X) or sparse.issparse(X):
        return X
    as_objects = np.array(X, dtype=object) if isinstance(X, list) else X  # Numbers stay numbers.
    return check_array(as_objects, dtype=None, ensure_all_finite=False)


def _blend_weights(
    raw: Dataset, table: OOFTable, runs: list[MemberRun], n_folds: int
) -> Mapping[str, float]:
    if n_folds < len(table.folds):
        table = OOFTable(raw, table.metric, table.folds[:n_folds], max_cells=table.max_cells)
    return table.with_members(oof_of(runs)).fit(NON_NEGATIVE).weights


def _scoring_seconds(table: OOFTable) -> float:
    """About how long the choice will spend in the scorer. Scorers vary widely, so one is timed."""
    noise = np.random.default_rng(0).random((len(table.truth), 1))
    made_up = noise * table.truth + (1 - noise) * table.truth.mean(axis=0)
    started = time.perf_counter()
    table.score(Predictions(made_up))
    calls = _SCORINGS if table.tunes_threshold else _SCORINGS + _SCORINGS_FOR_ERRORS
    return calls * (time.perf_counter() - started)


def _final_outcomes(run: MemberRun, policy: AutoPolicy, pool: Pool) -> list[Outcome]:
    """The fits whose models are averaged. Fold models stand in for refits that did not finish."""
    refits = [refit.outcomes[None] for refit in policy.refitted[run] if None in refit.outcomes]
    for failure in filter(None, (refit.failure for refit in policy.refitted[run])):
        pool.warn_later(f"Fold models stand in: {failure.message}")
    if run.data.times is not None and not refits:
        pool.warn_later(f"{run.member} was not refitted, and has not seen the latest rows.")
    return (refits + run.final_outcomes())[: policy.refits_wanted(run) if refits else None]


def _describe(combiner: Combiner, ours: Estimate, best: str, table: OOFTable) -> tuple[str, str]:
    """The verdict, and the stack's status in the leaderboard."""
    is_alone = len(combiner.members) == 1 and not combiner.has_second_layer
    theirs = ours if is_alone else table.estimate(Predictions(table.predictions(best).block))
    sentence = verdict(table.metric, ours, best, theirs, combiner.members[0] if is_alone else None)
    if combiner.has_second_layer:
        return sentence, "blend and second layer"
    return sentence, "one member" if is_alone else "blend"


def _notes(outcomes: dict[str, list[Outcome]], policy: AutoPolicy) -> list[str]:
    notes = [
        f"To save time and memory, {name} used {first.note}."
        for name, (first, *_) in outcomes.items()
        if first.note
    ]
    return notes + [
        f"There was no time to finish your model {run.name!r}."
        for run, reason in policy.unfinished.items()
        if reason == OUT_OF_TIME and not run.member.is_built_in
    ]
