"""On labels that cannot be predicted, OOF values must be at chance."""

import numpy as np
import pandas as pd
import pytest
from helpers import Spy, needs_new_sklearn, regression_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import RFECV, SelectKBest, SequentialFeatureSelector, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler, TargetEncoder

from outfold import GraphPipeline, OutSamplerTransformer, PassThrough
from outfold.stacking.graph import LABEL_FREE

CV = KFold(4, shuffle=True, random_state=0)
NEAREST = KNeighborsClassifier(1)


def oof(model, cv=CV):
    return OutSamplerTransformer(model, cv=cv)


def noise(n_rows=200, n_columns=2000):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, n_columns)), rng.integers(0, 2, n_rows)


def assert_at_chance(y, table):
    for column in np.asarray(table).T:
        assert abs(roc_auc_score(y, column) - 0.5) < 0.12


class Counted(TransformerMixin, BaseEstimator):
    fits = []  # noqa: RUF012

    def fit(self, X, y=None):
        self.fits.append((len(X), y is not None))
        return self

    def transform(self, X):
        return X


@pytest.mark.parametrize(
    "selector", [SelectKBest(k=20), make_union(make_pipeline(StandardScaler(), SelectKBest(k=20)))]
)
def test_a_selector_is_fitted_in_the_folds_of_every_node_below_it(selector):
    X, y = noise()
    leaky = cross_val_predict(LogisticRegression(), SelectKBest(k=20).fit_transform(X, y), y, cv=CV)
    assert roc_auc_score(y, leaky) > 0.7
    nodes = {"a": oof(LogisticRegression()), "b": oof(KNeighborsClassifier())}
    graph = GraphPipeline(
        {"select": selector, "scale": StandardScaler(), **nodes, "out": PassThrough()},
        "select - scale - a - out ; select - b - out",
    )
    assert_at_chance(y, graph.fit_transform(X, y))


def test_a_selector_between_two_layers():
    X, y = noise()
    nodes = {"first": oof(NEAREST), "pass": PassThrough(), "select": SelectKBest(k=20)}
    edges = "first - select - second ; pass - select"
    graph = GraphPipeline({**nodes, "second": oof(LogisticRegression())}, edges)
    assert_at_chance(y, graph.fit_transform(X, y))


def test_a_target_encoder_is_fitted_in_the_folds():
    _, y = noise(400, 1)
    X = pd.DataFrame(np.random.default_rng(1).integers(0, 100, (400, 8))).astype(str)
    graph = GraphPipeline([("enc", TargetEncoder()), ("logit", oof(LogisticRegression()))])
    values = graph.fit_transform(X, y)
    assert_at_chance(y, values)
    # Stricter than chance: the labels of a fold have no effect on its values.
    _, test = next(CV.split(X))
    y[test] = 1 - y[test]
    assert_array_equal(graph.fit_transform(X, y).iloc[test], values.iloc[test])


@pytest.mark.parametrize("model", [NEAREST, VotingClassifier([("knn", NEAREST)]), oof(NEAREST)])
def test_a_model_above_the_last_node_is_never_in_sample(model):
    X, y = noise(200, 5)
    assert_at_chance(y, GraphPipeline([("knn", model), ("out", PassThrough())]).fit_transform(X, y))


def test_a_projection_cannot_stand_in_for_a_member():
    nodes = {"lda": LinearDiscriminantAnalysis(), "knn": oof(NEAREST), "top": LogisticRegression()}
    assert GraphPipeline(nodes, "lda - knn - top").fit(*noise(60, 3)).classes_.tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"'lda'.*Wrap it in OutSamplerTransformer"):
        GraphPipeline(nodes, "lda - top ; knn - top").fit(*noise(60, 3))


@pytest.mark.parametrize(
    "node", [oof(NEAREST, cv=4), NEAREST, pytest.param(TargetEncoder(), marks=needs_new_sklearn)]
)
def test_labels_that_are_random_for_each_group(node):
    groups = np.arange(1200) % 300
    X, y = groups[:, None], np.random.default_rng(0).integers(0, 2, 300)[groups]
    graph = GraphPipeline([("node", node), ("out", PassThrough())])
    assert roc_auc_score(y, graph.fit_transform(X, y)[:, 0]) > 0.9
    assert_at_chance(y, graph.fit_transform(X, y, groups=groups))


def test_groups_that_cannot_reach_a_nested_sampler_are_refused():
    X, y = noise(40, 2)
    hidden = make_column_transformer((oof(NEAREST), [0]))
    with pytest.raises(ValueError, match=r"'columns' holds a OutSampler.*node of its own"):
        GraphPipeline({"columns": hidden}).fit(X, y, groups=np.arange(40) % 10)


def test_groups_that_cannot_reach_a_sampler_inside_a_model_are_refused():
    top = make_pipeline(oof(NEAREST, cv=3), LogisticRegression())
    with pytest.raises(ValueError, match=r"'top' holds a OutSampler.*node of its own"):
        GraphPipeline({"top": top}).fit(*noise(40, 2), groups=np.arange(40) % 10)


