"""Spending a budget on members: try each on one fold, then complete those that help."""

import time
from dataclasses import dataclass, field

import numpy as np

from outfold.auto.refits import refit_seconds
from outfold.auto.timetable import is_users_model, run_orders, seconds_until
from outfold.auto.top import BLEND_CELLS, LEAST_WEIGHT
from outfold.engine.judging import Judge, margin_members
from outfold.engine.pacing import Order
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun

# Of the time that is left: the most that a user's model may take for its first fold.
_USER_MODEL_TRIAL = 0.3
# A first fold gets a little more than an even part of the time, since some runs end there.
_FIRST_FOLD_BONUS = 1.1
_WAVE_SIZE = 3
# In time order every member must be refitted, and the first wave leaves this part for that.
_FORWARD_REFITS = 0.3
# With this many CPU seconds for each run, a wave leaves part of the time to later ones.
_AMPLE = 12.0
_WAVE_PART = 0.65
# A sequel's promise is its family's weight, less for each sequel that has gone before.
_SEQUEL_DISCOUNT = 0.6
_UNRELATED_PROMISE = 0.45
_LEAST_PROMISE = 0.05
_SHORT_BUDGET = 20.0  # Seconds.
_BEFORE_A_WORKER = 0.5


@dataclass(frozen=True)
class Claim:
    """A run's place in the plan. See `Recipe`."""

    share: float = 1.0
    opens: bool = True
    sequel_to: str | None = None


