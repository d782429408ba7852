"""Sharing a stretch of time among jobs, as they come up."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sklearn.base import clone

from outfold.engine.jobs import Job, Outcome
from outfold.engine.lanes import Work
from outfold.engine.runs import MemberRun

_SHORTEST_FIT = 0.02


@dataclass(frozen=True)
class Order:
    """Fit a run's fold, or refit it if `fold` is None. A `vital` job runs however late it is.

    A learner gets at least `least_seconds`.
    """

    run: MemberRun
    fold: int | None
    share: float = 1.0
    vital: bool = False
    least_seconds: float = _SHORTEST_FIT


class Paced:
    """A schedule that aims to be done at `target`, and starts nothing that would pass `limit`.

    A built-in learner is told its share of the time that is left. A user's model cannot be
    told, so its worker is stopped once it has used the part `patience` of the time to the limit.
    """

    def __init__(
        self,
        orders: Iterable[Order],
        cores: int,
        target: float,
        limit: float,
        patience: float = 1.0,
        on_error: str = "skip",
    ) -> None:
        self.on_error = on_error
        self.cores, self.target, self.limit, self.patience = cores, target, limit, patience
        self._waiting = deque(orders)
        self._running: dict[Job, tuple[Order, float]] = {}
        self._planned = (target - time.perf_counter()) * cores / (self._shares() or 1)
        self._shortest: dict[MemberRun, float] = {}

    def waiting(self) -> int:
        return sum(map(self._can_start, self._waiting))

    def take(self) -> Work | None:
        self._waiting = deque(filter(self._can_start, self._waiting))
        if not self._waiting:
            return None
        now, order = time.perf_counter(), self._waiting[0]
        seconds = self._allowance(now)
        self._waiting.popleft()
        run = order.run
        job = run.job(order.fold)
        if job.member.is_built_in:
            seed = job.member.seed + (order.fold or 0)
            learner = clone(job.member.estimator).set_params(random_state=seed)
            job = replace(job, member=replace(job.member, estimator=learner), allowance=seconds)
        elif seconds is not None:
            job = replace(job, time_limit=max(self.patience * (self.limit - now), _SHORTEST_FIT))
        self._running[job] = order, now + (seconds or 0.0)
        return job, run.data

    def finish(self, job: Job, outcome: Outcome) -> None:
        order, _ = self._running.pop(job)
        order.run.record(job, outcome)
        order.run.raise_if_failed(self.on_error)
        if job.allowance is not None and outcome.seconds > 1.5 * job.allowance:
            self._shortest[order.run] = outcome.seconds  # It can go no faster than this.

    def _can_start(self, order: Order) -> bool:
        run = order.run
        fixed_cost = 0.0 if run.member.is_built_in else run.seconds_per_fit
        end = time.perf_counter() + self._shortest.get(run, max(fixed_cost, _SHORTEST_FIT))
        return not run.failure and (order.vital or end < self.limit)

    def _allowance(self, now: float) -> float | None:
        if self.target == float("inf"):
            return None
        promised = sum(max(0.0, end - now) for _, end in self._running.values())
        pooled = (self.target - now) * self.cores - promised
        share = self._waiting[0].share
        fair = min(pooled * share / self._shares(), self.target - now)
        # A fit that is starved is wasted, so a late one may borrow from the time up to the limit.
        borrowed = min(0.6 * self._planned * share, self.limit - now)
        return max(self._waiting[0].least_seconds, fair, borrowed)

    def _shares(self) -> float:
        return sum(order.share for order in self._waiting)
