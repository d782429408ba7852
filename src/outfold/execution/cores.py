"""How many of this machine's cores a fit may use."""

import multiprocessing
import os
import sys
import threading
from contextlib import AbstractContextManager
from functools import lru_cache
from numbers import Integral
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

OWN_THREADS = "outfold"  # Starts the name of each thread that has been given one core.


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
        return int(os.environ.get("OMP_NUM_THREADS", 1))
    in_joblib_thread = threading.current_thread() is not threading.main_thread() and bool(
        joblib.parallel.get_active_backend()[0].nesting_level
    )
    return 1 if in_joblib_thread else int(joblib.cpu_count())


def limited_threads(threads: int) -> AbstractContextManager[Any]:
    """Cap the threads of BLAS and OpenMP."""
    return _thread_pools(len(sys.modules)).limit(limits=threads)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the native libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()
