"""AutoStack's test error on a folder of tables, as a ratio to a reference.

    python benchmarks/accuracy.py TABLES --reference autogluon.jsonl --budget 15 --out runs.jsonl

Each folder in TABLES holds train.parquet, test.parquet and info.json (`task` and `target`). Each
line of the reference has `table`, `error`, `predict_s` and `one_row_ms`; a table's bar is its
line with the lowest error. The error is RMSE, 1 - ROC AUC or log loss.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from inputs import public_table
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from outfold import AutoStackClassifier, AutoStackRegressor, load, save


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def run_table(folder: Path, budget: float) -> dict[str, Any]:
    task, train, y_train, test, y_test = public_table(folder)
    if task == "regression":
        model = AutoStackRegressor(budget)
    else:
        model = AutoStackClassifier(budget, scoring="roc_auc" if task == "binary" else None)
    _, fit_seconds = timed(lambda: model.fit(train, y_train))
    predict = getattr(model, "predict_proba", model.predict)
    predicted, predict_seconds = timed(lambda: predict(test))
    rows = [test.iloc[[position]] for position in range(5)]
    one_row = np.median([timed(lambda row=row: predict(row))[1] for row in rows])
    if task == "binary":
        error, reported = 1 - roc_auc_score(y_test, predicted[:, 1]), 1 - model.score_
    else:
        measure = root_mean_squared_error if task == "regression" else log_loss
        error, reported = measure(y_test, predicted), -model.score_
    weights = model.leaderboard_["weight"].drop("stack")
    return {
        "table": folder.name,
        "budget_s": budget,
        "error": error,
        "reported": reported,
        "fit_s": fit_seconds,
        "predict_s": predict_seconds,
        "one_row_ms": 1000 * one_row,
        **file_figures(model),
        "coverage": coverage(model, test, y_test) if task == "regression" else None,
        "top": model.leaderboard_.loc["stack", "status"],
        "weights": weights[weights > 0].round(2).to_dict(),
    }


def file_figures(model: Any) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        save(model, path := Path(folder, "model"))
        return {"file_mb": path.stat().st_size / 1e6, "load_s": timed(lambda: load(path))[1]}


def coverage(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    return float(y.between(*model.predict_interval(X, 0.9).T).mean())


def best_lines(path: Path) -> pd.DataFrame:
    return pd.read_json(path, lines=True).sort_values("error").groupby("table").first()


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


def summary(runs: pd.DataFrame, reference: pd.DataFrame) -> str:
    ratio = runs[["error", "predict_s", "one_row_ms"]] / reference.loc[runs.index]
    errors = ratio["error"].astype(float)
    return (
        f"error ratio: geometric mean {geometric_mean(errors):.3f}, median {errors.median():.3f}, "
        f"won {(errors < 1).sum()} of {len(errors)}\n"
        f"reported over test error: {geometric_mean(runs['reported'] / runs['error']):.3f}\n"
        f"longest fit: {runs['fit_s'].max():.1f} s\n"
        f"model file: median {runs['file_mb'].median():.1f} MB, most {runs['file_mb'].max():.1f}; "
        f"loading: median {runs['load_s'].median():.2f} s, most {runs['load_s'].max():.2f}\n"
        f"90% intervals cover {runs['coverage'].astype(float).mean():.1%}\n"
        f"prediction time over the reference's: test set "
        f"{geometric_mean(ratio['predict_s'].astype(float)):.2f}, "
        f"one row {geometric_mean(ratio['one_row_ms'].astype(float)):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--reference", type=Path, required=True)
    parser.add_argument("--budget", type=float, default=15)
    parser.add_argument("--only", nargs="+", help="names of tables")
    parser.add_argument("--out", type=Path, help="a file to append each run to")
    arguments = parser.parse_args()

    reference, runs = best_lines(arguments.reference), []
    for name in arguments.only or reference.index:
        runs.append(run := run_table(arguments.tables / name, arguments.budget))
        ratio = run["error"] / reference.loc[name, "error"]
        print(
            f"{name:<19} {ratio:.3f}  fit {run['fit_s']:.1f} s"
            f"  predict {run['predict_s']:.2f} s  one row {run['one_row_ms']:.1f} ms"
            f"  {run['top']} {run['weights']}",
            flush=True,
        )
        if arguments.out:
            with arguments.out.open("a") as file:
                print(json.dumps(run), file=file)
    print(summary(pd.DataFrame(runs).set_index("table"), reference))


if __name__ == "__main__":
    main()
