"""One of AutoStack's stacks: its members trained, its top chosen, and its result."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.estimates import Estimate
from outfold.core.folds import Fold
from outfold.core.metrics import Metric, Predictions
from outfold.core.objectives import Pinball
from outfold.core.tasks import Regression, learns_logs
from outfold.ensemble.choosing import choose_against_best_member, scorable
from outfold.ensemble.combiners import (
    AUTO_METHODS,
    NON_NEGATIVE,
    SCORED,
    Combiner,
    CombinerMethod,
    LevelledBlend,
)
from outfold.ensemble.given import GivenMembers
from outfold.ensemble.held_out import HeldOut, representative_rows
from outfold.ensemble.known_rows import KnownRows
from outfold.ensemble.oof_table import OOFTable, prediction_frame
from outfold.ensemble.result import (
    Entry,
    FitResult,
    StackRecipe,
    leaderboard_entries,
    member_entries,
    verdict,
)
from outfold.ensemble.stack import Stack
from outfold.ensemble.suspects import Suspects
from outfold.execution.auto_policy import MAX_BLEND_CELLS, MIN_WEIGHT, AutoPolicy, Priority
from outfold.execution.jobs import OUT_OF_TIME, Failure, MemberRun, Outcome, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import Budget
from outfold.learners.base import LearnerMember
from outfold.learners.encoding import EncodedTable, TableEncoder
from outfold.learners.portfolio import (
    RECIPES,
    Recipe,
    named_recipes,
    suitable_recipes,
    variations_of,
)
from outfold.members.member import Member, active_models, prepare_members
from outfold.stacking.auto.loss_trial import with_best_loss
from outfold.stacking.auto.second_layer import with_second_layer
from outfold.stacking.auto.stand_ins import StandIns, quick_learners
from outfold.stacking.on_new import PART_OF_BUDGET, with_scores_on_new
from outfold.tables.profile import Profile
from outfold.tables.schema import Schema

# How often choosing a blend calls the scorer, and how often a standard error does.
_SCORINGS, _SCORINGS_FOR_ERRORS = 15, 15
_SCORINGS_FOR_CLIMBING = 400
# No honest model has so small a part of the squared error of every built-in learner.
_LEAK = 1e-3


@dataclass(frozen=True, eq=False)
class AutoTraining:
    """What a fit's stacks share, if it has one for each of several targets or quantiles.

    `settings` is the estimator, for its parameters. `recurring` has the columns in which later
    rows may be new. `given` are the members whose predictions are columns of the table, and
    `recipe` is the one to follow, if any.
    """

    settings: Any
    profile: Profile
    encoder: TableEncoder
    encoded: EncodedTable
    folds: list[Fold]
    pool: Pool
    seed: int
    recurring: dict[Any, str]
    given: GivenMembers | None = None
    recipe: StackRecipe | None = None

    def run(
        self, raw: Dataset, metric: Metric, started: float, end: float
    ) -> tuple[Stack, FitResult]:
        """Fit a stack for this target and metric, by the time `end`."""
        settings, pool, encoded = self.settings, self.pool, self.encoded
        budget, data = Budget(pool.cores, end), replace(raw, X=encoded)
        recipe, notes = self.recipe, list[str]()
        if recipe:
            metric = replace(metric, surrogate=recipe.loss)
        else:
            metric, notes = with_best_loss(metric, raw, data, self.folds, budget, pool, self.seed)
        allowed = recipe.stand_ins if recipe else quick_learners(settings.learners)
        has_extras = bool(self.given or active_models(settings.extra_models or []))
        stand_ins = StandIns(
            raw, metric, self.profile, self.encoder, encoded, allowed, has_extras, pool, self.seed
        )
        until = budget.clock() + PART_OF_BUDGET * budget.seconds_until(end)
        table = OOFTable(raw, metric, self.folds, self.seed, True, MAX_BLEND_CELLS)
        on_new = stand_ins.measure(self.recurring, replace(budget, deadline=until), table.rows)
        priorities, given = self._priorities(raw, data, metric), _given_runs(self.given, raw)
        policy = AutoPolicy(
            priorities,
            budget,
            lambda runs, n_folds: blend_weights(raw, table, [*given, *runs], n_folds),
            settings.on_error,
        )
        runs = [*given, *self._train_members(policy, table, given)]
        policy.complete += given
        notes += _without_leaks(policy.complete, given, raw, table)
        table = scorable(table, [run for run in policy.complete if not run.failure])
        policy.complete = pool.survivors(policy.complete)

        is_amount = isinstance(raw.task, Regression) and raw.target.min() >= 0
        multiplies = encoded.exposure is not None or (is_amount and not learns_logs(raw.task))
        methods = [*AUTO_METHODS, LevelledBlend(multiplies)]
        methods = [each for each in methods if recipe and each.name == recipe.combiner] or methods
        choice, scores = choose_against_best_member(table, methods, 0.0 if recipe else MIN_WEIGHT)
        combiner, gain = choice.combiner, np.nan
        # The layer's check needs the members' own folds.
        if (not recipe or recipe.second_layer) and not (given and settings.cv is None):
            combiner, gain = with_second_layer(combiner, table, encoded, policy, pool)
        best, average = max(scores, key=scores.__getitem__), table.score(table.average())
        decision, ours = table.decision(choice.predicted), choice.estimate(table)
        sentence, status = _describe(combiner, ours, best, table)

        # The best member is kept even without a weight, to be compared with on new rows.
        kept = {
            run: combiner.weights.get(run.name, 0.0)
            for run in policy.complete
            if run.name in (*combiner.members, best) and run not in given
        }
        pool.run(policy.refits(kept))
        _warn_of_missing_refits(policy, pool)
        outcomes = {run.name: policy.final_outcomes(run, weight) for run, weight in kept.items()}
        members = {name: [o.model for o in each if o.model] for name, each in outcomes.items()}
        members |= {r.name: r.models() for r in given if r.name in (*combiner.members, best)}
        # Zero is also the log of 1 + 0.
        floor = 0.0 if is_amount and getattr(raw.task, "log_offset", None) != 0 else None
        schema, n_jobs = Schema.of(raw.X), settings.n_jobs
        stack = Stack(
            raw.task, schema, members, combiner, decision, self.encoder, n_jobs, floor=floor
        )
        stack.known_rows = self._known_rows(raw, table, choice.predicted.block)
        stack.background = encoded[table.rows[representative_rows(choice.predicted.block)]]

        entries = member_entries(runs, scores, combiner)
        entries |= {r.name: Entry(why, time=r.seconds) for r, why in policy.unfinished.items()}
        entry = Entry(status, ours.score, ours.score + gain, 1.0, time.perf_counter() - started)
        blocks = {run.name: run.oof() for run in runs if run.complete}
        result = FitResult(
            self.profile,
            metric,
            leaderboard_entries(entry, average, entries),
            prediction_frame(raw.task, blocks, raw.X),
            list(blocks),
            ours.se,
            sentence,
            notes + _notes(outcomes, policy) + self._ending_notes(policy),
            HeldOut.of(raw, table.rows, choice.predicted.block),
            cross_fitted=table.of_all_rows(choice.predicted),
            recipe=self._recipe(choice.method, combiner, list(kept), metric, allowed),
        )
        return with_scores_on_new(stack, result, raw, on_new, self.seed)

    def _recipe(
        self,
        method: CombinerMethod,
        combiner: Combiner,
        runs: list[MemberRun],
        metric: Metric,
        stand_ins: list[str],
    ) -> StackRecipe:
        used, n_folds = [run for run in runs if run.name in combiner.members], len(self.folds)
        return StackRecipe(
            {run.name: run.sizes() for run in used},
            {run.name: round(len(run.folds) / n_folds) for run in used},
            n_folds,
            method.name,
            combiner.has_second_layer,
            metric.surrogate,
            self.recipe.seconds if self.recipe else self.settings.time_budget,
            stand_ins,
        )

    def _priorities(self, raw: Dataset, data: Dataset, metric: Metric) -> dict[MemberRun, Priority]:
        named, folds, seed = self.settings.learners, self.folds, self.seed
        is_monotone = self.encoded.directions is not None
        if named is None:
            recipes = suitable_recipes(data, metric.objective)
            if self.settings.time_budget is not None:
                recipes += variations_of(recipes)
        else:
            recipes = named_recipes(named)
        sizes, repeats = (self.recipe.sizes, self.recipe.repeats) if self.recipe else ({}, {})
        others = {name for each in self.settings.recipe or () for name in each.sizes} - set(sizes)
        recipes = [each for each in recipes if each.name not in others]
        if is_monotone and (barred := [r.name for r in recipes if not r.learner.can_be_monotone]):
            raise ValueError(f"{barred[0]!r} cannot be monotone. Take it out of `learners`.")
        priorities = {}
        for member, priority in claims(recipes, metric, seed, named is not None):
            member = replace(member, limits=sizes.get(member.name, {}))
            run = MemberRun(member, data, folds, keep_fold_models=True)
            priorities[run] = replace(priority, repeats=repeats.get(member.name, 1))
        extras = active_models(self.settings.extra_models or [])
        if clash := [name for name, _ in extras if name in RECIPES]:
            raise ValueError(f"{clash[0]!r} is the name of a built-in learner. Rename your model.")
        given = self.given.members if self.given else {}
        if clash := [name for name in given if name in RECIPES or name in dict(extras)]:
            raise ValueError(f"{clash[0]!r} is the name of another member. Rename that column.")
        extras = [(name, model) for name, model in extras if name not in others]
        for extra in prepare_members(extras, raw, seed) if extras else ():
            priorities[MemberRun(extra, raw, folds, keep_fold_models=True)] = Priority()
        if not (priorities or given):
            raise ValueError("There is nothing to train: give `learners` or `extra_models`.")
        return priorities

    def _known_rows(self, raw: Dataset, table: OOFTable, oof: np.ndarray) -> KnownRows | None:
        """A mean of copies is no quantile, and obeys no exposure or direction."""
        encoded, is_quantile = self.encoded, isinstance(table.metric.objective, Pinball)
        is_free = not is_quantile and encoded.exposure is None and encoded.directions is None
        if raw.units is None or raw.groups is not None or not is_free:
            return None
        texts = [each.name for each in self.encoder.columns if each.format.kind == "text"]
        return KnownRows.fit(raw, encoded, texts, table, oof)

    def _ending_notes(self, policy: AutoPolicy) -> list[str]:
        """Those who name the learners know why no others ran."""
        if self.settings.learners is not None or not policy.ran_out_of_ideas:
            return []
        return ["The fit ended early, since no untried setting was likely to carry any weight."]

    def _train_members(
        self, policy: AutoPolicy, table: OOFTable, given: list[MemberRun]
    ) -> list[MemberRun]:
        """Run the members' folds, and return the runs that began."""
        pool = self.pool
        if any(run.failure for run in policy.priorities):  # Known before any fitting.
            pool.survivors(list(policy.priorities), policy.on_error)
        n_rows, n_outputs = table.truth.shape
        policy.reserve(_scoring_seconds(table), n_rows, n_outputs, self.encoded.shape[1])
        pool.run(policy.waves(policy.minds_a_cold_worker and pool.warm_up()))
        ended = [run for run in policy.priorities if run.failure or run in policy.complete]
        pool.survivors([*given, *ended], policy.on_error)
        if self.settings.cv is None:
            pool.run(policy.repeats(table.seed))
        return [run for run in policy.priorities if run in ended or run in policy.unfinished]


