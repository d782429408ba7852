"""AutoGluon's error and times on this machine, as lines for tabarena.py's `--out`.

    python benchmarks/autogluon_times.py TABLES [--only adult ...] [--systems NAME ...] >lines

Each table is run with each preset, for 60 seconds. AutoGluon needs an environment of its own.
"""

import argparse
import json
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

PRESETS = {
    "autogluon-medium": "medium_quality",
    "autogluon-best-seq": "best_quality",
    "autogluon-best150-seq": "best_quality_v150",
}
METRICS = {"regression": "rmse", "binary": "roc_auc", "multiclass": "log_loss"}


def run_table(folder: Path, system: str, scratch: str) -> dict[str, object]:
    info = json.loads((folder / "info.json").read_text())
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    task = info["task"]
    model = TabularPredictor(info["target"], task, METRICS[task], scratch, verbosity=0)
    sequential = {"fold_fitting_strategy": "sequential_local"}
    started = time.perf_counter()
    model.fit(train, time_limit=60, presets=PRESETS[system], ag_args_ensemble=sequential)
    model.persist()
    fit_seconds, seconds = time.perf_counter() - started, []
    for rows in (test, *(test.iloc[[position]] for position in range(5))):
        started = time.perf_counter()
        (model.predict if task == "regression" else model.predict_proba)(rows)
        seconds.append(time.perf_counter() - started)
    score = model.evaluate(test)[model.eval_metric.name]
    return {
        "table": folder.name,
        "system": system,
        "budget": 60,
        "error": (task == "binary") - score,
        "fit_s": fit_seconds,
        "predict_s": seconds[0],
        "one_row_ms": 1000 * statistics.median(seconds[1:]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--only", nargs="+", help="names of tables")
    parser.add_argument("--systems", nargs="+", choices=PRESETS, default=PRESETS)
    arguments = parser.parse_args()
    names = arguments.only or sorted(folder.name for folder in arguments.tables.iterdir())
    for name, system in product(names, arguments.systems):
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(run_table(arguments.tables / name, system, scratch)), flush=True)
