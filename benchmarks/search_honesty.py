"""Whether a search's `score_` agrees with its score on new rows, on noise and on house prices.

python benchmarks/search_honesty.py kc_house_data.csv
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

from outfold import StackSearchRegressor

MODELS = {
    "ridge": Ridge(),
    "linear": LinearRegression(),
    "knn": KNeighborsRegressor(11),
    "lgbm": LGBMRegressor(num_leaves=12, min_child_samples=10),
}

Table = tuple[np.ndarray, np.ndarray]


def report(
    title: str, draw: Callable[[np.random.Generator], Table], n_rows: int, seeds: int
) -> None:
    results = []
    for seed in range(seeds):
        X, y = draw(np.random.default_rng(seed))
        search = StackSearchRegressor(MODELS, scoring="neg_mean_absolute_error", random_state=seed)
        search.fit(X[:n_rows], y[:n_rows])
        results.append(
            (-search.score_, mean_absolute_error(y[n_rows:], search.predict(X[n_rows:])))
        )
    claimed, actual = np.mean(results, axis=0)
    print(f"{title}: MAE {claimed:.4f} claimed, {actual:.4f} on new rows: {claimed / actual:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("houses", type=Path, help="the King County house sales")
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()

    houses = pd.read_csv(arguments.houses).drop(columns=["id", "date"])
    log_price = np.log(houses.pop("price").to_numpy())
    zipcodes = pd.get_dummies(houses.pop("zipcode"))
    features = np.hstack([scale(houses), zipcodes])

    def noise(rng: np.random.Generator) -> Table:
        return rng.normal(size=(5600, 60)), rng.normal(size=5600)

    def king_county(rng: np.random.Generator) -> Table:
        rows = rng.permutation(len(features))[:6000]
        return features[rows], log_price[rows]

    report("noise, 600 x 60", noise, 600, arguments.seeds)
    report("King County, 1,000 rows", king_county, 1000, arguments.seeds)


if __name__ == "__main__":
    main()
