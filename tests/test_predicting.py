import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Fails, Spy, Tallied, fits_in, regression_table
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from outfold import AutoStackRegressor, GraphPipeline, StackerRegressor, evaluate, write_report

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
