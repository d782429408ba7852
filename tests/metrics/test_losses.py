"""Members and blends are fitted for the metric, and their predictions stay possible."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import cho_solve
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import PoissonRegressor, QuantileRegressor, Ridge
from sklearn.metrics import make_scorer

from outfold import AutoStackRegressor, StackerRegressor, StackSearchRegressor, evaluate
from outfold.learners.kernels import cholesky, leave_one_out_errors
from outfold.learners.predictors import matern

NOISE = stats.gamma(3, scale=1 / 3)
# What each metric's best prediction is, over the mean.
BEST_FACTORS = {
    "rmsle": np.exp(NOISE.expect(np.log)),
    "mape": stats.gamma(2, scale=1 / 3).median(),
    "poisson": 1.0,
    "gamma": 1.0,
    "tweedie:1.3": 1.0,
    "quantile:0.1": NOISE.ppf(0.1),
    "quantile:0.9": NOISE.ppf(0.9),
}


def auto(scoring, *learners, **settings):
    return AutoStackRegressor(
        None, scoring=scoring, learners=list(learners), cv=2, n_jobs=1, **settings
    )


@pytest.mark.parametrize(
    "learner", ["linear", "lightgbm", "neural_net_short", "kernel_ridge_smooth", "gaussian_process"]
)
@pytest.mark.parametrize("scoring", BEST_FACTORS)
def test_each_kind_of_learner_predicts_what_the_metric_calls_for(scoring, learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(1500), "b": rng.random(1500)})
    mean = 100 * np.exp(X["a"])
    model = auto(scoring, learner).fit(X, mean * NOISE.rvs(1500, random_state=rng))
    factors = model.oof_[learner] / mean
    assert factors.median() == pytest.approx(BEST_FACTORS[scoring], rel=0.09)
    assert np.isfinite(model.leaderboard_["score"]).all()


def test_leave_one_out_errors_are_those_of_fits_without_each_row():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(40, 2)).astype("f4"), rng.normal(size=(40, 1)).astype("f4")
    weights, kernel = rng.uniform(0.5, 2, 40), matern(points, points)
    factor = cholesky(kernel, 0.3 / weights)
    coefficients = cho_solve(factor, targets)
    expected = []
    for row in range(35, 40):
        rest = np.arange(40) != row
        system = kernel[rest][:, rest] + np.diag(0.3 / weights[rest])
        expected.append(targets[row] - kernel[row, rest] @ np.linalg.solve(system, targets[rest]))
    assert_allclose(leave_one_out_errors(factor[0], coefficients, 5), expected, rtol=1e-3)


def too_low_costs_nine_times(y, predicted):
    return np.mean(np.where(predicted < y, 9, 1) * np.abs(y - predicted))


def own_rmsle(y, predicted):
    return np.mean((np.log1p(y) - np.log1p(np.maximum(predicted, 0))) ** 2) ** 0.5


@pytest.mark.parametrize(
    ("function", "named"), [(too_low_costs_nine_times, "quantile:0.9"), (own_rmsle, "rmsle")]
)
def test_a_users_own_scorer_gets_the_loss_that_serves_it(function, named, amounts):
    scorer, (new, truth) = make_scorer(function, greater_is_better=False), amounts(3000, 1)
    own, best, plain = (
        auto(scoring, "linear", "lightgbm").fit(*amounts()) for scoring in (scorer, named, None)
    )
    errors = [function(truth, model.predict(new)) for model in (own, best, plain)]
    assert errors[0] < 1.04 * errors[1] < 0.95 * errors[2]
    assert "served your scorer best" in own.notes_[0]


@pytest.mark.parametrize("way_in", [StackerRegressor, StackSearchRegressor])
@pytest.mark.parametrize(
    "scoring", ["quantile:0.9", make_scorer(too_low_costs_nine_times, greater_is_better=False)]
)
def test_a_blend_gives_its_weight_to_the_member_that_the_scorer_likes(way_in, scoring, amounts):
    members = {"mean": Ridge(), "upper": QuantileRegressor(quantile=0.9, alpha=0)}
    settings = {"meta_models": [DummyRegressor()]} if way_in is StackSearchRegressor else {}
    model = way_in(members, scoring=scoring, n_jobs=1, **settings).fit(*amounts(400))
    assert model.leaderboard_.loc["upper", "weight"] > 0.85


@pytest.mark.parametrize(
    ("scoring", "error"),
    [
        ("poisson", metrics.mean_poisson_deviance),
        ("gamma", metrics.mean_gamma_deviance),
        ("mape", metrics.mean_absolute_percentage_error),
        ("quantile:0.2", lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.2)),
        ("rmsle", metrics.root_mean_squared_log_error),
    ],
)
def test_a_stackers_weights_are_those_of_a_general_optimiser(scoring, error, amounts):
    X, y = amounts(400)
    members = {
        "mean": PoissonRegressor(alpha=0),
        "of logs": TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp),
        "low": DummyRegressor(strategy="quantile", quantile=0.05),
    }
    model = StackerRegressor(members, scoring=scoring, n_jobs=1).fit(X, y)
    there, back = (np.log1p, np.expm1) if scoring == "rmsle" else (np.asarray, np.asarray)

    def loss(weights):
        return error(y, back(there(model.oof_) @ weights.clip(1e-12)))

    sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(
        loss, np.full(3, 1 / 3), bounds=[(0, 1)] * 3, constraints=sums_to_one, tol=1e-10
    )
    weights = model.leaderboard_["weight"][list(members)].to_numpy()
    assert loss(weights) <= best.fun * (1 + 1e-4)
    each = np.column_stack([member.fit(X, y).predict(X) for member in members.values()])
    assert_allclose(model.predict(X), back(there(each) @ weights))


@pytest.mark.parametrize("way_in", [StackerRegressor, StackSearchRegressor])
def test_a_member_without_a_finite_score_is_out(way_in, amounts):
    X, y = amounts(300)
    model = way_in({"ridge": Ridge(), "glm": PoissonRegressor()}, scoring="poisson", n_jobs=1)
    with pytest.warns(UserWarning, match="'ridge' is out: its Poisson deviance is not a finite"):
        board = model.fit(X, y).leaderboard_
    assert "predicts as low as -" in board.loc["ridge", "status"]
    assert np.isfinite(board["score"].drop("ridge")).all()
    assert not np.isinf(board.select_dtypes("number")).any(axis=None)
    with pytest.raises(ValueError, match=r"Every member failed(.|\n)*log link"):
        way_in([Ridge()], scoring="poisson", n_jobs=1).fit(X, y)


def test_autostack_goes_on_without_such_a_member(amounts):
    with pytest.warns(UserWarning, match="'ridge' is out"):
        model = auto("gamma", "linear", extra_models=[Ridge()]).fit(*amounts(300))
    assert np.isfinite(model.score_)


def test_under_rmsle_a_negative_prediction_counts_as_zero(amounts):
    X, y = amounts(300)
    model = StackerRegressor([Ridge()], scoring="rmsle", n_jobs=1).fit(X, y)
    assert model.oof_["ridge"].min() < -1
    expected = own_rmsle(y, model.oof_["ridge"])
    assert model.leaderboard_.loc["stack", "score"] == pytest.approx(expected)
    assert model.predict(X).min() == 0


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scoring": "mae"},
        {"scoring": "quantile:0.1"},
        {"target_transform": "log"},
        {"extra_models": [Ridge()]},
    ],
)
def test_no_prediction_is_negative_if_no_target_is(settings, amounts):
    X, y = amounts(400)
    settings = {"learners": ["linear", "kernel_ridge_smooth"], "cv": 2, "n_jobs": 1} | settings
    model = AutoStackRegressor(None, **settings).fit(X, np.maximum(y - 30, 0))
    new = amounts(2000, 1)[0] * 3
    assert model.predict(new).min() >= 0
    assert model.predict_interval(new).min() >= 0


@pytest.mark.parametrize(
    "settings", [{"target_transform": "log"}, {"scoring": "rmsle"}, {"scoring": "gamma"}]
)
def test_a_trend_in_logs_goes_on_but_does_not_explode(settings):
    rng, days = np.random.default_rng(0), np.arange(400.0)
    y = 20 * np.exp(days / 100) * rng.gamma(400, 1 / 400, 400)
    model = AutoStackRegressor(None, learners=["linear_trend"], time_column="day", **settings)
    model.fit(pd.DataFrame({"day": days}), y)
    soon, *far_off = model.predict(pd.DataFrame({"day": [450, 1e4, 1e30, -1e30]}))
    assert soon == pytest.approx(20 * np.exp(4.5), rel=0.3)
    assert y.min() / 10 < min(far_off) < max(far_off) < 10 * y.max()


def test_mape_takes_a_target_of_either_sign(amounts):
    X, y = amounts(400)
    y = y.where(X["c"] > 0, -y)
    model = auto("mape", "lightgbm").fit(X, y)
    assert evaluate(model, X, y).loc["stack", "MAPE"] == pytest.approx(
        metrics.mean_absolute_percentage_error(y, model.predict(X))
    )
    assert -model.score_ < 1


def test_test_rows_that_the_metric_cannot_take_get_a_note_and_no_figure(amounts):
    X, y = amounts(200)
    model = auto("gamma", "linear").fit(X, y)
    y[5] = 0
    scores = evaluate(model, X, y)
    assert scores["gamma deviance"].isna().all()
    assert "it is 0 at position 5" in scores.attrs["notes"][0]
