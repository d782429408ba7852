import time

import numpy as np
import pandas as pd
import pytest
from helpers import (
    Fails,
    ReturnsNan,
    Spy,
    class_table,
    mixed_frame,
    needs_new_sklearn,
    regression_table,
)
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import f1_score, mean_absolute_error
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from outfold import StackSearchClassifier, StackSearchRegressor

MAE = "neg_mean_absolute_error"
REGRESSORS = {
    "ridge": Ridge(),
    "knn": KNeighborsRegressor(),
    "tree": DecisionTreeRegressor(max_depth=4, random_state=0),
}
CLASSIFIERS = {
    "logit": LogisticRegression(max_iter=1000),
    "knn": KNeighborsClassifier(15),
    "tree": DecisionTreeClassifier(max_depth=3, min_samples_leaf=20, random_state=0),
}


@pytest.mark.filterwarnings("ignore:Skipped")
@parametrize_with_checks(
    [
        StackSearchRegressor([Ridge(), REGRESSORS["tree"]], cv=2, selection_cv=2),
        StackSearchClassifier([CLASSIFIERS["logit"], CLASSIFIERS["tree"]], cv=2, selection_cv=2),
    ],
)
def test_common_checks(estimator, check):
    check(estimator)


def plain_search(models, X, y, cv, selection_cv, scoring):
    """Forward selection, written out with scikit-learn alone."""
    oof = {}
    for name, model in models.items():
        methods = ["predict_proba", "decision_function"] if is_classifier(model) else ["predict"]
        method = next(method for method in methods if hasattr(model, method))
        values = cross_val_predict(model, X, y, cv=cv, method=method).reshape(len(y), -1)
        oof[name] = values[:, 1:] if values.shape[1] == 2 else values

    def score(meta, members):
        table = np.hstack([X, *(oof[name] for name in members)])
        return cross_val_score(meta, table, y, cv=selection_cv, scoring=scoring).mean()

    results = {}
    for name, meta in models.items():
        members, best = [], score(meta, [])
        baseline = best
        while tried := {n: score(meta, [*members, n]) for n in models if n not in members}:
            if max(tried.values()) <= best:
                break
            members.append(max(tried, key=tried.get))
            best = tried[members[-1]]
        results[name] = members, best, baseline
    return results, oof


@pytest.mark.parametrize(
    ("search", "models", "table", "scoring"),
    [
        (StackSearchRegressor, REGRESSORS, regression_table(), MAE),
        (StackSearchClassifier, CLASSIFIERS, class_table(3), "neg_log_loss"),
        (
            StackSearchClassifier,
            {"svc": LinearSVC(), "bayes": GaussianNB()},
            class_table(),
            "roc_auc",
        ),
    ],
)
def test_exhaustive_equals_the_plain_loop(search, models, table, scoring):
    (X, y), cv, inner = table, KFold(10, shuffle=True, random_state=0), KFold(5)
    expected, oof = plain_search(models, X, y, cv, inner, scoring)
    ours = search(
        models, scoring=scoring, cv=cv, selection_cv=inner, holdout=0, strategy="exhaustive"
    )
    ours.fit(X, y)
    for name, (members, score, baseline) in expected.items():
        row = ours.stacks_.loc[name]
        assert row["members"] == members
        assert_allclose([row["selection_score"], row["baseline"]], np.abs([score, baseline]))
    winner = max(expected, key=lambda name: expected[name][1])
    assert (ours.best_meta_model_, ours.selected_) == (winner, expected[winner][0])
    assert np.isnan([ours.score_, ours.leaderboard_.loc["stack", "score"]]).all()
    if search is StackSearchRegressor:
        meta = clone(models[winner]).fit(np.hstack([X, *(oof[n] for n in ours.selected_)]), y)
        columns = [clone(models[name]).fit(X, y).predict(X) for name in ours.selected_]
        assert_allclose(ours.predict(X), meta.predict(np.column_stack([X, *columns])))


