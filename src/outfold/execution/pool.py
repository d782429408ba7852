"""One flat pool for a whole fit: its cores, workers, cache, progress and warnings."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from outfold.execution.cache import Cache
from outfold.execution.cluster import Cluster
from outfold.execution.cores import fits_at_once, usable_cores
from outfold.execution.jobs import Job, MemberRun, Outcome, run_job
from outfold.execution.pickling import CannotSend
from outfold.execution.progress import make_progress
from outfold.execution.schedules import Schedule, Work
from outfold.execution.workers import Worker, any_worker_is_warm, stop_idle_workers
from outfold.guest import as_guest
from outfold.tables.containers import count_bytes

# The seconds of work that repay starting a worker, and handing the table to a warm one.
COLD_START = 2.0
WARM_START = 0.03


class Pool:
    """Runs schedules on at most `cores` cores. Use one for a whole fit, as a context manager."""

    def __init__(
        self,
        n_jobs: int | None = -1,
        verbose: int = 0,
        cache: Any = None,
        client: Any = None,
        time_budget: float | None = None,
        X: Any = None,
    ) -> None:
        self.local_cores = usable_cores(n_jobs)
        self.progress = make_progress(verbose)
        self.workers: list[Worker] = []
        self._warnings: dict[tuple[str, type[Warning], str], None] = {}
        self.cache = (
            None
            if cache is None
            else Cache(cache, time_budget and float(time_budget), self.warn_later)
        )
        self.cluster = None if client is None else Cluster(client)
        at_once = int(min(self.local_cores, fits_at_once(count_bytes(X))))
        self.cores = self.cluster.size if self.cluster else at_once

    @classmethod
    def of(cls, estimator: Any, X: Any) -> Self:
        """The pool that an estimator's parameters ask for, for this table."""
        budget = getattr(estimator, "time_budget", None)
        return cls(
            estimator.n_jobs, estimator.verbose, estimator.cache, estimator.client, budget, X
        )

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

    def run(self, schedules: Iterable[Schedule]) -> None:
        """Run each schedule to its end, before asking for the next."""
        for schedule in schedules:
            if count := min(self.cores, int(schedule.waiting())):
                _Dispatcher(self, schedule, count).run()

    def survivors(self, runs: list[MemberRun], on_error: str = "skip") -> list[MemberRun]:
        """The runs that have not failed. Each failure is a warning, and all failing is an error."""
        for run in runs:
            run.raise_if_failed(on_error)
        failures = [run.failure for run in runs if run.failure]
        if not runs:
            raise RuntimeError("No member was finished in time. Raise the time budget.")
        if len(failures) == len(runs):
            listed = "\n".join(failure.message for failure in failures)
            raise replace(failures[0], message=f"Every member failed.\n{listed}").as_error()
        self.warn_of_failures(runs)
        return [run for run in runs if not run.failure]

    def warn_of_failures(self, runs: Iterable[MemberRun]) -> None:
        for run in runs:
            if run.failure:
                self.warn_later(f"Skipped: {run.failure.message}")

    def warm_up(self) -> bool:
        """Start a worker in the background, if none is ready. True if one had to be started."""
        if is_cold := not (self.cluster or self.workers or any_worker_is_warm()):
            self.workers.append(Worker.acquire())
            self.workers[0].start()
        return is_cold

    @as_guest
    def perform(self, work: Work, threads: int, worker: Worker | Cluster | None) -> Outcome:
        def run(job: Job) -> Outcome:
            return (worker.run if worker else run_job)(job, work[1], threads)

        return self.cache.outcome(*work, run) if self.cache else run(work[0])

    def warn_later(
        self, message: str, name: str = "outfold", category: type[Warning] = UserWarning
    ) -> None:
        """Warnings are given once each, from the calling thread, when the fit is over."""
        self._warnings[name, category, message] = None


