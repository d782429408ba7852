"""The same jobs on a Dask cluster. Each worker process gets the table once, and one job at a time.

A job sets what is global to its process: NumPy's seed, the thread limits, the warning filters.
"""

import threading
import time
import uuid
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle

from outfold.core.dataset import Dataset
from outfold.execution.jobs import Job, Outcome, died, run_job, timed_out
from outfold.execution.pickling import CannotSend, pickled_for_worker, pickled_result, unpickled

_POLL_SECONDS = 0.5
_SECONDS_FOR_A_WORKER = 60
# These are used in the workers' processes only.
_datasets: dict[tuple[str, int], Dataset] = {}
_one_job = threading.Lock()


class Cluster:
    """Does for the pool what a `Worker` does, for any number of threads at once."""

    alive = has_worked = True

    def __init__(self, client: Any) -> None:
        self._client, self._owns_client = _connected(client), isinstance(client, str)
        self._name = f"outfold-{uuid.uuid4().hex}"
        self._changed = threading.Condition()
        self._busy: dict[str, Any] = {}  # The future that each worker is on, by its address.
        self._hung: set[str] = set()
        self._tables: dict[int, tuple[Dataset, Any]] = {}
        self._seen: tuple[float, dict[str, int]] = -float("inf"), {}
        with self._changed:
            self._wait_for_workers()
        self.size = len(self._threads())

    def wake(self) -> bool:
        return self.alive

    def run(self, job: Job, data: Dataset, threads: int) -> Outcome:
        """A job whose worker dies is tried once more, since the fault may not be its own."""
        for _ in range(2):
            address = self._claim()
            try:
                if outcome := self._run_on(address, job, data):
                    return outcome
            finally:
                self._free(address)
        return died()

    def stop(self) -> None:
        with self._changed:
            self.alive = False
            self._client.cancel([future for future in self._busy.values() if future])
            self._changed.notify_all()

    def release(self) -> None:
        """Drop the tables, here and on the workers."""
        with suppress(OSError):
            self._client.run(_forget, self._name, on_error="ignore")
        self._tables.clear()
        if self._owns_client:
            self._client.close()

    def _run_on(self, address: str, job: Job, data: Dataset) -> Outcome | None:
        key, threads = (self._name, id(data)), self._threads().get(address, 1)
        try:
            request = pickled_for_worker(job)
            call = partial(self._call, address, job.time_limit, request, key, threads)
            return unpickled(call(None) or call(self._table(data)), job.member.estimator)
        except _WorkerLost:
            return None
        except TimeoutError:
            self._hung.add(address)
            threading.Thread(target=self._restart, args=(address,), daemon=True).start()
            return timed_out(job)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"The cluster cannot run {job.member.name!r}: {error}. Install it on every worker."
            ) from error
        except OSError:
            raise
        except Exception as error:
            raise CannotSend from error

    def _call(self, address: str, time_limit: float | None, *arguments: Any) -> Any:
        from distributed import CancelledError, KilledWorker

        end = time.perf_counter() + (time_limit or float("inf"))
        # Bound to one worker, or Dask would pass a deadly job from one to the next.
        future = self._client.submit(_serve, *arguments, workers=[address], pure=False)
        self._busy[address] = future
        while self.alive and address in self._threads():
            if (left := end - time.perf_counter()) <= 0:
                future.cancel()
                raise TimeoutError
            try:
                with suppress(TimeoutError):
                    return future.result(min(left, _POLL_SECONDS))
            except (CancelledError, KilledWorker):
                break
        future.cancel()
        self._seen = -float("inf"), {}
        raise _WorkerLost

    def _table(self, data: Dataset) -> Any:
        """It is uploaded once, and again if lost. Workers fetch it from each other."""
        with self._changed:
            if id(data) not in self._tables or self._tables[id(data)][1].status != "finished":
                [future] = self._client.scatter([pickled_for_worker(data)], hash=False)
                self._tables[id(data)] = data, future
            return self._tables[id(data)][1]

    def _claim(self) -> str:
        with self._changed:
            while self.alive:
                self._wait_for_workers()
                if free := [address for address in self._threads() if address not in self._busy]:
                    self._busy[free[0]] = None
                    return free[0]
                self._changed.wait(_POLL_SECONDS)
        raise CannotSend

    def _free(self, address: str) -> None:
        with self._changed:
            del self._busy[address]
            self._changed.notify_all()

    def _restart(self, address: str) -> None:
        with suppress(Exception):  # Only a worker with a nanny can be restarted.
            self._client.restart_workers([address])
            self._hung.discard(address)  # On a fixed port, it is back under the same address.

    def _wait_for_workers(self) -> None:
        end, demand = time.perf_counter() + _SECONDS_FOR_A_WORKER, None
        while self.alive and not self._threads():
            # An adaptive cluster starts a worker only for a task that is waiting.
            demand = demand or self._client.submit(int, pure=False)
            if time.perf_counter() > end:
                raise ConnectionError("The Dask cluster has no workers. Start one: `dask worker`.")
            self._changed.wait(_POLL_SECONDS)

    def _threads(self) -> dict[str, int]:
        """The workers that live and do not hang, and the threads of each."""
        asked, threads = self._seen
        if time.perf_counter() - asked > _POLL_SECONDS:
            self._seen = _, threads = time.perf_counter(), self._client.nthreads()
        return {address: n for address, n in threads.items() if address not in self._hung}


class _WorkerLost(Exception):
    pass


def _connected(client: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("`client` needs Dask. Install Outfold with its `dask` extra.") from None
    if isinstance(client, str):
        return Client(client, set_as_default=False)
    if not isinstance(client, Client):
        raise TypeError(f"client must be a Dask Client or a scheduler's address, not {client!r}.")
    return client


def _serve(request: bytes, key: tuple[str, int], threads: int, table: bytes | None) -> bytes | None:
    with _one_job:
        if table is not None:
            _datasets[key] = cloudpickle.loads(table)
        if key not in _datasets:
            return None
        job = cloudpickle.loads(request)
        return pickled_result(run_job(job, _datasets[key], threads), job.member.estimator)


def _forget(name: str) -> None:
    for key in [key for key in _datasets if key[0] == name]:
        del _datasets[key]
