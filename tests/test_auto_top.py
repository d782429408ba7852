"""What AutoStack does once its members have their folds, and on tables too large for it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Fails, class_table, regression_table
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from outfold import AutoStackClassifier, AutoStackRegressor, evaluate
from outfold.core.objectives import BinaryLogLoss
from outfold.ensemble.combiners import GeometricBlend
from outfold.learners import base


def patchwork(n_rows, seed):
    """A plane that a linear model cannot follow, and neighbours can."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, X[:, 2] + np.sin(14 * X[:, 0]) * np.sin(14 * X[:, 1]) + rng.normal(size=n_rows) / 9


def test_a_second_layer_that_wins_is_kept_and_the_score_stays_the_blends():
    model = AutoStackRegressor(None, cv=3, learners=["linear"]).fit(*patchwork(4000, 0))
    stack, linear = model.leaderboard_.loc["stack"], model.leaderboard_.loc["linear"]
    assert (stack["status"], stack["score"]) == ("blend and second layer", linear["score"])
    X, y = patchwork(2000, 1)
    errors = evaluate(model, X, y)["RMSE"]
    assert errors.iloc[0] == pytest.approx(root_mean_squared_error(y, model.predict(X)))
    assert errors.iloc[0] < 0.5 * errors.iloc[1]
    assert errors.iloc[0] == pytest.approx(stack["selection_score"], rel=0.15)
    assert_allclose(model.predict(X[:1]), model.predict(X)[:1])
    assert "second layer" in model.to_svg()


@pytest.mark.parametrize("group_size", [1, 5])
def test_on_noise_the_second_layer_claims_no_gain(group_size):
    rng = np.random.default_rng(0)
    groups = np.arange(2500) // group_size
    X, y = rng.normal(size=(2500, 12))[groups], rng.normal(size=2500)[groups]
    model = AutoStackRegressor(None, cv=3, learners=["lightgbm"], extra_models=[Ridge()])
    model.fit(X, y, groups=groups)
    n_used = (model.leaderboard_["status"] == "used").sum()
    assert model.leaderboard_.loc["stack", "status"] == ("blend" if n_used > 1 else "one member")
    assert -model.score_ > 0.99 * y.std()


def test_a_blend_of_two_classes_is_calibrated():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 1))
    truth = (rng.random((20_000, 1)) < expit(logits)).astype(float)
    blocks = {"timid": expit(logits / 2)}
    blend = GeometricBlend().fit(blocks, truth, np.ones(20_000), BinaryLogLoss())
    assert_allclose(blend.predict(blocks), expit(logits), atol=0.02)
    assert log_loss(truth, blend.predict(blocks)) < log_loss(truth, blocks["timid"])


def test_spare_time_buys_repeated_folds_and_refits():
    X, y = class_table(n_rows=120)
    model = AutoStackClassifier(600, learners=["neural_net_short"]).fit(X, pl.Series(y))
    assert len(model.stack_.members["neural_net_short"]) == 32
    model = AutoStackRegressor(600, learners=["kernel_ridge"]).fit(X, pl.Series(y))
    refits = [each.predictor for each in model.stack_.members["kernel_ridge"]]
    assert [len(each.regions[0].points) for each in refits] == [120] * 3


def test_a_wide_table_is_screened_inside_each_fold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 600)))
    model = AutoStackRegressor(None, cv=3, learners=["kernel_ridge"])
    assert -model.fit(X, noise := rng.normal(size=200)).score_ > 0.97 * noise.std()
    assert model.notes_ == [
        "To save time and memory, kernel_ridge used the 200 most promising columns."
    ]


def test_a_long_table_is_sampled_and_the_notes_say_so(monkeypatch):
    monkeypatch.setattr(base, "_CELLS_ALWAYS_KEPT", 0)
    monkeypatch.setattr("outfold.learners.linear.LinearModel.max_cells", 7 * 300)
    X, y = regression_table(1200)
    model = AutoStackRegressor(None, cv=2, learners=["linear"], n_jobs=1).fit(X, y)
    assert model.notes_ == ["To save time and memory, linear used 25% of its training rows."]
    assert model.score(X, y) > 0.7


def test_stopping_on_a_small_fold_does_not_flatter_noise():
    rng = np.random.default_rng(0)
    model = AutoStackClassifier(None, cv=8, scoring="roc_auc", learners=["lightgbm", "linear"])
    scores = [
        model.fit(rng.normal(size=(160, 20)), np.arange(160) % 2).leaderboard_["score"]["average"]
        for _ in range(12)
    ]
    assert np.mean(scores) < 0.525


def test_a_few_wild_targets_do_not_spoil_a_model_for_absolute_error():
    X, y = regression_table(2000)
    spoilt = np.where(np.arange(1500) < 3, 99_999, y[:1500])
    model = AutoStackRegressor(None, cv=2, scoring="neg_mean_absolute_error", learners=["lightgbm"])
    assert np.abs(model.fit(X[:1500], spoilt).predict(X[1500:]) - y[1500:]).mean() < 0.6


def test_in_time_order_a_failed_refit_is_not_passed_over():
    X, y = regression_table()
    model = AutoStackRegressor(None, cv=2, time_column=4, learners=[], n_jobs=1)
    model.set_params(extra_models=[Fails(at_rows=200)])
    with pytest.warns(UserWarning, match="Fold models stand in|latest rows") as caught:
        model.fit(X, y)
    assert len(caught) == 2
    with pytest.raises(RuntimeError, match="when fitted on all rows"):
        model.set_params(on_error="raise").fit(X, y)


def test_a_model_of_an_array_takes_a_frame_by_position():
    X, y = regression_table()
    model = AutoStackRegressor(None, cv=2, learners=["linear"]).fit(X, y)
    assert_allclose(model.predict(pd.DataFrame(X, columns=list("abcde"))), model.predict(X))
