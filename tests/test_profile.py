"""A model fitted in Python knows as much of its table as one from the command line."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Spy, mixed_frame, regression_table
from scipy import sparse
from sklearn.linear_model import Ridge

from outfold import (
    AutoStackRegressor,
    GraphPipeline,
    StackerRegressor,
    StackSearchRegressor,
    evaluate,
    load,
    save,
)
from outfold.tables.leaks import RowHashes

WAYS_IN = {
    "auto": lambda: AutoStackRegressor(None, cv=2, learners=["linear"]),
    "search": lambda: StackSearchRegressor([Spy()], passthrough=False),
    "stacker": lambda: StackerRegressor([Spy()], cv=2),
    "graph": lambda: GraphPipeline([("model", Spy())]),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_each_way_in_keeps_the_checks_with_the_model(way, tmp_path):
    (X, y), (new, truth) = mixed_frame(), mixed_frame(50, seed=1)
    save(WAYS_IN[way]().fit(X.assign(tax=np.exp(y)), y), tmp_path / "model")
    model, new = load(tmp_path / "model", trust=True), new.assign(tax=1.0)
    assert model.profile_.giveaways == ["tax"]
    assert "'tax' all but gives the target away" in model.profile_.cautions()[0]
    assert model.profile_.changes(new) == []
    assert model.profile_.changes(new[:2].assign(note=["fine", "novel"], size=np.nan)) == [
        "Column 'size': 2 missing values, where training had none.",
        "Column 'note': 1 row with a level unseen in training, such as 'novel'.",
    ]
    assert evaluate(model, new, truth).attrs["cautions"] == []
    mixed = pd.concat([X.assign(tax=np.exp(y))[:50], new]), pd.concat([y[:50], truth])
    assert "About 50% of the test rows" in evaluate(model, *mixed).attrs["cautions"][0]


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_training_rows_are_known_in_any_container(container):
    X, y = regression_table()
    model = StackerRegressor([Ridge()]).fit(container(X), y)
    assert evaluate(model, container(X[::2]), y[::2]).attrs["cautions"]
    assert evaluate(model, X[::2], y[::2]).attrs["cautions"]


def test_changed_formats_and_unreadable_cells_are_told():
    days = pd.date_range("2020-01-01", periods=100)
    X = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "area": [f"{n}.5" for n in range(100)]})
    model = WAYS_IN["auto"]().fit(X, np.random.default_rng(0).random(100))
    later = pd.DataFrame({"day": ["01/25/2021", "01/26/2021"], "area": ["3.5", "ask"]})
    assert model.profile_.changes(later) == [
        "Column 'day': written with the month first, unlike in training.",
        "Column 'area': 1 unreadable cell, taken as missing.",
    ]


def test_row_hashes_are_those_of_pandas_which_old_files_hold():
    X, y = mixed_frame()
    X = X.drop(columns="colour").assign(day=pd.date_range("2020", periods=200, unit="us"))
    comparable = X.assign(count=X["count"] + 0.0, patchy=X["patchy"].fillna(np.inf), y=y)
    expected = pd.util.hash_pandas_object(comparable, index=False)
    assert RowHashes.of(X, y).hashes.tolist() == sorted(expected)


N = range(60)
ODD_COLUMNS = {
    "lists": [[n] for n in N],
    "dicts": [{"n": n % 3} for n in N],
    "arrays": [np.ones(2) for _ in N],
    "tuples": [(n % 3,) for n in N],
    "bytes": [b"\xff%d" % (n % 3) for n in N],
    "mixed": [[1, "a", None, 2.5][n % 4] for n in N],
    "decimals": [decimal.Decimal(n) for n in N],
    "dates": [datetime.date(2020, 1, 1 + n % 9) for n in N],
    "far dates": np.array(["9999-12-31", "0001-01-01"] * 30, "M8[s]"),
    "zones": pd.date_range("2020", periods=60, tz="CET"),
    "periods": pd.period_range("2020", periods=60),
    "durations": pd.to_timedelta(N, "h"),
    "intervals": pd.cut(N, 3),
    "complex": np.arange(60) * 1j,
    "empty": [None] * 60,
    "nullable": pd.array([None, True] * 30, "boolean"),
    "half floats": np.arange(60, dtype=np.float16),
    "huge": pd.Series([10**400 + int(n) for n in N], dtype=object),
    "surrogates": pd.Series(["\ud800", "a"] * 30, dtype=object),
    "sparse": pd.arrays.SparseArray(np.eye(60)[0]),
    "arrow": pd.array([1.5, None] * 30, "float64[pyarrow]"),
    "arrow lists": pl.Series([[n] for n in N]).to_pandas(use_pyarrow_extension_array=True),
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_a_column_that_only_the_users_member_understands_is_no_obstacle(name):
    X, y = pd.DataFrame({"odd": ODD_COLUMNS[name], "plain": N}), np.sin(N)
    model = WAYS_IN["stacker"]().fit(X, y)
    assert model.profile_.changes(X) == []
    if name != "huge" or not pd.__version__.startswith("2."):  # pandas 2 cannot index these.
        assert evaluate(model, X, y).attrs["cautions"]


@pytest.mark.parametrize("X", [sparse.csr_array(np.eye(60)), np.ones((60, 2, 2))])
def test_what_has_no_columns_to_read_has_an_empty_profile(X):
    profile = WAYS_IN["stacker"]().fit(X, np.sin(N)).profile_
    assert (profile.n_rows, profile.columns, profile.changes(X)) == (60, {}, [])


def test_a_giveaway_is_found_in_numbers_that_are_held_as_text():
    y = np.random.default_rng(0).normal(100, 10, 200)
    X = pd.DataFrame({"tax": [f"${value:.2f}" for value in y], "other": np.sin(np.arange(200))})
    assert AutoStackRegressor(None, cv=2, learners=["linear"]).fit(X, y).profile_.giveaways == [
        "tax"
    ]
