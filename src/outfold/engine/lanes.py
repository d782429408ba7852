"""One schedule on several cores. Workers join once there is enough to do."""

import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Protocol

from outfold.engine.cluster import Cluster
from outfold.engine.dataset import Dataset
from outfold.engine.jobs import Job, Outcome
from outfold.engine.pickling import CannotTravel
from outfold.engine.workers import Worker, any_worker_is_warm

if TYPE_CHECKING:
    from outfold.engine.pool import Pool


# The seconds of work that repay starting a worker, and handing the table to a warm one.
COLD_START = 2.0
WARM_START = 0.03

Work = tuple[Job, Dataset]
Helper = Worker | Cluster


class Schedule(Protocol):
    """Decides what runs next. The pool never calls it from two threads at once."""

    def waiting(self) -> int:
        """About how many jobs have yet to be taken."""

    def take(self) -> Work | None:
        """The next job, or None if there is none until a running one has finished."""

    def finish(self, job: Job, outcome: Outcome) -> None: ...


class Lanes:
    """The calling thread runs jobs itself, while one more thread feeds each worker."""

    # Work done without a worker, over all fits: many small ones repay a start too.
    seconds_alone = 0.0

    def __init__(self, pool: "Pool", schedule: Schedule, count: int, isolated: bool) -> None:
        self.pool, self.schedule, self.isolated = pool, schedule, isolated
        self.threads, self.helpers = max(1, pool.local_cores // count), count - 1 + isolated
        self.changed = threading.Condition()
        self.ended = threading.Event()
        self.started = time.perf_counter()
        self.running = self.finished = 0
        self.busy_workers: list[Helper] = []
        self.sent_back: deque[Work] = deque()
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            for lane in range(self.helpers):
                threading.Thread(target=self._help, args=(lane,), daemon=True).start()
            while work := self._next(None):
                self._finish(work[0], self.pool.perform(work, self.threads, None))
            if self.error:
                raise self.error
        finally:
            self._end()

    def _help(self, lane: int) -> None:
        try:
            while not (self.isolated or self._repays_worker()):
                if self.ended.wait(0.002 if any_worker_is_warm() else 0.01):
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

    def _end(self) -> None:
        with self.changed:
            self.ended.set()
            self.changed.notify_all()
            for worker in self.busy_workers:
                worker.stop()
        if self.finished > 1 and self.pool.cores > 1 and not (self.isolated or self.pool.workers):
            Lanes.seconds_alone += time.perf_counter() - self.started

    def _repays_worker(self) -> bool:
        with self.changed:
            elapsed = time.perf_counter() - self.started
            ahead = elapsed / (self.finished + 1) * self.schedule.waiting()
        if self.pool.workers or any_worker_is_warm():
            return ahead > WARM_START
        # A first fit is slowed by imports, so a short one says little about the rest.
        least = COLD_START / 20
        return elapsed > least and ahead > max(least, COLD_START - Lanes.seconds_alone)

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
