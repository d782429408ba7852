"""Worker processes on this machine. They stay warm between fits, and each can be stopped alone."""

import atexit
import mmap
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from outfold.core.dataset import Dataset
from outfold.execution.cores import OWN_THREADS
from outfold.execution.fingerprint import is_users
from outfold.execution.jobs import Failure, Job, Outcome, died, run_job, timed_out
from outfold.execution.pickling import CannotSend, pickled_for_worker, pickled_result, unpickled

_IDLE_SECONDS = 300
_IS_POSIX = os.name == "posix"
_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as w; w.serve(*sys.argv[1:3])"
)
_idle: list["Worker"] = []
_datasets: dict[int, Dataset] = {}  # Filled in worker processes only.
# A smaller table is quicker to send than to write and map.
_SHARED_BYTES = 4_000_000
_ALIGNMENT = 64
_shared: weakref.WeakKeyDictionary[Dataset, "SharedDataset"] = weakref.WeakKeyDictionary()
_packing = threading.Lock()


class Worker:
    """One process at the other end of a pipe, which runs one job at a time.

    It is a plain subprocess. One from `multiprocessing` would run the user's script again, and
    would be waited for when the caller's own process or pool ends.
    """

    def __init__(self) -> None:
        near_end, self._far_end = socket.socketpair()
        near_end.setblocking(True)  # Whatever `socket.setdefaulttimeout` was told.
        self._far_end.setblocking(True)
        self._pipe: Any = Connection(near_end.detach())
        self._process: subprocess.Popen[bytes] | None = None
        self._code = _editable_code()
        self._sent: dict[int, Dataset] = {}
        self._sending, self._calling = threading.Lock(), threading.Lock()
        self._expiry: threading.Timer | None = None
        self.alive, self.has_worked = True, False

    @classmethod
    def acquire(cls) -> "Worker":
        with suppress(IndexError):
            worker, code = _idle.pop(), _editable_code()
            if worker._expiry:
                worker._expiry.cancel()
            if all(code.get(path, edited) == edited for path, edited in worker._code.items()):
                return worker
            worker.stop()  # It may hold a module that the user has since changed and reloaded.
        return cls()

    def start(self) -> None:
        """Have the process start and do its imports, without waiting for it."""
        # The far end is closed here, so that the process's death ends the pipe. If it cannot be
        # started, `wake` will find that out.
        with suppress(Exception), self._sending, self._far_end as far_end:
            if self.alive and _is_python() and (handle := far_end.fileno()) >= 0:
                far_end.set_inheritable(True)
                arguments = map(str, [handle, os.getpid(), *sys.path])
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, *arguments],
                    stdin=subprocess.DEVNULL,
                    close_fds=_IS_POSIX,
                    pass_fds=[handle] * _IS_POSIX,
                    start_new_session=True,  # So that what it starts can be stopped with it.
                )

    def wake(self) -> bool:
        """Wait until the process has started and done its imports. False if it cannot."""
        self.start()
        try:
            self._call(_enter, (list(sys.path), Path.cwd(), dict(os.environ)))
            self.has_worked = True
        except Exception:
            self.stop()
        return self.alive

    def run(self, job: Job, data: Dataset, threads: int) -> Outcome:
        try:
            unsent = None if id(data) in self._sent else shared_copy_of(data)
            request = pickled_for_worker((job, id(data), unsent, threads))
            reply = self._call(_run, request, job.time_limit)
            self._sent[id(data)] = data
            return unpickled(reply, job.member.estimator)
        except (EOFError, ConnectionError):
            self.stop()
            return died()
        except TimeoutError:
            self.stop()
            return timed_out(job)
        except Exception as error:
            raise CannotSend from error

    def release(self) -> None:
        """Drop the tables, and wait a while for the next fit."""
        self._sent.clear()
        self._code = _editable_code() | self._code
        self.start()
        with suppress(OSError), self._sending:
            if self.alive:
                self._pipe.send(None)
                self._expiry = threading.Timer(_IDLE_SECONDS, self._expire)
                self._expiry.daemon = True
                self._expiry.start()
                _idle.append(self)

    def stop(self) -> None:
        """Also ends any call that another thread is waiting on."""
        self.alive = False
        if self._expiry:
            self._expiry.cancel()
        self._far_end.close()
        if (process := self._process) and process.returncode is None:
            with suppress(OSError):
                if _IS_POSIX:
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
            process.wait()

    def _expire(self) -> None:
        with suppress(ValueError):  # A fit has just taken it.
            _idle.remove(self)
            self.stop()

    def _call(self, function: Any, argument: Any, timeout: float | None = None) -> Any:
        with self._calling:
            with self._sending:
                self._pipe.send((function, argument))
            if not self._pipe.poll(timeout):
                raise TimeoutError
            reply = self._pipe.recv()
        if isinstance(reply, Failure):
            raise reply.as_error()
        return reply