def claims(
    recipes: list[Recipe], metric: Metric, seed: int, are_named: bool = False
) -> Iterator[tuple[LearnerMember, Priority]]:
    """Each recipe's member, and its priority. Those that the user named all run at once."""
    names = {recipe.name for recipe in recipes}
    outputs = "multiclass" if metric.task.width > 1 else "single"
    for each in recipes:
        original = each.variant_of if each.variant_of in names else None
        is_first = are_named or outputs in each.first_wave
        priority = Priority(each.share, is_first, original, each.promise)
        yield LearnerMember.of(each.name, each.learner, metric, seed + each.seed), priority


def blend_weights(
    raw: Dataset, table: OOFTable, runs: list[MemberRun], n_folds: int
) -> Mapping[str, float]:
    if n_folds < len(table.folds):
        table = OOFTable(raw, table.metric, table.folds[:n_folds], max_cells=table.max_cells)
    return table.with_members(oof_of(runs)).fit(NON_NEGATIVE).weights


def _given_runs(given: GivenMembers | None, raw: Dataset) -> list[MemberRun]:
    """Runs that are complete before they begin. Nothing is fitted, so they take no weights."""
    if given is None:
        return []
    runs = []
    for name, model in given.members.items():
        method = "decision_function" if model.margins else raw.task.methods[0]
        run = MemberRun(Member(name, None, method, 0), replace(raw, weights=None), given.folds)
        block = given.oof[name].block
        run.outcomes = {n: Outcome(predictions=block[f.test]) for n, f in enumerate(given.folds)}
        run.outcomes[None] = Outcome(model=model)
        runs.append(run)
    return runs


