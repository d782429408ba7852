"""Which job runs next: the longest first, or whichever a deadline leaves time for.

A schedule only decides. It runs nothing, and takes the time from the clock of a `Budget`.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from outfold.core.dataset import Dataset
from outfold.execution.jobs import Job, MemberRun, Outcome, check_on_error, needs_worker
from outfold.members.fitting import stops_early
from outfold.members.introspection import uses_threads

Work = tuple[Job, Dataset]
# In seconds: a shorter job gains nothing from threads, and a learner is never told to take less.
_WORTH_THREADS = 0.5
_SHORTEST_FIT = 0.02
# A fit that took this many times its allowance can go no faster.
_OVERRUN = 1.5
# A late fit still gets this part of the seconds that were planned for it.
_MIN_PART_OF_PLAN = 0.6


class Schedule(Protocol):
    """Decides what runs next. The pool never calls it from two threads at once."""

    # Whether every job must run in a worker, where it can be stopped or crash alone.
    isolated: bool

    def waiting(self) -> int:
        """About how many jobs have yet to be taken."""

    def take(self) -> Work | None:
        """The next job, or None if there is none until a running one has finished."""

    def finish(self, job: Job, outcome: Outcome) -> None: ...


@dataclass(frozen=True)
class Budget:
    """The cores that a fit has, and the time on `clock` at which it must end."""

    cores: int
    deadline: float = np.inf
    clock: Callable[[], float] = time.perf_counter

    def seconds_until(self, end: float) -> float:
        return max(end - self.clock(), 1e-3)

    def cpu_seconds_until(self, end: float) -> float:
        return self.seconds_until(end) * self.cores


class LongestFirst:
    """A fixed set of jobs, longest first. A run whose cost is unknown goes before the rest."""

    def __init__(self, jobs: list[tuple[MemberRun, Job]], cores: int, on_error: str) -> None:
        self.on_error = on_error
        self.isolated = cores > 1 and any(
            needs_worker(job.member, len(job.train), on_error) for job in dict(jobs).values()
        )
        self._queues: dict[MemberRun, deque[Job]] = {}
        self._run_of: dict[Job, MemberRun] = {}
        self._begun: set[MemberRun] = set()
        for run, job in jobs:
            self._queues.setdefault(run, deque()).append(job)
            self._run_of[job] = run
        for run in list(self._queues):
            self._drop_if_failed(run)

    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    def take(self) -> Work | None:
        run = max((run for run, jobs in self._queues.items() if jobs), key=self._cost, default=None)
        if run is None:
            return None
        self._begun.add(run)
        return self._queues[run].popleft(), run.data

    def finish(self, job: Job, outcome: Outcome) -> None:
        run = self._run_of[job]
        run.record(job, outcome)
        self._drop_if_failed(run)

    def _cost(self, run: MemberRun) -> tuple[int, float]:
        if run.outcomes:
            return 0, run.seconds_per_fit
        return (1 if run in self._begun else 2), 0.0

    def _drop_if_failed(self, run: MemberRun) -> None:
        run.raise_if_failed(self.on_error)
        if run.failure:
            self._queues[run].clear()


def folds_and_refits(
    cores: int, on_error: str, folds: Iterable[MemberRun] = (), refits: Iterable[MemberRun] = ()
) -> Iterator[Schedule]:
    """Every fold of the runs in `folds`, and a refit of those in `refits`, with no deadline."""
    check_on_error(on_error)
    folds = list(folds)
    refits = [run for run in refits if None not in run.outcomes]
    # A booster that stops early learns its round count from its folds.
    later = [run for run in refits if run in folds and stops_early(run.member.estimator)]
    jobs = [(run, run.job(None)) for run in refits if run not in later]
    jobs += [(r, r.job(n)) for r in folds for n in range(len(r.folds)) if n not in r.outcomes]
    yield from longest_first(jobs, cores, on_error)
    yield from longest_first([(run, run.job(None)) for run in later], cores, on_error)


def longest_first(
    jobs: list[tuple[MemberRun, Job]], cores: int, on_error: str
) -> Iterator[Schedule]:
    if cores > 1 and len(jobs) > 1 and (longest := _outlasts_the_rest(jobs, cores)):
        yield LongestFirst([longest], cores, on_error)  # Alone, it gets all the threads.
        jobs = [pair for pair in jobs if pair is not longest]
    yield LongestFirst(jobs, cores, on_error)


def _outlasts_the_rest(
    jobs: list[tuple[MemberRun, Job]], cores: int
) -> tuple[MemberRun, Job] | None:
    """A job that can use threads, and would otherwise leave the other cores idle for long."""
    *rest, longest = sorted(jobs, key=lambda pair: pair[0].seconds_per_fit)
    others = sum(run.seconds_per_fit or np.inf for run, _ in rest) / (cores - 1)
    outlasts = longest[0].seconds_per_fit > max(3 * others, _WORTH_THREADS)
    return longest if outlasts and uses_threads(longest[1].member.estimator) else None


@dataclass(frozen=True)
class FitRequest:
    """Fit a run's fold, or refit it if `fold` is None.

    `share` is its part of the time, relative to the other requests. A learner gets at least
    `min_seconds`. A `required` fit starts however late it is.
    """

    run: MemberRun
    fold: int | None
    share: float = 1.0
    required: bool = False
    min_seconds: float = _SHORTEST_FIT


class ByDeadline:
    """Aims to be done at `target`, and starts nothing that would pass `limit`.

    A built-in learner is told its share of the time that is left. A user's model cannot be
    told, so its worker is stopped once it has used the part `patience` of the time to the limit.
    """

    def __init__(
        self,
        requests: list[FitRequest],
        budget: Budget,
        target: float,
        limit: float,
        patience: float = 1.0,
        on_error: str = "skip",
    ) -> None:
        self.budget, self.target, self.limit = budget, target, limit
        self.patience, self.on_error = patience, on_error
        users = {each.run for each in requests if not each.run.member.is_built_in}
        may_crash = (needs_worker(run.member, len(run.data), "skip") for run in users)
        self.isolated = bool(users) if limit < np.inf else budget.cores > 1 and any(may_crash)
        self._waiting = deque(requests)
        self._running: dict[Job, tuple[MemberRun, float]] = {}  # With the time it should end.
        self._seconds_per_share = (target - budget.clock()) * budget.cores / (self._shares() or 1)
        self._shortest: dict[MemberRun, float] = {}

    def waiting(self) -> int:
        return sum(map(self._can_start, self._waiting))

    def take(self) -> Work | None:
        self._waiting = deque(filter(self._can_start, self._waiting))
        if not self._waiting:
            return None
        now = self.budget.clock()
        seconds = self._allowance(now)
        request = self._waiting.popleft()
        job = request.run.job(request.fold)
        if job.member.is_built_in:
            job = replace(job, allowance=seconds)
        elif seconds is not None:
            job = replace(job, time_limit=max(self.patience * (self.limit - now), _SHORTEST_FIT))
        self._running[job] = request.run, now + (seconds or 0.0)
        return job, request.run.data

    def finish(self, job: Job, outcome: Outcome) -> None:
        run, _ = self._running.pop(job)
        run.record(job, outcome)
        run.raise_if_failed(self.on_error)
        if job.allowance is not None and outcome.seconds > _OVERRUN * job.allowance:
            self._shortest[run] = outcome.seconds

    def _can_start(self, request: FitRequest) -> bool:
        run = request.run
        fixed_cost = 0.0 if run.member.is_built_in else run.seconds_per_fit
        end = self.budget.clock() + self._shortest.get(run, max(fixed_cost, _SHORTEST_FIT))
        return not run.failure and (request.required or end < self.limit)

    def _allowance(self, now: float) -> float | None:
        """The seconds for the first waiting request."""
        if self.target == np.inf:
            return None
        request = self._waiting[0]
        promised = sum(max(0.0, end - now) for _, end in self._running.values())
        pooled = (self.target - now) * self.budget.cores - promised
        fair = min(pooled * request.share / self._shares(), self.target - now)
        # A fit with too little time is wasted, so a late one may run on towards the limit.
        planned = self._seconds_per_share * request.share
        return max(request.min_seconds, fair, min(_MIN_PART_OF_PLAN * planned, self.limit - now))

    def _shares(self) -> float:
        return sum(request.share for request in self._waiting)