@atexit.register
def stop_idle_workers() -> None:
    while _idle:
        _idle.pop().stop()


def any_worker_is_warm() -> bool:
    return bool(_idle)


def _is_python() -> bool:
    """In a frozen program, or under uWSGI, `sys.executable` would start that program again."""
    return Path(sys.executable).name.lower().startswith("py") and not hasattr(sys, "frozen")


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


def serve(handle: str, parent: str) -> None:
    """The worker's whole life. It answers each call, and drops its tables when it is sent None."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, it is for the parent to stop us.
    threading.current_thread().name = OWN_THREADS
    pipe: Any = Connection(int(handle))
    if _IS_POSIX:
        os.set_inheritable(int(handle), False)
        threading.Thread(target=_exit_with, args=(int(parent),), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            if (call := pipe.recv()) is None:
                _datasets.clear()
                os.chdir(Path(sys.prefix).anchor)  # On Windows, a folder in use cannot be deleted.
            else:
                pipe.send(_answer(*call))
            del call


def _answer(function: Any, argument: Any) -> Any:
    try:
        return function(argument)
    except Exception as error:
        return Failure.of(error)
    finally:
        sys.stdout.flush()  # A worker is killed in the end, and would lose what a member printed.


def _exit_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so they watch for that themselves."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


def _enter(surroundings: tuple[list[str], Path, dict[str, str]]) -> None:
    sys.path[:], folder, variables = surroundings
    os.chdir(folder)
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _run(request: bytes) -> bytes:
    job, key, shared, threads = cloudpickle.loads(request)
    if shared is not None:
        _datasets[key] = shared.open()
    return pickled_result(run_job(job, _datasets[key], threads), job.member.estimator)


if hasattr(os, "register_at_fork"):  # A forked child must not talk down its parent's pipes.
    os.register_at_fork(after_in_child=_idle.clear)


@dataclass(frozen=True)
class SharedDataset:
    """A pickled dataset. Large arrays lie at `spans` in a file, which all workers map."""

    pickled: bytes
    path: str = ""
    spans: tuple[tuple[int, int], ...] = ()

    def open(self) -> Dataset:
        if not self.spans:
            return pickle.loads(self.pickled)
        # Windows lets others open a temporary file only if they too call it temporary.
        with os.fdopen(os.open(self.path, os.O_RDONLY | getattr(os, "O_TEMPORARY", 0))) as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self.pickled, buffers=[memory[a:b] for a, b in self.spans])


def shared_copy_of(data: Dataset) -> SharedDataset:
    """Pack a dataset once, for all workers. Its file goes when the dataset does."""
    with _packing:
        if data not in _shared:
            _shared[data] = _pack(data)
        return _shared[data]


def _pack(data: Dataset) -> SharedDataset:
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    if sum(buffer.raw().nbytes for buffer in buffers) >= _SHARED_BYTES:
        try:
            return SharedDataset(pickled, *_write(buffers, data))
        except OSError:  # With no room for the file, each worker gets a copy.
            pass
    return SharedDataset(cloudpickle.dumps(data))


def _write(
    buffers: list[pickle.PickleBuffer], owner: Dataset
) -> tuple[str, tuple[tuple[int, int], ...]]:
    # On Linux the file needs no name, so not even a kill leaves the user's data behind.
    nameless = sys.platform == "linux"
    file = (tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile)(buffering=0)
    weakref.finalize(owner, file.close)
    spans = []
    with open(file.fileno(), "wb", closefd=False) as writer:
        for buffer in buffers:
            writer.write(bytes(-writer.tell() % _ALIGNMENT))
            spans.append((writer.tell(), writer.tell() + writer.write(buffer.raw())))
    return f"/proc/{os.getpid()}/fd/{file.fileno()}" if nameless else file.name, tuple(spans)
