"""The six shapes, each against scikit-learn's parts put together by hand."""

import numpy as np
import pandas as pd
import pytest
from helpers import Spy, class_table, mixed_frame, regression_table
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import LinearSVC

from outfold import (
    CountVectorizerWrapper,
    GraphPipeline,
    NumericalEncoder,
    NumImputer,
    OutSamplerTransformer,
    PassThrough,
    StackerClassifier,
    StackerRegressor,
)

CV = KFold(3, shuffle=True, random_state=1)
TREES = {"n_estimators": 5, "random_state": 0}
TIGHT = {"tol": 1e-9, "max_iter": 1000}
BOOSTED = TREES | {"verbose": -1, "n_jobs": 1}
MODELS = {
    "classes": {
        "rf": RandomForestClassifier(**TREES),
        "lgbm": LGBMClassifier(**BOOSTED),
        "linear": LogisticRegression(**TIGHT),
    },
    "numbers": {
        "rf": RandomForestRegressor(**TREES),
        "lgbm": LGBMRegressor(**BOOSTED),
        "linear": Ridge(tol=1e-12),
    },
}


@pytest.fixture(params=MODELS)
def problem(request):
    """A frame of six columns, a target, three members and a blender."""
    rng, n_rows = np.random.default_rng(0), 150
    words = np.array(["good", "bad", "soft", "small", "warm"])
    X = pd.DataFrame(
        {
            **{f"cat{n}": rng.choice(["a", "b", "c"], n_rows) for n in (1, 2)},
            **{f"num{n}": rng.normal(size=n_rows) for n in (1, 2)},
            **{f"text{n}": [" ".join(rng.choice(words, 3)) for _ in range(n_rows)] for n in (1, 2)},
        }
    )
    y = X.num1 + (X.cat1 == "a") + X.text1.str.count("good") + rng.normal(size=n_rows)
    X.loc[::7, "num2"] = np.nan
    members = MODELS[request.param]
    return X, (y > 1) if request.param == "classes" else y, members, members["linear"]


def oof_nodes(members):
    return {name: OutSamplerTransformer(model, cv=CV) for name, model in members.items()}


def output(model, X):
    return model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)


def by_hand(model, X, y):
    """The OOF column, and the column from a fit on all rows."""
    method = "predict_proba" if is_classifier(model) else "predict"
    oof = cross_val_predict(model, X, y, cv=CV, method=method).reshape(len(y), -1)[:, -1]
    return np.array([oof, output(clone(model).fit(X, y), X)])


def assert_blends(graph, X, y, blender, columns):
    train, new = np.stack(columns, axis=-1)
    assert_allclose(
        output(graph.fit(X, y), X), output(clone(blender).fit(train, y), new), atol=1e-5
    )


def encoded(X):
    dummies = pd.get_dummies(X[["cat1", "cat2"]], dtype=float)
    return np.c_[X.num1, X.num2.fillna(X.num2.mean()), dummies, X.num2.isna()]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("cv", [CV, 3])
def test_shape_1_equals_the_stacker(n_classes, cv):
    X, y = class_table(n_classes) if n_classes else regression_table()
    members = clone(MODELS["classes" if n_classes else "numbers"], safe=False)
    members["rf"].set_params(random_state=None)
    members["twin"] = clone(members["rf"])
    nodes = {name: OutSamplerTransformer(model, cv, 7) for name, model in members.items()}
    edges = [(name, "blender") for name in members]
    graph = GraphPipeline({**nodes, "blender": members["linear"]}, edges).fit(X, y)
    stacker = (StackerClassifier if n_classes else StackerRegressor)(
        members, cv, members["linear"], 7
    ).fit(X, y)
    method = "predict_proba" if n_classes else "predict"
    assert_allclose(getattr(graph, method)(X), getattr(stacker, method)(X), atol=1e-12)


@pytest.mark.parametrize("passed", ["all", ["num2"]])
def test_shape_2_passes_features_to_the_blender(problem, passed):
    X, y, members, blender = problem
    X = X[["num1", "num2"]].fillna(0)
    nodes = {**oof_nodes(members), "pass": PassThrough(passed), "blender": blender}
    graph = GraphPipeline(nodes, [(name, "blender") for name in [*members, "pass"]])
    features = list(X) if passed == "all" else passed
    columns = [by_hand(model, X, y) for model in members.values()]
    assert_blends(graph, X, y, blender, columns + [np.array([X[name]] * 2) for name in features])
    label = "True" if is_classifier(blender) else "target"
    names = [f"{type(model).__name__}__{label}" for model in members.values()] + features
    assert list(graph.models_["blender"].feature_names_in_) == names


