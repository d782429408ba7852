import numpy as np
import pytest
from helpers import class_table, regression_table
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from outfold import (
    AutoStackRegressor,
    GraphPipeline,
    StackerClassifier,
    StackerRegressor,
    StackSearchRegressor,
    evaluate,
)

REGRESSORS = {
    "ridge": Ridge(),
    "knn": KNeighborsRegressor(),
    "tree": DecisionTreeRegressor(max_depth=4, random_state=0),
}


def halves(X, y):
    return X[::2], y[::2], X[1::2], y[1::2]


def errors(model, X, y, weights=None):
    scorers = metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score
    return [score(y, model.predict(X), sample_weight=weights) for score in scorers]


def test_a_stacker_beside_its_best_member_with_weights():
    X, y, X_test, y_test = halves(*regression_table())
    weights = np.random.default_rng(0).random(len(y_test))
    stacker = StackerRegressor(REGRESSORS, blender=Ridge(), n_jobs=1).fit(X, y)
    best = stacker.leaderboard_["score"][list(REGRESSORS)].idxmin()
    table = evaluate(stacker, X_test, y_test, weights)
    assert list(table) == ["MAE", "RMSE", "R²"]
    assert list(table.index[:2]) == ["stack", f"best member ({best})"]
    assert_allclose(table.iloc[0], errors(stacker, X_test, y_test, weights))
    alone = clone(REGRESSORS[best]).fit(X, y)
    assert_allclose(table.iloc[1], errors(alone, X_test, y_test, weights))
    assert table.index[2] == "unstacked meta model (Ridge): not available"
    assert table.iloc[2].isna().all()
    assert "not fitted on the features alone" in table.attrs["notes"][0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_metrics_equal_scikit_learns(n_classes):
    X, y, X_test, y_test = halves(*class_table(n_classes))
    models = [LogisticRegression(), KNeighborsClassifier(15)]
    stacker = StackerClassifier(models, n_jobs=1).fit(X, y)
    proba = stacker.predict_proba(X_test)
    expected = {
        "log loss": metrics.log_loss(y_test, proba),
        "ROC AUC": metrics.roc_auc_score(
            y_test, proba[:, 1] if n_classes == 2 else proba, multi_class="ovr"
        ),
        "accuracy": metrics.accuracy_score(y_test, stacker.predict(X_test)),
    }
    assert evaluate(stacker, X_test, y_test).loc["stack"].to_dict() == pytest.approx(expected)
    one_class = evaluate(stacker, X_test[y_test == y[0]], y_test[y_test == y[0]])
    assert "at least two classes" in one_class.attrs["notes"][0]


def test_margins_have_a_log_loss_only_where_a_blend_calibrated_them():
    X, y, X_test, y_test = halves(*class_table())
    blended = StackerClassifier([RidgeClassifier()], n_jobs=1).fit(X, y)
    table = evaluate(blended, X_test, y_test)
    assert_allclose(table["log loss"], metrics.log_loss(y_test, blended.predict_proba(X_test)))

    stacked = clone(blended).set_params(blender=LogisticRegression()).fit(X, y)
    table, alone = evaluate(stacked, X_test, y_test), RidgeClassifier().fit(X, y)
    area = metrics.roc_auc_score(y_test, alone.decision_function(X_test))
    assert_allclose(table.iloc[1], [np.nan, area, alone.score(X_test, y_test)])
    assert "gives no probabilities" in table.attrs["notes"][-1]


@pytest.mark.parametrize("meta_models", [None, {"line": LinearRegression()}])
def test_a_search_keeps_its_rivals_when_asked(meta_models):
    X, y, X_test, y_test = halves(*regression_table(400))
    search = StackSearchRegressor(
        REGRESSORS, meta_models=meta_models, strategy="exhaustive", holdout=0, cv=3, n_jobs=1
    )
    plain = evaluate(search.fit(X, y), X_test, y_test)
    assert "keep_rivals=True" in plain.attrs["notes"][-1]

    table = evaluate(search.set_params(keep_rivals=True).fit(X, y), X_test, y_test)
    assert_allclose(table.iloc[0], plain.iloc[0])
    assert list(search.stack_.members) == [n for n in REGRESSORS if n in search.selected_]
    best = REGRESSORS[search.leaderboard_["score"][list(REGRESSORS)].idxmin()]
    meta = (meta_models or REGRESSORS)[search.best_meta_model_]
    for row, rival in enumerate([best, meta], start=1):
        assert_allclose(table.iloc[row], errors(clone(rival).fit(X, y), X_test, y_test))
    assert table.attrs["notes"] == []


class NeedsOneColumn(LinearRegression):
    def fit(self, X, y):
        if X.shape[1] > 1:
            raise ValueError("too wide")
        return super().fit(X, y)


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_rival_that_fails_costs_only_its_own_row():
    X, y, X_test, y_test = halves(*regression_table())
    search = StackSearchRegressor(
        [Ridge(), DummyRegressor()],
        meta_models=[NeedsOneColumn()],
        passthrough=False,
        strategy="exhaustive",
        holdout=0,
        keep_rivals=True,
        n_jobs=1,
    )
    table = evaluate(search.fit(X, y), X_test, y_test)
    assert table["MAE"].notna().tolist() == [True, True, False]
    assert "too wide" in table.attrs["notes"][0]


def test_auto_is_scored_in_the_users_units():
    X, y = regression_table()
    X, y, X_test, y_test = halves(X, np.exp(y / y.std()))
    auto = AutoStackRegressor(None, learners=["linear"], target_transform="log", n_jobs=1)
    table = evaluate(auto.fit(X, y), X_test, y_test)
    assert_allclose(table, [errors(auto, X_test, y_test)] * 2)


def test_a_graph_gets_one_row():
    X, y, X_test, y_test = halves(*class_table())
    nodes = {"scale": StandardScaler(), "logit": LogisticRegression()}
    graph = GraphPipeline(nodes, [("scale", "logit")]).fit(X, y)
    table = evaluate(graph, X_test, y_test)
    assert list(table.index) == ["stack"]
    assert_allclose(table["log loss"], metrics.log_loss(y_test, graph.predict_proba(X_test)))


def test_the_models_own_metric_is_added_and_bad_rows_are_refused():
    X, y, X_test, y_test = halves(*regression_table())
    stacker = StackerRegressor([Ridge()], scoring="neg_median_absolute_error", n_jobs=1).fit(X, y)
    expected = metrics.median_absolute_error(y_test, stacker.predict(X_test))
    assert_allclose(evaluate(stacker, X_test, y_test)["median absolute error"], expected)
    with pytest.raises(ValueError, match=r"test target is missing \(NaN\) or infinite"):
        evaluate(stacker, X_test, y_test + np.inf)
    with pytest.raises(ValueError, match="non-negative"):
        evaluate(stacker, X_test, y_test, -np.ones(len(y_test)))
