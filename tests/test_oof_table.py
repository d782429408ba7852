"""Combiners on predictions that come from no run of ours."""

import numpy as np
import pytest
from helpers import regression_table
from numpy.testing import assert_allclose
from sklearn.ensemble import BaggingRegressor
from sklearn.model_selection import KFold

from outfold import AutoStackRegressor, load, save
from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.metrics import Metric, OOFColumn
from outfold.ensemble.choosing import choose, choose_against_best_member
from outfold.ensemble.combiners import NON_NEGATIVE, Blend, CombinerMethod
from outfold.ensemble.oof_table import OOFTable
from outfold.stacking.auto import training


class Average(CombinerMethod):
    def fit(self, blocks, truth, row_weights, objective):
        return Blend(dict.fromkeys(blocks, 1 / len(blocks)))


def table_of(y, columns, folds=()):
    data = Dataset.checked(np.zeros((len(y), 1)), y, "regressor")
    members = {f"m{n}": OOFColumn(column[:, None]) for n, column in enumerate(columns)}
    return OOFTable(data, Metric.of(None, data.task), folds).with_members(members)


def test_cross_fitting_equals_a_loop_with_the_formula_for_two_members():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    a, b = y + rng.normal(size=200), y + 2 * rng.normal(size=200)
    folds, expected = [Fold(*pair) for pair in KFold(5).split(y)], np.empty(200)
    for train, test in folds:
        weight = (a - b)[train] @ (y - b)[train] / ((a - b)[train] ** 2).sum()
        expected[test] = (weight * a + (1 - weight) * b)[test]
    assert_allclose(table_of(y, [a, b], folds).cross_fit(NON_NEGATIVE).block[:, 0], expected)


@pytest.mark.parametrize(
    ("noise", "winner"), [([1] * 30, Average), ([0.3, 3, 3], type(NON_NEGATIVE))]
)
def test_the_method_that_does_best_on_other_rows_is_chosen(noise, winner):
    rng = np.random.default_rng(0)
    y = rng.normal(size=80)
    table = table_of(y, [y + size * rng.normal(size=80) for size in noise])
    assert type(choose(table, [NON_NEGATIVE, Average()]).method) is winner


@pytest.mark.parametrize("seed", range(10))
def test_a_choice_never_scores_under_the_best_member(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=120)
    table = table_of(y, [y + size * rng.normal(size=120) for size in [0.2, *[3] * 12]])
    choice, scores = choose_against_best_member(table, [Average()], min_weight=0.03)
    assert table.score(choice.predicted) >= max(scores.values())
    assert choice.combiner.weights["m0"] > 0.8


def test_autostack_takes_a_new_method_from_one_line(monkeypatch, tmp_path):
    monkeypatch.setattr(training, "AUTO_METHODS", [Average()])
    X, y = regression_table(400)
    twins = [BaggingRegressor(n_estimators=2), BaggingRegressor(n_estimators=2)]
    model = AutoStackRegressor(None, cv=3, learners=[], extra_models=twins).fit(X, y)
    assert model.leaderboard_["weight"].tolist()[2:] == [0.5, 0.5]
    save(model, tmp_path / "model")
    assert_allclose(load(tmp_path / "model", trust=True).predict(X), model.predict(X))
