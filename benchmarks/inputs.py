"""The tables and members that the benchmarks share."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

MEMBERS = [
    ("ridge", Ridge()),
    ("trees", ExtraTreesRegressor(20, min_samples_leaf=5, max_features=0.5, random_state=0)),
    ("lgbm", LGBMRegressor(verbose=-1)),
]
FOLDS = KFold(5, shuffle=True, random_state=0)


def numbers(n_rows: int, n_columns: int = 20) -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(n_rows, n_columns, noise=1, random_state=0)


def sales(n_rows: int) -> pd.DataFrame:
    """Ten columns of mixed kinds. `price` depends on some of the others."""
    random = np.random.default_rng(0)
    days, area = random.integers(0, 1500, n_rows), random.gamma(9, 9, n_rows).round(1)
    cities = {"Lyon": 3.1, "Oslo": 5.2, "Porto": 2.4, "Leeds": 2.8, "Graz": 3.5}
    city = pd.Series(random.choice(list(cities), n_rows))
    price = 1000 * area * city.map(cities) * (1 + days / 5000) * random.lognormal(0, 0.1, n_rows)
    return pd.DataFrame(
        {
            "id": np.arange(n_rows),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"),
            "city": city,
            "plan": random.choice(["basic", "plus", "premium"], n_rows),
            "paid": random.random(n_rows) < 0.5,
            "rooms": random.integers(1, 9, n_rows),
            "price": price.round(2),
            "area": np.where(random.random(n_rows) < 0.05, np.nan, area),
            "latitude": random.normal(48, 3, n_rows).round(5),
            "score": random.random(n_rows),
        }
    )


def public_table(folder: Path) -> tuple[str, Any, Any, Any, Any]:
    """The task, the training rows and their target, and the test rows and theirs.

    The folder holds train.parquet, test.parquet and info.json. That names the `target`, and the
    `task`: "regression", "binary" or "multiclass".
    """
    info = json.loads((folder / "info.json").read_text())
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    return info["task"], train, train.pop(info["target"]), test, test.pop(info["target"])
