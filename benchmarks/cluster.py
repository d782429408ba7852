"""What a Dask cluster costs on top of the fits: time, and bytes for each job.

    python benchmarks/cluster.py

200 fits that each sleep for a second run on 16 local workers, which have imported their libraries.
"""

import time
from typing import Any, Self

import cloudpickle
import numpy as np
from distributed import Client, LocalCluster
from sklearn.dummy import DummyRegressor

from outfold import out_of_fold
from outfold.core.dataset import Dataset
from outfold.core.folds import split
from outfold.execution.jobs import MemberRun, run_job
from outfold.members.member import make_member

WORKERS, MEMBERS, FOLDS = 16, 20, 10


class Sleeper(DummyRegressor):
    def __init__(self, seconds: float = 1.0) -> None:
        super().__init__()
        self.seconds = seconds

    def fit(self, X: Any, y: Any) -> Self:
        time.sleep(self.seconds)
        return super().fit(X, y)


def seconds_for(sleep: float, client: Client) -> float:
    X, started = np.random.default_rng(0).random((10_000, 20)), time.perf_counter()
    out_of_fold([Sleeper(sleep)] * MEMBERS, X, X[:, 0], cv=FOLDS, client=client)
    return time.perf_counter() - started


def bytes_for_each_row(n_rows: int = 100_000) -> tuple[float, float]:
    data = Dataset.checked(np.ones((n_rows, 1)), np.arange(n_rows), "regressor")
    member = make_member("sleeper", Sleeper(0), data, 0, "Member")
    job = MemberRun(member, data, split(data, FOLDS, 0)).job(0)
    sent, returned = (len(cloudpickle.dumps(each)) for each in (job, run_job(job, data, 1)))
    return sent / n_rows, returned / n_rows


def main() -> None:
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=WORKERS, **settings) as cluster, Client(cluster) as client:
        first = seconds_for(0, client)
        slow, quick = seconds_for(1, client), seconds_for(0, client)
    ideal = MEMBERS * FOLDS / WORKERS
    print(f"one-second fits: {slow:.1f} s against an ideal {ideal:.1f} s, {slow / ideal:.2f}x")
    print(f"empty fits: {MEMBERS * FOLDS / quick:.0f} a second ({first:.1f} s with the imports)")
    print("bytes for each row and job: {:.1f} sent, {:.1f} returned".format(*bytes_for_each_row()))


if __name__ == "__main__":
    main()
