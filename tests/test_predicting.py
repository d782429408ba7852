import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Fails, Spy, Tallied, fits_in, regression_table
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from outfold import (
    AutoStackRegressor,
    GraphPipeline,
    StackerClassifier,
    StackerRegressor,
    evaluate,
    write_report,
)

CONTAINERS = [
    np.asarray,
    sparse.csr_matrix,
    lambda X: pd.DataFrame(X).add_prefix("x"),
    pl.DataFrame,
]


class Counts(Ridge):
    sizes = []  # noqa: RUF012

    def predict(self, X):
        Counts.sizes.append(len(X))
        return super().predict(X)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_large_batch_gets_what_the_fitted_models_give_by_hand(container):
    X, y = regression_table()
    new = container(regression_table(5001, seed=1)[0])
    members = {"ridge": Ridge(), "lgbm": LGBMRegressor(n_estimators=5)}
    stack = StackerRegressor(members, blender=Ridge()).fit(container(X), y)
    graph = GraphPipeline({**members, "top": Ridge()}, "ridge - top ; lgbm - top")
    for model, top in ((stack, stack.blender_), (graph.fit(container(X), y), graph.models_["top"])):
        columns = np.column_stack([model.models_[name].predict(new) for name in members])
        np.testing.assert_allclose(model.predict(new), columns @ top.coef_ + top.intercept_)


def test_a_users_own_code_sees_the_whole_batch():
    X, y = regression_table()
    new, _ = regression_table(5001, seed=1)
    lagged = make_pipeline(FunctionTransformer(lambda X: X + np.roll(X, 1, axis=0)), Ridge())
    stack = StackerRegressor({"lagged": lagged, "spy": Spy()}, blender=Ridge()).fit(X, y)
    np.testing.assert_allclose(stack.transform(new)[:, 0], stack.models_["lagged"].predict(new))
    assert len(stack.models_["spy"].asked_) == len(new)


def test_a_member_that_writes_into_a_large_batch_gets_its_own_copy():
    X, y = regression_table()
    new, _ = regression_table(5001, seed=1)
    before = new.copy()
    StackerRegressor([make_pipeline(StandardScaler(copy=False), Ridge())]).fit(X, y).predict(new)
    np.testing.assert_array_equal(new, before)


def test_scores_and_the_report_call_a_member_once_for_the_test_rows(tmp_path):
    X, y = regression_table()
    stack = StackerRegressor([Counts()], blender=Ridge(), n_jobs=1).fit(X, y)
    test = regression_table(77, seed=1)
    Counts.sizes.clear()
    evaluate(stack, *test)
    assert Counts.sizes == [77]
    write_report(stack, tmp_path / "report.html", *test)
    assert Counts.sizes.count(77) == 2
    assert len(stack.predict(X)) == len(X)


def test_on_error_raise_ends_an_automatic_fit_at_the_failure(tmp_path):
    extras = {"broken": Fails(), "sound": Tallied(tmp_path / "tally")}
    auto = AutoStackRegressor(None, extra_models=extras, learners=[], on_error="raise", n_jobs=1)
    with pytest.raises(RuntimeError, match=r"'broken' failed.*out of luck"):
        auto.fit(*regression_table())
    assert not fits_in(tmp_path / "tally")


class Lags(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return X + np.roll(X, 1, axis=0)


class CentredTrees(LGBMRegressor):
    def predict(self, X):
        return (predicted := super().predict(X)) - predicted.mean()


@pytest.mark.parametrize(
    "member",
    [
        make_pipeline(FrozenEstimator(Lags().fit(None)), Ridge()),
        CentredTrees(n_estimators=5),
        make_pipeline(Lags(), Ridge()),
    ],
)
def test_a_member_that_reads_other_rows_predicts_as_it_does_alone(member):
    new, _ = regression_table(5001, seed=1)
    stack = StackerRegressor({"own": member}).fit(*regression_table())
    np.testing.assert_allclose(stack.predict(new), stack.models_["own"].predict(new))


def test_a_member_that_draws_random_numbers_predicts_as_it_does_alone():
    (X, y), (new, _) = regression_table(), regression_table(5001, seed=1)
    stack = StackerClassifier({"dice": DummyClassifier(strategy="stratified")}).fit(X, y > 0)
    np.testing.assert_allclose(stack.predict_proba(new), stack.models_["dice"].predict_proba(new))


def test_a_polars_graph_takes_a_square_batch_and_keeps_nulls():
    X, y = regression_table()
    X[7, 0] = np.nan
    frame = pl.DataFrame(X).fill_nan(None)
    filled = FunctionTransformer(lambda table: table.fill_null(0))
    graph = GraphPipeline([("scale", StandardScaler()), ("fill", filled), ("ridge", Ridge())])
    scaled = np.nan_to_num(StandardScaler().fit_transform(X))
    expected = Ridge().fit(scaled, y).predict(scaled[:5])
    np.testing.assert_allclose(graph.fit(frame, y).predict(frame[:5]), expected)


def test_a_subclass_that_predicts_in_parts_is_scored_rightly():
    class InHalves(StackerRegressor):
        def predict(self, X):
            return np.r_[super().predict(X[:100]), super().predict(X[100:])]

    X, y = regression_table()
    scores = evaluate(InHalves([Ridge()]).fit(X, y), X, y)
    assert scores["MAE"].tolist() == pytest.approx(
        [abs(Ridge().fit(X, y).predict(X) - y).mean()] * 2
    )


def test_another_librarys_classes_may_be_in_any_order():
    X, y = regression_table()
    labels = np.where(y > 0, "up", "down")
    model = LogisticRegression().fit(X, labels)
    expected = model.score(X, labels)
    model.classes_, model.coef_, model.intercept_ = (
        model.classes_[::-1],
        -model.coef_,
        -model.intercept_,
    )
    assert evaluate(model, X, labels).loc["stack", "accuracy"] == pytest.approx(expected)
