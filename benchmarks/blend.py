"""Blends of many models' OOF predictions, beside the usual ways to find weights.

    python benchmarks/blend.py TABLES [--only NAME ...] [--libraries FOLDER]
    python benchmarks/blend.py --speed [--auc-steps 100]

The first trains a library of 30 to 200 varied scikit-learn and LightGBM models on each table, in
five folds. A model's test prediction is the mean of its folds'. `--libraries` keeps them for the
next run. The error is RMSE, 1 - ROC AUC or log loss. The second blends 200 made-up models on
1,000,000 rows. Every step of hill climbing costs the same, so `--auc-steps` may time fewer.
"""

import argparse
import pickle
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from inputs import public_table
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn import ensemble, linear_model, neighbors, neural_network, tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from threadpoolctl import threadpool_limits
from timing import seconds, show

from outfold import BlendClassifier, BlendRegressor

# The number of models for each table. Any other table gets 40.
LIBRARIES = {
    "credit_g": 200,
    "abalone": 100,
    "communities_crime": 50,
    "spambase": 50,
    "seoul_bike": 60,
    "online_shoppers": 40,
    "segment": 30,
    "students_dropout": 30,
}
MAX_ROWS = 6000


def random_model(rng: np.random.Generator, kind: int, classes: bool) -> Any:
    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def of(module: Any, stem: str, **settings: Any) -> Any:
        return getattr(module, stem + ("Classifier" if classes else "Regressor"))(**settings)

    def linear(penalty: float) -> Any:
        logistic = linear_model.LogisticRegression(C=1 / penalty, max_iter=60)
        return logistic if classes else linear_model.Ridge(penalty)

    seed = {"random_state": int(rng.integers(10**6))}
    forest = seed | {"n_estimators": 25, "min_samples_leaf": int(between(1, 12))}
    boosted = seed | {"num_leaves": int(between(4, 48)), "learning_rate": between(0.04, 0.2)}
    boosted |= {"colsample_bytree": between(0.2, 1), "max_bin": 63, "n_jobs": 1, "verbose": -1}
    net = {"hidden_layer_sizes": [int(between(16, 64))], "max_iter": 25, "alpha": between(1e-4, 1)}
    return [
        lambda: of(lightgbm, "LGBM", **boosted),
        lambda: of(ensemble, "ExtraTrees", max_features=between(0.1, 0.5), **forest),
        lambda: linear(between(0.01, 300)),
        lambda: of(neighbors, "KNeighbors", n_neighbors=int(between(3, 60)), algorithm="brute"),
        lambda: of(neural_network, "MLP", learning_rate_init=between(0.003, 0.02), **net, **seed),
        lambda: of(lightgbm, "LGBM", extra_trees=True, **boosted),
        lambda: make_pipeline(
            Nystroem(gamma=between(0.003, 0.1), n_components=150, **seed), linear(between(0.01, 1))
        ),
        lambda: of(ensemble, "RandomForest", max_features="sqrt", max_samples=0.5, **forest),
        lambda: of(tree, "DecisionTree", min_samples_leaf=int(between(8, 80)), **seed),
    ][kind % 9]()


def library(folder: Path, kept: Path) -> tuple[str, np.ndarray, np.ndarray, Any, Any]:
    """The task, the OOF and test predictions as models x rows x columns, and both targets."""
    if (path := kept / f"{folder.name}.pickle").exists():
        return pickle.loads(path.read_bytes())
    task, train, y, test, y_test = public_table(folder)
    train, y, classes = train[:MAX_ROWS], y[:MAX_ROWS].to_numpy(), task != "regression"
    if classes:
        y_test = np.searchsorted(np.unique(y), y_test)
        y = np.unique(y, return_inverse=True)[1]
    centre, spread = (0, 1) if classes else (y.mean(), y.std())
    views = []
    for scaler in (StandardScaler(), QuantileTransformer(n_quantiles=100, random_state=0)):
        levels = OneHotEncoder(max_categories=15, handle_unknown="ignore", sparse_output=False)
        numbers = make_pipeline(SimpleImputer(), scaler, StandardScaler())
        encoder = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            (levels, make_column_selector(dtype_exclude=["number", "datetime"])),
        )
        views.append((encoder.fit_transform(train), encoder.transform(test)))
    rng, width = np.random.default_rng(0), y.max() + 1 if task == "multiclass" else 1
    count = LIBRARIES.get(folder.name, 40)
    oof, tested = np.zeros((count, len(y), width)), np.zeros((count, len(test), width))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for number in range(count):
            model, (X, X_test) = random_model(rng, number, classes), views[rng.integers(2)]
            predict = model.predict_proba if classes else model.predict
            for inside, outside in KFold(5, shuffle=True, random_state=0).split(X):
                model.fit(X[inside], y[inside] if classes else (y[inside] - centre) / spread)
                oof[number, outside] = predict(X[outside]).reshape(len(outside), -1)[:, -width:]
                tested[number] += predict(X_test).reshape(len(test), -1)[:, -width:] / 5
    made = task, centre + spread * oof, centre + spread * tested, y, np.asarray(y_test)
    path.write_bytes(pickle.dumps(made))
    return made


