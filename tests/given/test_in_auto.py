"""Other people's predictions as AutoStack's members, and its own given back."""

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, class_table, mixed_frame, noisy_frame, rmse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    GraphPipeline,
    StackerRegressor,
    StackSearchRegressor,
    load,
    save,
)
from outfold.learners.training import Timer


def with_a_net(n_rows, seed):
    """The net knows something that no column tells."""
    X, y = noisy_frame(n_rows, seed)
    hidden = np.random.default_rng(seed + 9).normal(size=n_rows)
    return X.assign(net=20 + hidden + X["a"] / 2), 20 + y + hidden


@pytest.mark.parametrize("transform", [None, "log"])
def test_a_prediction_column_is_a_member_and_no_feature(transform, tmp_path):
    (X, y), new = with_a_net(900, 0), with_a_net(2000, 1)
    folds = list(KFold(3, shuffle=True, random_state=1).split(X))
    settings = QUICK | {"cv": folds, "target_transform": transform}
    model = AutoStackRegressor(**settings, prediction_columns=["net"]).fit(X, y)
    assert "net" not in model.column_kinds_
    assert 0.2 < model.leaderboard_.loc["net", "weight"] < 0.8
    assert_allclose(model.oof_["net"], X["net"])
    without = AutoStackRegressor(**settings).fit(X.drop(columns="net"), y)
    assert_allclose(model.oof_["linear"], without.oof_["linear"])
    assert rmse(model, *new) < 0.95 * rmse(without, *new)
    assert rmse(model, *new) == pytest.approx(-model.score_, rel=0.06)
    save(model, tmp_path / "m.outfold")
    assert_allclose(load(tmp_path / "m.outfold").predict(new[0]), model.predict(new[0]))
    assert rmse(model.best_stack_.fit(X, y), *new) == pytest.approx(rmse(model, *new), rel=0.01)
    with pytest.raises(ValueError, match="positions in a shorter table"):
        model.best_stack_.fit(*new)
    with pytest.raises(ValueError, match="no column 'net'"):
        model.predict(X.drop(columns="net"))


def test_several_classes_take_a_column_each():
    X, y = class_table(3, 400)
    noisy = 2 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(400, 3))
    given = pd.DataFrame(softmax(noisy, axis=1), columns=["net_0", "net_1", "net_2"])
    X = pd.DataFrame(X).add_prefix("x").join(given)
    model = AutoStackClassifier(**QUICK, prediction_columns=list(given)).fit(X, y)
    assert model.leaderboard_.loc["net", "score"] == pytest.approx(log_loss(y, given))
    with pytest.raises(ValueError, match="'net_0' is one column, but there are 3 classes"):
        model.set_params(prediction_columns=["net_0"]).fit(X, y)


def test_gaps_and_leaks_in_a_prediction_column():
    X, y = with_a_net(600, 0)
    X.loc[:199, "net"] = np.nan
    model = AutoStackRegressor(**QUICK, prediction_columns="net").fit(X, y)
    assert "200 rows of 600" in model.notes_[0]
    assert model.oof_prediction_.isna().sum() == 200
    assert not model.set_params(cv=TimeSeriesSplit(2)).fit(X, y).notes_
    with pytest.warns(UserWarning, match="'net' is too good to be out-of-fold"):
        model.fit(X.assign(net=y), y)
    assert -model.score_ > 1


def test_a_budget_is_kept_when_a_given_column_outweighs_every_learner():
    X, y = noisy_frame(3000, 0)
    hidden = np.random.default_rng(1).normal(size=3000)
    X["net"] = X["a"] + np.sin(2 * X["b"]) + hidden
    model = AutoStackRegressor(0.05, prediction_columns=["net"], n_jobs=1).fit(X, y + hidden)
    assert model.leaderboard_.loc["net", "weight"] > 0.9
    assert len(model.leaderboard_) < 60  # It did not go through every variation.


