"""A counter is left out, and a quantity is kept, whatever their names."""

import numpy as np
import pandas as pd
import pytest
from helpers import noisy_frame
from sklearn.datasets import load_breast_cancer, load_diabetes

from outfold.tables.profile import Profile

TABLES = {
    "generated": lambda: (*noisy_frame(500, 0), False),
    "diabetes": lambda: (*load_diabetes(return_X_y=True, as_frame=True), False),
    "cancer": lambda: (*load_breast_cancer(return_X_y=True, as_frame=True), True),
}


def left_out(X, y, classes=False):
    return Profile.parsed(X, np.asarray(y), classes, {}).left_out


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("order", ["none", "target", "falling target", "a feature"])
@pytest.mark.parametrize("share", [1, 0.4])
@pytest.mark.parametrize("name", ["week_ref", "stage", 7])
def test_a_counter_is_left_out(table, order, share, name):
    X, y, classes = TABLES[table]()
    y, rng = np.asarray(y), np.random.default_rng(0)
    keys = {
        "none": rng.random(len(y)),
        "target": y,
        "falling target": -y,
        "a feature": X.iloc[:, 0],
    }
    X = X.copy()
    X[name] = 1001 + np.argsort(np.argsort(np.asarray(keys[order]), kind="stable"))
    rows = rng.permutation(len(y))[: int(share * len(y))]
    assert left_out(X.iloc[rows], y[rows], classes) == {name: "identifier"}


@pytest.mark.parametrize("spelling", [float, str, lambda n: 10 * n, lambda n: n**2 // 7 + 50 * n])
def test_a_counter_that_shows_the_sorting_is_left_out_in_any_spelling(spelling):
    X, y = noisy_frame(400, 0)
    counter = [spelling(int(n)) for n in 500 + np.argsort(np.argsort(y))]
    assert left_out(X.assign(order=counter), y) == {"order": "identifier"}


@pytest.mark.parametrize("name", ["price_index", "key_rate", "row_width", "id"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_quantity_is_kept(name, is_sorted):
    X, y = noisy_frame(500, 0)
    X[name] = (X.pop("a") * 20_000 + 100_000).round()
    rows = np.argsort(X[name].to_numpy()) if is_sorted else np.arange(500)
    assert not left_out(X.iloc[rows], y[rows])


@pytest.mark.parametrize(
    "grid", [np.arange(400, 900), np.arange(0, 5000, 10), np.linspace(0, 1, 500)]
)
@pytest.mark.parametrize(("curve", "noise"), [(np.sin, 0.5), (np.square, 0), (np.sqrt, 0.3)])
def test_a_designed_grid_is_kept(grid, curve, noise):
    X, y = noisy_frame(500, 0)
    assert not left_out(X.assign(dose=grid), curve(np.linspace(0, 9, 500)) + noise * y)


def test_a_rule_on_a_quantity_is_no_sorting():
    X, _ = noisy_frame(500, 0)
    X["income"] = np.random.default_rng(0).choice(90_000, 500, replace=False)
    assert not left_out(X, X["income"] > 50_000, classes=True)
    assert not left_out(X, X["income"] * 0.2)


def test_a_name_decides_what_the_values_leave_open():
    X, y = noisy_frame(500, 0)
    drawn = pd.Series(np.random.default_rng(0).choice(10**9, 500, replace=False))
    assert left_out(X.assign(customerId=drawn, volume=drawn), y) == {"customerId": "identifier"}


def test_a_running_total_keeps_its_time_and_a_sorted_table_loses_it():
    X, y = noisy_frame(300, 0)
    X["year"] = np.arange(1700, 2000)
    assert not left_out(X, np.random.default_rng(0).exponential(5, 300).cumsum())
    assert left_out(X, np.sort(y)) == {"year": "identifier"}


def test_a_counter_of_oversampled_rows_is_left_out():
    X, y = noisy_frame(500, 0)
    rows = np.r_[np.arange(500), np.flatnonzero(y > 1.5).repeat(4)]
    X = X.iloc[rows].assign(n=np.arange(len(rows)))
    assert left_out(X, y[rows] > 1.5, classes=True) == {"n": "identifier"}
