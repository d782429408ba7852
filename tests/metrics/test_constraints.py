"""An exposure and monotone columns hold for every row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_poisson_deviance

from outfold import AutoStackClassifier, AutoStackRegressor, evaluate, load, save, write_report

MONOTONE_LEARNERS = ["linear", "lightgbm_shallow", "lightgbm_derived"]


def policies(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "region": rng.choice(list("abcd"), n_rows),
            "years": rng.uniform(0.05, 3, n_rows),
            "age": rng.normal(size=n_rows),
        }
    )
    rate = np.exp(-X["age"] / 2 + (X["region"] == "a"))
    return X, rng.poisson(rate * X["years"]), rate


@pytest.mark.parametrize("scoring", ["poisson", "tweedie", "rmse", "mae", "quantile:0.8"])
def test_the_prediction_is_a_rate_times_the_exposure(scoring, tmp_path):
    (X, y, _), new = policies(700, 0), policies(40, 1)[0]
    learners = ["linear", "lightgbm", "kernel_ridge_smooth", "neural_net_short"]
    model = AutoStackRegressor(
        None, scoring=scoring, exposure_column="years", learners=learners, cv=2, n_jobs=1
    )
    save(model.fit(X, y), tmp_path / "m")
    rate = model.predict(new.assign(years=1))
    for each in (model, load(tmp_path / "m")):
        assert_allclose(each.predict(new), rate * new["years"], rtol=1e-12)
        assert_allclose(each.predict(new[:1].assign(years=1e4)), rate[0] * 1e4, rtol=1e-9)
        assert not each.predict(new.assign(years=0)).any()


def test_the_rate_is_learnt_and_the_score_is_that_of_the_counts():
    (X, y, _), (new, truth, rate) = policies(3000, 0), policies(3000, 1)
    model = AutoStackRegressor(
        None, scoring="poisson", exposure_column="years", learners=["linear"]
    )
    model.fit(X, y)
    assert np.abs(model.predict(new.assign(years=1)) / rate - 1).mean() < 0.08
    assert model.leaderboard_.loc["linear", "score"] == pytest.approx(
        mean_poisson_deviance(y, model.oof_["linear"])
    )
    assert evaluate(model, new, truth).loc["stack", "Poisson deviance"] == pytest.approx(
        mean_poisson_deviance(truth, model.predict(new))
    )
    with pytest.raises(ValueError, match="'years' is missing at position 2"):
        model.predict(new.assign(years=new["years"].mask(new.index == 2)))


def applicants(n_rows, seed):
    """The truth goes against both constraints in places."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["other", "income", "debt"])
    X.insert(0, "town", rng.choice(list("abc"), n_rows))
    X.insert(1, "constant", 1.0)
    X.insert(
        2, "day", pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, n_rows), "D")
    )
    risk = np.sin(4 * X["income"]) - X["income"] + X["debt"] * (1 + X["other"])
    X["income"] = X["income"].mask(rng.random(n_rows) < 0.1)
    return X, risk + rng.normal(size=n_rows)


def steps_along(predict, X, column):
    grid = np.r_[-1e9, np.linspace(-4, 4, 60), 1e9]
    rows = X.iloc[np.arange(len(X)).repeat(len(grid))].assign(**{column: np.tile(grid, len(X))})
    return np.diff(np.reshape(np.asarray(predict(rows)), (len(X), len(grid), -1)), axis=1)


@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ({}, np.asarray),
        ({"scoring": "mae"}, np.asarray),
        ({"scoring": "gamma"}, lambda risk: np.exp(risk / 3)),
        ({"scoring": "mape"}, lambda risk: np.exp(risk / 3)),
        ({"target_transform": "log"}, lambda risk: np.exp(risk / 3)),
        ({"quantiles": [0.2, 0.8]}, np.asarray),
    ],
)
def test_a_number_is_monotone_in_every_row(settings, target):
    (X, risk), new = applicants(1200, 0), applicants(40, 1)[0]
    monotone = {"income": -1, "debt": 1}
    model = AutoStackRegressor(
        None, monotone=monotone, learners=MONOTONE_LEARNERS, cv=2, **settings
    )
    model.fit(X, target(risk))
    predict = model.predict_quantiles if "quantiles" in settings else model.predict
    for column, way in monotone.items():
        steps = way * steps_along(predict, new, column)
        assert steps.min() >= -1e-12
        assert steps.sum(axis=1).mean() > 0.3
    for name in model.stack_.members:  # Each alone too, whatever its weight happens to be.
        rising = steps_along(
            lambda rows, name=name: model.stack_.member_blocks(rows)[name], new, "debt"
        )
        assert rising.min() >= -1e-12


@pytest.mark.parametrize(
    ("labels", "cut", "positive"),
    [((0, 1), -1, 1), (("good", "bad"), 1, "bad"), (("no", "yes"), -1, "yes")],
)
def test_a_probability_is_monotone_for_the_positive_class(labels, cut, positive, tmp_path):
    (X, risk), new = applicants(900, 0), applicants(40, 1)[0]
    model = AutoStackClassifier(2, monotone={"income": -1}, n_jobs=1)
    model.fit(X, np.array(labels)[(risk > cut).to_numpy(int)])
    assert model.pos_label_ == positive
    steps = steps_along(model.predict_proba, new, "income")[..., sorted(labels).index(positive)]
    assert steps.max() <= 1e-12
    assert steps.sum(axis=1).mean() < -0.3
    write_report(model, tmp_path / "r.html")
    assert "never rises as" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {"agee": 1}}, "Did you mean 'age'"),
        ({"monotone": {"age": "up"}}, "must map each column to 1"),
        ({"monotone": ["age"]}, "must map each column to 1"),
        ({"monotone": {"region": 1}}, "holds a category"),
        ({"monotone": {"age": 1}, "learners": ["neural_net"]}, "cannot be monotone"),
        ({"monotone": {"age": 1}, "extra_models": [Ridge()]}, "Leave `extra_models`"),
        ({"exposure_column": "year"}, "Did you mean 'years'"),
        ({"exposure_column": "age"}, r"'age' is -0\.\d+ at position"),
        ({"exposure_column": "years", "scoring": "rmsle"}, "does not go with RMSLE"),
        ({"exposure_column": "years", "target_transform": "log"}, "does not go with RMSLE"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(settings, message):
    X, y, _ = policies(60, 0)
    with pytest.raises(ValueError, match=message):
        AutoStackRegressor(**settings).fit(X.assign(age=X["age"].clip(-0.9)), y)


def test_quantiles_of_counts_hold_at_every_exposure():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"years": rng.choice([0.2, 1, 10], 4000), "age": rng.normal(size=4000)})
    y = rng.poisson(8 * X["years"])
    model = AutoStackRegressor(
        None, exposure_column="years", quantiles=[0.9], learners=["lightgbm_shallow"], cv=2
    ).fit(X[:2000], y[:2000])
    under = model.predict_quantiles(X[2000:])[0.9].round() >= y[2000:]
    assert under.groupby(X["years"]).mean().between(0.86, 0.97).all()
