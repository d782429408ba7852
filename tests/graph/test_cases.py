"""Awkward targets, tables and fit arguments."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from helpers import Spy, class_table, mixed_frame, regression_table
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel, SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor
from xgboost import XGBClassifier

from outfold import GraphPipeline, NumericalEncoder, NumImputer, OutSamplerTransformer, PassThrough

CV = KFold(3)


def chain(*estimators, **options):
    return GraphPipeline([(f"n{n}", each) for n, each in enumerate(estimators)], **options)


def oof(model, cv=CV):
    return OutSamplerTransformer(model, cv=cv)


def beside_features(blender, edges="ridge - top ; pass - top", member=None):
    nodes = {"ridge": oof(member or Ridge()), "pass": PassThrough(), "top": blender}
    return GraphPipeline(nodes, edges)


class Marked(Spy):
    def fit(self, X, y, marks=None, note=None):
        assert_array_equal(marks, y)
        self.note_ = note
        return super().fit(X, y)


def test_weights_reach_transformers_members_and_the_blender(spied):
    X, y = regression_table()
    member = oof(make_pipeline(StandardScaler(), Spy()), GroupKFold(4))
    selector = SelectFromModel(Spy(), importance_getter=lambda _: np.ones(5))
    graph = chain(StandardScaler(), selector, member, Spy(), n_jobs=1)
    graph.fit(X, y, sample_weight=y**2, groups=np.arange(200) // 50)
    assert_allclose(graph.models_["n0"].mean_, np.average(X, axis=0, weights=y**2))
    assert sorted(len(spy.y_) for spy in spied) == [150] * 8 + [200] * 3
    for spy in spied:
        assert_allclose(spy.weights_, spy.y_**2)


def test_a_node_without_weights_is_named_before_any_fit(spied):
    X, y = regression_table()
    graph = chain(oof(Spy()), KNeighborsRegressor(), n_jobs=1)
    with pytest.raises(ValueError, match="Node 'n1' cannot take sample weights"):
        graph.fit(X, y, sample_weight=y**2)
    assert not spied
    graph.fit(X, y, n0__sample_weight=y**2)
    assert_allclose(graph.models_["n0"].weights_, y**2)


def test_a_nodes_own_arguments_are_cut_with_its_rows():
    X, y = regression_table()
    graph = chain(SelectKBest(f_regression, k=2), oof(Marked()), Marked())
    graph.fit(X, y, n1__marks=y, n1__note="member", n2__marks=list(y), n2__note=[1, 2])
    assert [graph.models_[name].note_ for name in ("n1", "n2")] == ["member", [1, 2]]


def test_a_booster_below_a_selector_stops_early():
    X, y = regression_table()
    booster = LGBMRegressor(n_estimators=500, learning_rate=0.5, early_stopping_round=3)
    graph = chain(SelectKBest(f_regression, k=3), oof(booster), booster).fit(X, y)
    assert graph.models_["n1"].n_estimators < 100
    assert graph.score(X, y) > 0.5


def test_catboost_keeps_its_categories():
    X, y = mixed_frame()
    cat = CatBoostRegressor(iterations=10, learning_rate=0.5, cat_features=["colour", "note"])
    assert clone(chain(oof(cat), Ridge())).fit(X, y).score(X, y) > 0.8


def test_a_frozen_model_is_not_fitted_and_gets_one_warning():
    X, y = regression_table()
    trained = Ridge().fit(*regression_table(seed=1))
    with pytest.warns(UserWarning, match="Frozen members.*'n0'") as caught:
        out = chain(FrozenEstimator(trained), PassThrough()).fit_transform(X, y)
    assert len(caught) == 1
    assert_allclose(out[:, 0], trained.predict(X))


def test_workers_give_the_same_answer(eager_workers):
    X, y = regression_table()
    steps = TargetEncoder(), oof(ExtraTreeRegressor(), cv=12), ExtraTreeRegressor()
    X = X.round()
    serial, parallel = (chain(*steps, n_jobs=n).fit(X, y).predict(X) for n in (1, 2))
    assert_array_equal(serial, parallel)


def test_text_labels_a_class_of_one_row_and_margins():
    X, y = class_table()
    labels = np.array(["no", "yes"], dtype=object)[y]
    labels[0] = "maybe"
    xgb = XGBClassifier(n_estimators=5)
    nodes = {"select": SelectKBest(k=4), "xgb": oof(xgb), "svm": oof(LinearSVC()), "top": xgb}
    graph = GraphPipeline(nodes, "select - xgb - top ; svm - top").fit(X, labels)
    assert graph.classes_.tolist() == ["maybe", "no", "yes"]
    assert_allclose(graph.predict_proba(X).sum(axis=1), 1, atol=1e-6)
    assert (graph.predict(X) == labels).mean() > 0.75


def test_class_weights_meet_the_users_labels():
    X, y = class_table()
    model = LogisticRegression(class_weight={1: 20})
    alone = make_pipeline(SelectKBest(k=3), model)
    out = chain(SelectKBest(k=3), oof(model)).fit_transform(X, y + 1)
    for train, test in CV.split(X):  # cross_val_predict would recode the labels.
        expected = clone(alone).fit(X[train], y[train] + 1).predict_proba(X[test])
        assert_allclose(out[test], expected[:, 1:])


@pytest.mark.parametrize("model", [Ridge(), KNeighborsClassifier()])
def test_targets_of_several_columns(model):
    X, _ = regression_table()
    y = X[:, :2] if isinstance(model, Ridge) else (X[:, :3] > 0).astype(int)
    method = "predict" if isinstance(model, Ridge) else "predict_proba"

    def columns(values):
        return np.array(values)[..., 1].T if isinstance(values, list) else values

    top = clone(model).fit(columns(cross_val_predict(model, X, y, cv=CV, method=method)), y)
    expected = top.predict(columns(getattr(clone(model).fit(X, y), method)(X)))
    assert_allclose(chain(oof(model), model).fit(X, y).predict(X), expected)


def test_frames_keep_their_container_names_and_dtypes():
    X, y = mixed_frame()
    graph = beside_features(Spy(), member=Spy())
    assert_frame_equal(graph.fit(X, y).models_["top"].X_.drop(columns="Spy__target"), X)
    polars = pl.from_pandas(X)
    seen = graph.fit(polars, y).models_["top"].X_
    assert seen.drop("Spy__target").schema == polars.schema


def test_new_levels_and_missing_columns():
    X, y = mixed_frame()
    graph = chain(NumericalEncoder(), NumImputer(), StandardScaler(), oof(Ridge()), Ridge())
    new = X.head(2).assign(colour="green", note=None, patchy=None)
    expected = graph.fit(X, y).predict(new)
    assert np.isfinite(expected).all()
    assert "colour__red" in graph.models_["n3"].feature_names_in_
    with pytest.raises(ValueError, match="no column 'size'"):
        graph.predict(X.drop(columns="size"))
    assert_allclose(graph.fit(pl.from_pandas(X), y).predict(new), expected)


@pytest.mark.parametrize("edges", ["ridge - top ; pass - top", "pass - top ; ridge - top"])
def test_a_blender_that_names_its_columns_keeps_the_predictions(edges):
    X, y = regression_table()
    blender = make_pipeline(make_column_transformer(("passthrough", ["b"])), Spy())
    graph = beside_features(blender, edges).fit(pd.DataFrame(X, columns=list("abcde")), y)
    expected = np.c_[X[:, 1], cross_val_predict(Ridge(), X, y, cv=CV)]
    assert_allclose(graph.models_["top"][-1].X_, expected)


def test_a_blender_that_would_drop_the_predictions_is_refused():
    blender = make_pipeline(make_column_transformer(("passthrough", [5])), Ridge())
    with pytest.raises(ValueError, match="Node 'top' drops the prediction columns"):
        beside_features(blender).fit(*regression_table())


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_a_node_that_writes_into_its_input_harms_no_one(container):
    values, _ = regression_table()
    X = container(values.copy())
    nodes = {"scale": StandardScaler(copy=False), "pass": PassThrough(), "out": PassThrough()}
    graph = GraphPipeline(nodes, "scale - out ; pass - out")
    for out in (graph.fit_transform(X), graph.transform(X)):
        assert_array_equal(np.asarray(out)[:, 5:], values)
    assert_array_equal(X, values)


def test_a_new_level_of_a_category_is_kept_for_transformers_and_is_a_gap_for_models():
    X = pd.DataFrame({"k": pd.Categorical(["u", "v", None] * 4)})
    nodes = {"enc": NumericalEncoder(), "pass": PassThrough(), "top": Spy()}
    graph = GraphPipeline(nodes, "pass - top ; enc - top").fit(X, np.arange(12.0))
    graph.predict(pd.DataFrame({"k": ["new", None, "v"]}))
    asked = graph.models_["top"].asked_
    assert asked[["k____null__", "k__u", "k__v"]].to_numpy().tolist() == [
        [0, 0, 0],
        [1, 0, 0],
        [0, 0, 1],
    ]
    assert asked["k"].dtype == X["k"].dtype
    assert asked["k"].cat.codes.tolist() == [-1, -1, 1]


def test_a_target_encoder_takes_whole_prices_for_numbers():
    X, y = mixed_frame()
    prices = (100 * y).astype(int)
    graph = chain(TargetEncoder(), Ridge()).fit(X[["colour"]], prices)
    expected = TargetEncoder(target_type="continuous").fit(X[["colour"]], prices)
    assert_allclose(graph.models_["n0"].encodings_, expected.encodings_)