@pytest.mark.parametrize(
    "model",
    [
        AutoStackRegressor(**QUICK),
        AutoStackRegressor(**QUICK, target_transform="log"),
        StackerRegressor([Ridge(), Lasso(0.3)]),
        StackSearchRegressor([Ridge(), Lasso(0.3)], holdout=0),
    ],
)
def test_oof_prediction_is_in_the_users_order_and_gives_the_score(model):
    X, y = mixed_frame()
    X, y = X[["size", "count"]], y + 10
    own = clone(model).fit(X, y)
    assert own.oof_prediction_.index.equals(X.index)
    score = own.leaderboard_.loc["stack", "score"]
    assert root_mean_squared_error(y, own.oof_prediction_) == pytest.approx(score, rel=0.01)


def test_a_meta_model_without_an_honest_score_has_no_oof_prediction():
    model = StackerRegressor([Lasso()], blender=Ridge()).fit(*noisy_frame(100, 0))
    assert not hasattr(model, "oof_prediction_")


def test_fit_transform_is_out_of_fold_and_transform_matches_it():
    X, y = noisy_frame(400, 0)
    noise = np.random.default_rng(5).normal(size=400)
    model = AutoStackRegressor(**QUICK | {"learners": ["kernel_ridge"]})
    assert np.corrcoef(model.fit_transform(X, noise).iloc[:, 0], noise)[0, 1] < 0.1
    model = AutoStackRegressor(**QUICK, target_transform="log")
    made, again = model.fit_transform(X, y + 20), model.transform(X)
    assert list(made) == list(again) == list(model.get_feature_names_out())
    assert_allclose(made, model.oof_[list(made)])
    assert np.abs(made - again).mean(axis=None) < 0.3
    assert AutoStackRegressor(**QUICK).fit_transform(X, np.c_[y, -y]).shape[1] >= 2


def test_fit_transform_covers_every_row_however_short_the_time():
    X, y = noisy_frame(6000, 0)
    model = AutoStackRegressor(0.01, learners=["linear"], n_jobs=1)
    assert model.fit(X, y).oof_prediction_.hasnans
    assert model.fit_transform(X, y).notna().all(axis=None)


def test_it_is_a_step_and_a_node():
    X, y = class_table(3)
    auto = AutoStackClassifier(**QUICK | {"learners": ["linear"]})
    assert make_pipeline(auto, LogisticRegression()).fit(X, y).score(X, y) > 0.6
    graph = GraphPipeline({"auto": auto, "top": LogisticRegression()}, "auto - top")
    assert graph.fit(X, y).score(X, y) > 0.6


def test_the_recipe_gives_one_answer_and_is_as_accurate(tmp_path):
    (X, y), new = noisy_frame(1500, 0), noisy_frame(4000, 1)
    learners = ["linear", "lightgbm", "neural_net", "gaussian_process"]
    found = AutoStackRegressor(2, learners=learners, n_jobs=1).fit(X, y)
    save(found, tmp_path / "m.outfold")
    recipe = load(tmp_path / "m.outfold").best_stack_
    first, second = clone(recipe).fit(X, y), clone(recipe).set_params(n_jobs=2).fit(X, y)
    assert_array_equal(first.predict(new[0]), second.predict(new[0]))
    assert rmse(first, *new) < 1.02 * rmse(found, *new)
    assert recipe.time_budget is None
    assert first.result_.recipe.n_folds == found.result_.recipe.n_folds
    assert set(first.oof_) == set(found.leaderboard_.query("status == 'used'").index)


def test_limits_take_the_place_of_the_clock():
    hurried = Timer(1e-9)
    done = list(hurried.steps("steps", 10**9))
    assert hurried.size("rows", 70, 100) == 70
    assert hurried.size("columns", 700, 100) == 100
    assert hurried.sizes == {"steps": len(done), "rows": 70}
    again = Timer(None, hurried.sizes)
    assert len(list(again.steps("steps", 10**9))) == len(done)
    assert again.size("rows", np.inf, 100) == 70


def test_the_recipe_has_a_part_for_each_quantile():
    X, y = noisy_frame(300, 0)
    model = AutoStackRegressor(**QUICK, scoring="quantile:0.9", quantiles=[0.1, 0.9]).fit(X, y)
    again = model.best_stack_.fit(X, y)
    assert_allclose(again.predict_quantiles(X), model.predict_quantiles(X), atol=0.05)
    with pytest.raises(ValueError, match="recipe is for other"):
        again.set_params(quantiles=None).fit(X, y)
