"""AutoStack's test errors, and its Elo among the systems that TabArena has published.

    python benchmarks/tabarena.py TABLES --budget 60 --out runs.jsonl
    python benchmarks/tabarena.py --out runs.jsonl --published published.csv --plot elo.png

Each folder in TABLES holds train.parquet, test.parquet and info.json (`task` and `target`). The
error is RMSE, 1 - ROC AUC or log loss. Runs are added to `--out`, and all of those are summed up:
one line for each system and budget, with ratios to the first. To set another release beside this
one, run it again with that release's `src` on PYTHONPATH and a name for `--system`.

`--published` has a line for each `table` and `method`, with its `error` and `seconds`. TABLES
may also be a folder that holds it as published.csv, beside a folder named tables.
`--validation` scores on a third of the training rows and reads no test row, for development.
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
from matplotlib.figure import Figure
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from outfold import AutoStackClassifier, AutoStackRegressor, save

ANCHOR = "RF (default)"
NAMED = (
    "AutoGluon 1.5 (extreme, 4h)",
    "AutoGluon 1.4 (best, 4h)",
    "TABICLV2 (default)",
    "GBM (tuned + ensemble)",
    "CAT (default)",
    ANCHOR,
)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def run_table(folder: Path, budget: float, on_validation: bool, **settings: Any) -> dict[str, Any]:
    task, train, y_train, test, y_test = public_table(folder)
    if on_validation:
        classes = None if task == "regression" else y_train
        train, test, y_train, y_test = train_test_split(
            train, y_train, test_size=1 / 3, random_state=1, stratify=classes
        )
    if task == "regression":
        model = AutoStackRegressor(budget, **settings)
    else:
        scoring = "roc_auc" if task == "binary" else None
        model = AutoStackClassifier(budget, scoring=scoring, **settings)
    _, fit_seconds = timed(lambda: model.fit(train, y_train))
    predicted, seconds = timed(lambda: getattr(model, "predict_proba", model.predict)(test))
    if task == "binary":
        error, claimed = 1 - roc_auc_score(y_test, predicted[:, 1]), 1 - model.score_
    elif task == "regression":
        error, claimed = root_mean_squared_error(y_test, predicted), -model.score_
    else:
        error, claimed = log_loss(y_test, predicted, labels=model.classes_), -model.score_
    with tempfile.TemporaryDirectory() as scratch:
        save(model, path := Path(scratch, "model"))
        megabytes = path.stat().st_size / 1e6
    weights = model.leaderboard_["weight"].drop("stack")
    return {
        "table": folder.name,
        "budget": budget,
        "error": error,
        "claimed": claimed,
        "fit_s": fit_seconds,
        "predict_s": seconds,
        "file_mb": megabytes,
        "top": model.leaderboard_.loc["stack", "status"],
        "tried": len(weights) - 1,
        "weights": weights[weights > 0].round(2).to_dict(),
    }


def elo(errors: pd.DataFrame) -> pd.Series:
    """A Bradley-Terry fit to who beats whom on each table, with the default forest at 1000."""
    values = errors.to_numpy()
    ahead = (values[:, :, None] < values[:, None, :]).sum(axis=0)
    level = (values[:, :, None] == values[:, None, :]).sum(axis=0)
    wins = ahead + level / 2 + 0.01  # A system that never wins would have no rating.
    games, strengths = wins + wins.T, np.ones(len(wins))
    for _ in range(2000):
        strengths = wins.sum(axis=1) / (games / (strengths[:, None] + strengths)).sum(axis=1)
    ratings = pd.Series(400 * np.log10(strengths), errors.columns)
    return ratings - ratings[ANCHOR] + 1000


def summary(runs: pd.DataFrame, published: pd.DataFrame | None) -> pd.DataFrame:
    lines, first = {}, None
    for key, group in runs.groupby(["system", "budget"], sort=False):
        own = group.groupby("table").last()
        first = own if first is None else first
        ratios = (own["error"] / first["error"]).dropna()
        lines[key] = {
            "tables": len(own),
            "median ratio": ratios.median(),
            "geometric mean": np.exp(np.log(ratios).mean()),
            "worst": ratios.max(),
            "claimed/test": np.exp(np.log(own["claimed"] / own["error"]).mean()),
            "its median": (own["claimed"] / own["error"]).median(),
            "longest fit": own["fit_s"].max(),
            "predict ratio": np.exp(np.log(own["predict_s"] / first["predict_s"]).mean()),
            "median MB": own["file_mb"].median(),
        }
        if published is not None:
            theirs = published.pivot(index="table", columns="method", values="error")
            ratings = elo(theirs.loc[own.index].assign(ours=own["error"]))
            lines[key] |= {"Elo": ratings["ours"], "place": (ratings >= ratings["ours"]).sum()}
            lines[key] |= {"AutoGluon extreme": ratings[NAMED[0]], "best": ratings[NAMED[1]]}
    return pd.DataFrame.from_dict(lines, orient="index")


def plot(ours: pd.DataFrame, published: pd.DataFrame, path: Path) -> None:
    ratings = elo(published.pivot(index="table", columns="method", values="error"))
    seconds = published.groupby("method")["seconds"].median()
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    axes.scatter(seconds, ratings[seconds.index], s=14, color="0.7", label="published systems")
    axes.scatter(seconds[list(NAMED)], ratings[list(NAMED)], s=18, color="0.2")
    for name in NAMED:
        place = seconds[name], ratings[name]
        axes.annotate(name, place, (0, 5), textcoords="offset points", ha="center", fontsize=8)
    for system, own in ours["Elo"].groupby(level=0, sort=False):
        axes.plot(own.droplevel(0).sort_index(), "o-", label=system)
    axes.set(xscale="log", xlabel="seconds to fit (median table)", ylabel="Elo", ylim=(900, None))
    axes.margins(x=0.12)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, default=Path("tabarena.jsonl"))
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--system", default="Outfold")
    parser.add_argument("--only", nargs="+", help="names of tables")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument(
        "--set", type=json.loads, default={}, help="AutoStack's parameters, as JSON"
    )
    parser.add_argument("--published", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()

    tables = arguments.tables
    if tables and (tables / "published.csv").exists():
        arguments.published = arguments.published or tables / "published.csv"
        tables = tables / "tables"
    for folder in sorted(tables.iterdir()) if tables else ():
        if folder.name in (arguments.only or [folder.name]):
            run = run_table(folder, arguments.budget, arguments.validation, **arguments.set)
            print(f"{folder.name:<40} {run['error']:.5g} in {run['fit_s']:.1f} s", flush=True)
            with arguments.out.open("a") as file:
                print(json.dumps(run | {"system": arguments.system}), file=file)
    runs, published = pd.read_json(arguments.out, lines=True), None
    runs = runs.reindex(columns=runs.columns.union(["claimed", "file_mb"]))  # A peer has neither.
    if arguments.published and not arguments.validation:
        published = pd.read_csv(arguments.published).query("table in @runs.table")
    print((lines := summary(runs, published)).round(3).to_string())
    if arguments.plot:
        plot(lines, published, arguments.plot)


if __name__ == "__main__":
    main()
