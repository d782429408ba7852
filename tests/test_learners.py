from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

from outfold.core.dataset import Dataset
from outfold.core.estimates import estimate
from outfold.core.metrics import Metric, Predictions
from outfold.core.objectives import OBJECTIVES, SquaredError
from outfold.learners import kernel_ridge
from outfold.learners.base import LearnerMember
from outfold.learners.encoding import EncodedTable
from outfold.learners.linear import CrossedLinear, LinearModel
from outfold.learners.neighbours import Neighbours
from outfold.learners.nets import NeuralNet
from outfold.learners.network import Network
from outfold.learners.portfolio import PORTFOLIO
from outfold.learners.target_features import TargetMeans, TextScore, ridge
from outfold.learners.training import ColumnSelection, Sample
from outfold.learners.vocabulary import Vocabulary

LEARNERS = {recipe.name: recipe.learner for recipe in PORTFOLIO}


def as_table(X):
    return EncodedTable(X.astype(np.float32), np.empty((len(X), 0), dtype=np.int32))


def fitted(learner, table, y, weights=None):
    """A function that predicts, from a fit that stops on rows which it sets aside."""
    data = Dataset.checked(table, y, "regressor", weights)
    member = LearnerMember.of("learner", learner, Metric.of(None, data.task), seed=0)
    with threadpool_limits(1):  # As in a job.
        model = member.fit(data, np.arange(len(y)), None, threads=1, seconds=None).model
    return lambda rows: model.predict(rows)[:, 0]


def sample_of(table, y, groups=None):
    data = Dataset.checked(table, y, "regressor", groups=groups)
    return Sample(
        data, y[:, None].astype(np.float32), np.ones(len(y), np.float32), 0, SquaredError()
    )


@pytest.mark.parametrize("objective", OBJECTIVES, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("has_shortcut", [False, True])
def test_the_nets_gradients_match_finite_differences(objective, has_shortcut):
    rng, width = np.random.default_rng(0), 3 if objective.link.name == "softmax" else 1
    layout = Network([4, 5, 5, width], has_shortcut)
    network = layout.like(rng.normal(size=layout.flat.size))
    inputs, weights = rng.normal(size=(7, 4)), rng.random(7)
    truth = np.eye(3)[rng.integers(0, 3, 7)][:, :width]
    if objective.link.name == "log":  # Positive targets, and outputs under the link's cap.
        truth, network.flat[:] = truth + 0.5, network.flat / 2
    masks = [2.0 * (rng.random((7, 5)) < 0.7) for _ in range(2)]

    def loss(flat):
        return objective.mean_loss(layout.like(flat).forward(inputs, masks), truth, weights)

    gradient = network.like()
    network.backward(
        objective.mean_gradient(network.forward(inputs, masks), truth, weights), gradient
    )
    steps = 1e-6 * np.eye(network.flat.size)
    numeric = [(loss(network.flat + step) - loss(network.flat - step)) / 2e-6 for step in steps]
    assert_allclose(gradient.flat, numeric, atol=1e-6)
    assert_allclose(network.predictor(None).output(inputs), network.forward(inputs, []))


@pytest.mark.parametrize("name", [name for name in LEARNERS if not name.endswith("_log")])
def test_each_learner_recovers_a_known_function_and_heeds_weights(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(900, 3))
    y = np.abs(X[:, 0]) + X[:, 1]
    spoilt = np.arange(600) % 3 == 0
    learner = LEARNERS[name]
    learner = replace(learner, epochs=30) if isinstance(learner, NeuralNet) else learner
    predict = fitted(learner, as_table(X[:600]), y[:600] + 3 * spoilt, np.where(spoilt, 1e-4, 1))
    assert r2_score(y[600:], predict(as_table(X[600:]))) > 0.9


def test_the_kernel_solver_equals_sklearns():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(60, 3)), rng.normal(size=(60, 1)), rng.random(60) + 0.1
    theirs = KernelRidge(0.3, kernel="precomputed").fit(np.exp(-cdist(X, X)), y, weights)
    ours = kernel_ridge.solve(kernel_ridge.matern(X, X), y, 0.3, weights)
    assert_allclose(ours, theirs.dual_coef_, rtol=0.02, atol=0.01)


def test_the_text_ridge_equals_sklearns():
    rng = np.random.default_rng(0)
    words = sparse.csr_array(rng.random((80, 10)) * (rng.random((80, 10)) < 0.3))
    y, weights = rng.normal(size=(80, 1)), rng.random((80, 1))
    coefficients, intercept = ridge(words, y, weights)
    theirs = Ridge(2.0).fit(words.toarray(), y[:, 0], weights[:, 0])
    assert_allclose(
        [*coefficients[:, 0], *intercept], [*theirs.coef_, theirs.intercept_], atol=1e-6
    )


