"""Combiners on predictions that come from no run of ours."""

import numpy as np
import pytest
from helpers import regression_table
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.ensemble import BaggingRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from outfold import AutoStackRegressor, load, save
from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.metrics import Metric, OOFColumn
from outfold.core.objectives import BinaryLogLoss
from outfold.ensemble.choosing import choose, choose_against_best_member
from outfold.ensemble.combiners import AUTO_METHODS, HEDGED, NON_NEGATIVE, Blend, CombinerMethod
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


def test_the_luckiest_of_many_equal_members_does_not_become_the_score():
    """Each member is noise, so an honest AUC is a half. The best one's is well above it."""
    rng, ours, luckiest = np.random.default_rng(0), [], []
    for _ in range(12):
        data = Dataset.checked(np.zeros((300, 1)), np.arange(300) % 2, "classifier")
        members = {f"m{n}": OOFColumn(rng.uniform(0.4, 0.6, (300, 1)), False) for n in range(30)}
        table = OOFTable(data, Metric.of("roc_auc", data.task)).with_members(members)
        choice, scores = choose_against_best_member(table, AUTO_METHODS, min_weight=0.02)
        ours.append(table.score(choice.predicted))
        luckiest.append(max(scores.values()))
    assert np.mean(ours) < 0.53 < 0.555 < np.mean(luckiest)


def test_on_few_rows_a_hedged_blend_of_equal_members_does_better_on_new_ones():
    rng, gains = np.random.default_rng(0), []
    for _ in range(10):
        logits = rng.normal(size=(5100, 1))
        truth = (rng.random(logits.shape) < expit(logits)).astype(float)
        blocks = {f"m{n}": expit(logits + rng.normal(size=logits.shape) / 2) for n in range(15)}
        few = {name: block[:100] for name, block in blocks.items()}
        plain, hedged = (
            log_loss(
                truth, each.fit(few, truth[:100], np.ones(100), BinaryLogLoss()).predict(blocks)
            )
            for each in (NON_NEGATIVE, HEDGED)
        )
        gains.append(plain - hedged)
    assert min(gains) > 0
