"""Scores, predictions and intervals for new entities and later dates."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, noisy_frame, rmse
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    StackSearchRegressor,
    load,
    save,
    write_report,
)
from outfold.cli import main

TREES = QUICK | {"learners": ["linear", "linear_trend", "lightgbm"]}


def visits(X, y, first, name="customer_id", spell=int):
    rng, who = np.random.default_rng(first), np.arange(len(X)).repeat(6)
    rows = X.iloc[who].reset_index(drop=True).assign(visit=rng.normal(size=len(who)))
    rows[name] = [spell(first + each) for each in who]
    return rows, np.asarray(y)[who] + rng.normal(0, np.std(y) / 8, len(who))


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def months(n_months):
    at, rng = np.arange(n_months), np.random.default_rng(0)
    X = pd.DataFrame({"month": pd.date_range("2005-01-01", periods=n_months, freq="MS")})
    sales = 50 * at + 300 * np.sin(at * np.pi / 6) + rng.normal(0, 100, n_months)
    return X.assign(price=rng.normal(size=n_months)), sales


@pytest.fixture(scope="module")
def customers():
    X, y = visits(*noisy_frame(200, 0), 1000)
    return AutoStackRegressor(**TREES).fit(X, y), X, y


def test_both_scores_are_right(customers):
    (model, X, y), new = customers, visits(*noisy_frame(400, 1), 5000)
    assert list(model.score_on_new_) == ["customer_id"]
    assert -model.score_on_new_["customer_id"] == pytest.approx(rmse(model, *new), rel=0.2)
    assert -model.score_ < 0.5 and rmse(model, X, y) < 0.3
    assert "for a 'customer_id' that it has seen" in model.verdict_


def test_a_new_entity_gets_its_own_interval_and_a_fair_prediction(customers):
    (model, X, y), (new, truth) = customers, visits(*noisy_frame(400, 1), 5000)
    assert 0.84 < coverage(model, new, truth) < 0.96
    assert np.ptp(model.predict_interval(X), axis=1).mean() < 1.5
    dropped = AutoStackRegressor(**TREES).fit(X.drop(columns="customer_id"), y)
    assert rmse(model, new, truth) < 1.02 * rmse(dropped, new, truth)


def test_a_row_is_predicted_alike_in_any_batch_and_from_a_file(customers, tmp_path):
    model, X, _ = customers
    mixed = pd.concat([X[:20], visits(*noisy_frame(5, 1), 5000)[0]])
    save(model, tmp_path / "m")
    alone = [load(tmp_path / "m").predict_interval(mixed[at : at + 1])[0] for at in (0, 49)]
    assert_allclose(alone, model.predict_interval(mixed)[[0, 49]])
    write_report(model, tmp_path / "r.html", *visits(*noisy_frame(5, 1), 5000))
    assert "for a new one" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(("name", "spell"), [("who", "c{}".format), ("who", int), ("patient", str)])
def test_an_entity_is_found_by_its_values(name, spell):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model = AutoStackRegressor(**QUICK).fit(*visits(X[:200], y[:200], 1, name, spell))
    new = visits(X[200:], y[200:], 500, name, spell)
    assert -model.score_on_new_[name] == pytest.approx(rmse(model, *new), rel=0.2)


def test_a_classifier_is_scored_on_new_entities():
    (X, y), (later, truth) = noisy_frame(250, 0), noisy_frame(500, 1)
    (X, y), (later, truth) = visits(X, y, 1), visits(later, truth, 1000)
    model = AutoStackClassifier(**QUICK).fit(X, y > 0)
    error = log_loss(truth > 0, model.predict_proba(later))
    assert -model.score_on_new_["customer_id"] == pytest.approx(error, rel=0.2)


def test_a_search_is_scored_on_new_entities():
    search = StackSearchRegressor([Ridge(), ExtraTreesRegressor(20)], n_jobs=1)
    search.fit(*visits(*noisy_frame(200, 0), 1000))
    new = visits(*noisy_frame(400, 1), 5000)
    assert -search.score_on_new_["customer_id"] == pytest.approx(rmse(search, *new), rel=0.2)
    assert coverage(search, *new) > 0.8


@pytest.mark.parametrize("spell", [lambda dates: dates, lambda dates: dates.dt.strftime("%b %Y")])
def test_later_dates_follow_the_trend(spell):
    X, y = months(180)
    X = X.assign(month=spell(X["month"]))
    model = AutoStackRegressor(**TREES).fit(X[:156], y[:156])
    error = rmse(model, X[156:], y[156:])
    assert error < 500  # To stay at the last level would give 700.
    assert error < -2 * model.score_on_new_["month"]
    assert coverage(model, X[156:], y[156:]) > 0.7


def test_nothing_is_measured_where_the_user_has_said_what_the_score_is_for(customers):
    _, X, y = customers
    assert not AutoStackRegressor(**QUICK).fit(X, y, groups=X["customer_id"]).score_on_new_
    assert not AutoStackRegressor(**QUICK, time_column="month").fit(*months(100)).score_on_new_


def test_ordinary_columns_are_no_entities():
    (X, y), rng = noisy_frame(2000, 0), np.random.default_rng(0)
    age, state = rng.integers(18, 90, 2000), rng.integers(0, 50, 2000)
    X = X.assign(age=age, state=[f"s{n}" for n in state], size=rng.integers(300, 700, 2000))
    X["birth_date"] = pd.Timestamp("2020") - pd.to_timedelta(365 * age, "D")
    y = y + age / 10 + rng.normal(size=50)[state] + 3 * (X["size"] > 500)
    linear = QUICK | {"learners": ["linear"]}
    assert AutoStackRegressor(**linear).fit(X, y).score_on_new_ == {}
    assert (
        AutoStackClassifier(**linear).fit(*load_breast_cancer(return_X_y=True)).score_on_new_ == {}
    )


def test_the_command_line_gives_both_scores(customers, tmp_path, capsys, monkeypatch):
    _, X, y = customers
    monkeypatch.chdir(tmp_path)
    X.assign(y=y).to_csv("visits.csv", index=False)
    main(["fit", "visits.csv", "--target", "y", "--time", "1", "--jobs", "1", "--json"])
    summary = json.loads(capsys.readouterr().out)
    assert summary["score_on_new"]["customer_id"] > 0.8


@pytest.mark.parametrize("n_rows", [20, 60])
def test_a_tiny_table_of_noise_claims_nothing(n_rows):
    later, off = noisy_frame(1000, 99)[0], 0
    learners = ["linear", "lightgbm_shallow", "kernel_ridge", "kernel_ridge_smooth"]
    for seed in range(10):
        model = AutoStackClassifier(None, learners=learners, n_jobs=1)
        model.fit(noisy_frame(n_rows, seed)[0], np.arange(n_rows) % 2)
        error = log_loss(np.arange(1000) % 2, model.predict_proba(later))
        off += error + model.score_ > 2 * model.score_se_
    assert off <= 2


def test_entities_of_one_row_show_the_stack_itself_on_new_ones():
    (X, y), rng = noisy_frame(1500, 0), np.random.default_rng(0)
    who = np.r_[np.arange(1200) // 8, 1000 + np.arange(300)]
    y = y + rng.normal(0, 2, 2000)[who]
    model = AutoStackRegressor(**QUICK | {"learners": ["kernel_ridge"]}).fit(X.assign(user=who), y)
    expected = np.sqrt(np.mean((model.oof_["kernel_ridge"] - y)[1200:] ** 2))
    assert -model.score_on_new_["user"] == pytest.approx(expected)


def test_a_classifier_that_leans_on_the_entity_is_not_trusted_with_new_ones():
    def panel(n_customers, seed):
        rng, who = np.random.default_rng(seed), np.arange(n_customers).repeat(18)
        x = rng.normal(size=len(who))
        level = rng.normal(0, 0.6, n_customers)[who] + 0.3 * x + rng.normal(0, 0.1, len(who))
        return pd.DataFrame({"customer_id": who + 1000 * seed, "x": x}), np.digitize(
            level, [-0.3, 0.4]
        )

    (X, y), (later, truth) = panel(80, 0), (each[::9] for each in panel(220, 1))
    settings = QUICK | {"learners": ["linear", "lightgbm", "kernel_ridge"]}
    model, blind = (AutoStackClassifier(**settings).fit(each, y) for each in (X, X[["x"]]))
    error = log_loss(truth, model.predict_proba(later))
    assert -model.score_on_new_["customer_id"] == pytest.approx(error, rel=0.1)
    assert error < 1.03 * log_loss(truth, blind.predict_proba(later))


def test_a_new_entity_gets_the_whole_stacks_skill_where_quick_learners_are_weak(tmp_path):
    def rows(n_customers, seed):
        (X, _), who = noisy_frame(8 * n_customers, seed), np.arange(n_customers).repeat(8)
        effects = np.random.default_rng(seed + 9).normal(0, 1.5, n_customers)
        return X.assign(customer_id=who + 1000 * seed), X["a"] * X["b"] + effects[who]

    (X, y), later = rows(150, 0), rows(300, 1)
    settings = QUICK | {"learners": ["linear", "lightgbm", "kernel_ridge"]}
    save(AutoStackRegressor(**settings).fit(X, y), tmp_path / "m")
    dropped = AutoStackRegressor(**settings).fit(X.drop(columns="customer_id"), y)
    assert rmse(load(tmp_path / "m"), *later) < 1.01 * rmse(dropped, *later)
