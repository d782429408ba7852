import pickle
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Fails, Sleeps, Spy, class_table, mixed_frame, regression_table
from numpy.testing import assert_allclose
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

from outfold import AutoStackClassifier, AutoStackRegressor
from outfold.cli.demo import generated_flats
from outfold.execution.workers import Worker, stop_idle_workers

QUICK = {"time_budget": None, "cv": 3, "learners": ["linear", "lightgbm_shallow"], "n_jobs": 1}


def expected_failures(estimator):
    reason = "bins, level counts and leaf sizes count rows, not weights"
    is_oof = "fit_transform gives OOF values, which must differ from transform's"
    return {
        "check_transformer_general": is_oof,
        "check_transformer_data_not_an_array": is_oof,
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@parametrize_with_checks(
    [
        AutoStackRegressor(None, cv=2, learners=["linear", "kernel_ridge"]),
        AutoStackClassifier(None, cv=2, learners=["linear", "kernel_ridge"]),
    ],
    expected_failed_checks=expected_failures,
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def flats():
    frame = generated_flats(3600)
    rent = frame.pop("rent")
    model = AutoStackRegressor(**QUICK, target_transform="log").fit(frame[:600], rent[:600])
    return model, frame[600:], rent[600:]


def test_a_raw_frame_gives_an_accurate_model_with_an_honest_score(flats):
    model, X, y = flats
    error = root_mean_squared_error(y, model.predict(X))
    assert error < 0.3 * y.std()
    assert abs(error + model.score_) < 3 * model.score_se_
    assert (
        model.leaderboard_.loc["stack", "score"]
        == model.leaderboard_["score"].drop("average").min()
    )
    assert model.left_out_ == {"flat_id": "identifier"}
    assert model.oof_.mean().between(0.8 * y.mean(), 1.2 * y.mean()).all()


def test_a_row_gets_one_prediction_however_it_comes(flats):
    model, X, _ = flats
    expected = model.predict(X)[:20]
    X = X[:20]
    assert_allclose([model.predict(X[n : n + 1])[0] for n in range(20)], expected, rtol=1e-5)
    assert_allclose(model.predict(pl.from_pandas(X)), expected, rtol=1e-5)
    assert_allclose(model.predict(X.astype("str")), expected, rtol=1e-5)
    assert_allclose(model.predict(X[:2].astype("str")), expected[:2], rtol=1e-5)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), expected, rtol=1e-5)


def test_unseen_levels_gaps_and_infinities_never_fail(flats):
    model, X, _ = flats
    odd = X[:30].assign(district="Moon", area=np.inf, listed=None, lift=pd.NA)
    assert np.isfinite([*model.predict(odd), *model.predict(odd[:1])]).all()


def test_column_kinds_are_found_and_can_be_overridden():
    rng = np.random.default_rng(0)
    words = rng.choice(["red", "old", "fast", "van", "car", "with", "no", "roof"], (120, 9))
    X = pd.DataFrame(
        {
            "zipcode": rng.choice([98001, 98002, 98105], 120),
            "sold": pd.date_range("2020-01-01", periods=120).strftime("%Y%m%dT000000"),
            "advert": [" ".join(row) for row in words],
            "serial": [f"S-{n}" for n in range(120)],
            "country": "US",
            "doors": rng.integers(2, 6, 120),
        }
    )
    model = AutoStackRegressor(**QUICK, column_kinds={"doors": "category"})
    model.fit(X, (words == "van").sum(axis=1))
    kinds = {"zipcode": "category", "sold": "date", "advert": "text", "doors": "category"}
    assert model.column_kinds_ == kinds
    assert model.left_out_ == {"serial": "identifier", "country": "constant"}
    assert -model.score_ < 0.8


def test_without_a_budget_serial_and_parallel_agree(eager_workers):
    X, y = mixed_frame(60)
    serial, parallel = (AutoStackRegressor(None, cv=2, n_jobs=n).fit(X, y) for n in (1, 2))
    assert serial.oof_.equals(parallel.oof_)
    assert_allclose(serial.predict(X), parallel.predict(X))


@pytest.mark.parametrize("grouped", [False, True])
def test_noise_scores_at_chance(grouped):
    rng = np.random.default_rng(0)
    groups = np.arange(1200) // (4 if grouped else 1)
    X = pd.DataFrame(rng.normal(size=(1200, 4))[groups]).assign(shop=(groups % 300).astype(str))
    y = rng.integers(0, 2, 1200)[groups]
    learners = ["linear", "lightgbm_derived", "kernel_ridge"]
    model = AutoStackClassifier(None, cv=3, learners=learners).fit(X, y, groups=groups)
    assert -model.score_ > 0.98 * np.log(2)


def test_with_a_time_column_nothing_looks_ahead_and_members_are_refitted(spied):
    X, y = mixed_frame()
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200)[::-1] // 2, "D")
    late = X["day"] > X["day"].quantile(0.8)
    model = AutoStackRegressor(**QUICK, time_column="day", extra_models=[Spy()]).fit(
        X, y + 9 * late
    )
    assert model.oof_["linear"].isna().tolist() == [False] * 150 + [True] * 50
    for spy in spied[:3]:
        assert spy.X_["day"].max() < spy.asked_["day"].min()
    assert model.oof_.loc[late, "linear"].mean() < y.mean() + 2


