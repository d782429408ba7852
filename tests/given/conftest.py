from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax


def made_up(task, n_rows, seed):
    """Three models that each see a part of what decides the target. None has seen the target."""
    rng = np.random.default_rng(seed)
    width = 3 if task == "multiclass" else 1
    parts = rng.normal(size=(3, n_rows, width))
    raw = {name: parts.sum(axis=0) - 0.8 * parts[n] for n, name in enumerate(["gbm", "net", "knn"])}
    noisy = parts.sum(axis=0) + rng.gumbel(size=(n_rows, width))
    if task == "regression":
        return {name: 50 + each[:, 0] for name, each in raw.items()}, 49.4 + noisy[:, 0]
    if task == "binary":
        y = np.where(noisy[:, 0] > rng.gumbel(size=n_rows), "yes", "no")
        return {name: expit(each[:, 0]) for name, each in raw.items()}, y
    y = np.array(["cat", "dog", "fox"])[noisy.argmax(axis=1)]
    return {name: softmax(each, axis=1) for name, each in raw.items()}, y


@pytest.fixture
def library():
    def make(task="regression", n_rows=1500):
        (oof, y), (test, y_test) = made_up(task, n_rows, 0), made_up(task, 3000, 1)
        return SimpleNamespace(oof=oof, y=pd.Series(y, name="y"), test=test, y_test=y_test)

    return make
