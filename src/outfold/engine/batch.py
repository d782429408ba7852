"""Running a fixed set of jobs, in the order that ends soonest."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from outfold.engine.early_stopping import stops_early
from outfold.engine.estimators import uses_threads
from outfold.engine.isolation import needs_worker
from outfold.engine.jobs import Job, Outcome
from outfold.engine.lanes import Work
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun, check_on_error

_WORTH_THREADS = 0.5  # Seconds.


class Batch:
    """A fixed set of jobs, longest first. A run whose cost is unknown goes before the rest."""

    def __init__(self, jobs: Iterable[tuple[MemberRun, Job]], on_error: str) -> None:
        self.on_error = on_error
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


def run_jobs(
    pool: Pool,
    on_error: str,
    folds: Iterable[MemberRun] = (),
    refits: Iterable[MemberRun] = (),
) -> None:
    """Fit every fold of the runs in `folds`, and refit those in `refits`, all in one pool."""
    check_on_error(on_error)
    folds = list(folds)
    refits = [run for run in refits if None not in run.outcomes]
    # A booster that stops early learns its round count from its folds.
    later = [run for run in refits if run in folds and stops_early(run.member.estimator)]
    jobs = [(run, run.job(None)) for run in refits if run not in later]
    jobs += [(r, r.job(n)) for r in folds for n in range(len(r.folds)) if n not in r.outcomes]
    run_batch(pool, jobs, on_error)
    if later:
        run_jobs(pool, on_error, refits=later)


def run_batch(pool: Pool, jobs: list[tuple[MemberRun, Job]], on_error: str) -> None:
    if pool.cores > 1 and len(jobs) > 1 and (longest := _outlasts_the_rest(jobs, pool.cores)):
        run_batch(pool, [longest], on_error)  # Alone, it gets all the threads.
        jobs = [pair for pair in jobs if pair is not longest]
    one_of_each = dict(jobs).values()
    isolated = pool.cores > 1 and any(needs_worker(job, on_error) for job in one_of_each)
    pool.run(Batch(jobs, on_error), isolated)


def _outlasts_the_rest(
    jobs: list[tuple[MemberRun, Job]], cores: int
) -> tuple[MemberRun, Job] | None:
    """A job that can use threads, and would otherwise leave the other cores idle for long."""
    *rest, longest = sorted(jobs, key=lambda pair: pair[0].seconds_per_fit)
    others = sum(run.seconds_per_fit or np.inf for run, _ in rest) / (cores - 1)
    outlasts = longest[0].seconds_per_fit > max(3 * others, _WORTH_THREADS)
    return longest if outlasts and uses_threads(longest[1].member.estimator) else None
