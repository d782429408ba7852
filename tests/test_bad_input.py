"""Each mistake gets its own message, before any member is fitted."""

import numpy as np
import pandas as pd
import pytest
from helpers import Spy, regression_table
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from outfold import StackerClassifier, StackerRegressor

X, Y = regression_table(20)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"X": X[:0], "y": Y[:0]}, "table is empty"),
        ({}, {"y": np.ones(20)}, "1.0 in every row"),
        ({}, {"y": np.where(np.arange(20) == 7, np.nan, Y)}, "1 of 20 rows, first at position 7"),
        ({}, {"y": ["low", "high"] * 10}, "numeric target.*use a classifier"),
        ({}, {"y": Y[:19]}, "20 rows but y has 19"),
        ({}, {"groups": np.arange(3)}, "20 rows but groups has 3"),
        ({}, {"groups": np.arange(20) % 3}, "5 folds, but there are only 3 groups"),
        ({}, {"sample_weight": -np.ones(20)}, "non-negative"),
        ({}, {"X": pd.DataFrame(X, columns=list("abcda"))}, "two columns named 'a'"),
        ({"cv": 21}, {}, "21 folds, but there are only 20 rows"),
        ({"cv": "prefit"}, {}, "FrozenEstimator"),
        ({"cv": [(np.arange(15), np.arange(10, 20))]}, {}, "trains on rows that it predicts"),
        ({"cv": KFold(2)}, {"groups": np.arange(20) % 4}, "group 0 on both sides"),
        ({"models": [Spy(), LogisticRegression()]}, {}, "'logisticregression' is a classifier"),
        ({"models": [Spy(), StandardScaler()]}, {}, "'standardscaler' needs `fit` and `predict`"),
        ({"models": {"spy": Spy(), "ridge": Ridge}}, {}, r"Create an instance: Ridge\(\)"),
        ({"models": []}, {}, "models is empty"),
        ({"blender": LogisticRegression()}, {}, "The blender is a classifier"),
        ({"passthrough": True}, {}, "needs a blender"),
        ({"scoring": "neg_mean_absolute_eror"}, {}, "Did you mean 'neg_mean_absolute_error'"),
        ({"scoring": "roc_auc"}, {}, "does not suit this target"),
        ({"scoring": mean_absolute_error}, {}, "make_scorer"),
        ({"on_error": "ignore"}, {}, "'raise' or 'skip'"),
        ({"n_jobs": 0}, {}, "n_jobs must be"),
    ],
)
def test_refusals(settings, arguments, message, spied):
    stacker = StackerRegressor(**{"models": [Spy()], "n_jobs": 1} | settings)
    with pytest.raises((ValueError, TypeError), match=message):
        stacker.fit(**{"X": X, "y": Y} | arguments)
    assert not spied


def test_a_classifier_refuses_quantities_and_identifiers():
    stacker = StackerClassifier([LogisticRegression()])
    with pytest.raises(ValueError, match="use a regressor"):
        stacker.fit(X, Y)
    with pytest.raises(ValueError, match=r"2,000 classes.*identifier"):
        stacker.fit(np.ones((2000, 1)), np.arange(2000))
