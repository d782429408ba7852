"""`time_gap` lies between training and validation rows in every split, inner ones too."""

import datetime

import numpy as np
import pandas as pd
import pytest
from helpers import Spy
from sklearn.model_selection import TimeSeriesSplit

from outfold import AutoStackRegressor, StackSearchRegressor, load, save
from outfold.core import folds
from outfold.core.dataset import Dataset
from outfold.core.folds import draw_folds, max_folds, split

START = pd.Timestamp("2023-01-01")


def diary(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 300, n_rows)
    X = pd.DataFrame({"day": days, "x": rng.normal(size=n_rows)})
    return X, X["x"] + days / 100 + rng.normal(size=n_rows)


@pytest.mark.parametrize(
    ("column", "gap"),
    [
        (lambda days: days, 14),
        (lambda days: days.astype("uint16"), "14"),
        (lambda days: days / 7, 2.01),
        (lambda days: START + pd.to_timedelta(days, "D"), "14D"),
        (lambda days: (START + pd.to_timedelta(days, "D")).dt.tz_localize("UTC"), "2W"),
        (lambda days: (START + pd.to_timedelta(days, "D")).dt.to_period("D"), "336h"),
        (lambda days: (START + pd.to_timedelta(days, "D")).astype(str), datetime.timedelta(14)),
        (lambda days: (START + pd.to_timedelta(days, "D")).dt.date, np.timedelta64(14, "D")),
    ],
)
def test_a_fold_trains_on_all_the_rows_before_the_gap_and_no_others(column, gap):
    X, y = diary()
    days, X = X["day"].to_numpy(), X.assign(day=column(X["day"]))
    data = Dataset.checked(X, y, "regressor", time_column="day", time_gap=gap)
    drawn = draw_folds(5, data, 0)
    assert len(drawn) == 5
    for train, test in drawn:
        assert set(train) == set(np.flatnonzero(days < days[test].min() - 14))


@pytest.mark.parametrize("seed", range(20))
def test_any_rows_give_as_many_folds_as_are_promised(seed):
    rng = np.random.default_rng(seed)
    days = np.r_[0, 60, rng.integers(0, 60, rng.integers(1, 30))]
    X, gap = pd.DataFrame({"day": days}), int(rng.integers(0, 59))
    data = Dataset.checked(X, np.arange(len(days)), "regressor", time_column="day", time_gap=gap)
    drawn = split(data, count := min(4, max_folds(data)), 0)
    assert len(drawn) == count
    assert all(days[test].min() - days[train].max() > gap for train, test in drawn)


def test_autostack_keeps_the_gap_in_its_inner_splits_too(monkeypatch, tmp_path):
    made, with_gap = [], folds._with_gap

    def spy(drawn, times, cutoffs):
        kept = with_gap(drawn, times, cutoffs)
        made.extend(times[test].min() - times[train].max() for train, test in kept)
        return kept

    monkeypatch.setattr(folds, "_with_gap", spy)
    X = pd.DataFrame(
        {"day": START + pd.to_timedelta(np.arange(400), "D"), "shop": list("ab") * 200}
    )
    learners = ["lightgbm_derived", "kernel_ridge_smooth"]
    model = AutoStackRegressor(
        None, time_column="day", time_gap=pd.Timedelta("20D"), learners=learners, cv=3, n_jobs=1
    )
    save(model.fit(X, np.sin(np.arange(400))), tmp_path / "m")
    assert len(made) > 20
    assert set(made) == {21}  # Every day has one row, so ranks are days.
    assert load(tmp_path / "m").time_gap == model.time_gap


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(4)])
def test_a_search_and_its_recipe_keep_the_gap(cv, spied):
    X = pd.DataFrame({"day": np.arange(400)})
    search = StackSearchRegressor([Spy()], cv=cv, time_column="day", time_gap=25, n_jobs=1)
    search.fit(X, np.sin(X["day"])).best_stack_.fit(X, np.sin(X["day"]))
    gaps = [
        spy.asked_["day"].min() - spy.X_["day"].max() for spy in spied if hasattr(spy, "asked_")
    ]
    assert len(gaps) > 8
    assert min(gaps) == 26


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_gap": 3}, "needs time_column"),
        ({"time_column": "day", "time_gap": "3D"}, "must be a number"),
        ({"time_column": "day", "time_gap": -1}, "0 or more"),
        ({"time_column": "date", "time_gap": 14}, "such as '14D'"),
        ({"time_column": "date", "time_gap": "14"}, "such as '14D'"),
        ({"time_column": "date", "time_gap": "2 months"}, "weeks, days or less"),
        ({"time_column": "date", "time_gap": "400D"}, "Use a shorter gap"),
    ],
)
def test_a_gap_that_cannot_be_kept_is_refused(settings, message):
    X, y = diary()
    with pytest.raises(ValueError, match=message):
        AutoStackRegressor(**settings).fit(X.assign(date=START + pd.to_timedelta(X["day"], "D")), y)
