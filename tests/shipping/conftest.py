import numpy as np
import pandas as pd
import pytest


def shops_table(n_rows, seed):
    """Every kind of column but text. `amount` rises with `size`, and is proportional to `years`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "patchy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.random(n_rows)),
            "stamp": 1.7e9 + rng.integers(0, 1000, n_rows),
            "open": rng.random(n_rows) < 0.5,
            "town": rng.choice(np.array(["Ayr", "Ely", "Rye", None]), n_rows),
            "zipcode": 98000 + rng.integers(0, 20, n_rows),
            "day": pd.Timestamp("1999-01-01") + pd.to_timedelta(rng.integers(0, 9e7, n_rows), "s"),
            "years": rng.integers(1, 5, n_rows).astype(float),
            "constant": 1,
        },
        index=np.arange(n_rows)[::-1],
    )
    signal = X["size"] + (X["town"] == "Ely") + X["open"] * X["patchy"].fillna(2) / 2
    signal += X["zipcode"] % 3 / 3 + np.sin(X["day"].dt.day_of_year / 58) / 2
    return X, (X["years"] * np.exp((signal + rng.normal(size=n_rows) / 3) / 3)).rename("amount")


@pytest.fixture(scope="session")
def shops():
    return shops_table
