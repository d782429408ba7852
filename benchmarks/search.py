"""The default search beside plain forward selection in scikit-learn, on the same candidates.

    python benchmarks/search.py TABLES --candidates 5 --rows 3000

TABLES is laid out as for tabarena.py. Both sides get the same numeric matrix and all cores, and
both sides' workers are started beforehand. The error is the test RMSE or log loss.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from inputs import public_table
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from outfold import StackSearchClassifier, StackSearchRegressor

TABLES = ["abalone", "california_housing", "seoul_bike", "adult", "online_shoppers", "credit_g"]


def candidates(classify: bool, count: int) -> dict[str, Any]:
    kind = "Classifier" if classify else "Regressor"

    def make(module: Any, family: str, **settings: Any) -> Any:
        return getattr(module, family + kind)(**settings)

    def linear(penalty: float) -> Any:
        if classify:
            return linear_model.LogisticRegression(alpha=penalty, max_iter=300)
        return linear_model.Ridge(penalty)

    lgbm, xgb = (LGBMClassifier, XGBClassifier) if classify else (LGBMRegressor, XGBRegressor)
    seeded, quiet = {"random_state": 0}, {"verbose": -1, "n_jobs": 1}
    forest = {"n_estimators": 40, "min_samples_leaf": 3, "max_features": 0.3, **seeded}
    models = {
        "linear": linear(1),
        "knn": make(neighbors, "KNeighbors", n_neighbors=25),
        "forest": make(ensemble, "RandomForest", **forest),
        "lgbm": lgbm(learning_rate=0.05, num_leaves=15, **quiet),
        "xgb": xgb(max_depth=4, learning_rate=0.1, n_jobs=1),
        "linear_firm": linear(100),
        "linear_loose": linear(0.1),
        "knn_near": make(neighbors, "KNeighbors", n_neighbors=8, weights="distance"),
        "knn_far": make(neighbors, "KNeighbors", n_neighbors=60),
        "tree": make(tree, "DecisionTree", min_samples_leaf=30, **seeded),
        "tree_shallow": make(tree, "DecisionTree", max_depth=3, **seeded),
        "extra_trees": make(ensemble, "ExtraTrees", **forest),
        "lgbm_stumps": lgbm(num_leaves=3, learning_rate=0.15, **quiet),
        "lgbm_random": lgbm(num_leaves=12, extra_trees=True, **quiet),
        "xgb_shallow": xgb(n_estimators=50, max_depth=2, n_jobs=1),
    }
    return dict(list(models.items())[:count])


def columns_of(model: Any, output: np.ndarray) -> np.ndarray:
    return output[:, int(output.shape[1] == 2) :] if is_classifier(model) else output[:, None]


def plain_search(models: dict[str, Any], X: Any, y: Any, scoring: str) -> tuple[Any, list, Any]:
    """Return the fitted meta model, its fitted members, and the name of their method."""
    classify = scoring == "neg_log_loss"
    splitter, method = (StratifiedKFold, "predict_proba") if classify else (KFold, "predict")
    ten, five = (splitter(n, shuffle=True, random_state=0) for n in (10, 5))
    oof = {
        name: columns_of(model, cross_val_predict(model, X, y, cv=ten, method=method, n_jobs=-1))
        for name, model in models.items()
    }

    def score(meta: Any, names: list[str]) -> float:
        table = np.hstack([X, *(oof[name] for name in names)])
        return cross_val_score(meta, table, y, cv=five, scoring=scoring, n_jobs=-1).mean()

    ranking = []
    for meta in models.values():
        names, best = [], score(meta, [])
        while tried := {name: score(meta, [*names, name]) for name in oof if name not in names}:
            if max(tried.values()) <= best:
                break
            names.append(max(tried, key=tried.get))
            best = tried[names[-1]]
        ranking.append((best, meta, names))
    _, meta, names = max(ranking, key=lambda entry: entry[0])
    meta = clone(meta).fit(np.hstack([X, *(oof[name] for name in names)]), y)
    return meta, [clone(models[name]).fit(X, y) for name in names], method


def load(folder: Path, n_rows: int) -> tuple[Any, Any, Any, Any, bool]:
    task, train, y, test, y_test = public_table(folder)
    train = train.sample(min(n_rows, len(train)), random_state=0)
    y, y_test = y[train.index].to_numpy(), y_test.to_numpy()
    if classify := task != "regression":
        classes = np.unique(y)
        y, y_test = classes.searchsorted(y), classes.searchsorted(y_test)
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=10, sparse_output=False)
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (levels, make_column_selector(dtype_include=["str", "bool"])),
    )
    return encoder.fit_transform(train), y, encoder.transform(test), y_test, classify


def compare(folder: Path, count: int, n_rows: int) -> dict[str, Any]:
    X, y, X_test, y_test, classify = load(folder, n_rows)
    models = candidates(classify, count)
    scoring = "neg_log_loss" if classify else "neg_root_mean_squared_error"
    scorer = get_scorer(scoring)
    started = time.perf_counter()
    search = (StackSearchClassifier if classify else StackSearchRegressor)(models).fit(X, y)
    between = time.perf_counter()
    meta, members, method = plain_search(models, X, y, scoring)
    ended = time.perf_counter()
    stacked = np.hstack([X_test, *(columns_of(m, getattr(m, method)(X_test)) for m in members)])
    best = search.leaderboard_["selection_score"].drop(["stack", "average"]).idxmin()
    error = scorer(search, X_test, y_test)
    return {
        "table": folder.name,
        "ours_s": between - started,
        "plain_s": ended - between,
        "speed-up": (ended - between) / (between - started),
        "error / plain": error / scorer(meta, stacked, y_test),
        "error / best member": error / scorer(clone(models[best]).fit(X, y), X_test, y_test),
        "chose": search.best_meta_model_,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--candidates", type=int, default=5)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--only", nargs="+", default=TABLES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    X, y, *_ = load(arguments.tables / TABLES[0], 300)
    StackSearchRegressor(candidates(False, 5), time_budget=60).fit(X, y)
    cross_val_score(candidates(False, 5)["xgb"], X, y, n_jobs=-1)
    rows = [
        compare(arguments.tables / n, arguments.candidates, arguments.rows) for n in arguments.only
    ]
    results = pd.DataFrame(rows).set_index("table")
    results.loc["geometric mean"] = np.exp(np.log(results.drop(columns="chose")).mean())
    print(results.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
