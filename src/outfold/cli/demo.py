"""`outfold demo`: the two commands, on a table that is made up on the spot."""

import os
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from outfold.cli.fitting import fit_file
from outfold.cli.options import FitOptions, PredictOptions, ReadOptions
from outfold.cli.predicting import predict_file

_SECONDS = 6
_REPORT = "outfold-demo.html"


def run_demo() -> None:
    flats = with_local_rules(generated_flats(3005))
    report = Path("." if os.access(".", os.W_OK) else tempfile.mkdtemp(), _REPORT).resolve()
    print("This demo runs on a generated table of flats for rent. None of its data is real.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        flats.iloc[:2500].to_csv("flats.csv", index=False)
        flats.iloc[2500:-5].to_csv("others.csv", index=False)
        flats.iloc[-5:].drop(columns="rent").to_csv("new.csv", index=False)
        flags = f"--log-target --time {_SECONDS} --test others.csv --report {_REPORT}"
        print(f"\n$ outfold fit flats.csv --target rent {flags}", flush=True)
        options = FitOptions(
            ["rent"], _SECONDS, log_target=True, test=Path("others.csv"), report=report
        )
        fit_file(Path("flats.csv"), options, ReadOptions())
        print(f"\n$ outfold predict {options.out} new.csv --keep flat_id --reasons 1", flush=True)
        asked = PredictOptions(keep=["flat_id"], reasons=1)
        predict_file(options.out, Path("new.csv"), asked, ReadOptions())
    print(f"\nOpen {report} to see the report.")


def with_local_rules(flats: pd.DataFrame) -> pd.DataFrame:
    """Streets and steep steps. Linear models find the first and trees the second, so both count."""
    rng = np.random.default_rng(1)
    street = rng.integers(0, 150, len(flats))
    is_capped = (flats["built"].fillna(2000) < 1950) & (flats["area"] < 60)
    has_view = (flats["floor"] > 5) & (flats["district"] == "Harbour")
    factor = rng.lognormal(0, 0.08, 150)[street] * (1 - 0.15 * is_capped) * (1 + 0.2 * has_view)
    rent = (flats["rent"] * factor.astype(float)).round()
    return flats.drop(columns="rent").assign(street=[f"Street{n}" for n in street], rent=rent)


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
