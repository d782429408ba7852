import numpy as np
import pytest
from helpers import LabelsOnly, class_table, regression_table
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import (
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR, LinearSVC
from xgboost import XGBRegressor

from outfold import StackerClassifier, StackerRegressor, out_of_fold

FOLDS = KFold(4, shuffle=True, random_state=1)
STRATIFIED = StratifiedKFold(4, shuffle=True, random_state=1)
REGRESSORS = [
    ("ridge", Ridge()),
    ("forest", RandomForestRegressor(10, random_state=3)),
    ("lgbm", LGBMRegressor(n_estimators=15, verbose=-1, n_jobs=1, random_state=3)),
    ("xgb", XGBRegressor(n_estimators=10, n_jobs=1, random_state=3)),
]
CLASSIFIERS = [
    ("logit", LogisticRegression()),
    ("forest", RandomForestClassifier(10, random_state=3)),
    ("lgbm", LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1, random_state=3)),
    ("svc", LinearSVC(random_state=3)),
]


def test_regression_oof_and_scores():
    X, y = regression_table()
    result = out_of_fold(REGRESSORS, X, y, cv=FOLDS)
    for name, model in REGRESSORS:
        expected = cross_val_predict(model, X, y, cv=FOLDS)
        assert_allclose(result.predictions[name], expected, rtol=1e-6)
        assert result.scores[name] == pytest.approx(root_mean_squared_error(y, expected))
    assert result.metric == "RMSE"
    assert result.covered.all()
    assert (result.times > 0).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_oof_and_scores(n_classes):
    X, y = class_table(n_classes)
    result = out_of_fold(CLASSIFIERS, X, y, cv=STRATIFIED)
    for name, model in CLASSIFIERS:
        method = "decision_function" if name == "svc" else "predict_proba"
        expected = cross_val_predict(model, X, y, cv=STRATIFIED, method=method)
        if name != "svc":
            assert result.scores[name] == pytest.approx(log_loss(y, expected))
        expected = expected.reshape(len(y), -1)[:, -1 if n_classes == 2 else 0 :]
        assert_allclose(result.predictions.filter(regex=f"^{name}"), expected, atol=1e-9)


def test_any_scorer_is_shown_without_its_sign():
    X, y = class_table()
    result = out_of_fold(CLASSIFIERS, X, y, scoring="roc_auc")
    for name in result.predictions:
        assert result.scores[name] == pytest.approx(roc_auc_score(y, result.predictions[name]))
    X, y = regression_table()
    weights = np.arange(len(y)) + 1.0
    result = out_of_fold([Ridge()], X, y, sample_weight=weights, scoring="neg_mean_absolute_error")
    expected = mean_absolute_error(y, result.predictions["ridge"], sample_weight=weights)
    assert result.scores["ridge"] == pytest.approx(expected)


def test_test_predictions_average_the_fold_models():
    X, y = regression_table()
    result = out_of_fold([Ridge()], X, y, cv=FOLDS, X_test=X[:7])
    expected = [Ridge().fit(X[train], y[train]).predict(X[:7]) for train, _ in FOLDS.split(X)]
    assert_allclose(result.test_predictions["ridge"], np.mean(expected, axis=0))


def test_text_sparse_and_kernels_are_sliced_as_sklearn_does():
    X, y = regression_table(80)
    words = ["high" if value > 0 else "low" for value in y]
    cases = [
        (make_pipeline(CountVectorizer(), Ridge()), words),
        (Ridge(), sparse.coo_matrix(X)),
        (Ridge(), X.tolist()),
        (SVR(kernel="precomputed"), X @ X.T),
    ]
    for model, table in cases:
        ours = out_of_fold([model], table, y, cv=FOLDS).predictions.iloc[:, 0]
        assert_allclose(ours, cross_val_predict(model, table, y, cv=FOLDS))


@pytest.mark.parametrize("passthrough", [False, True])
def test_stacker_regressor(passthrough):
    X, y = regression_table()
    new, _ = regression_table(30, seed=1)
    ours = StackerRegressor(REGRESSORS, FOLDS, LinearRegression(), passthrough=passthrough)
    theirs = StackingRegressor(REGRESSORS, LinearRegression(), cv=FOLDS, passthrough=passthrough)
    assert_allclose(ours.fit(X, y).predict(new), theirs.fit(X, y).predict(new), rtol=1e-5)
    assert_allclose(ours.transform(new)[:, -4:], theirs.transform(new)[:, :4], rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_stacker_classifier(n_classes):
    X, y = class_table(n_classes)
    y = np.array(["cat", "dog", "eel"])[y]
    ours = StackerClassifier(CLASSIFIERS, STRATIFIED, LogisticRegression()).fit(X, y)
    theirs = StackingClassifier(CLASSIFIERS, LogisticRegression(), cv=STRATIFIED).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_member_with_labels_only():
    X, y = class_table()
    members = [("centres", LabelsOnly()), ("logit", LogisticRegression())]
    ours = StackerClassifier(members, STRATIFIED, LogisticRegression()).fit(X, y)
    theirs = StackingClassifier(members, LogisticRegression(), cv=STRATIFIED).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
