"""Worker processes on this machine. They stay warm between fits, and each can be stopped alone."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import cloudpickle
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

from outfold.engine.code_identity import is_users
from outfold.engine.dataset import Dataset
from outfold.engine.jobs import Job, Outcome, died, run_job, timed_out
from outfold.engine.pickling import CannotTravel, pickled_for_worker, pickled_result, unpickled
from outfold.engine.transport import parcel_of

_IDLE_SECONDS = 300

_idle: list["Worker"] = []
_datasets: dict[int, Dataset] = {}  # Filled in worker processes only.


class Worker:
    """One process, used by one thread at a time."""

    def __init__(self) -> None:
        self._executor = ProcessPoolExecutor(
            max_workers=1, timeout=_IDLE_SECONDS, initializer=_set_up, initargs=(os.getpid(),)
        )
        self._code = _editable_code()
        self._sent: dict[int, Dataset] = {}
        self._lock = threading.Lock()
        self.alive, self.has_worked = True, False

    @classmethod
    def acquire(cls) -> "Worker":
        with suppress(IndexError):
            worker, code = _idle.pop(), _editable_code()
            if all(code.get(path, edited) == edited for path, edited in worker._code.items()):
                return worker
            worker.stop()  # It may hold a module that the user has since changed and reloaded.
        return cls()

    def start(self) -> None:
        """Have the process start and do its imports, without waiting for it."""
        with suppress(Exception), self._lock:  # `wake` will find out what went wrong.
            self._executor.submit(os.getpid)

    def wake(self) -> bool:
        """Wait until the process has started and done its imports. False if it cannot."""
        try:
            self._call(_wake, (list(sys.path), Path.cwd(), dict(os.environ)))
            self.has_worked = True
        except Exception:
            self.stop()
        return self.alive

    def run(self, job: Job, data: Dataset, threads: int) -> Outcome:
        try:
            outcome = self._exchange(job, data, threads)
            if outcome is None:  # The process was idle for so long that it was replaced.
                self._sent.clear()
                outcome = self._exchange(job, data, threads)
        except BrokenProcessPool:
            self.stop()
            return died()
        except TimeoutError:
            self.stop()
            return timed_out(job)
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
        unsent = None if id(data) in self._sent else parcel_of(data)
        reply = self._call(
            _serve, pickled_for_worker((job, id(data), unsent, threads)), job.time_limit
        )
        self._sent[id(data)] = data
        return unpickled(reply, job.member.estimator)

    def _call(self, function: Any, argument: Any, timeout: float | None = None) -> Any:
        with self._lock:
            future = self._executor.submit(function, argument)
        return future.result(timeout)


def stop_idle_workers() -> None:
    while _idle:
        _idle.pop().stop()


def any_worker_is_warm() -> bool:
    return bool(_idle)


def _editable_code() -> dict[str, float]:
    """When each of the user's own imported files was last changed."""
    edited = {}
    for name in _users_modules(tuple(sys.modules)):
        path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if isinstance(path, str):
            with suppress(OSError):
                edited[path] = Path(path).stat().st_mtime
    return edited


@lru_cache(maxsize=1)
def _users_modules(imported: tuple[str, ...]) -> list[str]:
    return list(filter(is_users, imported))


def _set_up(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so they watch for that themselves."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, it is for the parent to stop them.
    # loky would take a large table for a leak, and replace the process after each fit.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:  # On Windows, a launcher may stand between them.
        threading.Thread(target=watch, daemon=True).start()


def _wake(surroundings: tuple[list[str], Path, dict[str, str]]) -> None:
    sys.path[:], folder, variables = surroundings
    os.chdir(folder)
    os.environ.update(variables)


def _forget() -> None:
    _datasets.clear()


def _serve(request: bytes) -> bytes:
    job, key, parcel, threads = cloudpickle.loads(request)
    if parcel is not None:
        _datasets[key] = parcel.open()
    outcome = run_job(job, _datasets[key], threads) if key in _datasets else None
    return pickled_result(outcome, job.member.estimator)
