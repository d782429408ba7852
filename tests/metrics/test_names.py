"""Each name means what scikit-learn's function of that name does, and a wrong one is refused."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer_names, make_scorer

from outfold import AutoStackClassifier, AutoStackRegressor, StackerRegressor, StackSearchRegressor
from outfold.core.metrics import Metric, Predictions
from outfold.core.scorer_names import is_for_classes
from outfold.core.tasks import Classification, Regression

ERRORS = {
    "rmse": (metrics.root_mean_squared_error, {}),
    "MAE": (metrics.mean_absolute_error, {}),
    "RMSLE": (metrics.root_mean_squared_log_error, {}),
    "mape": (metrics.mean_absolute_percentage_error, {}),
    "Poisson": (metrics.mean_poisson_deviance, {}),
    "gamma": (metrics.mean_gamma_deviance, {}),
    "tweedie": (metrics.mean_tweedie_deviance, {"power": 1.5}),
    "Tweedie:1.3": (metrics.mean_tweedie_deviance, {"power": 1.3}),
    "tweedie:1": (metrics.mean_tweedie_deviance, {"power": 1}),
    "quantile:0.9": (metrics.mean_pinball_loss, {"alpha": 0.9}),
    " QUANTILE: .5": (metrics.mean_pinball_loss, {}),
}
ON_LABELS = {
    "Accuracy": (metrics.accuracy_score, {}),
    "balanced_accuracy": (metrics.balanced_accuracy_score, {}),
    "MCC": (metrics.matthews_corrcoef, {}),
    "kappa": (metrics.cohen_kappa_score, {"weights": "quadratic"}),
    "f1": (metrics.f1_score, {"average": "macro"}),
}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_is_scikit_learns(name):
    function, keywords = ERRORS[name]
    y, predicted, weights = np.random.default_rng(0).gamma(2, size=(3, 100))
    metric = Metric.of(name, Regression())
    score = metric.score(y, Predictions(predicted[:, None]), weights)
    assert -score == pytest.approx(function(y, predicted, sample_weight=weights, **keywords))
    assert metric.shown(score) == -score
    for scorer in (
        make_scorer(function, greater_is_better=False, **keywords),
        make_scorer(partial(function, **keywords), greater_is_better=False),
    ):
        assert Metric.of(scorer, Regression()) == metric


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("name", ON_LABELS)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_metric_on_labels_is_scikit_learns(name, n_classes):
    function, keywords = ON_LABELS[name]
    keywords = {} if (name, n_classes) == ("f1", 2) else keywords
    task, rng = Classification(np.arange(n_classes)), np.random.default_rng(0)
    metric = Metric.of(name, task)
    assert Metric.of(make_scorer(function, **keywords), task) == metric
    for n_rows in (6, 9, 200):  # So few rows lack some classes.
        y, decided = rng.integers(n_classes, size=(2, n_rows))
        weights, predicted = rng.random(n_rows), Predictions(task.encode(decided))
        expected = function(y, decided, sample_weight=weights, **keywords)
        assert metric.score(y, predicted, weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", get_scorer_names())
def test_scikit_learns_own_scorer_is_its_name(name):
    task = Classification(np.arange(2)) if is_for_classes(name) else Regression()
    assert Metric.of(metrics.get_scorer(name), task).scoring == name
    assert is_for_classes(name) != any(w in name for w in ("error", "deviance", "r2", "variance"))


def test_a_scorer_with_other_settings_is_not_taken_for_a_named_one():
    task = Classification(np.arange(3))
    for scorer in (
        make_scorer(metrics.cohen_kappa_score),
        make_scorer(metrics.balanced_accuracy_score, adjusted=True),
        make_scorer(metrics.f1_score, average="macro", labels=np.array([0, 1])),
        make_scorer(metrics.roc_auc_score),  # Of labels, not of probabilities.
    ):
        assert Metric.of(scorer, task).scoring is scorer


def test_a_scorer_keeps_its_own_positive_class():
    X, y = np.arange(60.0)[:, None], np.where(np.arange(60) < 20, "rare", "common")
    scorer = make_scorer(metrics.f1_score, pos_label="common")
    model = AutoStackClassifier(None, scoring=scorer, learners=["linear"], cv=2).fit(X, y)
    assert model.pos_label_ == "common"
    model.set_params(scoring=make_scorer(metrics.f1_score))
    assert model.fit(X, (y == "common").astype(int)).pos_label_ == 1


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("quantile", "needs a level between 0 and 1"),
        ("quantile:90", "needs a level between 0 and 1"),
        ("quantile:0,9", "needs a level between 0 and 1"),
        ("tweedie:3", "needs a power from 1 to 2"),
        ("rmsel", "Did you mean 'rms"),
        ("kappa", "it is for classes"),
        (make_scorer(metrics.mean_pinball_loss, alpha=0.9), "greater_is_better=False"),
        (lambda model, X, y: np.inf, "gives inf"),
    ],
)
def test_a_wrong_metric_is_refused(scoring, message, amounts):
    with pytest.raises(ValueError, match=message):
        AutoStackRegressor(scoring=scoring).fit(*amounts(50))


@pytest.mark.parametrize("way_in", [AutoStackRegressor, StackerRegressor, StackSearchRegressor])
@pytest.mark.parametrize(
    ("scoring", "value"),
    [("poisson", -1), ("tweedie:1.2", -1), ("rmsle", -0.5), ("gamma", 0), ("mape", 0)],
)
def test_a_target_that_the_metric_cannot_take_is_refused_by_its_row(
    way_in, scoring, value, amounts
):
    X, y = amounts(50)
    y[17] = value
    members = () if way_in is AutoStackRegressor else ([Ridge()],)
    with pytest.raises(ValueError, match=f"target, but it is {value} at position 17"):
        way_in(*members, scoring=scoring).fit(X, y)


def test_kappa_needs_an_order():
    X, y = np.arange(30.0)[:, None], pd.Series(["low", "mid", "high"] * 10)
    with pytest.raises(ValueError, match="ordered pandas Categorical"):
        AutoStackClassifier(scoring="kappa").fit(X, y)
