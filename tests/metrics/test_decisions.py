"""Thresholds, class weights and cut points, and labels that are not whole numbers or text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from outfold import (
    AutoStackClassifier,
    StackerClassifier,
    StackSearchClassifier,
    evaluate,
    load,
    save,
    write_report,
)

SHARES = np.array([0.85, 0.09, 0.06])
GRADES = ["poor", "fair", "good", "great", "best"]
WAYS_IN = {
    "auto": lambda **more: AutoStackClassifier(None, learners=["linear"], cv=3, n_jobs=1, **more),
    "stacker": lambda **more: StackerClassifier([LogisticRegression()], n_jobs=1, **more),
    "search": lambda **more: StackSearchClassifier([LogisticRegression()], n_jobs=1, **more),
}
each_way_in = pytest.mark.parametrize("way_in", WAYS_IN.values(), ids=WAYS_IN)


def uneven_classes(n_rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n_rows, p=SHARES)
    return rng.normal(size=(n_rows, 3)) + 1.3 * np.eye(3)[y], y


def grades(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    hidden = X[:, 0] + 1.3 * rng.normal(size=n_rows)
    return X, pd.Series(pd.cut(hidden, [-np.inf, -2.6, -1.2, 1.2, 2.6, np.inf], labels=GRADES))


@each_way_in
def test_class_weights_reach_the_best_balanced_accuracy(way_in):
    model, (X, y) = way_in(scoring="balanced_accuracy"), uneven_classes(20_000, 1)
    model.fit(*uneven_classes(1500, 0))
    best = metrics.balanced_accuracy_score(y, X.argmax(axis=1))
    reached = metrics.balanced_accuracy_score(y, model.predict(X))
    assert reached > best - 0.03
    assert model.leaderboard_.loc["stack", "score"] == pytest.approx(reached, abs=0.08)
    assert evaluate(model, X, y).loc["stack", "balanced accuracy"] == pytest.approx(reached)
    # The probabilities are still those of the classes, not of the weighted ones.
    true = softmax(1.3 * X + np.log(SHARES), axis=1)
    assert np.abs(model.predict_proba(X) - true).mean() < 0.03


def cost_of_missing_class_2(y, decided):
    return np.mean((y != decided) * np.where(y == 2, 20, 1))


def test_class_weights_follow_a_users_own_costs():
    scorer = metrics.make_scorer(cost_of_missing_class_2, greater_is_better=False)
    model, (X, y) = WAYS_IN["auto"](scoring=scorer), uneven_classes(20_000, 1)
    model.fit(*uneven_classes(2000, 0))
    best = (1.3 * X + np.log(SHARES * [1, 1, 20])).argmax(axis=1)
    assert cost_of_missing_class_2(y, model.predict(X)) < 1.1 * cost_of_missing_class_2(y, best)


@each_way_in
def test_cut_points_follow_the_order_of_the_categories(way_in, tmp_path):
    model, (X, y) = way_in(scoring="kappa").fit(*grades(1500, 0)), grades(10_000, 1)

    def kappa(decided):
        return metrics.cohen_kappa_score(y, decided, labels=GRADES, weights="quadratic")

    likeliest = model.classes_[model.predict_proba(X).argmax(axis=1)]
    by_true_order = pd.qcut(X[:, 0], np.r_[0, y.value_counts(sort=False).cumsum()] / len(y), GRADES)
    assert kappa(model.predict(X)) > kappa(by_true_order) - 0.02 > kappa(likeliest) + 0.1
    assert evaluate(model, X, y).loc["stack", "quadratic kappa"] == pytest.approx(
        kappa(model.predict(X))
    )
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m", trust=True).predict(X), model.predict(X))
    write_report(model, tmp_path / "r.html")
    assert "quadratic kappa" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(("scoring", "chance"), [("balanced_accuracy", 0.25), ("kappa", 0.0)])
def test_tuning_does_not_flatter_the_score_on_noise(scoring, chance):
    scores = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        model = StackerClassifier([GaussianNB()], scoring=scoring, n_jobs=1)
        model.fit(rng.normal(size=(120, 8)), rng.permutation(np.arange(120) % 4))
        scores.append(model.leaderboard_.loc["stack", "score"])
    assert np.mean(scores) < chance + 2 * np.std(scores) / np.sqrt(12)


@pytest.mark.filterwarnings("ignore")
@each_way_in
@pytest.mark.parametrize("n_positives", [1, 2, 5])
def test_a_handful_of_positives_does_not_yield_always_yes(way_in, n_positives):
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(1200, 4))
        model = way_in(scoring="f1").fit(X[:200], np.arange(200) < n_positives)
        assert model.predict(X[200:]).mean() < 0.5


@each_way_in
@pytest.mark.parametrize("rare", ["bad", "worse"])
def test_a_threshold_that_is_set_by_hand_is_obeyed_and_saved(way_in, rare, tmp_path):
    X, y = uneven_classes(500, 0)
    model = way_in().fit(X, np.where(y > 0, rare, "good"))
    probability = model.predict_proba(X)[:, model.classes_.tolist().index(model.pos_label_)]
    model.threshold_ = 0.1
    save(model, tmp_path / "m")
    for each in (model, load(tmp_path / "m", trust=True)):
        assert each.threshold_ == 0.1
        assert_array_equal(each.predict(X) == each.pos_label_, probability > 0.1)
    with pytest.raises(ValueError, match="from 0 to 1, not 10"):
        model.threshold_ = 10


def test_a_threshold_needs_probabilities_of_two_classes():
    X, y = uneven_classes(200, 0)
    over_meta_model = StackerClassifier([GaussianNB()], blender=LogisticRegression()).fit(X, y > 0)
    over_meta_model.threshold_ = 0.05
    assert_array_equal(over_meta_model.predict(X), over_meta_model.predict_proba(X)[:, 1] > 0.05)
    of_margins = StackerClassifier([GaussianNB()], blender=RidgeClassifier()).fit(X, y > 0)
    for model in (of_margins, WAYS_IN["auto"]().fit(X, y)):
        with pytest.raises(ValueError, match="probabilities of two classes"):
            model.threshold_ = 0.2


class RanksWell(ClassifierMixin, BaseEstimator):
    """Its order is right, and its probabilities are far off."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        second = 0.999 + 1e-5 * (X[:, 1] + X[:, 2] - 2 * X[:, 0])
        return np.column_stack([1 - second, second])


