import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from outfold import AutoStackRegressor, StackSearchRegressor

CANDIDATES = [Ridge(), KNeighborsRegressor(30)]


def prices(n_rows, seed):
    """Dear things vary more."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 10, (n_rows, 2))
    return X, 100 * X[:, 0] * rng.lognormal(0, 0.2, n_rows)


@pytest.mark.parametrize("transform", [None, "log"])
@pytest.mark.parametrize(
    "model", [AutoStackRegressor(None, cv=3, learners=["linear"]), StackSearchRegressor(CANDIDATES)]
)
def test_intervals_cover_cheap_and_dear_rows_alike(model, transform):
    model.set_params(target_transform=transform).fit(*prices(10_000, 0))
    X, y = prices(10_000, 1)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X, coverage).T
        slack = 4 * np.sqrt(coverage * (1 - coverage) / 1000)  # Search has 2,000 clean rows.
        assert ((low <= model.predict(X)) & (model.predict(X) <= high)).all()
        for half in (X[:, 0] < 5, X[:, 0] >= 5):
            assert ((low <= y) & (y <= high))[half].mean() == pytest.approx(coverage, abs=slack)


def test_an_interval_that_has_nothing_to_rest_on_is_refused():
    X, y = prices(60, 0)
    model = StackSearchRegressor(CANDIDATES).fit(X, y)
    with pytest.raises(ValueError, match=r"too few for a coverage of 0\.99"):
        model.predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(X, 90)
    model.set_params(strategy="exhaustive", holdout=0).fit(X, y)
    with pytest.raises(ValueError, match="need clean rows"):
        model.predict_interval(X)


def test_the_bounds_for_counts_stop_at_zero():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (600, 2))
    y = rng.poisson(0.5 + 3 * X[:, 0])
    lower, upper = (
        StackSearchRegressor(CANDIDATES).fit(X[:400], y[:400]).predict_interval(X[400:]).T
    )
    assert lower.min() == 0
    assert ((lower <= y[400:]) & (y[400:] <= upper)).mean() > 0.85
