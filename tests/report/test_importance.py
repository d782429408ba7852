import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from outfold import StackerRegressor
from outfold.inspection import importance as measuring
from outfold.report import importance

CONTAINERS = {
    "numpy": np.asarray,
    "sparse": sparse.csr_matrix,
    "pandas": lambda X: pd.DataFrame(X, index=np.arange(len(X)) % 7).add_prefix("x"),
    "polars": lambda X: pl.DataFrame(X, schema=[f"x{k}" for k in range(X.shape[1])]),
}


def linear_case(case_of, container, n_columns):
    """y = 3 x1 + x(last). Shuffling a column adds twice its share of the variance to the MSE."""
    X = np.random.default_rng(0).normal(size=(2000, n_columns))
    model = StackerRegressor([Ridge(1e-6)], cv=2, scoring="neg_mean_squared_error")
    return case_of(model, container(X), 3 * X[:, 1] + X[:, -1])


@pytest.mark.parametrize("container", CONTAINERS)
def test_importance_is_that_of_the_known_function(case_of, container):
    page = linear_case(case_of, CONTAINERS[container], 4).page
    expected = {"x1": 18, "x3": 2, "x0": 0, "x2": 0}
    assert page.column("importance", 2) == pytest.approx(expected, rel=0.15)


def test_the_few_that_matter_are_found_among_many(case_of, monkeypatch):
    monkeypatch.setattr(importance, "SECONDS", 1e6)
    monkeypatch.setattr(measuring, "_MAX_GROUPS", 8)
    page = linear_case(case_of, np.asarray, 150).page
    assert list(page.column("importance", 2))[:2] == ["x1", "x149"]
    assert "of 150 columns" in page.text("importance")


def test_the_page_says_when_time_ran_out(case_of, monkeypatch):
    monkeypatch.setattr(importance, "SECONDS", 0.0)
    text = linear_case(case_of, np.asarray, 4).page.text("importance")
    assert "Time ran out when 1 of 4 columns" in text
    assert "200 of the 1,000 test rows" in text


def test_a_column_that_was_left_out_is_not_shuffled(regression):
    harms = regression.page.column("importance", 2)
    assert next(iter(harms)) == "area"
    assert "flat_id" not in harms


def test_the_page_shows_how_the_leading_columns_move_the_prediction(case_of):
    page = linear_case(case_of, CONTAINERS["pandas"], 4).page
    numbers = re.findall(r"-?\d+\.\d+", page.text("effects").replace("\N{MINUS SIGN}", "-"))
    values, means = np.array(numbers[:14], dtype=float).reshape(7, 2).T
    assert np.polyfit(values, means, 1)[0] == pytest.approx(3, rel=0.01)
