import numpy as np
import pandas as pd
import pytest
from helpers import LabelsOnly, class_table, regression_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from outfold import StackerClassifier, StackerRegressor


@pytest.mark.parametrize("blender", [None, LogisticRegression(), XGBClassifier(n_estimators=10)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_with_one_row(blender, n_classes):
    X, y = class_table(n_classes, n_rows=500)
    y = 2 * y
    rare = np.where(np.arange(500) == 0, 1, y)
    members = [LogisticRegression(), XGBClassifier(n_estimators=10), LinearSVC()]
    plain, odd = (StackerClassifier(members, 3, blender).fit(X[:300], t[:300]) for t in (y, rare))
    probabilities = odd.predict_proba(X[300:])
    assert_array_equal(odd.classes_, np.unique(rare))
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert probabilities[:, 1].mean() < 0.05
    assert odd.score(X[300:], y[300:]) > plain.score(X[300:], y[300:]) - 0.05


def test_a_fold_with_a_single_class():
    X, _ = class_table()
    y = np.arange(len(X)) == 0
    stacker = StackerClassifier([LogisticRegression(), LinearSVC()]).fit(X, y)
    assert stacker.oof_.loc[0, "logisticregression"] == 0
    assert not stacker.predict(X[1:]).any()


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_text_labels_with_xgboost_as_member_and_blender(dtype):
    X, y = class_table(3)
    labels = pd.Series(np.array(["<=5", "[5, 9]", "many"])[y], dtype=dtype)
    booster = XGBClassifier(n_estimators=10)
    stacker = StackerClassifier([booster], 3, booster).fit(pd.DataFrame(X), labels)
    assert (stacker.predict(pd.DataFrame(X)) == labels).mean() > 0.8


def test_class_weights_name_the_users_labels():
    X, y = class_table()
    member = LogisticRegression(class_weight={1: 20})
    stacker = StackerClassifier([member]).fit(X, y + 1)
    assert_allclose(stacker.predict_proba(X), member.fit(X, y + 1).predict_proba(X))


@pytest.mark.parametrize("blender", [None, Ridge()])
def test_two_numeric_targets(blender):
    X, y = regression_table()
    targets = np.column_stack([y, X[:, 4]])
    stacker = StackerRegressor([Ridge(), KNeighborsRegressor()], blender=blender).fit(X, targets)
    assert stacker.predict(X).shape == (200, 2)
    assert stacker.score(X, targets) > 0.75


@pytest.mark.parametrize("blender", [None, RandomForestClassifier(10)])
def test_three_indicator_targets(blender):
    X, y = make_multilabel_classification(200, n_classes=3, random_state=0)
    members = [RandomForestClassifier(10), OneVsRestClassifier(LinearSVC(max_iter=50_000))]
    stacker = StackerClassifier(members, 3, blender).fit(X, y)
    assert stacker.predict_proba(X).shape == stacker.predict(X).shape == y.shape
    assert (stacker.predict(X) == y).mean() > 0.85


@pytest.mark.parametrize("n_classes", [2, 3])
def test_margins_and_labels_become_probabilities_in_the_default_blend(n_classes):
    X, y = class_table(n_classes, n_rows=600)
    members = {"logit": LogisticRegression(), "svc": LinearSVC(), "labels": LabelsOnly()}
    board = StackerClassifier(members).fit(X, y).leaderboard_["score"]
    assert board["svc"] == pytest.approx(board["logit"], rel=0.05)
    assert board["labels"] < np.log(n_classes)
    probabilities = StackerClassifier([LinearSVC()]).fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.abs(probabilities - members["logit"].fit(X, y).predict_proba(X)).mean() < 0.03


def test_booleans_held_as_objects_are_classes():
    X, y = class_table()
    stacker = StackerClassifier([LogisticRegression()]).fit(X, pd.Series(y == 1, dtype=object))
    assert_array_equal(stacker.predict(X), LogisticRegression().fit(X, y == 1).predict(X))
