"""Weights, early stopping, frozen members and seeds."""

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from helpers import Spy, class_table, mixed_frame, regression_table
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier, XGBRegressor

from outfold import StackerClassifier, StackerRegressor, out_of_fold

STOPS = {"n_estimators": 2000, "learning_rate": 0.3, "early_stopping_rounds": 5}


def test_weights_reach_a_pipelines_last_step_the_blender_and_the_scorer():
    X, y = regression_table()
    weights = np.abs(y)
    stacker = StackerRegressor([make_pipeline(StandardScaler(), Spy())], blender=Spy())
    stacker.fit(X, y, sample_weight=weights)
    assert_allclose(stacker.models_["spy"][-1].weights_, weights)
    assert_allclose(stacker.blender_.weights_, weights)
    expected = root_mean_squared_error(y, stacker.oof_["spy"], sample_weight=weights)
    assert stacker.leaderboard_.loc["spy", "score"] == pytest.approx(expected)


def test_a_member_without_weights_is_named_before_any_fitting(spied):
    X, y = regression_table()
    stacker = StackerRegressor({"spy": Spy(), "knn": KNeighborsRegressor()}, n_jobs=1)
    with pytest.raises(ValueError, match="Member 'knn' cannot take sample weights"):
        stacker.fit(X, y, sample_weight=np.ones(200))
    assert not spied


@pytest.mark.parametrize(
    ("booster", "rounds"),
    [
        (LGBMRegressor(**STOPS), lambda model: model.booster_.num_trees()),
        (XGBRegressor(**STOPS), lambda model: model.get_booster().num_boosted_rounds()),
        (CatBoostRegressor(**STOPS), lambda model: model.tree_count_),
    ],
)
def test_boosters_stop_early_behind_their_own_preprocessing(
    booster, rounds, capfd, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    X, y = mixed_frame(400)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["colour", "note"]), remainder="passthrough"
    )
    stacker = StackerRegressor({"boost": make_pipeline(encoder, booster)}, cv=3)
    stacker.fit(X, y, sample_weight=np.ones(400))
    assert 5 <= rounds(stacker.models_["boost"][-1]) < 200
    assert stacker.leaderboard_.loc["boost", "score"] < 0.4
    assert stacker.score(*mixed_frame(seed=1)) > 0.9
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("booster", [LGBMClassifier, XGBClassifier, CatBoostClassifier])
def test_classifiers_stop_early_as_members_and_as_blender(booster):
    X, y = class_table(3)
    coded = StackerClassifier([booster(**STOPS)], 3, booster(**STOPS)).fit(X, y)
    assert coded.score(X, y) > 0.7
    for labels in (np.array(["a", "b", "c"])[y], y + 1):
        stacker = StackerClassifier([booster(**STOPS)], 3, booster(**STOPS)).fit(X, labels)
        assert_allclose(stacker.predict_proba(X), coded.predict_proba(X), atol=1e-6)


class WatchedBooster(XGBRegressor):
    def fit(self, X, y, **arguments):
        self.rows_ = X[:, 0], arguments["eval_set"][0][0][:, 0]
        return super().fit(X, y, **arguments)


@pytest.mark.parametrize("by_time", [False, True])
def test_validation_rows_come_from_the_training_fold_by_group_and_time(by_time):
    X, y = regression_table(240)
    X[:, 0] = np.arange(240)
    groups = None if by_time else np.arange(240) % 40
    cv = TimeSeriesSplit(2) if by_time else 3
    stacker = StackerRegressor({"boost": WatchedBooster(**STOPS)}, cv, refit=False)
    models = stacker.fit(X, y, groups=groups).models_["boost"]
    folds = out_of_fold([Ridge()], X, y, cv=cv, groups=groups).folds
    for model, fold in zip(models, folds, strict=True):
        trained, validated = model.rows_
        assert sorted([*trained, *validated]) == fold.train.tolist()
        if by_time:
            assert trained.max() < validated.min()
        else:
            assert not set(trained % 40) & set(validated % 40)


def test_a_frozen_member_is_never_fitted_and_warns_once(spied):
    X, y = regression_table()
    frozen = FrozenEstimator(Spy().fit(X[:5], y[:5]))
    with pytest.warns(UserWarning, match="'old'.*rows must differ") as caught:
        stacker = StackerRegressor({"old": frozen, "ridge": Ridge()}, n_jobs=1).fit(X, y)
    assert len(caught) == len(spied) == 1
    assert_allclose(stacker.oof_["old"], y[:5].mean())


def test_unseeded_members_are_repeatable_in_any_order_and_own_seeds_are_kept():
    X, y = regression_table()
    members = {
        "free": RandomForestRegressor(5),
        "twin": RandomForestRegressor(5),
        "own": RandomForestRegressor(5, random_state=42),
        "encoded": make_pipeline(TargetEncoder(target_type="continuous"), Ridge()),
    }
    first = StackerRegressor(members, blender=Ridge()).fit(X.round(), y)
    second = StackerRegressor(dict(reversed(members.items())), blender=Ridge()).fit(X.round(), y)
    assert_array_equal(first.oof_, second.oof_[first.oof_.columns])
    assert not first.oof_["free"].equals(first.oof_["twin"])
    assert first.models_["own"].random_state == 42
    assert members["free"].random_state is None
    assert not hasattr(members["free"], "estimators_")


def test_without_refit_the_fold_models_are_averaged():
    X, y = regression_table()
    stacker = StackerRegressor([Ridge()], refit=False).fit(X, y)
    folds = out_of_fold([Ridge()], X, y).folds
    expected = [Ridge().fit(X[train], y[train]).predict(X) for train, _ in folds]
    assert_allclose(stacker.predict(X), np.mean(expected, axis=0))
