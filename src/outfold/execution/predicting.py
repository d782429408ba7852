"""Fitted members' output for new rows. A large batch is shared among threads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context, get_config

from outfold.execution.cores import OWN_THREADS, usable_cores
from outfold.guest import as_guest, limited_threads
from outfold.members.fitting import FittedMember
from outfold.tables.containers import Rows, copy_rows, count_rows, take_rows

# Below this, starting threads costs more than it saves.
_THREAD_ROWS = 1000
_PIECE_ROWS = 2000


@dataclass(frozen=True, eq=False)
class PredictCall:
    """One model on one table."""

    model: FittedMember
    X: Any
    name: str | None = None
    method: str | None = None

    def pieces(self, threads: int) -> Sequence[Rows | None]:
        """The rows for each thread. None means all."""
        count = min(threads, count_rows(self.X) // _PIECE_ROWS)
        if count < 2 or not self.model.can_split_rows:
            return [None]
        return np.array_split(np.arange(count_rows(self.X)), count)

    def block(self, rows: Rows | None = None) -> np.ndarray:
        if rows is None:
            X = copy_rows(self.X) if self.model.is_users else self.X
        else:
            X = take_rows(self.X, rows)
        try:
            return self.model.predict(X, self.method)
        except ValueError as error:
            if self.name is None:
                raise
            raise ValueError(f"Member {self.name!r} cannot predict these rows: {error}") from error


def predict_all(calls: Sequence[PredictCall], n_jobs: int | None) -> list[np.ndarray]:
    is_large = bool(calls) and count_rows(calls[0].X) >= _THREAD_ROWS
    threads = usable_cores(n_jobs) if is_large else 1
    pieces = [call.pieces(threads) for call in calls]
    if threads == 1 or sum(map(len, pieces)) == 1:
        return [call.block() for call in calls]
    config = get_config()  # scikit-learn keeps one for each thread.

    @as_guest
    def block(call: PredictCall, rows: Rows | None) -> np.ndarray:
        with config_context(**config), limited_threads(1):
            return call.block(rows)

    pool = ThreadPoolExecutor(threads, OWN_THREADS)
    try:
        futures = [
            [pool.submit(block, call, rows) for rows in each]
            for call, each in zip(calls, pieces, strict=True)
        ]
        return [np.vstack([future.result() for future in each]) for each in futures]
    finally:
        pool.shutdown(cancel_futures=True)
