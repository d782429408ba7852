"""Each way in, through each container, on a small table and a large one.

    python benchmarks/interfaces.py [CONTAINER ...]

The peer is scikit-learn's stacker with the same members, at its better `n_jobs`. A cache hit is
beside `joblib.Memory`, and AutoStack's prediction beside that of its learners alone.
"""

import sys
import tempfile
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
import polars as pl
from inputs import FOLDS, numbers
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from timing import at_each_n_jobs, best_times, compare, seconds, show

from outfold import (
    AutoStackClassifier,
    GraphPipeline,
    OutSamplerTransformer,
    StackerClassifier,
    StackSearchClassifier,
)
from outfold.tables.containers import to_pandas

# Quick members, so that what Outfold adds to them shows.
MEMBERS = [
    ("logit", LogisticRegression()),
    ("tree", DecisionTreeClassifier(max_depth=6, max_features=0.3, random_state=0)),
    ("lgbm", LGBMClassifier(n_estimators=30, verbose=-1)),
]
CONTAINERS = {
    "numpy": np.asarray,
    "sparse": sparse.csr_matrix,
    "pandas": lambda values: pd.DataFrame(values).add_prefix("x"),
    "polars": pl.DataFrame,
}
SIZES = (500, 50_000)
BUDGET = 3


def fitted_peer(X: Any, y: Any, parallel: bool) -> StackingClassifier:
    peers = at_each_n_jobs(StackingClassifier(MEMBERS, LogisticRegression(), cv=FOLDS))
    return peers[parallel].fit(X, y)


def graph() -> GraphPipeline:
    nodes = {name: OutSamplerTransformer(member, FOLDS) for name, member in MEMBERS}
    return GraphPipeline({**nodes, "top": LogisticRegression()}, [(name, "top") for name in nodes])


def stacks(label: str, X: Any, y: Any) -> None:
    models = {
        "stacker": StackerClassifier(MEMBERS, FOLDS, LogisticRegression()),
        "graph": graph(),
        "search": StackSearchClassifier(MEMBERS),
    }
    peers = [partial(fitted_peer, X, y, parallel) for parallel in (False, True)]
    *ours, serial, parallel = best_times(*(partial(m.fit, X, y) for m in models.values()), *peers)
    for name, time in zip(models, ours, strict=True):
        show(f"{label}: {name}, fit", time, min(serial, parallel))
    peer = fitted_peer(X, y, False)
    for name, model in models.items():
        for size, rows in (("one row", X[:1]), ("all rows", X)):
            calls = (partial(each.predict_proba, rows) for each in (model, peer))
            compare(f"{label}: {name}, {size}", *calls, patience=0.2)
    calls = (partial(each.transform, X) for each in (models["stacker"], peer))
    compare(f"{label}: stacker, transform", *calls, patience=0.2)
    with tempfile.TemporaryDirectory() as folder:
        cached = partial(clone(models["stacker"]).set_params(cache=folder).fit, X, y)
        memoised = partial(joblib.Memory(folder, verbose=0).cache(fitted_peer), X, y, True)
        compare(f"{label}: stacker, cache hit", cached, memoised, rounds=3)


def auto(label: str, X: Any, y: Any) -> None:
    model = AutoStackClassifier(BUDGET)
    show(f"{label}: auto, fit against its budget", seconds(partial(model.fit, X, y)), BUDGET)
    stack = model.stack_
    learners = [each for name in stack.combiner.members for each in stack.members[name]]
    for size, rows in (("one row", X[:1]), ("all rows", X)):
        table = stack.encoder.transform(to_pandas(rows))
        compare(
            f"{label}: auto, {size}",
            partial(model.predict_proba, rows),
            lambda table=table: [each.predict(table) for each in learners],
            patience=0.2,
        )


def main() -> None:
    for n_rows in SIZES:
        values, amounts = numbers(n_rows, 40)
        values[:, 5:] *= values[:, 5:] > 0.8  # Mostly zeros, as a sparse table is.
        labels = np.where(amounts > np.median(amounts), "high", "low")
        for name in sys.argv[1:] or CONTAINERS:
            for timed in (stacks, auto):
                timed(f"{name}, {n_rows:,} rows", CONTAINERS[name](values), labels)


if __name__ == "__main__":
    main()
