import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import class_table, regression_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from outfold import GraphPipeline, NumImputer, OutSamplerTransformer, PassThrough

CV = KFold(3)
OOF_DIFFERS = "fit_transform gives OOF values, which must differ from transform's"
FOLDS_DIFFER = "a repeated row may fall into several folds, and a weighted row only into one"


def two_nodes(model):
    return GraphPipeline([("oof", OutSamplerTransformer(model, cv=2)), ("top", model)], n_jobs=1)


def expected_failures(estimator):
    if isinstance(estimator, OutSamplerTransformer):
        return {
            "check_transformer_general": OOF_DIFFERS,
            "check_transformer_data_not_an_array": OOF_DIFFERS,
        }
    if "oof" in dict(estimator.models):
        return {
            "check_sample_weight_equivalence_on_dense_data": FOLDS_DIFFER,
            "check_sample_weight_equivalence_on_sparse_data": FOLDS_DIFFER,
        }
    return {}


@parametrize_with_checks(
    [
        OutSamplerTransformer(Ridge(tol=1e-12), cv=2, n_jobs=1),
        two_nodes(Ridge(tol=1e-12)),
        two_nodes(LogisticRegression()),
        GraphPipeline([("imp", NumImputer()), ("out", PassThrough())]),
    ],
    expected_failed_checks=expected_failures,
)
def test_common_checks(estimator, check):
    check(estimator)


def test_the_sampler_gives_oof_values_and_then_predictions():
    X, y = class_table(3)
    labels, model = np.array(["a", "b", "c"])[y], LogisticRegression()
    sampler = OutSamplerTransformer(model, CV, columns_prefix="one")
    expected = cross_val_predict(model, X, y, cv=CV, method="predict_proba")
    assert_allclose(sampler.fit_transform(X, labels), expected)
    assert not hasattr(model, "coef_")
    assert_allclose(sampler.transform(X), clone(model).fit(X, y).predict_proba(X))
    assert list(sampler.get_feature_names_out()) == [f"one__LogisticRegression__{c}" for c in "abc"]


@pytest.mark.parametrize(
    ("output_type", "container"),
    [
        (None, pd.DataFrame),
        ("DataFrame", pd.DataFrame),
        ("NumpyArray", np.ndarray),
        ("SparseArray", sparse.csr_matrix),
    ],
)
def test_output_types_and_uncovered_rows(output_type, container):
    X, y = regression_table()
    X = pd.DataFrame(X, index=np.arange(200) // 2)
    sampler = OutSamplerTransformer(Ridge(), TimeSeriesSplit(3), desired_output_type=output_type)
    out = sampler.fit_transform(X, y)
    assert type(out) is type(sampler.transform(X)) is container
    values = out.toarray() if sparse.issparse(out) else np.asarray(out)
    assert_array_equal(np.isnan(values[:, 0]), np.arange(200) < 50)
    assert_allclose(values[150:, 0], Ridge().fit(X[:150], y[:150]).predict(X[150:]))
    assert container is not pd.DataFrame or out.index.equals(X.index)


def test_the_sampler_in_scikit_learns_containers():
    X, y = regression_table()
    sampler, expected = OutSamplerTransformer(Ridge(), CV), cross_val_predict(Ridge(), X, y, cv=CV)
    for holder in (
        make_pipeline(sampler, PassThrough()),
        make_union(sampler, PassThrough()),
        make_column_transformer((sampler, slice(0, 5))),
        GraphPipeline({"oof": sampler}),
    ):
        out = clone(holder.set_output(transform="pandas")).fit_transform(X, y)
        assert_allclose(out.iloc[:, 0], expected)
        assert out.columns[0].endswith("Ridge__target")


def test_groups_and_weights_arrive_with_metadata_routing_on():
    X, y = regression_table()
    metadata = {"groups": np.arange(200) % 10, "sample_weight": y**2}
    sampler = OutSamplerTransformer(Ridge(), cv=3)
    expected = clone(sampler).fit_transform(X, y, **metadata)
    with sklearn.config_context(enable_metadata_routing=True):
        for step in (sampler, GraphPipeline({"oof": sampler})):
            pipeline = make_pipeline(step, PassThrough())
            assert_allclose(pipeline.fit_transform(X, y, **metadata), expected)


def test_grid_search_tunes_nodes_by_name():
    X, y = regression_table()
    nodes = {"stack": OutSamplerTransformer(Ridge(), CV), "blender": Ridge()}
    grid = {"stack__model__alpha": [1e9, 1.0], "blender__alpha": [1e9, 1.0]}
    search = GridSearchCV(GraphPipeline(nodes, ("stack", "blender")), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"stack__model__alpha": 1.0, "blender__alpha": 1.0}
    assert_allclose(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_new_edges_and_nodes_count_at_the_next_fit():
    X, _ = regression_table()
    graph = GraphPipeline({"a": PassThrough([0]), "b": PassThrough([1]), "c": PassThrough()})
    assert_array_equal(graph.set_params(edges="a-c;b-c").fit_transform(X), X[:, [0, 1]])
    assert_array_equal(graph.set_params(edges="b-c;a-c").fit_transform(X), X[:, [1, 0]])
    assert_array_equal(graph.set_params(b="passthrough").fit_transform(X), np.c_[X, X[:, 0]])


@pytest.mark.parametrize(
    "last", [Ridge(), LinearSVC(), StandardScaler(), KMeans(2, random_state=0), PLSRegression(1)]
)
def test_the_last_node_decides_the_type_and_methods(last):
    X, y = class_table()
    graph, alone = GraphPipeline([("pass", PassThrough()), ("last", last)]), clone(last).fit(X, y)
    assert (is_classifier(graph), is_regressor(graph)) == (is_classifier(last), is_regressor(last))
    graph.fit(X, y)
    for method in ("predict", "predict_proba", "decision_function", "transform", "score"):
        assert hasattr(graph, method) == hasattr(last, method)
        if hasattr(last, method):
            arguments = (X, y) if method == "score" else (X,)
            assert_allclose(getattr(graph, method)(*arguments), getattr(alone, method)(*arguments))


def test_subpipelines_and_clashing_names():
    X, y = regression_table()
    nodes = {"scale": StandardScaler(), "a": Ridge(), "b": Ridge(99), "top": Ridge()}
    graph = GraphPipeline(nodes, "scale - a - top ; b - top")
    assert list(graph.get_subpipeline("a").models) == ["scale", "a"]
    graph.fit(X, y)
    assert graph.get_input_features_at_node("top") == ["a__Ridge__target", "b__Ridge__target"]
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X, y).predict(X)
    assert_allclose(graph.get_subpipeline("a").transform(X)[:, 0], expected)
    assert_allclose(graph.get_subpipeline("top").predict(X), graph.predict(X))
    with pytest.raises(ValueError, match="Did you mean 'scale'"):
        graph.get_subpipeline("scaler")