def test_the_threshold_is_tuned_for_the_rarer_class():
    X, codes = class_table(n_rows=3000)
    keep = (codes == 1) | (np.arange(3000) % 8 == 0)
    X, y = X[keep] + np.random.default_rng(0).normal(size=(keep.sum(), 6)), codes[keep]
    labels = np.array(["fraud", "ok"])[y]
    model = AutoStackClassifier(**QUICK | {"learners": ["linear"]}, scoring="f1").fit(X, labels)
    fraud = model.predict_proba(X)[:, 0]
    assert model.pos_label_ == "fraud"
    assert ((model.predict(X) == "fraud") == (fraud >= model.threshold_)).all()
    assert f1_score(y == 0, fraud > model.threshold_) > f1_score(y == 0, fraud > 0.5) + 0.05


def test_extra_models_that_hang_or_fail_cost_only_themselves(eager_workers):
    X, y = regression_table()
    model = AutoStackRegressor(2, extra_models={"sleeper": Sleeps(), "broken": Fails()})
    with pytest.warns(UserWarning, match="Skipped"):
        model.fit(X, y)
    assert "to keep the time budget" in model.leaderboard_.loc["sleeper", "status"]
    assert model.score(X, y) > 0.4


def test_best_stack_is_unfitted_and_keeps_the_winners(flats):
    model = flats[0]
    again = model.best_stack_
    assert not hasattr(again, "score_")
    assert again.target_transform == "log"
    assert set(again.learners) == set(model.leaderboard_.query("status == 'used'").index)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.arange(20.0)[:, None], np.arange(20) > 9),
        (np.arange(40.0)[:, None], [0] * 20 + [1] * 19 + [2]),
        (
            pd.DataFrame(
                {"t": [f"{w} item number {n}" for n in range(30) for w in ("good", "bad")]}
            ),
            [1, 0] * 30,
        ),
        (np.arange(400.0)[:, None] // 4, np.arange(400) // 4),
    ],
    ids=["twenty rows", "a class of one row", "only text", "a hundred classes"],
)
def test_awkward_tables_give_a_model(X, y):
    model = AutoStackClassifier(1, cv=2, on_error="raise").fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-5)
    assert model.score(X, y) > 1.4 / len(set(y))


def test_levels_and_words_are_recognised_whatever_their_dtype():
    codes = np.arange(300) % 5
    titles = [f"{rank} clerk team{n % 60}" for n, rank in enumerate(["junior", "senior"] * 150)]
    X = pd.DataFrame({"z": codes.astype(str), "title": titles}, dtype="category")
    y = codes + 5 * (np.arange(300) % 2)
    model = AutoStackRegressor(**QUICK).fit(X, y)
    new_titles = pd.Categorical([title.replace("team", "unit") for title in titles])
    assert model.score(pd.DataFrame({"z": codes, "title": new_titles}), y) > 0.5  # z alone: 0.24


def test_an_instant_means_the_same_in_any_zone_or_unit():
    moments = pd.Series(pd.date_range("2024-01-01", periods=400, freq="7h", tz="America/New_York"))
    model = AutoStackRegressor(**QUICK).fit(moments.to_frame("at"), moments.dt.hour)
    expected = model.predict(moments.to_frame("at"))
    for same in (moments.dt.tz_convert("Asia/Tokyo"), moments.astype("str")):
        assert_allclose(model.predict(same.to_frame("at")), expected)
        assert_allclose(model.predict(same[:1].to_frame("at")), expected[:1])
    days = moments.dt.date.astype("date32[pyarrow]")
    for column in (moments.dt.as_unit("ns").astype("int64"), days):
        X = column.to_frame("at")
        assert AutoStackRegressor(**QUICK).fit(X, np.arange(400)).score(X, np.arange(400)) > 0.99


def test_left_out_columns_are_optional_and_unreadable_values_are_named(flats):
    model, X, _ = flats
    assert_allclose(model.predict(X.drop(columns="flat_id")), model.predict(X))
    with pytest.warns(UserWarning, match="'area': 2 values, such as 'oops'"):
        model.predict(X[:2].assign(area="oops"))


def test_in_time_order_a_trend_is_followed_past_the_training_rows():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300)})
    y = np.arange(300) / 10 + 5 * (days["day"].dt.day_of_week > 4)
    y += np.random.default_rng(0).normal(size=300)
    model = AutoStackRegressor(None, cv=2, time_column="day").fit(days[:150], y[:150])
    assert root_mean_squared_error(y[150:], model.predict(days[150:])) < 3  # A level is 9 off.


def test_the_learners_do_not_wait_for_a_worker_that_is_slow_to_start(monkeypatch):
    stop_idle_workers()
    monkeypatch.setattr(Worker, "wake", lambda _: time.sleep(3) or True)
    learners = ["linear", "lightgbm"]
    model = AutoStackRegressor(2, cv=2, learners=learners, extra_models={"own": Spy()})
    board = model.fit(*regression_table()).leaderboard_
    assert board.loc[learners, "score"].notna().all()
    assert model.notes_ == ["There was no time to finish your model 'own'."]


def test_a_wrong_metric_is_answered_with_the_right_name():
    with pytest.raises(ValueError, match="Did you mean 'neg_mean_absolute_error'"):
        AutoStackRegressor(scoring="mean_absolute_error").fit(*regression_table())
