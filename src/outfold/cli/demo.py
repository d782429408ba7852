"""`outfold demo`: the two commands, on a table that is made up on the spot."""

import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from outfold.cli.fitting import fit_file
from outfold.cli.options import FitOptions, PredictOptions, ReadOptions
from outfold.cli.predicting import predict_file

_SECONDS = 5


def run_demo() -> None:
    flats = generated_flats(2005)
    print("This demo runs on a generated table of flats for rent. None of its data is real.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        flats.iloc[:-5].to_csv("flats.csv", index=False)
        flats.iloc[-5:].to_csv("new_flats.csv", index=False)
        print(f"\n$ outfold fit flats.csv --target rent --time {_SECONDS}", flush=True)
        options = FitOptions(target=["rent"], time=_SECONDS)
        fit_file(Path("flats.csv"), options, ReadOptions())
        print(f"\n$ outfold predict {options.out} new_flats.csv", flush=True)
        predict_file(options.out, Path("new_flats.csv"), PredictOptions(), ReadOptions())


def generated_flats(n_rows: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    rates = {"Harbour": 19.0, "Old Town": 22.0, "Hillside": 15.0, "Mill Quarter": 12.0}
    district = rng.choice(list(rates), n_rows)
    area = rng.lognormal(4.1, 0.35, n_rows).round()
    floor = rng.integers(0, 9, n_rows)
    lift = rng.random(n_rows) < 0.5
    built = rng.integers(1890, 2024, n_rows)
    day = rng.integers(0, 1095, n_rows)
    rate = (
        pd.Series(district).map(rates)
        * (1 + np.where(lift, 0.02, -0.03) * floor)
        * (1 + ((built - 1965) / 160) ** 2)
        * (1 + day / 7000 + 0.04 * np.sin(2 * np.pi * day / 365))
    )
    return pd.DataFrame(
        {
            "flat_id": np.arange(n_rows) + 1001,
            "listed": pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D"),
            "district": district,
            "area": area,
            "floor": floor,
            "lift": lift,
            "built": pd.Series(built, dtype="Int64").mask(rng.random(n_rows) < 0.1),
            "rent": (rate * area**0.95 * rng.lognormal(0, 0.05, n_rows)).round(),
        }
    )