def error_of(task: str, y: np.ndarray) -> Callable[[np.ndarray], float]:
    """In plain NumPy, as people write it for speed."""
    if task == "regression":
        return lambda block: float(np.sqrt(np.mean((block[:, 0] - y) ** 2)))
    if task == "multiclass":
        return lambda block: float(-np.log(block[np.arange(len(y)), y].clip(1e-15)).mean())
    yes, no = np.flatnonzero(y), np.flatnonzero(y == 0)

    def one_less_auc(block: np.ndarray) -> float:
        high, low = np.sort(block[:, 0][yes]), np.sort(block[:, 0][no])
        under = sum(np.searchsorted(low, high, side).sum() for side in ("left", "right"))
        return float(1 - under / (2 * len(high) * len(low)))

    return one_less_auc


def hill_climbing(oof: Any, error: Callable[[np.ndarray], float], steps: int = 100) -> np.ndarray:
    """Caruana's ensemble selection, with replacement. The best step's weights are kept."""
    total, chosen, errors = np.zeros(oof[0].shape), [], []
    for step in range(1, steps + 1):
        tried = [error((total + block) / step) for block in oof]
        chosen.append(int(np.argmin(tried)))
        errors.append(min(tried))
        total += oof[chosen[-1]]
    chosen = chosen[: np.argmin(errors) + 1]
    return np.bincount(chosen, minlength=len(oof)) / len(chosen)


def scipy_weights(task: str, oof: np.ndarray, y: np.ndarray) -> np.ndarray:
    """SLSQP, for non-negative weights that sum to 1. AUC has no slope, so log loss stands in."""
    values = oof[:, np.arange(len(y)), y] if task == "multiclass" else oof[:, :, 0]
    values = np.where(y == 1, values, 1 - values) if task == "binary" else values

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        if task == "regression":
            errors = (weights @ values - y) / y.std()
            return np.mean(errors**2), 2 * values @ errors / (len(y) * y.std())
        likely = (weights @ values).clip(1e-15)
        return -np.log(likely).mean(), -values @ (1 / likely) / len(y)

    ones = np.ones(len(oof))
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": lambda _: ones}
    bounds, start = [(0, 1)] * len(oof), ones / len(oof)
    return minimize(loss, start, jac=True, bounds=bounds, constraints=total, tol=1e-9).x