def _without_leaks(
    runs: list[MemberRun], given: list[MemberRun], raw: Dataset, table: OOFTable
) -> list[str]:
    """Given members that the others show to be too good fail. Returns any lesser doubts."""
    if not given:
        return []
    honest = [run.name for run in runs if run not in given]
    suspects = Suspects.among(oof_of(runs), raw, table.rows, honest, _LEAK)
    for run in (each for each in given if each.name in suspects.leaked):
        reason = "It looks like predictions for rows that its model was trained on."
        run.failure = Failure(ValueError, f"{run.member} is too good to be out-of-fold. {reason}")
    return suspects.doubts()


def _scoring_seconds(table: OOFTable) -> float:
    """About how long the choice will spend in the scorer. Scorers vary widely, so one is timed."""
    noise = np.random.default_rng(0).random((len(table.truth), 1))
    made_up = noise * table.truth + (1 - noise) * table.truth.mean(axis=0)
    started = time.perf_counter()
    table.score(Predictions(made_up))
    calls = _SCORINGS if table.tunes_decision else _SCORINGS + _SCORINGS_FOR_ERRORS
    calls += _SCORINGS_FOR_CLIMBING * SCORED.suits(table.metric)
    return calls * (time.perf_counter() - started)


def _warn_of_missing_refits(policy: AutoPolicy, pool: Pool) -> None:
    for run, refits in policy.refitted.items():
        for failure in filter(None, (refit.failure for refit in refits)):
            pool.warn_later(f"Fold models stand in: {failure.message}")
        if run.data.times is not None and not any(None in refit.outcomes for refit in refits):
            pool.warn_later(f"{run.member} was not refitted, and has not seen the latest rows.")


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