@pytest.mark.parametrize(
    ("strategy", "n_rows"), [("race", 400), ("exhaustive", 400), ("race", 120)]
)
def test_on_noise_the_score_agrees_with_new_rows(strategy, n_rows):
    claimed, actual = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(2000, n_rows // 10)), rng.normal(size=2000)
        models = [Ridge(), Ridge(30.0)]
        search = StackSearchRegressor(models, scoring=MAE, strategy=strategy, random_state=seed)
        claimed.append(-search.fit(X[:n_rows], y[:n_rows]).score_)
        actual.append(mean_absolute_error(y[n_rows:], search.predict(X[n_rows:])))
    assert np.mean(claimed) == pytest.approx(np.mean(actual), rel=0.07)


def test_labels_that_are_random_by_group_score_at_chance():
    rng = np.random.default_rng(0)
    groups = np.arange(1500) // 5
    X, y = rng.normal(size=(300, 6))[groups], rng.integers(0, 2, 300)[groups]
    search = StackSearchClassifier(CLASSIFIERS | {"knn": KNeighborsClassifier(3)})
    assert -search.fit(X, y, groups=groups).score_ > 0.95 * np.log(2)


def gated_table(n_rows, seed=0):
    """A line suits half of the rows and a curve the rest, so only a meta model gets both."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 2))
    return X, np.where(X[:, 1] > 0, 2 * np.sin(3 * X[:, 0]), -2 * np.sin(3 * X[:, 0]) / 3)


def only(column, model):
    return make_pipeline(make_column_transformer(("passthrough", [column])), model)


def test_the_race_finds_a_meta_model_that_truly_helps():
    X, y = gated_table(800)
    models = {"curve": only(0, KNeighborsRegressor(25)), "line": LinearRegression()}
    metas = {"product": make_pipeline(PolynomialFeatures(2), Ridge()), "mean": Spy()}
    search = StackSearchRegressor(models, meta_models=metas).fit(X, y)
    assert search.best_meta_model_ == "product"
    assert "curve" in search.selected_
    assert search.stacks_["folds"].tolist() == [5, 1]
    assert "beats its best member" in search.verdict_
    assert search.history_["kept"].tolist()[:2] == [True, False]
    new = gated_table(2000, seed=1)
    assert search.score(*new) > 0.55
    assert search.best_stack_.fit(X, y).score(*new) == pytest.approx(search.score(*new), abs=0.05)


class Noise(Spy):
    def predict(self, X):
        super().predict(X)
        return 3 * np.sin(1e4 * np.asarray(X)[:, 4])


def test_a_noise_member_is_not_refitted_kept_or_called(spied):
    X, y = regression_table(600)
    search = StackSearchRegressor(REGRESSORS | {"noise": Noise()}, n_jobs=1).fit(X, y)
    assert "noise" not in search.stack_.members
    assert max(len(spy.y_) for spy in spied) == 480
    assert len(spied) == 7  # Five folds, the clean rows, and one try as a meta model.
    assert search.leaderboard_.loc["noise", "status"] == "unused"
    assert search.oof_.notna().all(axis=None)


@pytest.mark.parametrize("order", ["none", "splitter", "column"])
def test_nothing_is_trained_on_the_clean_rows_until_the_choice_is_made(spied, order):
    X, y = regression_table(300)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(day=np.arange(300))
    settings = {"splitter": {"cv": TimeSeriesSplit(4)}, "column": {"time_column": "day"}}
    search = StackSearchRegressor([Spy(), Ridge()], n_jobs=1, **settings.get(order, {})).fit(
        frame, y
    )
    trained = {day for spy in spied if len(spy.y_) < 300 for day in spy.X_["day"]}
    assert len(trained) <= 240
    assert search.score_basis_.startswith("60 training rows")
    if order != "none":
        assert max(trained) < 240
        assert all(
            spy.X_["day"].max() < spy.asked_["day"].min() for spy in spied if len(spy.y_) < 300
        )
        assert search.best_stack_.fit(frame, y).oof_[:40].isna().all(axis=None)


def test_the_users_validation_rows_select_but_never_train(spied):
    X, y = gated_table(700)
    models = {"curve": only(0, KNeighborsRegressor(25)), "spy": Spy()}
    metas = {"product": make_pipeline(PolynomialFeatures(2), Ridge()), "mean": Spy()}
    search = StackSearchRegressor(models, meta_models=metas, n_jobs=1)
    search.fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:])
    assert search.best_meta_model_ == "product"
    assert search.stacks_["folds"].tolist() == [1, 1]
    assert not any(np.isin(spy.y_, y[500:]).any() for spy in spied)
    assert search.score_basis_.startswith("100 training rows")


def test_a_log_target_is_scored_and_predicted_in_its_own_units():
    X, logs = regression_table(1000)
    y = np.exp(X[:, 0] + logs / 10)
    search = StackSearchRegressor(REGRESSORS, scoring=MAE, target_transform="log").fit(
        X[:600], y[:600]
    )
    error = mean_absolute_error(y[600:], search.predict(X[600:]))
    assert abs(error + search.score_) < 3 * search.score_se_ < y.mean() / 2
    assert search.oof_.min(axis=None) > 0
    again = search.best_stack_.fit(X[:600], y[:600])
    assert mean_absolute_error(y[600:], again.predict(X[600:])) == pytest.approx(error, rel=0.2)
    with pytest.raises(ValueError, match="negative"):
        search.fit(X, logs)


def test_the_threshold_is_tuned_for_f1():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = np.where(X[:, 0] + rng.logistic(size=4000) > 2.7, "bad", "good")
    search = StackSearchClassifier(CLASSIFIERS, scoring="f1").fit(X[:2000], y[:2000])
    assert search.threshold_ < 0.35
    tested = f1_score(y[2000:], search.predict(X[2000:]), pos_label="bad")
    assert tested == pytest.approx(search.score_, abs=0.12)
    assert tested > 0.25
    again = search.best_stack_.fit(X[:2000], y[:2000]).predict(X[2000:])
    assert f1_score(y[2000:], again, pos_label="bad") == pytest.approx(tested, abs=0.05)


def test_a_candidate_that_keeps_only_named_columns_gets_the_predictions_as_meta_model():
    X, y = mixed_frame(300)
    encode = make_column_transformer((OneHotEncoder(), ["colour"]))
    size = make_column_transformer(("passthrough", ["size"]))
    models = {"colour": make_pipeline(encode, Ridge()), "size": make_pipeline(size, Ridge())}
    search = StackSearchRegressor(models).fit(X, y)
    assert search.score(*mixed_frame(seed=1)) > 0.95


def test_candidates_that_fail_are_skipped_and_listed():
    X, y = regression_table(300)
    bad = {"raises": Fails(), "gaps": ReturnsNan(), "late": Fails(at_rows=300)}
    with pytest.warns(UserWarning, match="Skipped"):
        search = StackSearchRegressor(REGRESSORS | bad).fit(X, y)
    assert search.leaderboard_.loc[list(bad), "status"].str.startswith("failed").all()
    assert_allclose(search.predict(X), StackSearchRegressor(REGRESSORS).fit(X, y).predict(X))


class Sleeps(Ridge):
    def fit(self, X, y):
        time.sleep(20)


def test_a_member_that_sleeps_past_the_budget_is_stopped(eager_workers):
    X, y = regression_table(300)
    with pytest.warns(UserWarning, match="'sleeper'.*time budget"):
        search = StackSearchRegressor({"sleeper": Sleeps(), **REGRESSORS}, time_budget=8).fit(X, y)
    assert search.score(X, y) > 0.6


def test_serial_and_parallel_searches_agree(eager_workers):
    X, y = class_table(3, n_rows=400)
    serial, parallel = (StackSearchClassifier(CLASSIFIERS, n_jobs=n).fit(X, y) for n in (1, 2))
    assert serial.history_.equals(parallel.history_)
    assert_allclose(serial.predict_proba(X), parallel.predict_proba(X))


def test_an_unstable_member_is_scored_as_the_single_model_that_is_returned():
    claimed, actual = [], []
    for seed in range(8):
        X, y = regression_table(3000, seed)
        search = StackSearchRegressor([DecisionTreeRegressor()], scoring=MAE).fit(X[:800], y[:800])
        claimed.append(-search.score_)
        actual.append(mean_absolute_error(y[800:], search.predict(X[800:])))
    assert 0.97 < np.mean(claimed) / np.mean(actual) < 1.12


@pytest.mark.parametrize("splitter", [GroupKFold(5), GroupShuffleSplit(1, random_state=0)])
def test_rows_that_the_users_folds_keep_together_do_not_fool_it(splitter):
    rng = np.random.default_rng(0)
    groups = np.arange(1000) // 10
    X = rng.normal(size=(100, 4))[groups]
    y = X[:, 0] + rng.normal(size=100)[groups]
    models = {"ridge": Ridge(), "knn": KNeighborsRegressor(1)}
    search = StackSearchRegressor(models, cv=list(splitter.split(X, y, groups))).fit(X, y)
    assert search.leaderboard_.loc["ridge", "weight"] > 0.7


def test_a_few_groups_give_a_real_standard_error():
    X, y = regression_table(500)
    search = StackSearchRegressor(REGRESSORS).fit(X, y, groups=np.arange(500) % 5)
    assert 0.01 < search.score_se_ < 0.3


@pytest.mark.parametrize(
    "scoring", ["roc_auc_ovr", pytest.param("neg_brier_score", marks=needs_new_sklearn)]
)
def test_probability_scorers_cope_with_rows_that_lack_a_rare_class(scoring):
    X, y = class_table(3, n_rows=300)
    y[:2] = 3
    search = StackSearchClassifier(CLASSIFIERS, scoring=scoring).fit(X, y)
    assert search.score(X, y) > 0.6
    assert np.isfinite(search.score_)


def test_a_candidate_that_the_scorer_cannot_take_is_out():
    X, _ = regression_table(300)
    counts = np.random.default_rng(0).poisson(np.exp(X[:, 0]))
    models = {"ridge": Ridge(), "poisson": PoissonRegressor(alpha=0)}
    with pytest.warns(UserWarning, match="'ridge' is out"):
        search = StackSearchRegressor(models, scoring="neg_mean_poisson_deviance").fit(X, counts)
    assert np.isnan(search.leaderboard_.loc["ridge", "score"])
    assert -search.score_ < 2
