"""One small model of every kind that can be saved, and what it says about some test rows.

    python tests/saved_examples.py FOLDER

adds the models that FOLDER lacks. It uses the public API alone.
"""

import contextlib
import io
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

import outfold as of
from outfold.cli import main

NUMBERS = ["a", "b", "c", "day"]
RAW = [*NUMBERS, "shop", "note", "patchy"]
NOTEBOOK = """
import numpy, outfold, sklearn.linear_model
LIFT = 0.01
class Lifted(sklearn.linear_model.Ridge):
    def predict(self, X): return super().predict(X) + LIFT
class Holder(sklearn.linear_model.Ridge):
    def fit(self, X, y):
        members = [sklearn.linear_model.Ridge()]
        self.scores_ = outfold.out_of_fold(members, X, y, cv=2)
        self.inner_ = outfold.StackerRegressor(members, 2).fit(X, y)
        self.call_ = self.inner_.predict
        return self
    def predict(self, X): return self.call_(X)
    def __setstate__(self, state):
        vars(self).update(state)
        self.width_ = self.inner_.n_features_in_ if "inner_" in state else None
class Rounded(outfold.StackerRegressor):
    def predict(self, X): return numpy.round(super().predict(X), 1)
"""
CANDIDATES = """
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
models = {"ridge": Ridge(), "knn": KNeighborsRegressor(algorithm="brute")}
"""


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)).round(3), columns=["a", "b", "c"]).assign(
        day=np.arange(n_rows),
        shop=rng.choice(["north", "south", "east"], n_rows),
        note=[" ".join(rng.choice(["very", "good", "not", "bad"], 7)) for _ in range(n_rows)],
        patchy=np.where(rng.random(n_rows) < 0.2, np.nan, rng.random(n_rows).round(2)),
    )
    a, b, c = frame["a"], frame["b"], frame["c"]
    y = (
        12
        + 2 * a
        + 1.5 * np.sin(2 * b)
        + a * c
        + (frame["shop"] == "east")
        + rng.normal(size=n_rows) / 3
    )
    return frame.assign(
        y=y.round(3),
        z=(b - c).round(3),
        two=np.where(y > 13.5, "dear", "fair"),
        three=np.array(["low", "mid", "top"])[np.digitize(y, [11.5, 13])],
    )


def inputs(frame, features, target):
    """`features` names the columns, and after them the container."""
    columns, _, container = features.partition(" ")
    X = frame[{"numbers": NUMBERS, "three": NUMBERS[:3], "raw": RAW}[columns]]
    if container == "array":
        X = X.to_numpy()
    elif container == "category":
        X = X.astype({"shop": "category"})
    elif container == "sized":
        X = X.assign(size=1 + X["day"] % 3)
    elif container == "predicted":
        X = X.assign(net=frame["y"] + frame["z"] * 2)
    elif container == "ranked":
        seen = frame[["y"]].to_numpy() + 2 * np.sin(frame[["day"]].to_numpy() * [1.3, 2.9, 7.7])
        X = X * 0 + (1 + np.exp(13.5 - seen)) ** [-25, -0.02, -12]
    if target == "bands":
        return X, pd.cut(frame["y"], [0, 11, 12.5, 14, 99])
    if target == "labels":
        return X, (frame[["y", "z"]] > [12, 0]).astype(int).to_numpy()
    return X, frame[["y", "z"] if target == "both" else target]