@needs_new_sklearn
def test_a_target_encoders_own_splitter_gets_the_groups():
    groups, (_, y) = np.arange(200) % 20, regression_table()
    X = np.c_[np.arange(200) % 3]
    folds = list(GroupKFold(4).split(X, y, groups))
    values = GraphPipeline({"enc": TargetEncoder(cv=GroupKFold(4))}).fit_transform(
        X, y, None, groups
    )
    assert_allclose(values, TargetEncoder(cv=folds).fit_transform(X, y))
    with pytest.raises(ValueError, match=r"'enc' failed.*group 0 on both sides"):
        GraphPipeline({"enc": TargetEncoder(cv=KFold(4))}).fit(X, y, groups=groups)


@pytest.mark.parametrize("groups", [None, np.arange(180) // 5, np.arange(180) // 45])
@needs_new_sklearn
def test_a_target_encoder_reads_no_later_label(groups):
    X, y = np.c_[np.arange(180) % 7], np.random.default_rng(0).normal(size=180)
    forward = [(np.arange(45), np.arange(45, 180))]
    nodes = {"enc": TargetEncoder(), "ridge": oof(Ridge(), forward), "out": PassThrough()}
    graph = GraphPipeline(nodes, "enc - out ; ridge - out")
    before, after = (
        graph.fit_transform(X, labels, groups=groups)[:, 0]
        for labels in (y, np.r_[y[:150], -y[150:]])
    )
    assert np.isfinite(before[45:]).all()
    assert_array_equal(after, before)


@pytest.mark.parametrize("selector", [RFECV, SequentialFeatureSelector])
@pytest.mark.parametrize("by", ["groups", "time"])
def test_a_selectors_own_splits_keep_groups_and_time_order(selector, by):
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60.0)
    splits = []

    class Noting(Ridge):
        def fit(self, X, y):
            self.rows_ = y
            return super().fit(X, y)

    def note(model, X, y):
        splits.append((model.rows_, y))
        return 0.0

    cv, groups = (3, y % 10) if by == "groups" else (TimeSeriesSplit(2), None)
    steps = [("select", selector(Noting(), scoring=note)), ("ridge", oof(Ridge(), cv))]
    GraphPipeline(steps, n_jobs=1).fit_transform(X, y, groups=groups)
    assert splits
    for train, test in splits:
        assert not {*train % 10} & {*test % 10} if by == "groups" else train.max() < test.min()


def test_only_listed_classes_are_fitted_once_and_without_labels(request):
    nodes = {"step": Counted(), "a": oof(Ridge()), "b": oof(Ridge(9)), "top": Ridge()}
    graph = GraphPipeline(nodes, "step - a - top ; step - b - top", n_jobs=1)
    Counted.fits.clear()
    graph.fit(*regression_table())
    assert Counted.fits == [(200, True)] + [(150, True)] * 8
    LABEL_FREE.add(Counted)
    request.addfinalizer(lambda: LABEL_FREE.discard(Counted))
    Counted.fits.clear()
    graph.fit(*regression_table())
    assert Counted.fits == [(200, False)]


def test_later_labels_change_no_earlier_value():
    X, y = regression_table()
    first, select = oof(Ridge(), TimeSeriesSplit(4)), SelectKBest(f_regression, k=2)
    steps = [("select", select), ("first", first), ("bare", Ridge()), ("out", PassThrough())]
    before = GraphPipeline(steps).fit_transform(X, y)
    assert_array_equal(np.isnan(before[:, 0]), np.arange(200) < 80)
    after = GraphPipeline(steps).fit_transform(X, np.r_[y[:120], -y[120:]])
    assert_allclose(after[:160], before[:160])


def test_the_blender_trains_on_covered_rows_only():
    X, y = regression_table()
    nodes = {"ridge": oof(Ridge(), TimeSeriesSplit(3)), "pass": PassThrough(), "top": Spy()}
    graph = GraphPipeline(nodes, "pass - top ; ridge - top").fit(X, y, sample_weight=y**2)
    spy = graph.models_["top"]
    assert_array_equal(spy.X_[:, :5], X[50:])
    assert_array_equal([spy.y_, spy.weights_], [y[50:], y[50:] ** 2])


def test_layers_with_unlike_folds_get_a_warning():
    with pytest.warns(UserWarning, match=r"'b' has other folds.*\['a'\]"):
        GraphPipeline([("a", oof(Ridge())), ("b", oof(Ridge(), 3)), ("top", Ridge())]).fit(
            *regression_table()
        )


def test_equal_splitters_are_asked_once():
    X, y = regression_table()
    used_up_after_one_draw = CV.split(X)
    nodes = [(name, oof(Ridge(), used_up_after_one_draw)) for name in "ab"]
    first = cross_val_predict(Ridge(), X, y, cv=CV)[:, None]
    expected = cross_val_predict(Ridge(), first, y, cv=CV)
    assert_allclose(GraphPipeline(nodes).fit_transform(X, y)[:, 0], expected)