def test_shape_3_shares_its_preprocessing(problem):
    X, y, members, blender = problem
    X = X.drop(columns=["text1", "text2"])
    nodes = {"enc": NumericalEncoder(), "imp": NumImputer(), **oof_nodes(members), "top": blender}
    graph = GraphPipeline(nodes, [("enc", "imp", name, "top") for name in members])
    assert_blends(graph, X, y, blender, [by_hand(m, encoded(X), y) for m in members.values()])


def test_shape_4_has_a_branch_for_text(problem):
    X, y, members, blender = problem
    graph = GraphPipeline(
        {
            "enc": NumericalEncoder(columns_to_use=["num1", "num2", "cat1", "cat2"]),
            "imp": NumImputer(),
            "bag": CountVectorizerWrapper(columns_to_use=["text1", "text2"]),
            **oof_nodes({"lgbm": members["lgbm"], "linear": members["linear"]}),
            "blender": blender,
        },
        "enc - imp - lgbm - blender ; bag - linear - blender",
    )
    bags = sparse.hstack([CountVectorizer().fit_transform(X[name]) for name in ("text1", "text2")])
    columns = [by_hand(members["lgbm"], encoded(X), y), by_hand(members["linear"], bags.tocsr(), y)]
    assert_blends(graph, X, y, blender, columns)
    levels = [f"cat{n}__{level}" for n in (1, 2) for level in "abc"]
    assert graph.get_input_features_at_node("lgbm") == ["num1", "num2", *levels, "num2_isnull"]
    assert graph.get_feature_names_at_node("bag")[0] == "text1__BAG__bad"
    assert sparse.issparse(graph.get_subpipeline("bag").transform(X))
    alone = [output(graph, X.iloc[[row], ::-1])[0] for row in range(8)]
    assert_allclose(alone, output(graph, X)[:8])


def test_a_sparse_table_stays_sparse_beside_a_dense_one():
    X, y = mixed_frame()
    nodes = {"bag": CountVectorizerWrapper(columns_to_use="note"), "pass": PassThrough(["size"])}
    graph = GraphPipeline({**nodes, "top": Spy()}, "pass - top ; bag - top").fit(X, y)
    assert sparse.issparse(graph.models_["top"].X_)
    assert graph.get_input_features_at_node("top")[:2] == ["size", "note__BAG__fine"]


def test_shape_5_has_two_layers(problem):
    X, y, members, blender = problem
    X = X[["num1", "num2"]].fillna(0)
    nodes = {**oof_nodes({**members, "second": blender}), "blender": blender}
    edges = [*((name, "second", "blender") for name in members), ("rf", "blender")]
    columns = [by_hand(model, X, y) for model in members.values()]
    train, new = np.stack(columns, axis=-1)
    second = [by_hand(blender, train, y)[0], output(clone(blender).fit(train, y), new)]
    assert_blends(GraphPipeline(nodes, edges), X, y, blender, [np.array(second), columns[0]])


def platt(model):
    steps = {"enc": NumericalEncoder(), "imp": NumImputer(), **oof_nodes({"model": model})}
    return GraphPipeline([*steps.items(), ("scaling", LogisticRegression())])


def test_shape_6_keeps_the_ranking_and_mends_the_probabilities():
    X, y = make_classification(1600, 6, weights=[0.9], flip_y=0.05, random_state=0)
    forest = RandomForestClassifier(10, max_depth=3, class_weight="balanced", random_state=0)
    scaled, raw = (output(m.fit(X[:800], y[:800]), X[800:]) for m in (platt(forest), clone(forest)))
    assert roc_auc_score(y[800:], scaled) == pytest.approx(roc_auc_score(y[800:], raw))
    assert log_loss(y[800:], scaled) < 0.9 * log_loss(y[800:], raw)


def test_shape_6_gives_margins_probabilities():
    X, y = class_table()
    margins = cross_val_predict(LinearSVC(), X, y, cv=CV, method="decision_function")
    new = LinearSVC().fit(X, y).decision_function(X)
    assert_blends(platt(LinearSVC()), X, y, LogisticRegression(), [np.array([margins, new])])