def test_tfidf_equals_sklearns():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["Red", "old,", "van", "café", "no"], 6)) for _ in range(40)]
    ours, lengths = Vocabulary.fit(texts).transform(texts)
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(texts)
    assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)
    assert set(lengths) == {6}


def test_target_means_equal_a_smoothed_groupby():
    rng = np.random.default_rng(0)
    levels, y = rng.integers(1, 5, (200, 2), dtype=np.int32), rng.normal(size=200)
    table = EncodedTable(np.empty((200, 0), np.float32), levels)
    means, _ = TargetMeans.fit(sample_of(table, y), [[0, 1]])
    by_pair = pd.Series(y - y.mean()).groupby([levels[:, 0], levels[:, 1]])
    expected = by_pair.transform("sum") / (by_pair.transform("size") + 5)
    assert_allclose(means.transform(table)[:, 0], expected, atol=1e-6)


def test_label_features_of_training_rows_never_saw_their_groups_labels():
    groups = np.arange(600) // 3
    y = np.random.default_rng(0).normal(size=200)[groups]
    words = sparse.csr_array(np.eye(200, dtype=np.float32)[groups])
    table = EncodedTable(np.empty((600, 0), np.float32), groups[:, None].astype(np.int32), words)
    train = sample_of(table, y, groups)
    assert not TargetMeans.fit(train, [[0]])[1][:, 0].any()
    assert np.corrcoef(TextScore.fit(train)[1][:, 0], y)[0, 1] < 0.05


def test_the_auc_and_its_error_match_sklearn_and_a_bootstrap():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    scores, weights = (y + rng.normal(size=400)).round(1), rng.random(400)
    data = Dataset.checked(scores[:, None], y, "classifier", weights)
    ours = estimate(Metric.of("roc_auc", data.task), data, Predictions(scores[:, None]))
    draws = rng.integers(0, 400, (200, 400))
    spread = np.std([roc_auc_score(y[r], scores[r], sample_weight=weights[r]) for r in draws])
    assert ours.score == pytest.approx(roc_auc_score(y, scores, sample_weight=weights))
    assert ours.se == pytest.approx(spread, rel=0.15)


def test_the_crossed_model_learns_what_only_a_pair_of_levels_shows():
    rng = np.random.default_rng(0)
    levels = rng.integers(1, 11, (3000, 2), dtype=np.int32)
    y = rng.normal(size=(11, 11))[levels[:, 0], levels[:, 1]]
    table = EncodedTable(np.empty((3000, 0), np.float32), levels)
    scores = [
        r2_score(y[2000:], fitted(learner, table[:2000], y[:2000])(table[2000:]))
        for learner in (LinearModel(), CrossedLinear(penalty=0.1))
    ]
    assert scores[0] < 0.4 < 0.95 < scores[1]


def test_a_log_link_recovers_a_product_and_stays_positive():
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    y = 50 * np.exp(2 * X[:, 0] + X[:, 1])
    predict = fitted(NeuralNet(log_link=True, epochs=40), as_table(X[:600]), y[:600])
    predicted = predict(as_table(X[600:]))
    assert predicted.min() > 0
    assert r2_score(y[600:], predicted) > 0.98


def test_neighbours_find_the_plane_and_equal_a_nearest_neighbour_mean():
    X = np.random.default_rng(0).random((2200, 4), dtype=np.float32)
    y = np.sin(12 * X[:, 1]) * np.sin(12 * X[:, 3])
    neighbours, _ = Neighbours.fit(sample_of(as_table(X[:2000]), y[:2000]), [0, 1, 2, 3])
    assert neighbours.plane.tolist() == [1, 3]
    points = neighbours.scaling.transform(X[:, [1, 3]])
    expected = KNeighborsRegressor(3).fit(points[:2000], y[:2000]).predict(points[2000:])
    assert_allclose(neighbours.transform(as_table(X[2000:]))[:, 0], expected, atol=1e-5)


def test_screening_keeps_slopes_v_shapes_missing_values_and_levels():
    rng = np.random.default_rng(0)
    numbers, levels = rng.normal(size=(1000, 300)), rng.integers(1, 9, (1000, 50))
    numbers[rng.random(1000) < 0.3, 250] = np.nan
    y = numbers[:, 7] + 2 * np.abs(numbers[:, 140]) + 2 * np.isnan(numbers[:, 250])
    y += 2 * (levels[:, 4] % 2)
    screen = ColumnSelection.fit(EncodedTable(numbers, levels), y[:, None], np.ones(1000), 4)
    assert (screen.numbers.tolist(), screen.levels.tolist()) == ([7, 140, 250], [4])
