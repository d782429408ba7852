"""Explanations, compact models and ONNX, on models that had 60 s.

    python benchmarks/shipping.py TABLES [--models FOLDER] [--only NAME ...] [--parts PART ...]

`--models` keeps each table's full stack for the next run. The parts are:

explain  On tables of up to 10 columns: the correlation with exact Shapley values, and the time
         for a row beside that of SHAP's KernelExplainer with just enough samples to do as well,
         or to reach 0.95. It needs `pip install shap`.
compact  The part of the stack's gain over one early-stopped LightGBM that is kept, the time for
         the test rows beside the stack's, the file, and ONNX Runtime's agreement and time.
"""

import argparse
import tempfile
from functools import partial
from itertools import product
from math import comb
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
from inputs import public_table
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from timing import best_times, seconds

from outfold import AutoStackClassifier, AutoStackRegressor, compact, explain, load, save, to_onnx

EXACT_ROWS, TIMED_ROWS = 8, 300


def output(model: Any, X: pd.DataFrame) -> np.ndarray:
    return getattr(model, "predict_proba", model.predict)(X)


def error(task: str, y: pd.Series, predicted: np.ndarray) -> float:
    if task == "binary":
        return 1 - roc_auc_score(y, predicted[:, 1])
    return (root_mean_squared_error if task == "regression" else log_loss)(y, predicted)


def full_stack(folder: Path, models: Path) -> Any:
    if not (path := models / f"{folder.name}.outfold").exists():
        task, train, y, *_ = public_table(folder)
        scoring = "roc_auc" if task == "binary" else None
        kind = AutoStackRegressor if task == "regression" else AutoStackClassifier
        save(kind(60, scoring=scoring).fit(train, y), path)
    return load(path)


