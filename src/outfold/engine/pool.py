"""One flat pool. The calling process works too, and workers join once there is enough to do."""

import threading
import time
import warnings
from collections import deque
from functools import partial
from typing import Any, Protocol, Self

from outfold.engine.cache import Cache
from outfold.engine.cluster import Cluster
from outfold.engine.cores import usable_cores
from outfold.engine.dataset import Dataset
from outfold.engine.jobs import Job, Outcome, run_job
from outfold.engine.pickling import CannotTravel
from outfold.engine.progress import make_progress
from outfold.engine.workers import Worker, any_worker_is_warm, stop_idle_workers

# The seconds of work that repay starting a worker, and handing the table to a warm one.
COLD_START = 2.0
WARM_START = 0.1

Work = tuple[Job, Dataset]
Helper = Worker | Cluster


class Schedule(Protocol):
    """Decides what runs next. The pool never calls it from two threads at once."""

    def waiting(self) -> int:
        """About how many jobs have yet to be taken."""

    def take(self) -> Work | None:
        """The next job, or None if there is none until a running one has finished."""

    def finish(self, job: Job, outcome: Outcome) -> None: ...


class Pool:
    """Runs schedules on at most `cores` cores. Use one for a whole fit, as a context manager."""

    # Work done without a worker, over all fits: many small ones repay a start too.
    seconds_alone = 0.0

    def __init__(
        self,
        n_jobs: int | None = -1,
        verbose: int = 0,
        cache: Any = None,
        client: Any = None,
        time_budget: float | None = None,
    ) -> None:
        self.local_cores = usable_cores(n_jobs)
        self.progress = make_progress(verbose)
        self.workers: list[Worker] = []
        self._warnings: dict[tuple[str, type[Warning], str], None] = {}
        warn = partial(self.warn_later, "outfold", UserWarning)
        self.cache = (
            None if cache is None else Cache(cache, time_budget and float(time_budget), warn)
        )
        self.cluster = None if client is None else Cluster(client)
        self.cores = self.cluster.size if self.cluster else self.local_cores

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """The pool that an estimator's parameters ask for."""
        budget = getattr(estimator, "time_budget", None)
        return cls(estimator.n_jobs, estimator.verbose, estimator.cache, estimator.client, budget)

    def __enter__(self) -> Self:
        self.progress.open()
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        self.progress.close()
        for worker in self.workers:
            worker.release()
        if self.cluster:
            self.cluster.release()
        if error_type is KeyboardInterrupt:
            stop_idle_workers()
        if error_type is None:
            for name, category, message in self._warnings:
                warnings.warn_explicit(message, category, f"<{name}>", 0, module=name)

    def run(self, schedule: Schedule, isolated: bool = False) -> None:
        """Run until `schedule` has nothing left to give and nothing is running.

        If `isolated`, every job runs in a worker, where it can be stopped or crash alone.
        """
        if not (lanes := min(self.cores, int(schedule.waiting()))):
            return
        isolated = isolated or self.cluster is not None
        threads = max(1, self.local_cores // lanes)
        run = _Run(self, schedule, threads, isolated, helpers=lanes - 1 + isolated)
        try:
            for lane in range(run.helpers):
                threading.Thread(target=run.help, args=(lane,), daemon=True).start()
            run.lead()
        finally:
            run.end()

    def perform(self, work: Work, threads: int, worker: Helper | None) -> Outcome:
        run = partial(worker.run if worker else run_job, *work, threads)
        return self.cache.outcome(*work, run) if self.cache else run()

    def warn_later(self, name: str, category: type[Warning], message: str) -> None:
        """Warnings are given once each, from the calling thread, when the fit is over."""
        self._warnings[name, category, message] = None


class _Run:
    """The calling thread runs jobs itself, while one more thread feeds each worker."""

    def __init__(
        self, pool: Pool, schedule: Schedule, threads: int, isolated: bool, helpers: int
    ) -> None:
        self.pool, self.schedule, self.threads = pool, schedule, threads
        self.isolated, self.helpers = isolated, helpers
        self.changed = threading.Condition()
        self.ended = threading.Event()
        self.started = time.perf_counter()
        self.running = self.finished = 0
        self.busy_workers: list[Helper] = []
        self.sent_back: deque[Work] = deque()
        self.error: BaseException | None = None

    def lead(self) -> None:
        while work := self._next(None):
            self._finish(work[0], self.pool.perform(work, self.threads, None))
        if self.error:
            raise self.error

    def help(self, lane: int) -> None:
        try:
            while not (self.isolated or self._repays_worker()):
                if self.ended.wait(0.01):
                    return
            while worker := self._worker(lane):
                if worker.wake():
                    self._feed(worker)
                elif not worker.has_worked:  # No new process will start, so do without.
                    break
        except BaseException as error:
            self.error = error
        finally:
            with self.changed:
                self.helpers -= 1
                self.changed.notify_all()

    def end(self) -> None:
        with self.changed:
            self.ended.set()
            self.changed.notify_all()
            for worker in self.busy_workers:
                worker.stop()
        if self.finished > 1 and self.pool.cores > 1 and not (self.isolated or self.pool.workers):
            Pool.seconds_alone += time.perf_counter() - self.started

    def _repays_worker(self) -> bool:
        with self.changed:
            elapsed = time.perf_counter() - self.started
            ahead = elapsed / (self.finished + 1) * self.schedule.waiting()
        if self.pool.workers or any_worker_is_warm():
            return ahead > WARM_START
        # A first fit is slowed by imports, so a short one says little about the rest.
        return elapsed > WARM_START and ahead > max(WARM_START, COLD_START - Pool.seconds_alone)

    def _worker(self, lane: int) -> Helper | None:
        """This lane's worker, replaced if it has died. None once the run is over."""
        with self.changed:
            if self.ended.is_set() or self.error:
                return None
            if self.pool.cluster:
                return self.pool.cluster
            workers = self.pool.workers
            while len(workers) <= lane:
                workers.append(Worker.acquire())
            if not workers[lane].alive:
                workers[lane] = Worker.acquire()
            return workers[lane]

    def _feed(self, worker: Helper) -> None:
        while worker.alive and (work := self._next(worker)):
            try:
                self._finish(work[0], self.pool.perform(work, self.threads, worker), worker)
            except CannotTravel as error:
                if work[0].time_limit is not None:
                    reason = f"{work[0].member} cannot run in a worker ({error.__cause__ or error})"
                    self.pool.warn_later("outfold", UserWarning, f"{reason}, so it may run late.")
                with self.changed:
                    self.sent_back.append(work)
                    self._stop_counting(worker)

    def _next(self, worker: Helper | None) -> Work | None:
        """Wait for a job. None ends the lane."""
        with self.changed:
            while not (self.error or self.ended.is_set()):
                work = self.sent_back.popleft() if self.sent_back and not worker else None
                # If no worker could be started, the calling thread does the work after all.
                takes_jobs = worker or not (self.isolated and self.helpers)
                if work := work or (self.schedule.take() if takes_jobs else None):
                    self.running += 1
                    self.busy_workers += [worker] if worker else []
                    return work
                if self.running or self.sent_back or (not takes_jobs and self.schedule.waiting()):
                    self.changed.wait(0.05)
                else:
                    self.ended.set()
                    self.changed.notify_all()
            return None

    def _finish(self, job: Job, outcome: Outcome, worker: Helper | None = None) -> None:
        with self.changed:
            self._stop_counting(worker)
            if self.ended.is_set():
                return
            self.finished += 1
            for category, message in outcome.warnings:
                self.pool.warn_later(job.member.name, category, message)
            try:
                self.schedule.finish(job, outcome)
            except Exception as error:
                self.error = error
            self.pool.progress.advance(job, outcome, self.running + self.schedule.waiting())

    def _stop_counting(self, worker: Helper | None) -> None:
        self.running -= 1
        if worker:
            self.busy_workers.remove(worker)
        self.changed.notify_all()