def linear_stacker(task: str, oof: np.ndarray, test: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Ridge or logistic regression, with a cross-validated penalty."""
    if task == "regression":
        model = linear_model.RidgeCV(np.geomspace(1e-2, 1e4, 25) * y.var())
        return model.fit(np.hstack(oof), y).predict(np.hstack(test))[:, None]
    link = logit if task == "binary" else np.log
    X, X_test = (link(np.hstack(each).clip(1e-4, 1 - 1e-4)) for each in (oof, test))
    model = linear_model.LogisticRegressionCV(Cs=np.geomspace(1e-4, 1, 9), scoring="neg_log_loss")
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y).predict_proba(X_test)[:, -oof.shape[2] :]


def blend_of(task: str) -> Any:
    if task == "regression":
        return BlendRegressor()
    return BlendClassifier("roc_auc" if task == "binary" else None)


def compared(folder: Path, kept: Path) -> dict[str, Any]:
    task, oof, test, y, y_test = library(folder, kept)
    error, tested = error_of(task, y), error_of(task, y_test)
    with threadpool_limits(1):
        model = blend_of(task).fit(dict(enumerate(oof)), y)
        ours = tested(output_of(model, test))
        peers = {
            "best model": test[np.argmin(list(map(error, oof)))],
            "hill climbing": np.tensordot(hill_climbing(oof, error), test, 1),
            "scipy weights": np.tensordot(scipy_weights(task, oof, y), test, 1),
            "linear stacker": linear_stacker(task, oof, test, y),
        }
    return {
        "models": len(oof),
        "kind": model.leaderboard_.loc["stack", "status"][:28],
        "error": ours,
        **{f"/{name}": ours / tested(block) for name, block in peers.items()},
        "claimed/test": ((task == "binary") - model.score_) / ours,
        "models' OOF/test": np.median(
            [error(a) / tested(b) for a, b in zip(oof, test, strict=True)]
        ),
        "claimed/held out": claimed_over_held_out(task, oof, y),
    }


def claimed_over_held_out(task: str, oof: np.ndarray, y: np.ndarray) -> float:
    """Each fifth of the OOF rows tests a blend of the others.

    Test rows may be easier or harder by chance, and a mean of five models predicts better than one.
    Neither reaches this ratio, so it shows what the choice of a blend flatters.
    """
    claimed, found = [], []
    for inside, outside in KFold(5, shuffle=True, random_state=1).split(y):
        with threadpool_limits(1):
            model = blend_of(task).fit(dict(enumerate(oof[:, inside])), y[inside])
        claimed.append((task == "binary") - model.score_)
        found.append(error_of(task, y[outside])(output_of(model, oof[:, outside])))
    return float(np.mean(claimed) / np.mean(found))


def output_of(model: Any, blocks: np.ndarray) -> np.ndarray:
    output = getattr(model, "predict_proba", model.predict)(dict(enumerate(blocks)))
    return output.reshape(blocks.shape[1], -1)[:, -blocks.shape[2] :]


def accuracy(tables: Path, names: list[str], kept: Path) -> None:
    kept.mkdir(exist_ok=True)
    with ProcessPoolExecutor() as pool:
        lines = pool.map(partial(compared, kept=kept), [tables / name for name in names])
        frame = pd.DataFrame(lines, index=names)
    frame.loc["geometric mean"] = np.exp(np.log(frame.iloc[:, 3:]).mean())
    print(frame.round(4).to_string(na_rep=""))


def speed(auc_steps: int, n_rows: int = 1_000_000, n_models: int = 200) -> None:
    rng = np.random.default_rng(0)
    parts, values = rng.standard_normal((12, n_rows)), np.empty((n_models, n_rows))
    signal = parts[:6].sum(axis=0) / 2
    for row in values:  # Each model misses some of the signal, and shares some of its noise.
        row[:] = np.r_[rng.uniform(0.3, 0.55, 6), rng.uniform(0, 0.2, 6)] @ parts
        row += rng.uniform(0.1, 0.4) * rng.standard_normal(n_rows)
    targets = {"regression": signal + rng.standard_normal(n_rows)}
    targets["binary"] = (rng.random(n_rows) < expit(signal)).astype(int)
    for task, y in targets.items():
        if task == "binary":
            expit(values, out=values)
        steps = auc_steps if task == "binary" else 100
        frame, model = pd.DataFrame(values.T, copy=False), blend_of(task)
        ours = seconds(partial(model.fit, frame, y))
        theirs = seconds(partial(hill_climbing, values[:, :, None], error_of(task, y), steps))
        show(f"{task}, beside 100 steps ({steps} timed)", ours, theirs * 100 / steps)
        tracemalloc.start()
        model.fit(frame, y)
        peak = 1 + tracemalloc.get_traced_memory()[1] / values.nbytes
        tracemalloc.stop()
        kind = model.leaderboard_.loc["stack", "status"]
        print(f"  {kind}; peak memory with the input, over the input's: {peak:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", default=list(LIBRARIES), help="names of tables")
    parser.add_argument("--libraries", type=Path)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--auc-steps", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.tables:
        with tempfile.TemporaryDirectory() as scratch:
            accuracy(arguments.tables, arguments.only, arguments.libraries or Path(scratch))
    if arguments.speed:
        speed(arguments.auc_steps)


if __name__ == "__main__":
    main()
