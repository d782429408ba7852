"""Timing Outfold beside a peer, in one run."""

import time
from collections.abc import Callable
from typing import Any

from sklearn.base import clone

Call = Callable[[], Any]

_MOST_ROUNDS = 200


def seconds(call: Call) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def best_times(*calls: Call, rounds: int = 2, patience: float = 0.5) -> list[float]:
    """The best time of each call. They take turns, so that a busy moment falls on all of them.

    After `rounds`, quick calls go on until `patience` seconds have passed.
    """
    end, runs = time.perf_counter() + patience, list[list[float]]()
    while len(runs) < rounds or (time.perf_counter() < end and len(runs) < _MOST_ROUNDS):
        runs.append([seconds(call) for call in calls])
    return [min(times) for times in zip(*runs, strict=True)]


def show(title: str, ours: float, theirs: float) -> None:
    times = f"{_with_unit(ours):>9} against {_with_unit(theirs):>9}"
    print(f"{title:<52}{times} {ours / theirs:6.2f}x", flush=True)


def compare(title: str, ours: Call, *peers: Call, **effort: Any) -> None:
    """Show Outfold's time over that of the fastest peer."""
    own, *theirs = best_times(ours, *peers, **effort)
    show(title, own, min(theirs))


def at_each_n_jobs(peer: Any) -> list[Any]:
    """A peer in one process, and in one for each core. There LightGBM must keep to one thread."""
    inner = {key: 1 for key in peer.get_params() if key.endswith("__n_jobs") and "lgbm" in key}
    return [clone(peer), clone(peer).set_params(n_jobs=-1, **inner)]


def _with_unit(time: float) -> str:
    return f"{time:.2f} s" if time >= 0.1 else f"{1000 * time:.2f} ms"
