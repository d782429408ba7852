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


@dataclass
class Training:
    """`waves` maps each run to its share of time. `reserve` is the part kept for refits."""

    waves: list[dict[MemberRun, float]]
    judge: Judge
    pool: Pool
    deadline: float
    reserve: float = 0.0
    unfinished: dict[MemberRun, str] = field(default_factory=dict)

    def run(self) -> list[MemberRun]:
        """Return the runs that have every fold. `unfinished` says why the others do not."""
        end = time.perf_counter() + self._left(self.deadline) * (1 - self.reserve)
        complete: list[MemberRun] = []
        for wave in self.waves:
            typical = np.median([run.seconds for run in complete]) if complete else 0.0
            if not complete or self._left(end) * self.pool.cores > 0.7 * typical:
                self._try_on_first_fold(wave, end, vital=not complete)
                self._complete(self._worth_completing(wave, complete, end), end, not complete)
            complete += [run for run in wave if run.complete]
            for run in wave:
                if not (run.failure or run.complete):
                    self.unfinished.setdefault(run, "out of time")
        return complete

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
        trial = Judge(self.judge.source, self.judge.folds[:1], self.judge.metric, self.judge.seed)
        runs = complete + tried
        weights = trial.fit_blend(trial.blocks(runs), margin_members(runs)).weights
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
