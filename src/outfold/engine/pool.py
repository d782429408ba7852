"""One flat pool for a whole fit: its cores, workers, cache, progress and warnings."""

import warnings
from functools import partial
from typing import Any, Self

from outfold.engine.cache import Cache
from outfold.engine.cluster import Cluster
from outfold.engine.cores import usable_cores
from outfold.engine.jobs import Outcome, run_job
from outfold.engine.lanes import Helper, Lanes, Schedule, Work
from outfold.engine.progress import make_progress
from outfold.engine.workers import Worker, any_worker_is_warm, stop_idle_workers


class Pool:
    """Runs schedules on at most `cores` cores. Use one for a whole fit, as a context manager."""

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
        if count := min(self.cores, int(schedule.waiting())):
            Lanes(self, schedule, count, isolated or self.cluster is not None).run()

    def warm_up(self) -> bool:
        """Start a worker in the background, if none is ready. True if one had to be started."""
        if is_cold := not (self.cluster or self.workers or any_worker_is_warm()):
            self.workers.append(Worker.acquire())
            self.workers[0].start()
        return is_cold

    def perform(self, work: Work, threads: int, worker: Helper | None) -> Outcome:
        run = partial(worker.run if worker else run_job, *work, threads)
        return self.cache.outcome(*work, run) if self.cache else run()

    def warn_later(self, name: str, category: type[Warning], message: str) -> None:
        """Warnings are given once each, from the calling thread, when the fit is over."""
        self._warnings[name, category, message] = None
