"""How many of this machine's cores a fit may use, and how many workers its memory has room for."""

import multiprocessing
import os
import re
import threading
from contextlib import suppress
from numbers import Integral
from pathlib import Path

import joblib

OWN_THREADS = "outfold"  # Starts the name of each thread that has been given one core.
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# A process with its imports done, and the copies of its rows that a typical fit makes.
_PROCESS_BYTES, _COPIES = 300 * 2**20, 4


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
    if threading.current_thread().name.startswith(OWN_THREADS):
        return 1
    if multiprocessing.parent_process():
        # In someone else's pool, as under GridSearchCV. joblib puts a worker's share here.
        share = re.match(r"\s*(\d+)", os.environ.get("OMP_NUM_THREADS", ""))  # It may be "2,1".
        return min(int(share[1]), int(joblib.cpu_count())) if share else 1
    in_joblib_thread = threading.current_thread() is not threading.main_thread() and bool(
        joblib.parallel.get_active_backend()[0].nesting_level
    )
    return 1 if in_joblib_thread else int(joblib.cpu_count())


def fits_at_once(table_bytes: float) -> float:
    """How many fits of such a table a container's memory limit has room for, beside the caller."""
    room = memory_limit() - _PROCESS_BYTES - 2 * table_bytes
    return max(1, room / (_PROCESS_BYTES + _COPIES * table_bytes))


def memory_limit() -> float:
    """The tightest limit on this process's control group or those above it, in either version."""
    limits = [float("inf")]
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            for folder in (Path(group), *Path(group).parents) if name else ():
                with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                    limits.append(int(Path(f"{CGROUPS}/{controller}{folder}/{name}").read_text()))
    return min(limits)
