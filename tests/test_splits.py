import numpy as np
import pytest
from helpers import Spy, class_table, regression_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from outfold import StackerClassifier, StackerRegressor, out_of_fold


def test_time_series_split_trains_the_blender_on_covered_rows_only():
    X, y = regression_table()
    stacker = StackerRegressor([Ridge()], TimeSeriesSplit(3), Spy()).fit(X, y)
    assert_array_equal(stacker.covered_, np.arange(200) >= 50)
    assert stacker.oof_[:50].isna().all(axis=None)
    assert_allclose(stacker.blender_.y_, y[50:])
    assert_allclose(stacker.blender_.X_, stacker.oof_[50:])
    assert np.isfinite(stacker.leaderboard_.loc["stack", "selection_score"])


def test_later_labels_change_no_earlier_oof_value():
    X, y = regression_table()
    changed = np.where(np.arange(200) >= 120, -y, y)
    before, after = (
        StackerRegressor([Ridge()], TimeSeriesSplit(3)).fit(X, t) for t in (y, changed)
    )
    assert_array_equal(before.oof_[:150], after.oof_[:150])
    assert not np.allclose(before.oof_[150:], after.oof_[150:])


@pytest.mark.parametrize(
    "cv",
    [
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(3, test_size=0.3, random_state=0),
        PredefinedSplit(np.where(np.arange(200) % 4, -1, 0)),
    ],
)
def test_a_rows_value_is_the_mean_of_the_folds_that_cover_it(cv):
    X, y = regression_table()
    total, count = np.zeros(200), np.zeros(200)
    for train, test in cv.split(X):
        total[test] += Ridge().fit(X[train], y[train]).predict(X[test])
        count[test] += 1
    stacker = StackerRegressor([Ridge(), DecisionTreeRegressor()], cv).fit(X, y)
    assert_allclose(stacker.oof_["ridge"], total / np.where(count, count, np.nan))
    assert np.isfinite(stacker.leaderboard_["score"]).all()


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
def test_no_group_is_on_both_sides(cv, model):
    X, y = class_table()
    groups = np.array([f"shop {n % 17}" for n in range(len(y))])
    result = out_of_fold([model], X, y, cv=cv, groups=groups)
    assert result.covered.all()
    for train, test in result.folds:
        assert not set(groups[train]) & set(groups[test])


def test_labels_that_are_random_by_group_score_at_chance():
    rng = np.random.default_rng(0)
    groups = np.arange(1200) // 4
    X, y = rng.normal(size=(300, 8))[groups], rng.integers(0, 2, 300)[groups]
    members = [KNeighborsClassifier(3), LinearSVC()]
    board = StackerClassifier(members).fit(X, y, groups=groups).leaderboard_
    assert board["score"].min() > 0.97 * np.log(2)
    parted = StackerClassifier(members, cv=KFold(5, shuffle=True, random_state=0)).fit(X, y)
    assert parted.leaderboard_["score"].min() < 0.5


def test_groups_reach_a_members_own_group_splitter():
    X, y = regression_table()
    tuned = GridSearchCV(Ridge(), {"alpha": [1.0, 1e6]}, cv=GroupKFold(2))
    stacker = StackerRegressor({"tuned": tuned}, cv=2).fit(X, y, groups=np.arange(200) % 8)
    assert stacker.models_["tuned"].best_params_ == {"alpha": 1.0}


def test_rows_sorted_by_the_target_do_as_well_as_shuffled_rows():
    X, y = regression_table(400)
    order = np.argsort(y)
    scores = [
        r2_score(y[rows], out_of_fold([KNeighborsRegressor()], X[rows], y[rows]).predictions)
        for rows in (order, np.arange(400))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)


def test_fit_transform_does_not_return_memorised_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 3)), rng.normal(size=500)
    stacker = StackerRegressor([KNeighborsRegressor(1)])
    assert abs(np.corrcoef(stacker.fit_transform(X, y)[:, 0], y)[0, 1]) < 0.15
    assert_allclose(stacker.transform(X)[:, 0], y)


def test_a_rows_own_label_never_moves_its_oof_value():
    X, y = regression_table(60)
    members, cv = [Ridge(), DecisionTreeRegressor()], KFold(3, shuffle=True, random_state=0)
    before = out_of_fold(members, X, y, cv=cv).predictions
    for row in (0, 31, 59):
        after = out_of_fold(members, X, y + 100 * (np.arange(60) == row), cv=cv).predictions
        assert_array_equal(after.iloc[row], before.iloc[row])


def test_the_leaky_figure_of_a_meta_model_is_not_a_score():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 60)), rng.normal(size=600)
    board = StackerRegressor([Ridge()], 10, Ridge(), passthrough=True).fit(X, y).leaderboard_
    assert np.isnan(board.loc["stack", "score"])
    assert np.isfinite(board.loc["stack", "selection_score"])
    assert board["score"].min() > y.std()


def test_folds_are_drawn_once_and_the_splitter_is_unchanged(spied):
    X, y = regression_table()
    state = np.random.RandomState(0)
    out_of_fold([Spy(), Spy()], X, y, cv=KFold(3, shuffle=True, random_state=state), n_jobs=1)
    assert len({spy.y_.tobytes() for spy in spied}) == 3
    assert state.rand() == np.random.RandomState(0).rand()


def test_in_time_order_the_stacks_score_is_that_of_its_weights():
    X, y = regression_table(600)
    board = StackerRegressor([Ridge(), Spy()], TimeSeriesSplit(5)).fit(X, y).leaderboard_["score"]
    assert board["stack"] == pytest.approx(board["ridge"], rel=0.01)


@pytest.mark.parametrize("pipeline", [False, True])
def test_a_members_own_group_splitter_gets_the_groups(pipeline):
    X, y = regression_table()
    groups = np.arange(len(y)) // 10
    pairs = list(GroupKFold(3).split(X, y, groups))
    member = make_pipeline(LassoCV(cv=GroupKFold(3))) if pipeline else LassoCV(cv=GroupKFold(3))
    fitted = StackerRegressor({"lasso": member}).fit(X, y, groups=groups).models_["lasso"]
    fitted = fitted[-1] if pipeline else fitted
    assert_allclose(fitted.mse_path_, LassoCV(cv=pairs).fit(X, y).mse_path_)
    assert isinstance(fitted.cv, GroupKFold)


def test_a_members_calibrator_splits_by_group():
    X, y = class_table()
    groups = np.arange(len(y)) // 10
    stack = StackerClassifier([CalibratedClassifierCV(LinearSVC(), cv=GroupKFold(3))])
    alone = CalibratedClassifierCV(LinearSVC(), cv=list(GroupKFold(3).split(X, y, groups)))
    assert_allclose(
        stack.fit(X, y, groups=groups).predict_proba(X), alone.fit(X, y).predict_proba(X)
    )
