import numpy as np
import pandas as pd
import pytest


def make_amounts(n_rows=900, seed=0):
    """Positive, skewed amounts, whose spread grows with their mean."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    return X, np.exp(3 + X["a"] + np.sin(2 * X["b"]) / 2) * rng.gamma(3, 1 / 3, n_rows)


@pytest.fixture
def amounts():
    return make_amounts