class _Dispatcher:
    """Runs one schedule. The calling thread does jobs, and one more thread feeds each worker.

    A worker joins only once there is enough to do.
    """

    # Work done without a worker, over all fits: many small ones repay a start too.
    seconds_alone = 0.0

    def __init__(self, pool: Pool, schedule: Schedule, count: int) -> None:
        self.pool, self.schedule = pool, schedule
        self.isolated = schedule.isolated or pool.cluster is not None
        self.threads, self.feeders = max(1, pool.local_cores // count), count - 1 + self.isolated
        self.changed = threading.Condition()
        self.ended = threading.Event()
        self.started = time.perf_counter()
        self.running = self.finished = 0
        self.busy_workers: list[Worker | Cluster] = []
        self.sent_back: deque[Work] = deque()
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            for number in range(self.feeders):
                threading.Thread(target=self._feed_workers, args=(number,), daemon=True).start()
            while work := self._next(None):
                self._finish(work[0], self.pool.perform(work, self.threads, None))
            if self.error:
                raise self.error
        finally:
            self._end()

    def _feed_workers(self, number: int) -> None:
        try:
            while not (self.isolated or self._repays_worker()):
                if self.ended.wait(0.002 if any_worker_is_warm() else 0.01):
                    return
            while worker := self._worker(number):
                if worker.wake():
                    self._feed(worker)
                elif not worker.has_worked:  # No new process will start, so do without.
                    break
        except BaseException as error:
            self.error = error
        finally:
            with self.changed:
                self.feeders -= 1
                self.changed.notify_all()

    def _end(self) -> None:
        with self.changed:
            self.ended.set()
            self.changed.notify_all()
            for worker in self.busy_workers:
                worker.stop()
        if self.finished > 1 and self.pool.cores > 1 and not (self.isolated or self.pool.workers):
            _Dispatcher.seconds_alone += time.perf_counter() - self.started

    def _repays_worker(self) -> bool:
        with self.changed:
            elapsed = time.perf_counter() - self.started
            ahead = elapsed / (self.finished + 1) * self.schedule.waiting()
        if self.pool.workers or any_worker_is_warm():
            return ahead > WARM_START
        # A first fit is slowed by imports, so a short one says little about the rest.
        least = COLD_START / 20
        return elapsed > least and ahead > max(least, COLD_START - _Dispatcher.seconds_alone)

    def _worker(self, number: int) -> Worker | Cluster | None:
        """This thread's worker, replaced if it has died. None once the run is over."""
        with self.changed:
            if self.ended.is_set() or self.error:
                return None
            if self.pool.cluster:
                return self.pool.cluster
            workers = self.pool.workers
            while len(workers) <= number:
                workers.append(Worker.acquire())
            if not workers[number].alive:
                workers[number] = Worker.acquire()
            return workers[number]

    def _feed(self, worker: Worker | Cluster) -> None:
        while worker.alive and (work := self._next(worker)):
            try:
                self._finish(work[0], self.pool.perform(work, self.threads, worker), worker)
            except CannotSend as error:
                if work[0].time_limit is not None:
                    reason = f"{work[0].member} cannot run in a worker ({error.__cause__ or error})"
                    self.pool.warn_later(f"{reason}, so it may run late.")
                with self.changed:
                    self.sent_back.append(work)
                    self._stop_counting(worker)

    def _next(self, worker: Worker | Cluster | None) -> Work | None:
        """Wait for a job. None ends the thread's work."""
        with self.changed:
            while not (self.error or self.ended.is_set()):
                work = self.sent_back.popleft() if self.sent_back and not worker else None
                # If no worker could be started, the calling thread does the work after all.
                takes_jobs = worker or not (self.isolated and self.feeders)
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

    def _finish(self, job: Job, outcome: Outcome, worker: Worker | Cluster | None = None) -> None:
        with self.changed:
            self._stop_counting(worker)
            if self.ended.is_set():
                return
            self.finished += 1
            for category, message in outcome.warnings:
                self.pool.warn_later(message, job.member.name, category)
            try:
                self.schedule.finish(job, outcome)
            except Exception as error:
                self.error = error
            self.pool.progress.advance(job, outcome, self.running + self.schedule.waiting())

    def _stop_counting(self, worker: Worker | Cluster | None) -> None:
        self.running -= 1
        if worker:
            self.busy_workers.remove(worker)
        self.changed.notify_all()
