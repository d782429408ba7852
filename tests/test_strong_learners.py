"""The Gaussian process, the neighbour net, Muon and the search for formulas, each by an oracle."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from threadpoolctl import threadpool_limits

from outfold import AutoStackClassifier, AutoStackRegressor
from outfold.core.dataset import Dataset
from outfold.core.metrics import Metric
from outfold.learners import gaussian_process, kernels
from outfold.learners.dense_features import DenseFeatures, Ramps
from outfold.learners.encoding import EncodedTable
from outfold.learners.formulas import find_formulas
from outfold.learners.nets import NeighbourNet
from outfold.learners.network import orthogonalised
from outfold.learners.portfolio import PORTFOLIO, RECIPES
from outfold.learners.predictors import Formulas, NeighbourVote
from outfold.learners.training import EarlyStopping, Sample, Timer


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def sample_of(X, y, role="regressor", **more):
    table = EncodedTable(X.astype(np.float32), np.empty((len(X), 0), dtype=np.int32))
    data = Dataset.checked(table, y, role, **more)
    truth, weights = (each.astype("f4") for each in (data.task.encode(y), data.row_weights))
    return Sample(data, truth, weights, 0, Metric.of(None, data.task).objective)


def covariance_matrix(model, inputs):
    points, additive = inputs @ model.projection, inputs * model.slopes
    rough, smooth = Matern(1.0, nu=0.5)(points), Matern(3**0.5, nu=1.5)(points)
    kernel = (1 - model.smoothness) * rough + model.smoothness * smooth
    return model.amplitude * kernel + DotProduct(model.LEVEL**0.5)(additive)


def test_the_gradients_are_those_of_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    rows = sample_of(X, np.sin(X[:, 0]) + rng.normal(size=40) / 3)
    features, inputs = DenseFeatures.fit(rows, n_bins=3, max_levels=3)
    labels, scales = (
        gaussian_process._Numbers(rows),
        gaussian_process._Scales(features, inputs, 1, 1),
    )
    scales.values += rng.normal(size=scales.values.shape) / 5
    scales.mixture += rng.normal(size=scales.mixture.shape) / 9

    def likelihood():
        model = scales.covariance(labels)
        matrix = covariance_matrix(model, inputs.astype(float)) + np.diag(model.noises)
        return multivariate_normal(cov=matrix).logpdf(model.values[:, 0])

    gradients = scales.gradients(inputs, labels, np.arange(40))
    for parameters, gradient in zip(
        (scales.values, scales.mixture[0]), (gradients[0], gradients[1][0]), strict=True
    ):
        for at in range(len(parameters)):
            parameters[at] += 0.005
            higher = likelihood()
            parameters[at] -= 0.01
            assert gradient[at] == pytest.approx((higher - likelihood()) / 0.01, rel=0.03, abs=0.02)
            parameters[at] += 0.005


def test_given_its_covariance_it_predicts_as_sklearns_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=90) / 5
    rows, new = sample_of(X[:70], y[:70]), sample_of(X[70:], y[70:]).table
    learner = gaussian_process.GaussianProcess(steps=10)
    predictor = learner.train(rows, EarlyStopping(None, None), Timer(None))

    inputs = np.vstack([predictor.features.transform(each) for each in (rows.table, new)])
    inputs -= predictor.middle
    model = learner.covariance(predictor.features, inputs[:70], rows, Timer(None))
    matrix = covariance_matrix(model, inputs.astype(float))
    values, vectors = np.linalg.eigh(matrix)
    root = vectors * np.sqrt(values.clip(0))
    theirs = GaussianProcessRegressor(DotProduct(1e-9, "fixed"), alpha=model.noises)
    expected = model.mean + model.unit * theirs.fit(root[:70], model.values).predict(root[70:])
    assert_allclose(predictor.raw(new)[:, 0], expected, atol=0.02)


def test_a_site_gives_the_moments_of_a_probit_times_the_other_rows_belief():
    labels = gaussian_process._Classes(sample_of(np.zeros((2, 1)), np.array([0, 1]), "classifier"))
    means, variances = np.array([0.7, 0.7]), np.array([1.5, 1.5])
    labels._match(slice(None), means, variances, step=1.0)
    precisions = 1 / variances + labels.precisions
    ours = (means / variances + labels.precisions * labels.values[:, 0]) / precisions
    grid = np.linspace(-10, 10, 4001)
    for row, sign in enumerate([-1, 1]):
        density = norm.pdf(grid, 0.7, 1.5**0.5) * norm.cdf(sign * grid)
        assert ours[row] == pytest.approx(np.average(grid, weights=density), abs=1e-4)
        spread = np.average((grid - ours[row]) ** 2, weights=density)
        assert 1 / precisions[row] == pytest.approx(spread, abs=1e-4)


def test_slabs_predict_nearly_as_well_as_one_exact_fit():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(2000, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2]
    rows, new = sample_of(X[:1600], y[:1600]), sample_of(X[1600:], y[1600:]).table
    learner = gaussian_process.GaussianProcess(steps=10, max_rows=500)
    predictor = learner.train(rows, EarlyStopping(None, None), Timer(None))
    assert len(predictor.regions) == len(predictor.cuts) + 1 == 4
    assert r2_score(y[1600:], predictor.raw(new)) > 0.98


def test_a_matrix_that_rounding_has_spoilt_is_still_factored():
    matrix = np.ones((30, 30), dtype=np.float32) - 1e-4 * np.eye(30, dtype=np.float32)
    factor = np.tril(kernels.cholesky(matrix, np.zeros(30))[0])
    assert_allclose(factor @ factor.T, matrix, atol=2e-3)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_neighbour_nets_gradient_is_that_of_the_other_groups_vote(n_classes):
    rng, groups = np.random.default_rng(0), np.arange(12) // 2
    y = np.arange(12) % n_classes if n_classes else rng.normal(size=12)
    role, weights = "classifier" if n_classes else "regressor", rng.uniform(0.5, 2, 12)
    rows = sample_of(np.zeros((12, 1)), y, role, sample_weight=weights, groups=groups)

    def loss(points):
        logits = np.where(
            groups[:, None] == groups, -np.inf, np.log(weights) - cdist(points, points)
        )
        means = softmax(logits, axis=1) @ rows.truth
        if n_classes:
            return (
                log_loss(
                    y,
                    means / means.sum(axis=1, keepdims=True) if n_classes > 2 else means,
                    sample_weight=weights,
                    normalize=False,
                )
                / 12
            )
        return weights @ (means[:, 0] - y) ** 2 / 24

    points = rng.normal(size=(12, 3))
    steps = 1e-5 * np.eye(36).reshape(36, 12, 3)
    numeric = [(loss(points + step) - loss(points - step)) / 2e-5 for step in steps]
    ours = NeighbourNet().errors(points.astype("f4"), rows, np.arange(12))
    assert_allclose(ours.ravel(), numeric, rtol=0.05, atol=0.03 * np.abs(numeric).max())


def test_a_vote_in_a_window_is_nearly_that_of_all_rows_and_the_same_in_any_batch():
    rng = np.random.default_rng(0)
    points, asked = (rng.normal(size=(n, 3)) * [40, 1, 1] for n in (2000, 50))
    points = points[np.argsort(points[:, 0])]
    votes = np.column_stack([np.ones(2000), targets := rng.random(2000)])
    vote = NeighbourVote(None, points, votes, 800, np.array([0.5]), "identity")
    expected = softmax(-cdist(asked, points), axis=1) @ targets
    assert_allclose(vote.output(asked)[:, 0], expected, atol=2e-3)
    assert_allclose(np.vstack([vote.output(row[None]) for row in asked]), vote.output(asked))


@pytest.mark.parametrize("shape", [(6, 10), (10, 6)])
def test_muon_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix) @ right.T
    assert_allclose(inner, np.diag(inner.diagonal()), atol=1e-9)
    assert_allclose(inner.diagonal(), 1, atol=0.35)


def accounts(n_rows, seed):
    """Two of twelve wide-ranging amounts agree to within a few percent in the rows of one class."""
    rng = np.random.default_rng(seed)
    X, y = rng.lognormal(0, 2, size=(n_rows, 12)), rng.random(n_rows) < 0.3
    X[:, 7] = X[:, 3] * np.where(y, rng.uniform(1.0, 1.03, n_rows), rng.uniform(0.8, 1.25, n_rows))
    return X, y


def test_an_exact_relation_between_two_columns_is_found():
    (X, y), (new, truth) = accounts(1200, 0), accounts(1000, 1)
    plain, searching = (
        roc_auc_score(
            truth,
            AutoStackClassifier(None, cv=2, learners=[name], n_jobs=1)
            .fit(X, y)
            .predict_proba(new)[:, 1],
        )
        for name in ("lightgbm", "lightgbm_formulas")
    )
    assert plain < 0.7 < 0.93 < searching


def test_a_search_for_formulas_finds_nothing_in_noise_that_shows_in_the_score():
    X, _ = accounts(600, 0)
    model = AutoStackClassifier(None, cv=3, scoring="auc", learners=["lightgbm_formulas"], n_jobs=1)
    scores = [model.fit(X, np.random.default_rng(n).random(600) < 0.5).score_ for n in range(5)]
    assert np.mean(scores) < 0.53


def test_no_formula_reads_a_monotone_column():
    rows = sample_of(*accounts(600, 0), "classifier")
    table = replace(rows.table, directions=(np.arange(12) == 7).astype(np.int8))
    assert 7 in find_formulas(rows, 2, Timer(None)).steps[:, 1:]
    assert (
        7
        not in find_formulas(replace(rows, data=replace(rows.data, X=table)), 2, Timer(None)).steps[
            :, 1:
        ]
    )


def test_formulas_build_on_each_other_and_what_is_undefined_is_missing():
    table = sample_of(np.array([[6.0, 2], [1, 0], [np.nan, 1]]), np.arange(3.0)).table
    numbers = Formulas(np.array([[0, 0, 1], [1, 2, 1]])).apply(table).numbers
    assert_allclose(numbers[:, 2:], [[3, 1], [np.nan] * 2, [np.nan] * 2])


def test_the_zeros_of_a_sparse_column_leave_bins_for_its_other_values():
    values = np.r_[np.zeros(900), np.arange(1, 101)].astype("f4")[:, None]
    assert len(Ramps.fit(values, n_bins=8).columns) >= 4


def test_a_net_sees_a_cross_of_two_columns_with_many_levels():
    rng = np.random.default_rng(0)
    shop, item = rng.integers(0, 20, (2, 3000))
    X = pd.DataFrame({"shop": shop, "item": item}).map("level{}".format)
    y = rng.normal(size=(20, 20))[shop, item] + rng.normal(size=3000) / 5
    model = AutoStackRegressor(None, cv=2, learners=["neural_net_short"], n_jobs=1)
    assert model.fit(X[:2400], y[:2400]).score(X[2400:], y[2400:]) > 0.6


def test_a_variation_can_be_asked_for_by_name_and_differs_from_its_original():
    assert all(RECIPES[f"{each.name}_2"].learner != each.learner for each in PORTFOLIO)
    X, y = accounts(150, 0)
    model = AutoStackClassifier(None, cv=2, learners=["lightgbm_shallow_3"], n_jobs=1).fit(X, y)
    assert model.best_stack_.learners == ["lightgbm_shallow_3"]
    assert_allclose(model.best_stack_.fit(X, y).predict_proba(X), model.predict_proba(X))


def test_a_process_for_each_of_three_classes_comes_near_the_true_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 3))
    chances = softmax(np.column_stack([2 * X[:, 0], 3 * np.sin(2 * X[:, 1]), 0 * X[:, 2]]), axis=1)
    y = (rng.random((2400, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    model = AutoStackClassifier(None, cv=2, learners=["gaussian_process"], n_jobs=1)
    predicted = model.fit(X[:400], y[:400]).predict_proba(X[400:])
    assert log_loss(y[400:], predicted) < 1.15 * log_loss(y[400:], chances[400:])


@pytest.mark.parametrize("name", ["gaussian_process", "kernel_ridge", "neighbour_net_short"])
def test_rows_with_no_weight_do_no_harm(name):
    rng = np.random.default_rng(0)
    X, ignored = rng.normal(size=(300, 3)), np.arange(300) % 10 == 0
    y = X[:, 0] + rng.normal(size=300) / 10
    model = AutoStackRegressor(None, cv=2, learners=[name], n_jobs=1)
    model.fit(X, np.where(ignored, 99_999, y), sample_weight=1.0 * ~ignored)
    assert model.score(X, y) > 0.9


def test_a_neighbour_net_that_is_named_for_counts_predicts_their_mean():
    rng = np.random.default_rng(0)
    means = np.exp((X := rng.uniform(-1, 2, size=(800, 3)))[:, 0])
    model = AutoStackRegressor(None, cv=2, scoring="poisson", learners=["neighbour_net_short"])
    assert r2_score(means, model.fit(X, rng.poisson(means)).predict(X)) > 0.85


def test_a_log_link_stands_aside_in_a_fold_of_zeros():
    X, y = accounts(120, 0)[0], 5.0 * (np.arange(120) == 7)
    model = AutoStackRegressor(None, cv=2, learners=["lightgbm_log"], on_error="raise").fit(X, y)
    assert (model.predict(X) >= 0).all()