def recipes():
    """For each name: the model, its features, its target and any arguments of `fit`."""
    knn, squares = KNeighborsRegressor(algorithm="brute"), PolynomialFeatures(2)
    lines = {"ridge": Ridge(), "knn": knn, "lasso": Lasso(5)}
    labels = {"logit": LogisticRegression(), "bayes": GaussianNB(), "margins": RidgeClassifier()}
    curved = {"squares": make_pipeline(squares, Ridge())}
    bent = {"splines": make_pipeline(SplineTransformer(), Ridge(0.01)), **curved}
    groups, third = {"groups": np.arange(200) // 5}, np.arange(200) % 3 == 0
    one_split = [(np.flatnonzero(~third), np.flatnonzero(third))]
    exec(compile(NOTEBOOK, "<notebook>", "exec"), cells := {"__name__": "__main__"})
    by_shop = make_column_transformer((TargetEncoder(), ["shop"]), ("passthrough", ["a", "b"]))
    branches = {
        "encode": of.NumericalEncoder(["a", "b", "shop", "patchy"]),
        "fill": of.NumImputer(),
        "words": of.CountVectorizerWrapper(columns_to_use=["note"], tfidf=True),
        "logit": of.OutSamplerTransformer(LogisticRegression(), cv=3),
        "margins": of.OutSamplerTransformer(RidgeClassifier(), cv=3),
        "keep": of.PassThrough(["c"]),
        "top": LogisticRegression(),
    }
    edges = "encode - fill - logit - top ; words - margins - top ; keep - top"
    auto = of.AutoStackRegressor(None, cv=2, learners=["linear"])
    folds = of.out_of_fold([Ridge()], *inputs(table(200, 0), "three", "y"), cv=3).folds
    return {
        "auto_blend": (
            of.AutoStackRegressor(None, cv=2, learners=["linear", "kernel_ridge_white"]),
            *("raw", "y"),
        ),
        "auto_log_link": (
            of.AutoStackRegressor(None, cv=one_split, learners=["neural_net_log"]),
            *("three array", "y"),
        ),
        "auto_f1": (
            of.AutoStackClassifier(None, cv=2, scoring="f1", learners=["linear", "kernel_ridge"]),
            *("raw category", "two"),
        ),
        "auto_extra_models": (
            of.AutoStackRegressor(
                None,
                cv=2,
                scoring=make_scorer(mean_absolute_error, greater_is_better=False),
                learners=["linear"],
                extra_models={"own": make_pipeline(of.NumImputer(), squares, Ridge())},
            ),
            *("three", "y", {"sample_weight": 1 + np.arange(200) % 2}),
        ),
        "auto_actuarial": (
            of.AutoStackRegressor(
                None,
                cv=2,
                scoring="tweedie:1.3",
                quantiles=[0.1, 0.9],
                exposure_column="size",
                monotone={"a": 1},
                time_column="day",
                time_gap=5,
                learners=["linear"],
            ),
            *("numbers sized", "y"),
        ),
        "auto_prediction_column": (
            clone(auto).set_params(prediction_columns=["net"]),
            *("raw predicted", "y"),
        ),
        "blend_linear": (of.BlendRegressor(trusted=["a"]), "three", "y"),
        "blend_ranks": (of.BlendClassifier("auc"), "three ranked", "two"),
        "auto_background": (clone(auto).set_params(column_kinds={"note": "text"}), "raw", "y"),
        "auto_two_targets": (clone(auto), "three", "both"),
        "auto_rmsle": (clone(auto).set_params(scoring="rmsle"), "three", "y"),
        "auto_class_weights": (
            of.AutoStackClassifier(None, cv=2, scoring="balanced_accuracy", learners=["linear"]),
            *("three", "three"),
        ),
        "auto_cut_points": (
            of.AutoStackClassifier(None, cv=2, scoring="kappa", learners=["linear"]),
            *("three", "bands"),
        ),
        "stacker_with_a_fold_of_one_class": (
            of.StackerClassifier(
                [GaussianNB()],
                [(np.arange(1), np.arange(1, 100)), (np.arange(100), np.arange(100, 200))],
                refit=False,
            ),
            *("three", "two"),
        ),
        "notebook_member_that_holds_ours": (
            of.StackerRegressor([cells["Holder"]()], 2),
            "three",
            "y",
        ),
        "stacker_blend": (of.StackerRegressor(lines, cv=folds), "three", "y"),
        "stacker_meta_model": (
            of.StackerRegressor(lines, TimeSeriesSplit(3), Ridge(), passthrough=True, refit=False),
            *("three array", "y"),
        ),
        "stacker_two_targets": (
            of.StackerRegressor(lines, GroupKFold(3)).set_output(transform="pandas"),
            *("three", "both", groups),
        ),
        "stacker_margins": (of.StackerClassifier(labels), "three", "three"),
        "stacker_margins_on_top": (
            of.StackerClassifier(labels, blender=RidgeClassifier()),
            *("three", "two"),
        ),
        "stacker_multilabel": (of.StackerClassifier([RidgeClassifier()]), "three", "labels"),
        "stacker_of_ours": (
            of.StackerRegressor({"auto": auto, "inner": of.StackerRegressor(lines, 2)}, cv=2),
            *("three", "y"),
        ),
        "stacker_from_a_notebook": (cells["Rounded"]([cells["Lifted"](), knn]), "three", "y"),
        "stacker_in_a_grid_search": (
            GridSearchCV(
                make_pipeline(StandardScaler(), of.StackerRegressor(lines, 2)),
                {"stackerregressor__cv": [2]},
                cv=2,
            ),
            *("three", "y"),
        ),
        "search_blend": (
            of.StackSearchRegressor(bent, meta_models=[Lasso(5)], keep_rivals=True),
            *("three", "y"),
        ),
        "search_meta_model": (
            of.StackSearchRegressor(
                [Lasso(0.3)],
                meta_models=curved,
                strategy="exhaustive",
                holdout=0.5,
                keep_rivals=True,
            ),
            *("three", "y"),
        ),
        "search_log_in_time": (
            of.StackSearchRegressor(lines, time_column="day", target_transform="log"),
            *("numbers", "y"),
        ),
        "search_exhaustive": (
            of.StackSearchRegressor(
                lines, meta_models=[LinearRegression()], strategy="exhaustive", holdout=0
            ),
            *("three array", "y"),
        ),
        "search_f1": (of.StackSearchClassifier(labels, scoring="f1"), "three", "two"),
        "graph_branches": (of.GraphPipeline(branches, edges), "raw category", "three"),
        "graph_in_folds": (
            of.GraphPipeline(
                [
                    ("encode", by_shop),
                    ("select", SelectKBest(f_regression, k=2)),
                    ("ridge", Ridge()),
                    ("top", LinearRegression()),
                ]
            ),
            *("raw", "y", groups),
        ),
        "graph_transformer": (
            of.GraphPipeline(
                [("fill", of.NumImputer()), ("oof", of.OutSamplerTransformer(knn))]
            ).set_output(transform="pandas"),
            *("three array", "y"),
        ),
        "out_sampler": (of.OutSamplerTransformer(GaussianNB(), cv=3), "three", "three"),
        "transformer": (of.NumericalEncoder(["shop", "a"]), "raw", "y"),
    }


def plain(value):
    if isinstance(value, pd.DataFrame):
        return json.loads(value.to_json(orient="split", double_precision=12))
    return json.loads(pd.Series([np.asarray(value).tolist()]).to_json(double_precision=12))["0"]


def report_text(model, *rows):
    with tempfile.TemporaryDirectory() as folder:
        of.write_report(model, path := Path(folder, "report.html"), *rows)
        page = path.read_text("utf-8")
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(list(map(str, arguments)))
    return output.getvalue()


def observed(model, X, y):
    """Everything that the manual lets a user ask of a fitted model."""
    seen = {}
    for name in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, name):
            seen[name] = plain(getattr(model, name)(X[:6]))
    if getattr(model, "quantiles", None):
        seen["predict_quantiles"] = plain(model.predict_quantiles(X[:6]))
    if hasattr(model, "predict_interval") and not np.isnan(model.score_) and np.ndim(y) == 1:
        seen["predict_interval"] = plain(model.predict_interval(X[:6], 0.8))
    for name in (
        *("leaderboard_", "stacks_", "history_", "score_", "score_se_", "score_basis_", "verdict_"),
        *("notes_", "selected_", "best_meta_model_", "threshold_", "pos_label_", "classes_"),
        *("column_kinds_", "left_out_", "n_features_in_", "feature_names_in_"),
    ):
        if hasattr(model, name):
            seen[name] = plain(getattr(model, name))
    for name in ("oof_", "covered_"):
        if getattr(model, name, None) is not None:
            seen[name] = plain(getattr(model, name)[::40])
    for name in ("best_stack_", "blender_", "model_"):
        if hasattr(model, name):
            seen[name] = type(getattr(model, name)).__name__
    if hasattr(model, "models_"):
        seen["models_"] = {name: type(each).__name__ for name, each in model.models_.items()}
    if hasattr(model, "predict"):
        scores = of.evaluate(model, X, y)
        seen["evaluate"] = plain(scores)
        if hasattr(model, "to_dot"):
            seen["to_dot"] = model.to_dot()
            seen["reports"] = [report_text(model), report_text(model, X, y)]
    return seen


