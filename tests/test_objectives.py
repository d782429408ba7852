from functools import partial

import numpy as np
import pytest
from helpers import regression_table
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.linear_model import Ridge

from outfold import AutoStackRegressor, StackerRegressor
from outfold.core import objectives
from outfold.core.metrics import Metric
from outfold.core.objectives import (
    OBJECTIVES,
    Objective,
    Pinball,
    SignedPercentageError,
    TweedieDeviance,
)
from outfold.core.tasks import Regression

each_objective = pytest.mark.parametrize(
    "objective",
    [*OBJECTIVES, Pinball(0.9), SignedPercentageError(), TweedieDeviance(1.2)],
    ids=lambda each: type(each).__name__,
)


def truth_for(objective, rng, n_rows=200):
    if objective.link.name in ("logit", "softmax"):
        classes = np.eye(3)[rng.choice(3, n_rows, p=[0.2, 0.3, 0.5])]
        return classes if objective.link.name == "softmax" else classes[:, :1]
    return rng.gamma(2.0, size=(n_rows, 1))


@each_objective
def test_the_gradient_is_that_of_the_training_loss(objective):
    rng = np.random.default_rng(0)
    truth = truth_for(objective, rng)
    raw = rng.normal(size=truth.shape)
    for column, step in enumerate(1e-6 * np.eye(truth.shape[1])):
        rise = objective.row_losses(raw + step, truth) - objective.row_losses(raw - step, truth)
        assert_allclose(objective.gradient(raw, truth)[:, column], rise / 2e-6, atol=1e-5)


@each_objective
def test_no_constant_beats_the_objectives_own(objective):
    rng = np.random.default_rng(0)
    truth, weights = truth_for(objective, rng), rng.random(200)

    def loss(raw):
        predicted = objective.link.apply(np.tile(raw, (200, 1)))
        return weights @ objective.losses(predicted, truth).sum(axis=1)

    best = minimize(loss, np.full(truth.shape[1], 0.5), method="Nelder-Mead")
    assert loss(objective.constant(truth, weights)) <= best.fun * (1 + 1e-6)


@each_objective
def test_it_blends_as_well_as_a_general_optimiser(objective):
    rng = np.random.default_rng(0)
    truth, weights = truth_for(objective, rng), rng.random(200)
    start = objective.link.invert(0.6 * truth + 0.4 * truth.mean(axis=0))
    blocks = [objective.link.apply(start + rng.normal(size=truth.shape) * s) for s in (0.5, 1, 1)]

    def loss(shares):
        return weights @ objective.losses(np.stack(blocks, -1) @ shares, truth).sum(axis=1)

    sums_to_one = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    best = minimize(loss, np.full(3, 1 / 3), bounds=[(0, 1)] * 3, constraints=sums_to_one)
    assert_allclose(loss(objective.blend_weights(blocks, truth, weights)), best.fun, rtol=1e-3)


class UpperExpectile(Objective):
    """Squared error, with a prediction that is too low counting nine times."""

    exact_scorers = ("expectile",)

    def losses(self, predicted, truth):
        return (predicted - truth) * self.gradient(predicted, truth) / 2

    def gradient(self, raw, truth):
        return (raw - truth) * np.where(raw < truth, 1.8, 0.2)

    def constant(self, truth, weights):
        return minimize(lambda raw: weights @ self.losses(raw, truth)[:, 0], [0.0]).x


def expectile_loss(y, predicted):
    return np.mean((y - predicted) ** 2 * np.where(predicted < y, 0.9, 0.1))


class Shifted(Ridge):
    def predict(self, X):
        return super().predict(X) + 3


@pytest.mark.parametrize(
    "learner", ["linear", "lightgbm", "neural_net_short", "kernel_ridge", None]
)
def test_one_class_and_one_line_train_learners_and_blends_for_a_new_loss(learner, monkeypatch):
    monkeypatch.setattr(objectives, "OBJECTIVES", [*OBJECTIVES, UpperExpectile()])
    (X, y), (new, truth) = regression_table(600), regression_table(600, seed=1)
    model = AutoStackRegressor(None, cv=3, learners=[learner], n_jobs=1)
    model = model if learner else StackerRegressor([Ridge(), Shifted()], n_jobs=1)
    before, after = (
        expectile_loss(truth, model.set_params(scoring=scoring).fit(X, y).predict(new))
        for scoring in (None, "expectile")
    )
    assert after < 0.85 * before


@pytest.mark.parametrize(
    ("scoring", "label", "lower_is_better", "objective"),
    [
        ("neg_median_absolute_error", "median absolute error", True, "AbsoluteError"),
        (
            metrics.get_scorer("neg_mean_absolute_error"),
            "MAE",
            True,
            "AbsoluteError",
        ),
        (metrics.make_scorer(metrics.r2_score), "R²", False, "SquaredError"),
        (
            metrics.make_scorer(partial(metrics.max_error), greater_is_better=False),
            *("max error", True, "SquaredError"),
        ),
        (expectile_loss, "expectile_loss", False, "SquaredError"),
    ],
)
def test_a_scorer_tells_its_name_direction_and_loss(scoring, label, lower_is_better, objective):
    metric = Metric.of(scoring, Regression())
    assert (metric.label, metric.lower_is_better) == (label, lower_is_better)
    assert type(metric.objective).__name__ == objective
