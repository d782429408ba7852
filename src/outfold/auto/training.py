"""Spending a budget on members: try each on one fold, then complete those that help."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from outfold.engine.judging import Judge, margin_members
from outfold.engine.pacing import Order, Paced
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun
from outfold.learners.base import Learner

# Of the time that is left: the most that a user's model may take for its first fold.
_USER_MODEL_TRIAL = 0.3
# A first fold gets a little more than an even part of the time, since some runs end there.
_FIRST_FOLD_BONUS = 1.1
_WAVE_SIZE = 3
# With this many CPU seconds for each run, a wave leaves part of the time to later ones.
_AMPLE = 12.0
_WAVE_PART = 0.65
# A sequel's promise is its forerunner's weight.
_UNRELATED_PROMISE = 0.45
_LEAST_PROMISE = 0.1


@dataclass(frozen=True)
class Claim:
    """A run's place in the plan. See `Recipe`."""

    share: float = 1.0
    opens: bool = True
    sequel_to: str | None = None


@dataclass
class Training:
    """Runs go in waves, the openers first. `reserve` is the part of the time kept for refits."""

    claims: dict[MemberRun, Claim]
    judge: Judge
    pool: Pool
    deadline: float
    reserve: float = 0.0
    unfinished: dict[MemberRun, str] = field(default_factory=dict)

    def run(self) -> list[MemberRun]:
        """Return the runs that have every fold. `unfinished` says why others that began do not."""
        end = time.perf_counter() + self._left(self.deadline) * (1 - self.reserve)
        waiting, complete = list(self.claims), list[MemberRun]()
        while runs := self._next_wave(waiting, complete, end):
            wave = {run: self.claims[run].share for run in runs}
            waiting = [run for run in waiting if run not in wave]
            target = end
            if waiting and self._left(end) * self.pool.cores > _AMPLE * len(wave):
                target = time.perf_counter() + _WAVE_PART * self._left(end)
            self._try_on_first_fold(wave, target, vital=not complete)
            self._complete(self._worth_completing(wave, complete, target), target, not complete)
            complete += [run for run in wave if run.complete]
            for run in wave:
                if not (run.failure or run.complete):
                    self.unfinished.setdefault(run, "out of time")
        return complete

    def _next_wave(
        self, waiting: list[MemberRun], complete: list[MemberRun], end: float
    ) -> list[MemberRun]:
        if not complete or not waiting:
            return [run for run in waiting if self.claims[run].opens] or waiting[:_WAVE_SIZE]
        weights = self._weights(complete)

        def promise(run: MemberRun) -> float:
            forerunner = self.claims[run].sequel_to
            return _UNRELATED_PROMISE if forerunner is None else weights.get(forerunner, 0.0)

        hopeful = sorted(
            (r for r in waiting if promise(r) > _LEAST_PROMISE), key=promise, reverse=True
        )
        typical = sum(run.seconds * weights.get(run.member.name, 0.0) for run in complete)
        affordable = self._left(end) * self.pool.cores / typical + 0.6
        return hopeful[: int(min(affordable, _WAVE_SIZE))]

    def _weights(self, runs: list[MemberRun]) -> dict[str, float]:
        """The blend's weights, on the folds that all of these runs have."""
        folds = self.judge.folds if all(run.complete for run in runs) else self.judge.folds[:1]
        trial = Judge(self.judge.source, folds, self.judge.metric, self.judge.seed)
        return trial.fit_blend(trial.blocks(runs), margin_members(runs)).weights

    def refit(self, runs: Iterable[MemberRun]) -> None:
        self._run([Order(run, None, run.seconds) for run in runs], self.deadline, self.deadline)

    def _try_on_first_fold(self, wave: dict[MemberRun, float], end: float, vital: bool) -> None:
        now, left = time.perf_counter(), self._left(end)
        orders = [
            Order(run, 0, share, vital and n == 0) for n, (run, share) in enumerate(wave.items())
        ]
        part = min(1.0, _FIRST_FOLD_BONUS / len(self.judge.folds))
        self._run(orders, now + left * part, end, _USER_MODEL_TRIAL)

    def _worth_completing(
        self, wave: dict[MemberRun, float], complete: list[MemberRun], end: float
    ) -> dict[MemberRun, float]:
        """Each run's share of the remaining time. When that is short, the least useful go."""
        tried = [run for run in wave if 0 in run.outcomes and not run.failure]
        later_folds = len(self.judge.folds) - 1
        costs = {run: run.seconds * later_folds for run in tried}
        available = self._left(end) * self.pool.cores
        # Those that used least of their share go first, to pass on what they leave.
        tried.sort(key=lambda run: run.seconds / wave[run])
        if sum(costs.values()) < 0.4 * available:
            return {run: wave[run] for run in tried}
        weights = self._weights(complete + tried)
        shares = {}
        for run in tried:
            weight = weights.get(run.member.name, 0.0)
            if _is_users(run) and costs[run] > 0.6 * available:
                self.unfinished[run] = "out of time"
            elif weight < 0.05 and costs[run] > 0.1 * available:
                self.unfinished[run] = "dropped after one fold"
            else:
                shares[run] = wave[run] * (0.5 + weight)
        return shares

    def _complete(self, shares: dict[MemberRun, float], end: float, vital: bool) -> None:
        cheapest = min(
            (r for r in shares if not _is_users(r)), key=lambda r: r.seconds, default=None
        )
        orders = [
            Order(run, fold, share, vital and run is cheapest)
            for run, share in shares.items()
            for fold in range(1, len(run.folds))
        ]
        self._run(orders, end, end + 0.03 * self._left(end) + 0.2)

    def _run(self, orders: list[Order], target: float, limit: float, patience: float = 1.0) -> None:
        must_be_stoppable = limit < np.inf and any(_is_users(order.run) for order in orders)
        self.pool.run(
            Paced(orders, self.pool.cores, target, limit, patience), isolated=must_be_stoppable
        )

    @staticmethod
    def _left(end: float) -> float:
        return max(end - time.perf_counter(), 1e-3)


def _is_users(run: MemberRun) -> bool:
    return not isinstance(run.member.estimator, Learner)
