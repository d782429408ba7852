"""Worker processes on this machine. They stay warm between fits, and each can be stopped alone."""

import multiprocessing
import os
import sys
import threading
import time
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from outfold.engine.dataset import Dataset
from outfold.engine.jobs import Failure, Job, Outcome, run_job

_IDLE_SECONDS = 300

_idle: list["Worker"] = []
_datasets: dict[int, Dataset] = {}  # Filled in worker processes only.


class CannotTravel(Exception):
    """A job or its result cannot be passed between processes, so it must run in this one."""


class Worker:
    """One process, used by one thread at a time."""

    def __init__(self) -> None:
        self._executor = ProcessPoolExecutor(
            max_workers=1, timeout=_IDLE_SECONDS, initializer=_exit_with, initargs=(os.getpid(),)
        )
        self._code = _editable_code()
        self._sent: dict[int, Dataset] = {}
        self._lock = threading.Lock()
        self.alive = True

    @classmethod
    def acquire(cls) -> "Worker":
        with suppress(IndexError):
            worker, code = _idle.pop(), _editable_code()
            if all(code.get(path, edited) == edited for path, edited in worker._code.items()):
                return worker
            worker.stop()  # It may hold a module that the user has since changed and reloaded.
        return cls()

    def wake(self) -> bool:
        """Wait until the process has started and done its imports. False if it cannot."""
        try:
            self._call(_wake, list(sys.path))
        except Exception:
            self.stop()
        return self.alive

    def run(self, job: Job, data: Dataset, threads: int) -> Outcome:
        by_value = cloudpickle.list_registry_pickle_by_value()
        try:
            outcome = self._exchange(job, data, threads)
            if outcome is None:  # The process was idle for so long that it was replaced.
                self._sent.clear()
                outcome = self._exchange(job, data, threads)
        except BrokenProcessPool:
            self.stop()
            return Outcome(failure=Failure(RuntimeError, "its worker process died."))
        except TimeoutError:
            self.stop()
            reason = f"it was stopped after {job.time_limit:.1f} s, to keep the time budget."
            return Outcome(job.time_limit or 0.0, failure=Failure(TimeoutError, reason))
        except ModuleNotFoundError as error:
            if error.name not in by_value and error.name in sys.modules:
                # It was loaded from a place that workers do not search, so send its code along.
                cloudpickle.register_pickle_by_value(sys.modules[error.name])
                return self.run(job, data, threads)
            raise CannotTravel from error
        except Exception as error:
            raise CannotTravel from error
        assert outcome is not None
        return outcome

    def release(self) -> None:
        """Drop the tables, and wait for the next fit."""
        if self.alive:
            self._sent.clear()
            self._code = _editable_code() | self._code
            with suppress(BrokenProcessPool), self._lock:
                self._executor.submit(_forget)
                _idle.append(self)

    def stop(self) -> None:
        with self._lock:
            if self.alive:
                self.alive = False
                self._executor.shutdown(wait=False, kill_workers=True)

    def _exchange(self, job: Job, data: Dataset, threads: int) -> Outcome | None:
        # Pickled by hand, because a pickle that fails inside the executor would break it.
        unsent = None if id(data) in self._sent else data
        reply = self._call(
            _serve, cloudpickle.dumps((job, id(data), unsent, threads)), job.time_limit
        )
        self._sent[id(data)] = data
        return cloudpickle.loads(reply)

    def _call(self, function: Any, argument: Any, timeout: float | None = None) -> Any:
        with self._lock:
            future = self._executor.submit(function, argument)
        return future.result(timeout)


def any_worker_is_warm() -> bool:
    return bool(_idle)


def usable_cores(n_jobs: int | None) -> int:
    """The cores that `n_jobs` asks for, within this process's share of the machine."""
    if n_jobs == 0 or not isinstance(n_jobs, Integral | None):
        raise ValueError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
    share = _share_of_machine()
    asked = 1 if n_jobs is None else n_jobs if n_jobs > 0 else share + 1 + n_jobs
    return int(max(1, min(asked, share)))


def _share_of_machine() -> int:
    if multiprocessing.current_process().daemon:  # It may not start processes.
        return 1
    if multiprocessing.parent_process():
        # In someone else's pool, as under GridSearchCV. joblib puts a worker's share here.
        return int(os.environ.get("OMP_NUM_THREADS", 1))
    in_joblib_thread = threading.current_thread() is not threading.main_thread() and bool(
        joblib.parallel.get_active_backend()[0].nesting_level
    )
    return 1 if in_joblib_thread else int(joblib.cpu_count())


def _editable_code() -> dict[str, float]:
    """When each imported file outside the Python installation was last changed."""
    edited = {}
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and not path.startswith((sys.prefix, sys.base_prefix)):
            with suppress(OSError):
                edited[path] = Path(path).stat().st_mtime
    return edited


def _exit_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so they watch for that themselves."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:  # On Windows, a launcher may stand between them.
        threading.Thread(target=watch, daemon=True).start()


def _wake(search_path: list[str]) -> None:
    sys.path[:] = search_path


def _forget() -> None:
    _datasets.clear()


def _serve(request: bytes) -> bytes:
    job, key, data, threads = cloudpickle.loads(request)
    if data is not None:
        _datasets[key] = data
    return cloudpickle.dumps(run_job(job, _datasets[key], threads) if key in _datasets else None)