@dataclass
class Training:
    """Runs go in waves, the openers first."""

    claims: dict[MemberRun, Claim]
    judge: Judge
    pool: Pool
    deadline: float
    on_error: str
    unfinished: dict[MemberRun, str] = field(default_factory=dict)
    _known_weights: dict[object, dict[str, float]] = field(default_factory=dict)

    def run(self) -> list[MemberRun]:
        """Return the runs that have every fold. `unfinished` says why others that began do not."""
        end = self.deadline
        if self.judge.source.times is not None and end < np.inf:
            end -= _FORWARD_REFITS * seconds_until(end)
        waiting, complete = list(self.claims), list[MemberRun]()
        put_off = self._awaiting_a_worker()
        first = self._next_wave([run for run in waiting if run not in put_off], complete, end)
        while runs := first or put_off or self._next_wave(waiting, complete, end):
            wave = {run: self.claims[run].share for run in runs}
            waiting = [run for run in waiting if run not in wave]
            first, put_off = [], [run for run in put_off if run not in wave]
            target = end
            if put_off:
                target = time.perf_counter() + _BEFORE_A_WORKER * seconds_until(end)
            elif waiting and seconds_until(end) * self.pool.cores > _AMPLE * len(wave):
                target = time.perf_counter() + _WAVE_PART * seconds_until(end)
            self._try_on_first_fold(wave, target, vital=not complete)
            self._complete(self._worth_completing(wave, complete, target), target, not complete)
            complete += [run for run in wave if run.complete]
            for run in wave:
                if not (run.failure or run.complete):
                    self.unfinished.setdefault(run, "out of time")
            end = self.end(self.useful(complete))
        return complete

    def useful(self, complete: list[MemberRun]) -> list[MemberRun]:
        """The runs that the blend has a use for, the heaviest first."""
        weights = self._weights(complete)
        weighted = {run: weights.get(run.member.name, 0.0) for run in complete}
        ranked = sorted(weighted, key=weighted.__getitem__, reverse=True)
        return [run for run in ranked if weighted[run] >= LEAST_WEIGHT]

    def end(self, useful: list[MemberRun]) -> float:
        """When to stop, so as to leave time for refits."""
        return self.deadline - refit_seconds(useful) / self.pool.cores

    def _awaiting_a_worker(self) -> list[MemberRun]:
        """A user's models need a worker, whose start would take much of a short budget.

        They then get the second wave, and the learners need not wait.
        """
        users = list(filter(is_users_model, self.claims))
        has_both_kinds = 0 < len(users) < len(self.claims)
        if not has_both_kinds or seconds_until(self.deadline) >= _SHORT_BUDGET:
            return []
        had_to_start = self.pool.warm_up()
        return users if had_to_start else []

    def _next_wave(
        self, waiting: list[MemberRun], complete: list[MemberRun], end: float
    ) -> list[MemberRun]:
        if not complete or not waiting:
            return [run for run in waiting if self.claims[run].opens] or waiting[:_WAVE_SIZE]
        weights = self._weights(complete)

        def promise(run: MemberRun) -> float:
            forerunner = self.claims[run].sequel_to
            if forerunner is None:
                return _UNRELATED_PROMISE
            sequels = [r.member.name for r in complete if self.claims[r].sequel_to == forerunner]
            weight = sum(weights.get(name, 0.0) for name in (forerunner, *sequels))
            return weight * _SEQUEL_DISCOUNT ** len(sequels)

        hopeful = sorted(
            (r for r in waiting if promise(r) > _LEAST_PROMISE), key=promise, reverse=True
        )
        typical = sum(run.seconds * weights.get(run.member.name, 0.0) for run in complete)
        affordable = seconds_until(end) * self.pool.cores / typical + 0.6
        return hopeful[: int(min(affordable, _WAVE_SIZE))]

    def _weights(self, runs: list[MemberRun]) -> dict[str, float]:
        """The blend's weights, on the folds that all of these runs have."""
        if not runs:
            return {}
        judge, state = self.judge, tuple((run, len(run.outcomes)) for run in runs)
        if state not in self._known_weights:
            if not all(run.complete for run in runs):
                judge = Judge(
                    judge.source, judge.folds[:1], judge.metric, judge.seed, False, BLEND_CELLS
                )
            blend = judge.fit_blend(judge.blocks(runs), margin_members(runs))
            self._known_weights[state] = blend.weights
        return self._known_weights[state]

    def _try_on_first_fold(self, wave: dict[MemberRun, float], end: float, vital: bool) -> None:
        now, left = time.perf_counter(), seconds_until(end)
        orders = [
            Order(run, 0, share, vital and n == 0) for n, (run, share) in enumerate(wave.items())
        ]
        part = min(1.0, _FIRST_FOLD_BONUS / len(self.judge.folds))
        run_orders(self.pool, orders, now + left * part, end, _USER_MODEL_TRIAL, self.on_error)

    def _worth_completing(
        self, wave: dict[MemberRun, float], complete: list[MemberRun], end: float
    ) -> dict[MemberRun, float]:
        """Each run's share of the remaining time. When that is short, the least useful go."""
        tried = [run for run in wave if 0 in run.outcomes and not run.failure]
        later_folds = len(self.judge.folds) - 1
        costs = {run: run.seconds * later_folds for run in tried}
        available = seconds_until(end) * self.pool.cores
        # Those that used least of their share go first, to pass on what they leave.
        tried.sort(key=lambda run: run.seconds / wave[run])
        if sum(costs.values()) < 0.4 * available:
            return {run: wave[run] for run in tried}
        for run in filter(is_users_model, tried):
            if costs[run] > 0.6 * available:
                self.unfinished[run] = "out of time"
        tried = [run for run in tried if run not in self.unfinished]
        weights = self._weights(complete + tried)
        shares = {}
        for run in tried:
            weight = weights.get(run.member.name, 0.0)
            if weight < 0.05 and costs[run] > 0.1 * available:
                self.unfinished[run] = "dropped after one fold"
            else:
                shares[run] = wave[run] * (0.5 + weight)
        return shares

    def _complete(self, shares: dict[MemberRun, float], end: float, vital: bool) -> None:
        cheapest = min(
            (r for r in shares if not is_users_model(r)), key=lambda r: r.seconds, default=None
        )
        orders = [
            Order(run, fold, share, vital and run is cheapest)
            for run, share in shares.items()
            for fold in range(1, len(run.folds))
        ]
        limit = end + 0.03 * seconds_until(end) + 0.2
        run_orders(self.pool, orders, end, limit, on_error=self.on_error)
