"""One flat pool. The calling process works too, and workers join once there is enough to do."""

import threading
import time
import warnings
from collections import deque
from typing import Protocol, Self

from outfold.engine.dataset import Dataset
from outfold.engine.jobs import Job, Outcome, run_job
from outfold.engine.progress import make_progress
from outfold.engine.workers import CannotTravel, Worker, any_worker_is_warm, usable_cores

# The seconds of work that repay starting a worker, and handing the table to a warm one.
COLD_START = 2.0
WARM_START = 0.1

Work = tuple[Job, Dataset]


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

    def __init__(self, n_jobs: int | None = -1, verbose: int = 0) -> None:
        self.cores = usable_cores(n_jobs)
        self.progress = make_progress(verbose)
        self.workers: list[Worker] = []
        self._warnings: dict[tuple[str, type[Warning], str], None] = {}

    def __enter__(self) -> Self:
        self.progress.open()
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        self.progress.close()
        for worker in self.workers:
            worker.release()
        if error_type is None:
            for name, category, message in self._warnings:
                warnings.warn_explicit(message, category, f"<{name}>", 0, module=name)

    def run(self, schedule: Schedule, isolated: bool = False) -> None:
        """Run until `schedule` has nothing left to give and nothing is running.

        If `isolated`, every job runs in a worker, where it can be stopped or crash alone.
        """
        if not (lanes := min(self.cores, int(schedule.waiting()))):
            return
        run = _Run(self, schedule, self.cores // lanes, isolated, helpers=lanes - 1 + isolated)
        try:
            for lane in range(run.helpers):
                threading.Thread(target=run.help, args=(lane,), daemon=True).start()
            run.lead()
        finally:
            run.end()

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
        self.busy_workers: set[Worker] = set()
        self.sent_back: deque[Work] = deque()
        self.error: BaseException | None = None

    def lead(self) -> None:
        while work := self._next(None):
            self._finish(work[0], run_job(*work, self.threads))
        if self.error:
            raise self.error

    def help(self, lane: int) -> None:
        try:
            while not (self.isolated or self._repays_worker()):
                if self.ended.wait(0.01):
                    return
            while (worker := self._worker(lane)) and worker.wake():
                self._feed(worker)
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
        if self.finished > 1 and self.pool.cores > 1 and not self.pool.workers:
            Pool.seconds_alone += time.perf_counter() - self.started

    def _repays_worker(self) -> bool:
        with self.changed:
            elapsed = time.perf_counter() - self.started
            ahead = elapsed / (self.finished + 1) * self.schedule.waiting()
        if self.pool.workers or any_worker_is_warm():
            return ahead > WARM_START
        # A first fit is slowed by imports, so a short one says little about the rest.
        return elapsed > WARM_START and ahead > max(WARM_START, COLD_START - Pool.seconds_alone)

    def _worker(self, lane: int) -> Worker | None:
        """This lane's worker, replaced if it has died. None once the run is over."""
        with self.changed:
            if self.ended.is_set() or self.error:
                return None
            workers = self.pool.workers
            while len(workers) <= lane:
                workers.append(Worker.acquire())
            if not workers[lane].alive:
                workers[lane] = Worker.acquire()
            return workers[lane]

    def _feed(self, worker: Worker) -> None:
        while worker.alive and (work := self._next(worker)):
            try:
                self._finish(work[0], worker.run(*work, self.threads), worker)
            except CannotTravel:
                with self.changed:
                    self.sent_back.append(work)
                    self._stop_counting(worker)

    def _next(self, worker: Worker | None) -> Work | None:
        """Wait for a job. None ends the lane."""
        with self.changed:
            while not (self.error or self.ended.is_set()):
                work = self.sent_back.popleft() if self.sent_back and not worker else None
                # If no worker could be started, the calling thread does the work after all.
                takes_jobs = worker or not (self.isolated and self.helpers)
                if work := work or (self.schedule.take() if takes_jobs else None):
                    self.running += 1
                    self.busy_workers.update([worker] if worker else [])
                    return work
                if self.running or self.sent_back or (not takes_jobs and self.schedule.waiting()):
                    self.changed.wait(0.05)
                else:
                    self.ended.set()
                    self.changed.notify_all()
            return None

    def _finish(self, job: Job, outcome: Outcome, worker: Worker | None = None) -> None:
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

    def _stop_counting(self, worker: Worker | None) -> None:
        self.running -= 1
        self.busy_workers.discard(worker)
        self.changed.notify_all()