def observed_by_commands(path, rows):
    facts = json.loads(printed("inspect", path, "--trust", "--json"))
    return {
        "inspect": {k: v for k, v in facts.items() if k not in ("file", "format", "pickled")},
        "evaluate": json.loads(printed("evaluate", path, rows, "--trust", "--json")),
        "predict": plain(pd.read_csv(io.StringIO(printed("predict", path, rows, "--trust")))[:6]),
    }


def write_missing(folder):
    folder.mkdir(parents=True, exist_ok=True)
    if not (rows := folder / "rows.csv").exists():
        table(40, 1).to_csv(rows, index=False)
    train, test = table(200, 0), pd.read_csv(rows)

    def record(path, features, target, **more):
        seen = observed(of.load(path, trust=True), *inputs(test, features, target))
        content = {"features": features, "target": target, "python": seen, **more}
        path.with_suffix(".json").write_text(json.dumps(content) + "\n")

    for name, (model, features, target, *arguments) in recipes().items():
        if not (path := folder / f"{name}.outfold").exists():
            of.save(model.fit(*inputs(train, features, target), **dict(*arguments)), path)
            record(path, features, target)
    for name, monotone in (("compact_trees", {"a": 1}), ("compact_classes", None)):
        if not (path := folder / f"{name}.outfold").exists():
            kind = of.AutoStackRegressor if monotone else of.AutoStackClassifier
            rows_of = inputs(train, "numbers", target := "y" if monotone else "three")
            full = kind(None, cv=2, learners=["linear"], monotone=monotone).fit(*rows_of)
            of.save(of.compact(full, *rows_of, time_budget=0.3), path)
            record(path, "numbers", target)
    with tempfile.TemporaryDirectory() as scratch:
        data, models = Path(scratch, "train.csv"), Path(scratch, "models.py")
        models.write_text(CANDIDATES)
        for name, target, flags in (
            ("command_auto", "two", ["--time", 0.05, "--weight", "y", "--metric", "auc"]),
            ("command_search", "y", ["--models", models, "--drop", "c"]),
        ):
            if not (path := folder / f"{name}.outfold").exists():
                train[list(dict.fromkeys([*RAW, "y", target]))].to_csv(data, index=False)
                printed("fit", data, "--target", target, "--out", path, *flags)
                record(path, "raw", target, commands=observed_by_commands(path, rows))


if __name__ == "__main__":
    write_missing(Path(sys.argv[1]))
