import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from helpers import Spy, mixed_frame, regression_table
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

from outfold import StackerRegressor


def test_members_and_blender_see_a_pandas_frame_as_it_is():
    X, y = mixed_frame()
    stacker = StackerRegressor([Spy()], blender=Spy(), passthrough=True).fit(X, y)
    pd.testing.assert_frame_equal(stacker.models_["spy"].X_, X)
    pd.testing.assert_series_equal(stacker.models_["spy"].y_, y)
    pd.testing.assert_frame_equal(stacker.blender_.X_, X.assign(spy=stacker.oof_["spy"]))
    assert stacker.get_feature_names_out().tolist() == [*X, "spy"]


def test_members_and_blender_see_a_polars_frame_as_it_is():
    frame, y = mixed_frame()
    X = pl.from_pandas(frame)
    stacker = StackerRegressor([Spy()], blender=Spy(), passthrough=True).fit(X, pl.Series(y))
    assert stacker.models_["spy"].X_.equals(X)
    assert stacker.blender_.X_.schema == X.schema | {"spy": pl.Float64}
    stacker.predict(X.select(reversed(X.columns)))
    assert stacker.models_["spy"].asked_.schema == X.schema


def test_sparse_features_stay_sparse():
    X, y = regression_table()
    stacker = StackerRegressor([Spy()], blender=Spy(), passthrough=True).fit(sparse.csr_array(X), y)
    assert isinstance(stacker.models_["spy"].X_, sparse.csr_array)
    assert_allclose(stacker.blender_.X_.toarray(), np.column_stack([X, stacker.oof_]))


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_a_member_that_works_in_place_does_not_change_the_users_data(container):
    X, y = regression_table()
    table = container(X.copy())
    stacker = StackerRegressor([make_pipeline(StandardScaler(copy=False), Ridge()), Ridge()])
    first = stacker.set_params(blender=Ridge()).fit(table, y).predict(table)
    assert_allclose(table, X)
    assert_allclose(stacker.transform(table).__array__()[:, 1], Ridge().fit(X, y).predict(X))
    assert_allclose(stacker.predict(table), first)


def test_a_column_transformer_that_names_its_columns_still_gets_the_predictions():
    X, y = mixed_frame()
    blender = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), Spy())
    stacker = StackerRegressor([Spy()], blender=blender, passthrough=True).fit(X, y)
    assert_allclose(stacker.blender_[-1].X_[:, 2], stacker.oof_["spy"])
    assert len(blender[0].transformers) == 1


def test_a_blender_that_drops_the_predictions_is_refused_before_any_fitting(spied):
    X, y = mixed_frame()
    blender = make_pipeline(FunctionTransformer(lambda frame: frame[["size"]]), Ridge())
    with pytest.raises(ValueError, match=r"drops the prediction columns \['spy'\]"):
        StackerRegressor([Spy()], blender=blender, passthrough=True, n_jobs=1).fit(X, y)
    assert not spied


def test_columns_are_matched_by_name():
    X, y = regression_table()
    frame = pd.DataFrame(X, columns=list("abcde"))
    stacker = StackerRegressor([LGBMRegressor(n_estimators=10)]).fit(frame, y)
    assert_allclose(stacker.predict(frame.iloc[:, ::-1].assign(extra=1)), stacker.predict(frame))
    with pytest.raises(ValueError, match="no column 'c'"):
        stacker.predict(frame.drop(columns="c"))


@pytest.mark.parametrize(
    "booster",
    [
        LGBMRegressor(n_estimators=20),
        XGBRegressor(n_estimators=20, enable_categorical=True),
        CatBoostRegressor(iterations=20, cat_features=["colour"]),
    ],
)
def test_a_batch_with_one_level_or_a_new_level(booster):
    X, y = mixed_frame()
    X = X.drop(columns="note")
    stacker = StackerRegressor([booster], cv=2).fit(X, y)
    red = X["colour"] == "red"
    alone = X[red].assign(colour=pd.Categorical(["red"] * red.sum()))
    assert_allclose(stacker.predict(alone), stacker.predict(X)[red])
    assert_allclose(stacker.predict(X[:1]), stacker.predict(X)[:1])
    assert np.isfinite(stacker.predict(X.assign(colour="green"))).all()


def test_levels_that_come_back_as_text_are_the_same_levels():
    X = pd.DataFrame({"zone": pd.Categorical(np.arange(200) % 4)})
    stacker = StackerRegressor([make_pipeline(OneHotEncoder(), Ridge())]).fit(X, np.arange(200) % 4)
    assert_allclose(stacker.predict(X.astype("str")), stacker.predict(X))