def test_a_blend_for_auc_finds_a_member_that_log_loss_overlooks():
    X, y = uneven_classes(2000, 0)
    weak = make_pipeline(FunctionTransformer(lambda X: X[:, 1:2]), LogisticRegression())
    members = {"weak": weak, "ranker": RanksWell()}
    board = StackerClassifier(members, scoring="auc", n_jobs=1).fit(X, y > 0).leaderboard_
    assert board.loc["stack", "score"] > board.loc["ranker", "score"] - 0.005
    assert board.loc["ranker", "score"] > board.loc["weak", "score"] + 0.1


@each_way_in
@pytest.mark.parametrize("scoring", [None, "kappa", metrics.make_scorer(metrics.cohen_kappa_score)])
@pytest.mark.parametrize("kind", ["intervals", "halves"])
def test_intervals_and_fractions_are_classes(way_in, scoring, kind, tmp_path):
    X, graded = grades(300, 0)
    codes = graded.cat.codes.to_numpy()
    y = pd.cut(pd.Series(codes), 5) if kind == "intervals" else codes / 2 + 0.5
    model, plain = (way_in(scoring=scoring).fit(X, each) for each in (y, codes))
    assert_allclose(model.predict_proba(X), plain.predict_proba(X))
    assert_array_equal(model.predict(X), np.unique(y)[plain.predict(X)])
    assert model.score(X, y) == plain.score(X, codes)
    assert_allclose(evaluate(model, X, y), evaluate(plain, X, codes))
    save(model, tmp_path / "m")
    is_ours = isinstance(model, AutoStackClassifier) and not callable(scoring)
    assert_array_equal(load(tmp_path / "m", trust=not is_ours).predict(X), model.predict(X))


@pytest.mark.parametrize("labels", [(0, 1), ("churn", "stay")])
def test_pos_label_reaches_a_scorer_that_has_no_name(labels):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = np.where(X.sum(axis=1) + np.sin(99 * X[:, 0]) > 1, *labels)
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=2)
    model = AutoStackClassifier(None, scoring=scorer, pos_label=labels[0], learners=["linear"])
    expected = metrics.fbeta_score(y, model.fit(X, y).predict(X), beta=2, pos_label=labels[0])
    assert evaluate(model, X, y).iloc[0, -1] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["kappa", "mae"])
def test_a_scorer_of_distances_follows_the_order_of_the_classes(metric):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = ranks = np.digitize(X[:, 0] + np.sin(99 * X[:, 1]), [-1, 0, 1])
    function, keywords = metrics.mean_absolute_error, {}
    if metric == "kappa":
        function, keywords = metrics.cohen_kappa_score, {"weights": "linear"}
        y = pd.Series(pd.Categorical.from_codes(ranks, ["low", "mid", "high", "top"], ordered=True))
    scorer = metrics.make_scorer(function, greater_is_better=metric == "kappa", **keywords)
    model = AutoStackClassifier(None, scoring=scorer, learners=["linear"]).fit(X, y)
    predicted = pd.Series(ranks, np.asarray(y)).groupby(level=0).first()[model.predict(X)]
    assert evaluate(model, X, y).iloc[0, -1] == pytest.approx(
        function(ranks, predicted, **keywords)
    )


def test_a_threshold_set_on_one_of_several_targets_holds():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = AutoStackClassifier(None, learners=["linear"]).fit(X, X > 0)
    model.by_target_[1].threshold_ = 1.0
    assert model.threshold_.tolist() == [0.5, 1.0] and not model.predict(X)[:, 1].any()
