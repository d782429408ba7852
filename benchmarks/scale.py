"""Time, peak memory and error on long and wide generated tables.

    python benchmarks/scale.py [--only auto] [--shapes 100000x50]

Each run has a process of its own. Memory is the proportional set size of that process and its
workers together, table included, so shared pages count once. It needs Linux and psutil.
"loop" does the same fits as "stack" in plain scikit-learn, one at a time with all the threads, and
"parallel-loop" does the folds side by side.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil

SHAPES = ("100000x50", "1000000x50", "5000x5000")
TEST_ROWS = 5000


def table(n_rows: int, n_columns: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_columns, n_rows))
    y = x[:20].T @ np.linspace(1, 0.1, 20) + rng.standard_normal(n_rows)
    y += 2 * np.sin(x[0] * x[1]) + (x[2] > 0.5) * x[3] + np.abs(x[4] - x[5]) + x[6] * x[7] * x[8]
    return pd.DataFrame(x.T, columns=[f"x{n}" for n in range(n_columns)], copy=False), y


def measure(what: str, n_rows: int, n_columns: int) -> dict[str, object]:
    from lightgbm import LGBMRegressor
    from sklearn.base import clone
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_predict

    from outfold import AutoStackRegressor, StackerRegressor

    X, y = table(n_rows, n_columns, seed=0)
    members = [Ridge(100), LGBMRegressor(n_estimators=40, max_bin=63, n_jobs=-1, verbose=-1)]
    started = time.perf_counter()
    if what in ("loop", "parallel-loop"):
        for member in members:
            cross_val_predict(member, X, y, cv=3, n_jobs=1 if what == "loop" else -1)
            clone(member).fit(X, y)
        return {"seconds": time.perf_counter() - started}
    model = AutoStackRegressor(60) if what == "auto" else StackerRegressor(members, cv=3)
    model.fit(X, y)
    seconds = time.perf_counter() - started
    X_test, y_test = table(TEST_ROWS, n_columns, seed=1)
    error = float(np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2)))
    return {"seconds": seconds, "RMSE": error}


def watched(what: str, shape: str) -> dict[str, object]:
    child = psutil.Popen([sys.executable, __file__, "--one", what, shape], stdout=subprocess.PIPE)
    peak = 0
    while child.poll() is None:
        with suppress(psutil.Error):
            family = [child, *child.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.2)
    return {"shape": shape, "what": what, **json.load(child.stdout), "peak GB": peak / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=["loop", "parallel-loop", "stack", "auto"])
    parser.add_argument("--shapes", nargs="+", default=SHAPES)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        what, shape = arguments.one
        print(json.dumps(measure(what, *map(int, shape.split("x")))))
        return
    runs = [watched(what, shape) for shape in arguments.shapes for what in arguments.only]
    print(pd.DataFrame(runs).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
