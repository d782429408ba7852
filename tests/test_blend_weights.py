import numpy as np
import pytest
from helpers import Spy, regression_table
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from outfold import StackerRegressor
from outfold.core.blend_weights import (
    any_loss_weights,
    geometric_weights,
    log_loss_weights,
    squared_loss_weights,
)
from outfold.ensemble.combiners import Calibration


def absolute_loss_weights(errors, row_weights):
    return any_loss_weights(errors, np.zeros(len(errors)), row_weights, lambda a, b: np.abs(a - b))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("solver", "loss"),
    [
        (squared_loss_weights, np.square),
        (absolute_loss_weights, np.abs),
        (log_loss_weights, lambda likelihood: -np.log(likelihood)),
    ],
)
def test_weights_are_as_good_as_a_general_optimisers(solver, loss, seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(300, 1)) + rng.normal(size=(300, 5)) * rng.uniform(0.2, 3, 5)
    if solver is log_loss_weights:
        columns = 1 / (1 + np.exp(-columns - 1))
    rows = rng.random(300)

    def total(weights):
        return np.average(loss(columns @ weights), weights=rows)

    sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(total, np.full(5, 0.2), bounds=[(0, 1)] * 5, constraints=sums_to_one, tol=1e-12)
    weights = solver(columns, rows)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert total(weights) <= best.fun * (1 + 1e-4)


def test_weights_survive_twins_and_wild_scales():
    errors = np.random.default_rng(0).normal(size=(500, 2))
    columns = np.column_stack([errors, errors[:, 0], 1e12 * (errors[:, 0] + errors[:, 1])])
    weights = squared_loss_weights(columns, np.ones(500))
    assert_allclose([weights[0] + weights[2], weights[1], weights[3]], [0.5, 0.5, 0], atol=0.05)


def test_calibration_is_platt_scaling():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(3000, 1)) * 40
    truth = rng.random((3000, 1)) < 1 / (1 + np.exp(1 - margins / 20))
    ours = Calibration.fit(margins, truth.astype(float), np.ones(3000), False).apply(margins)
    theirs = LogisticRegression(tol=1e-8).fit(margins, truth[:, 0]).predict_proba(margins)
    assert_allclose(ours[:, 0], theirs[:, 1], atol=2e-3)


def test_a_geometric_blend_recovers_the_powers_that_made_the_labels():
    rng = np.random.default_rng(0)
    logs = log_softmax(rng.normal(size=(3, 20_000, 4)), axis=2)
    labels = (0.5 * logs[0] + 1.5 * logs[1] + rng.gumbel(size=(20_000, 4))).argmax(axis=1)
    powers = geometric_weights(logs, np.eye(4)[labels], np.ones(20_000))
    assert_allclose(powers, [0.5, 1.5, 0], atol=0.04)


class Useless(Spy):
    def predict(self, X):
        super().predict(X)
        return -5 * X[:, 0] - 5 * np.sin(2 * X[:, 1])


def test_a_member_without_weight_is_neither_refitted_nor_kept(spied):
    X, y = regression_table()
    members = {"ridge": Ridge(), "knn": KNeighborsRegressor(), "useless": Useless()}
    stacker = StackerRegressor(members, n_jobs=1).fit(X, y)
    weights = stacker.leaderboard_["weight"]
    assert weights["useless"] == 0
    assert len(spied) == 5
    assert list(stacker.models_) == ["ridge", "knn"]
    expected = sum(weights[name] * members[name].fit(X, y).predict(X) for name in ("ridge", "knn"))
    assert_allclose(stacker.predict(X), expected)
