"""Tables and spy estimators that several test files share."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info

from outfold.tables.text import TEXT


def regression_table(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, 2 * X[:, 0] + 2 * np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(
        size=n_rows
    ) / 4


def class_table(n_classes=2, n_rows=240, seed=0):
    return make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, random_state=seed)


def mixed_frame(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "count": rng.integers(0, 9, n_rows),
            "colour": pd.Categorical(rng.choice(["blue", "red"], n_rows)),
            "note": rng.choice(["good value", "poor fit", "fine"], n_rows),
            "patchy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.random(n_rows)),
        },
        index=rng.permutation(n_rows) + 1000,
    )
    y = frame["size"] + 2 * (frame["colour"] == "red") + rng.normal(size=n_rows) / 5
    return frame, y.rename("price")


class Spy(RegressorMixin, BaseEstimator):
    """Predicts the mean, and keeps what it was given. `log` is filled only with `n_jobs=1`."""

    log = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_ = X, y, sample_weight
        self.mean_ = np.average(np.asarray(y), weights=sample_weight)
        Spy.log.append(self)
        return self

    def predict(self, X):
        self.asked_ = X
        return np.full(X.shape[0], self.mean_)


class Fails(RegressorMixin, BaseEstimator):
    """Knows the answer of `regression_table`, but raises when trained on `at_rows` rows."""

    def __init__(self, at_rows=None):
        self.at_rows = at_rows

    def fit(self, X, y):
        if self.at_rows in (None, len(X)):
            raise ZeroDivisionError("out of luck")
        self.fitted_ = True
        return self

    def predict(self, X):
        return 2 * X[:, 0] + 2 * np.sin(2 * X[:, 1])


class ReturnsNan(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.where(np.asarray(X)[:, 0] > 1, np.nan, 0.0)


class LabelsOnly(ClassifierMixin, BaseEstimator):
    """A classifier with neither probabilities nor margins."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.centres_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict(self, X):
        return self.classes_[((X[:, None] - self.centres_) ** 2).sum(axis=2).argmin(axis=1)]


class Tallied(RegressorMixin, BaseEstimator):
    """Ridge regression that adds a line to the file `tally` for each fit, in any process."""

    def __init__(self, tally, alpha=1.0, seconds=0.0):
        self.tally = tally
        self.alpha = alpha
        self.seconds = seconds

    def fit(self, X, y, sample_weight=None):
        with Path(self.tally).open("a") as file:
            print(os.getpid(), file=file)
        time.sleep(self.seconds)
        self.ridge_ = Ridge(self.alpha).fit(X, y, sample_weight)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


def fits_in(tally):
    """The process of each fit that a `Tallied` has begun."""
    return [int(line) for line in tally.read_text().split()] if tally.exists() else []


class KillsItsProcess(Ridge):
    def fit(self, X, y):
        os._exit(1)


class Sleeps(Ridge):
    def fit(self, X, y):
        time.sleep(20)


class Announced(list):
    """A table that adds a line to `tally` whenever a process receives it."""

    def __setstate__(self, state):
        with Path(state["tally"]).open("a") as file:
            print(os.getpid(), file=file)


class Watched(LGBMRegressor):
    """Records where it ran, and on how many threads."""

    def fit(self, X, y):
        native = max(pool["num_threads"] for pool in threadpool_info())
        self.record_ = os.getpid(), max(self.n_jobs, native)
        time.sleep(0.05)
        warnings.warn("a word from the member", FutureWarning, stacklevel=1)
        return super().fit(X, y)


QUICK = {"time_budget": None, "cv": 3, "learners": ["linear", "lightgbm_shallow"], "n_jobs": 1}


def noisy_frame(n_rows, seed):
    """No model can do better than an RMSE of 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=list("abcdef"))
    return X, (X["a"] + np.sin(2 * X["b"]) + rng.normal(size=n_rows)).to_numpy()


def rmse(model, X, y):
    return float(np.sqrt(np.mean((model.predict(X) - np.asarray(y)) ** 2)))


needs_new_sklearn = pytest.mark.skipif(
    tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9),
    reason="an older scikit-learn lacks what this calls",
)


def assert_frame_equal(read, expected, **options):
    """What the reader gives has pandas 3's dtypes, also under pandas 2."""
    kinds = {"string": TEXT, "datetime64": "M8[us]"}
    dtypes = {
        n: kinds[k] for n, c in expected.items() if (k := pd.api.types.infer_dtype(c)) in kinds
    }
    pd.testing.assert_frame_equal(read, expected.astype(dtypes), **options)
