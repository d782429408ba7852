"""AutoStack beside one LightGBM that is trained on the metric's own objective.

    python benchmarks/metrics.py TABLES [--budget 15] [--metrics rmsle ...] [--only TABLE ...]

TABLES is as for tabarena.py; public_tables.py writes such a folder. A table is used for each metric
that its target allows, and one whose name begins with "log_" is turned back first. For kappa, it
needs an `order` of its classes in info.json, or a target of few whole numbers. LightGBM stops
early, and has its decision tuned, on a fifth of the training rows.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from inputs import public_table
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.model_selection import train_test_split

from outfold import AutoStackClassifier, AutoStackRegressor

Error = Callable[[Any, Any], float]
# For each metric: its error, and LightGBM's parameters.
METRICS: dict[str, tuple[Error, dict[str, Any]]] = {
    "rmsle": (metrics.root_mean_squared_log_error, {"objective": "l2"}),
    "mape": (metrics.mean_absolute_percentage_error, {"objective": "mape"}),
    "poisson": (metrics.mean_poisson_deviance, {"objective": "poisson"}),
    "gamma": (metrics.mean_gamma_deviance, {"objective": "gamma"}),
    "tweedie": (partial(metrics.mean_tweedie_deviance, power=1.5), {"objective": "tweedie"}),
    **{
        f"quantile:{level}": (
            partial(metrics.mean_pinball_loss, alpha=level),
            {"objective": "quantile", "alpha": level},
        )
        for level in (0.1, 0.9)
    },
    "kappa": (
        lambda y, decided: 1 - metrics.cohen_kappa_score(y, decided, weights="quadratic"),
        {"objective": "l2"},
    ),
    "balanced_accuracy": (
        lambda y, decided: 1 - metrics.balanced_accuracy_score(y, decided),
        {"objective": "multiclass"},
    ),
}
FOR_CLASSES = ("kappa", "balanced_accuracy")


def problems(folder: Path) -> Iterator[tuple[str, Any, Any, Any, Any]]:
    """Each metric that suits the table, with the rows. Classes are coded in their order."""
    task, X, y, X_test, y_test = public_table(folder)
    if str(y.name).startswith("log_"):
        y, y_test = np.exp(y), np.exp(y_test)
    both, order = (
        pd.concat([y, y_test]),
        json.loads((folder / "info.json").read_text()).get("order"),
    )
    if task == "regression":
        names = [name for name in METRICS if name not in FOR_CLASSES]
        for name in names if both.min() > 0 else set(names) - {"mape", "gamma"}:
            yield name, X, y.to_numpy(float), X_test, y_test.to_numpy(float)
    is_ordered = bool(order) or (task == "regression" and both.nunique() <= 30)
    codes = (pd.Index(order or np.unique(both)).get_indexer(each) for each in (y, y_test))
    y, y_test = codes
    for name in ["kappa"] * is_ordered + ["balanced_accuracy"] * (task != "regression"):
        yield name, X, y, X_test, y_test


def for_lightgbm(X: pd.DataFrame, X_test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    both = pd.concat([X, X_test]).set_axis(range(X.shape[1]), axis=1)
    for name, column in both.items():
        if column.dtype.kind == "M":
            both[name] = column.astype("int64")
        elif column.dtype.kind not in "biuf":
            both[name] = column.astype("category")
    return both[: len(X)], both[len(X) :]


def lightgbm_predictions(name: str, X: Any, y: np.ndarray, X_test: Any) -> np.ndarray:
    error, parameters = METRICS[name]
    X, X_test = for_lightgbm(X, X_test)
    X, X_valid, y, y_valid = train_test_split(X, y, test_size=0.2, random_state=0)
    learnt = np.log1p if name == "rmsle" else np.asarray
    n_classes = int(max(y.max(), y_valid.max())) + 1 if name == "balanced_accuracy" else 1
    booster = lightgbm.train(
        parameters | {"learning_rate": 0.05, "num_class": n_classes, "verbose": -1},
        rows := lightgbm.Dataset(X, learnt(y)),
        3000,
        [rows.create_valid(X_valid, learnt(y_valid))],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    on_valid, on_test = booster.predict(X_valid), booster.predict(X_test)
    if name not in FOR_CLASSES:
        return np.expm1(on_test).clip(0) if name == "rmsle" else on_test

    def decide(rule: np.ndarray, output: np.ndarray) -> np.ndarray:
        if name == "kappa":
            return np.searchsorted(np.sort(rule), output)
        return (output * np.exp(rule)).argmax(axis=1)

    start = np.arange(y.max()) + 0.5
    if name != "kappa":
        start = -np.log(np.bincount(y, minlength=n_classes) + 1)
    simplex = np.vstack([start, start + 0.25 * np.eye(len(start))])
    tuned = minimize(
        lambda rule: error(y_valid, decide(rule, on_valid)),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "maxfev": 400},
    )
    return decide(tuned.x, on_test)


def run(name: str, X: Any, y: Any, X_test: Any, y_test: Any, budget: float) -> dict[str, Any]:
    auto = AutoStackClassifier if name in FOR_CLASSES else AutoStackRegressor
    model, error = auto(budget, scoring=name).fit(X, y), METRICS[name][0]
    predicted, board = model.predict(X_test), model.leaderboard_
    ours = error(y_test, predicted)
    return {
        "ours": ours,
        "ratio": ours / error(y_test, lightgbm_predictions(name, X, y, X_test)),
        "claimed": ((name in FOR_CLASSES) - model.score_) / ours,
        "under": np.mean(y_test <= predicted) if name.startswith("quantile") else np.nan,
        "seconds": board.loc["stack", "time"],
        "weights": board["weight"].drop("stack").loc[lambda w: w > 0].round(2).to_dict(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--budget", type=float, default=15)
    parser.add_argument("--metrics", nargs="+", default=list(METRICS), choices=list(METRICS))
    parser.add_argument("--only", nargs="+", help="names of tables")
    warnings.filterwarnings("ignore", "y_pred contains classes")
    arguments, lines = parser.parse_args(), []
    for folder in sorted(path.parent for path in arguments.tables.glob("*/info.json")):
        for name, *rows in (
            problems(folder) if folder.name in (arguments.only or [folder.name]) else ()
        ):
            if name in arguments.metrics:
                line = {"table": folder.name, "metric": name, **run(name, *rows, arguments.budget)}
                print(
                    *(f"{v:.4g}" if isinstance(v, float) else v for v in line.values()), flush=True
                )
                lines.append(line)
    summary = (
        pd.DataFrame(lines)
        .groupby("metric")
        .agg(
            tables=("ratio", "size"),
            ratio=("ratio", lambda ratios: np.exp(np.log(ratios).mean())),
            worst=("ratio", "max"),
            claimed=("claimed", lambda ratios: np.exp(np.log(ratios).mean())),
            under=("under", "mean"),
        )
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
