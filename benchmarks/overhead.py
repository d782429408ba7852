"""What a fixed stack, a grid over its blender and the import cost, beside scikit-learn."""

import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import joblib
from inputs import FOLDS, MEMBERS, numbers
from sklearn.base import clone
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits
from timing import at_each_n_jobs, best_times, compare, show

from outfold import StackerRegressor

PENALTIES = [10.0**power for power in range(-6, 6)]
PEER = StackingRegressor(MEMBERS, Ridge(), cv=FOLDS)


def members_alone(X: Any, y: Any) -> None:
    """Every fit and prediction that a stack needs, one at a time on one thread."""
    with threadpool_limits(1):
        for _, member in MEMBERS:
            member = clone(member)
            if "n_jobs" in member.get_params():
                member.set_params(n_jobs=1)
            for train, test in FOLDS.split(X):
                member.fit(X[train], y[train]).predict(X[test])
            member.fit(X, y)


def fixed_stack(n_rows: int) -> None:
    X, y = numbers(n_rows)
    stacks = StackerRegressor(MEMBERS, FOLDS, Ridge()), *at_each_n_jobs(PEER)
    fits = [partial(each.fit, X, y) for each in stacks]
    ours, *theirs, alone = best_times(*fits, partial(members_alone, X, y), rounds=5, patience=20)
    show(f"fit, {n_rows:,} rows: scikit-learn", ours, min(theirs))
    show(f"fit, {n_rows:,} rows: the members, packed", ours, alone / joblib.cpu_count())


def before_any_worker(n_rows: int) -> None:
    """A process's first small fits do not repay a worker's start, for either side."""
    X, y = numbers(n_rows)
    stacks = StackerRegressor(MEMBERS, FOLDS, Ridge(), n_jobs=1), PEER
    fits = (partial(each.fit, X, y) for each in stacks)
    compare(f"fit, {n_rows:,} rows, no workers: scikit-learn", *fits, patience=10)


def blender_grid(n_rows: int) -> None:
    X, y = numbers(n_rows)

    def ours() -> None:
        with tempfile.TemporaryDirectory() as folder:
            stack = StackerRegressor(MEMBERS, FOLDS, Ridge(), cache=folder)
            GridSearchCV(stack, {"blender__alpha": PENALTIES}, cv=3).fit(X, y)

    grid = GridSearchCV(PEER, {"final_estimator__alpha": PENALTIES}, cv=3)
    fits = [partial(each.fit, X, y) for each in at_each_n_jobs(grid)]
    compare(f"12-point blender grid, {n_rows:,} rows", ours, *fits)


def imports() -> None:
    def python(code: str) -> Any:
        return partial(subprocess.run, [sys.executable, "-c", code], check=True)

    peer = python("import sklearn.ensemble, pandas")
    for code in ("import outfold", "from outfold import StackerRegressor", "from outfold import *"):
        compare(code, python(code), peer, rounds=5)


if __name__ == "__main__":
    imports()
    before_any_worker(500)
    fixed_stack(30_000)
    fixed_stack(500)
    blender_grid(3000)
