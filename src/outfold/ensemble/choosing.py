"""Choosing a combiner by its cross-fitted score. Every way in gets its blend from here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log, sqrt

from outfold.core.estimates import Estimate
from outfold.core.folds import max_folds
from outfold.core.metrics import Predictions
from outfold.ensemble.combiners import (
    HEDGED,
    NON_NEGATIVE,
    SCORED,
    Combiner,
    CombinerMethod,
)
from outfold.ensemble.oof_table import OOFTable
from outfold.ensemble.result import CLEAR_MARGIN
from outfold.execution.jobs import Failure, MemberRun, oof_of

# On fewer rows than this, to pick the best of several scores is to pick luck, and to report it.
_MIN_ROWS_TO_CHOOSE = 120
# In standard errors. One member or the plain average is seldom truly ahead of fitted weights.
_MARGIN_FOR_MORE, _MARGIN_FOR_LESS, _TIE = 0.5, 1.5, 0.01


@dataclass(frozen=True, eq=False)
class Choice:
    """`predicted` is cross-fitted, so its score is honest. `combiner` is fitted on all rows."""

    method: CombinerMethod
    combiner: Combiner
    predicted: Predictions

    def estimate(self, table: OOFTable) -> Estimate:
        estimate = table.estimate(self.predicted)
        if not is_tiny(table):
            return estimate
        return estimate.allowing_for(table.score(Predictions(self.combiner.predict(table.blocks))))


def is_tiny(table: OOFTable) -> bool:
    return max_folds(replace(table.data, groups=None, times=None)) < _MIN_ROWS_TO_CHOOSE


def choose(table: OOFTable, methods: Sequence[CombinerMethod]) -> Choice:
    """Cross-fit each method, and fit the one that scores best."""
    tried = {each: table.cross_fit(each) for each in methods}
    best = next(iter(tried))
    if len(tried) > 1:
        best = max(tried, key=lambda method: table.score(tried[method]))
    return Choice(best, table.fit(best), tried[best])


def scorable(table: OOFTable, runs: list[MemberRun]) -> OOFTable:
    """The table with these runs as its members. One that has no finite score fails instead."""
    table = table.with_members(oof_of(runs))
    reasons = table.unscorable()
    for run in runs:
        if run.name in reasons:
            run.failure = Failure(ValueError, f"{run.member} is out: {reasons[run.name]}")
    return table.only(name for name in table.blocks if name not in reasons)


def choose_weights(table: OOFTable, method: CombinerMethod = NON_NEGATIVE) -> Choice:
    """A user's members' weights: the objective's, unless the scorer itself finds better ones."""
    choice, metric = choose(table, [method]), table.metric
    if metric.is_its_objective or len(table.blocks) == 1:
        return choice
    ours = table.score(choice.predicted)
    if metric.task.role == "classifier":
        # Scores of classes are noisy and slow. Log loss serves, unless it overlooks a member.
        best = max(map(table.predictions, table.blocks), key=table.score)
        if table.score(best) <= ours or not table.estimate(best).beats(
            table.estimate(choice.predicted), 1.0
        ):
            return choice
    predicted = table.cross_fit(SCORED)
    return (
        choice if table.score(predicted) <= ours else Choice(SCORED, table.fit(SCORED), predicted)
    )


def choose_against_best_member(
    table: OOFTable, methods: Sequence[CombinerMethod], min_weight: float
) -> tuple[Choice, dict[str, float]]:
    """The best of the `methods`, and each member's score.

    If that is behind the best member, the non-negative blend takes its place, or else that member.
    Members with less than `min_weight` are dropped. The best member's calibration is kept even
    if it has no weight, so that it can be set beside the stack on new rows. A tiny table
    gets the hedged blend, whatever its score.
    """
    calibrated = table.calibrated()
    scores = {name: calibrated.score(calibrated.predictions(name)) for name in table.blocks}
    best = max(scores, key=scores.__getitem__)
    methods = [HEDGED] if (tiny := is_tiny(table)) else methods
    methods = [each for each in methods if each.suits(table.metric)]
    choice = choose(calibrated, methods)
    if not tiny and _is_behind(calibrated, choice, scores):
        choice = choose(calibrated, [NON_NEGATIVE])
        if _is_behind(calibrated, choice, scores):
            choice = choose(calibrated.only([best]), [NON_NEGATIVE])

    first = choice.combiner
    used = [n for n in table.blocks if n in first.members and first.weights.get(n, 1) >= min_weight]
    combiner = table.only(used or [best]).fit(choice.method)
    if best not in combiner.calibrations:
        own = table.only([best]).fit(NON_NEGATIVE).calibrations
        combiner = replace(combiner, calibrations=combiner.calibrations | own)
    return Choice(choice.method, combiner, choice.predicted), scores


def choose_simplest(
    table: OOFTable, methods: Sequence[CombinerMethod], usual: CombinerMethod
) -> tuple[CombinerMethod, dict[CombinerMethod, Predictions], dict[CombinerMethod, Estimate]]:
    """The winner, and how each of `methods` did when cross-fitted. They come simplest first.

    Much of a lead among such near equals is luck, so it takes a margin to unseat the `usual`
    method. A simpler one also wins a tie.
    """
    tried = {each: table.cross_fit(each) for each in methods}
    estimates = {each: table.estimate(predicted) for each, predicted in tried.items()}
    place, winner = methods.index(usual), usual
    for each in methods[place + 1 :]:
        winner = each if estimates[each].beats(estimates[winner], _MARGIN_FOR_MORE) else winner
    for each in reversed(methods[:place]):
        ours, theirs = estimates[each], estimates[winner]
        is_tie = abs(ours.score - theirs.score) <= _TIE * theirs.se
        winner = each if is_tie or ours.beats(theirs, _MARGIN_FOR_LESS) else winner
    return winner, tried, estimates


def _is_behind(table: OOFTable, choice: Choice, scores: dict[str, float]) -> bool:
    """Behind the best member by more than its luck.

    The best of k members that are in truth equal may lead by `sqrt(2 log k)` standard errors of
    a difference between two of them.
    """
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    if (behind := scores[best] - table.score(choice.predicted)) <= 0 or not others:
        return behind > 0
    first, second = (table.estimate(table.predictions(name)) for name in (best, others[0]))
    n_equals = 1 + sum(scores[name] >= scores[best] - CLEAR_MARGIN * first.se for name in others)
    return n_equals == 1 or behind > sqrt(2 * log(n_equals)) * (first - second).se