def explained(folder: Path, model: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    import shap

    task, train, _, test, _ = public_table(folder)
    if (width := train.shape[1]) > 10:
        return {}
    background = train.sample(arguments.background, random_state=0)
    both = pd.concat([background, test[:EXACT_ROWS]], ignore_index=True)
    settings = {} if task == "regression" else {"label": model.classes_[-1]}

    def predict(sources: np.ndarray) -> np.ndarray:
        """Each cell is given as the row that it comes from, since SHAP takes only numbers."""
        pairs = zip(both.items(), sources.astype(int).T, strict=True)
        rows = pd.DataFrame({name: cells.array.take(at) for (name, cells), at in pairs})
        return output(model, rows).reshape(len(rows), -1)[:, -1]

    theirs, rows = np.split(np.arange(len(both))[:, None].repeat(width, 1), [len(background)])
    sets = np.array(list(product([False, True], repeat=width)))
    shares = np.array([1 / (width * comb(width - 1, min(n, width - 1))) for n in sets.sum(axis=1)])
    exact = []
    for row in rows:
        worth = predict(np.where(sets[:, None], row, theirs).reshape(-1, width))
        worth = worth.reshape(len(sets), -1).mean(axis=1)
        exact += [shares[~has] @ (worth[has] - worth[~has]) for has in sets.T]
    found: list[pd.DataFrame] = []
    timed = test[:TIMED_ROWS]
    ours = seconds(lambda: found.append(explain(model, timed, background=background, **settings)))
    agreement = np.corrcoef(exact, found[0].iloc[:EXACT_ROWS, :-1].to_numpy().ravel())[0, 1]
    sums = found[0].sum(axis=1) - output(model, timed).reshape(len(timed), -1)[:, -1]
    explainer = shap.KernelExplainer(predict, theirs)
    for count in (width * 2**power for power in range(1, 8)):
        call = partial(explainer.shap_values, rows, nsamples=count, l1_reg=False, silent=True)
        kernel = seconds(lambda call=call: found.append(call()))
        if np.corrcoef(exact, found[-1].ravel())[0, 1] >= min(agreement, 0.95):
            break
    return {
        "agreement": agreement,
        "worst sum": sums.abs().max(),
        "times as fast": (kernel / len(rows)) / (ours / len(timed)),
    }


def one_lightgbm(task: str, train: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> np.ndarray:
    both = pd.concat([train, test])
    for name, cells in both.items():
        if cells.dtype.kind not in "biuf":
            both[name] = cells.astype("int64" if cells.dtype.kind == "M" else "category")
    both = both.set_axis(range(both.shape[1]), axis=1)
    classes = None if task == "regression" else np.unique(y, return_inverse=True)[1]
    y = y if classes is None else classes
    split = train_test_split(both[: len(y)], y, test_size=0.15, random_state=0, stratify=classes)
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    model = kind(n_estimators=5000, learning_rate=0.05, verbose=-1)
    stop = lightgbm.early_stopping(50, verbose=False)
    model.fit(split[0], split[2], eval_X=split[1], eval_y=split[3], callbacks=[stop])
    return output(model, both[len(y) :])


def onnx_inputs(session: Any, X: pd.DataFrame) -> dict[str, np.ndarray]:
    inputs = {}
    for each in session.get_inputs():
        cells = X[each.name]
        if each.type == "tensor(string)":
            inputs[each.name] = np.array(["" if pd.isna(c) else str(c) for c in cells], object)
        elif cells.dtype.kind in "biuf":
            inputs[each.name] = cells.to_numpy(float, na_value=np.nan)
        else:
            since = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")
            inputs[each.name] = since.dt.total_seconds().to_numpy()
    return inputs


def compacted(folder: Path, model: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    task, train, y, test, y_test = public_table(folder)
    small = compact(model, train, y, time_budget=arguments.budget)
    ours, full = (error(task, y_test, output(each, test)) for each in (small, model))
    alone = error(task, y_test, one_lightgbm(task, train, y, test))
    own_time, full_time = best_times(*(partial(output, m, test) for m in (small, model)), rounds=1)
    claimed = [(task == "binary") - each.score_ for each in (small, model)]
    line = {
        "kind": small.leaderboard_.index[-1],
        "stack/LightGBM": full / alone,
        "compact/LightGBM": ours / alone,
        "compact/stack": ours / full,
        "claimed": claimed[0] / claimed[1],
        "batch speed-up": full_time / own_time,
    }
    with tempfile.TemporaryDirectory() as scratch:
        save(small, path := Path(scratch, "model"))
        line["MB"] = path.stat().st_size / 1e6
        if "text" in small.column_kinds_.values():
            return line
        to_onnx(small, path)
        session = onnxruntime.InferenceSession(path)
    apart = session.run(None, onnx_inputs(session, test))[-1] / output(small, test) - 1
    row = partial(session.run, None, onnx_inputs(session, test[:1]))
    own_time, full_time = best_times(row, partial(output, model, test[:1]))
    return line | {"ONNX gap": np.nanmax(np.abs(apart)), "row speed-up": full_time / own_time}


def main() -> None:
    parts = {"explain": explained, "compact": compacted}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--only", nargs="+", help="names of tables")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--budget", type=float, default=60, help="seconds for compact")
    parser.add_argument("--background", type=int, default=100, help="rows, for explain")
    arguments = parser.parse_args()
    names = arguments.only or sorted(each.name for each in arguments.tables.iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        (models := arguments.models or Path(scratch)).mkdir(exist_ok=True)
        for part in arguments.parts:
            folders = {name: arguments.tables / name for name in names}
            lines = {
                n: parts[part](f, full_stack(f, models), arguments) for n, f in folders.items()
            }
            frame = pd.DataFrame.from_dict(lines, orient="index")
            figures = frame.select_dtypes("number")
            frame.loc["geometric mean"] = np.exp(np.log(figures + 1e-300).mean())
            frame.loc["median"] = figures.median()
            print(frame.to_string(float_format="{:.4g}".format, na_rep=""), flush=True)
            if part == "compact":
                gains = np.log(figures[["compact/LightGBM", "stack/LightGBM"]]).sum()
                print(f"The gain that is kept: {gains.iloc[0] / gains.iloc[1]:.0%}")


if __name__ == "__main__":
    main()
