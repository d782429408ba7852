"""A store of what many member settings predict and cost, so that an idea is tried in seconds.

    python benchmarks/portfolio/store.py STORE --add TABLE... [--rows 8000]
    python benchmarks/portfolio/store.py STORE [--only PATTERN...]

The first splits each table's training rows into a problem: rows to fit, and validation rows. No
test row is read. The second fits every candidate in `candidates.py` that the store lacks. After a
change to a learner, delete its files. Keep STORE outside the repository.
"""

import argparse
import json
import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, split
from outfold.core.metrics import Metric
from outfold.learners.base import Learner, LearnerMember
from outfold.stacking.auto.constraints import Constraints
from outfold.tables.profile import Profile

FOLDS = 4
_MAX_VALIDATION_ROWS = 5000
_SECONDS_PER_FIT = 1.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Problems from one `table` are left out together."""

    table: str
    data: Dataset
    validation: Dataset
    folds: list[Fold]

    @property
    def metric(self) -> Metric:
        """TabArena's: RMSE, ROC AUC or log loss."""
        task = self.data.task
        return Metric.of("roc_auc" if task.role == "classifier" and task.width == 1 else None, task)


@dataclass(frozen=True, eq=False)
class Record:
    """`validation` is the fold models' mean. The seconds are for a fit, and for 1,000 rows."""

    oof: np.ndarray
    validation: np.ndarray
    is_margins: bool
    fit_seconds: float
    predict_seconds: float


def problem_of(folder: Path, n_rows: int) -> Problem:
    info = json.loads((folder / "info.json").read_text())
    frame = pd.read_parquet(folder / "train.parquet").sample(frac=1, random_state=0)
    n_rows = min(n_rows, len(frame) * 7 // 10)
    frame = frame[: n_rows + _MAX_VALIDATION_ROWS].reset_index(drop=True)
    y, classes = frame.pop(info["target"]), info["task"] != "regression"
    everything = Dataset.checked(frame, y, "classifier" if classes else "regressor")
    data, validation = (everything.take(rows) for rows in np.split(np.arange(len(y)), [n_rows]))
    profile = Profile.parsed(data.X, data.target, classes, {}, None, [], None)
    encoder, encoded = Constraints(None, {}).encode(data.X, profile, None)
    data = replace(data.with_copies(), X=encoded)
    validation = replace(validation, X=encoder.transform(validation.X))
    return Problem(folder.name, data, validation, split(data, FOLDS, 0))


def record_of(problem: Problem, learner: Learner) -> Record:
    data, validation = problem.data, problem.validation
    member = LearnerMember.of("candidate", learner, problem.metric, 0)
    oof, blocks, fitting, predicting = np.empty((len(data), data.task.width), "f4"), [], 0.0, 0.0
    for number, (train, test) in enumerate(problem.folds):
        started = time.process_time()
        model, _, block, *_ = member.for_fold(number).fit(data, train, test, 1, _SECONDS_PER_FIT)
        oof[test] = model.predict(data.X[test]) if block is None else block
        fitted = time.process_time()
        blocks.append(model.predict(validation.X))
        fitting, predicting = fitting + fitted - started, predicting + time.process_time() - fitted
    mean, margins = np.mean(blocks, axis=0, dtype="f4"), data.task.gives_margins(member.method)
    return Record(oof, mean, margins, fitting / FOLDS, 1000 * predicting / FOLDS / len(validation))


def problems(store: Path) -> list[Path]:
    return sorted(path.parent for path in store.glob("*/problem.pickle"))


def read_problem(folder: Path) -> Problem:
    return Problem(**pickle.loads((folder / "problem.pickle").read_bytes()))


def read_records(folder: Path) -> dict[str, Record]:
    return {path.stem: Record(**np.load(path)) for path in sorted(folder.glob("*.npz"))}


def fill(folder: Path, learners: dict[str, Learner]) -> None:
    problem = read_problem(folder)
    for name, learner in learners.items():
        path = folder / f"{name}.npz"
        if not path.exists() and learner.suits(problem.data, problem.metric.objective):
            with threadpool_limits(1):
                np.savez(path, **vars(record_of(problem, learner)))


def main() -> None:
    from candidates import CANDIDATES

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("--add", type=Path, nargs="+", default=[], help="folders of tables")
    parser.add_argument("--rows", type=int, default=8000, help="the most rows to fit")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns of candidates' names")
    arguments = parser.parse_args()

    for table in arguments.add:
        problem = problem_of(table, arguments.rows)
        (folder := arguments.store / f"{table.name}@{len(problem.data)}").mkdir(parents=True)
        (folder / "problem.pickle").write_bytes(pickle.dumps(vars(problem)))
    if not arguments.add:
        only, folders = arguments.only, problems(arguments.store)
        wanted = {n: each for n, each in CANDIDATES.items() if any(fnmatch(n, p) for p in only)}
        with ProcessPoolExecutor() as pool:
            list(pool.map(fill, folders, [wanted] * len(folders)))


if __name__ == "__main__":
    main()
