"""Time read_table against pandas.read_csv on a clean CSV file. The aim is at most 2x.

python benchmarks/reading.py [--rows 1000000] [--repeats 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from outfold.tables.reading import read_table


def clean_table(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    days = pd.to_timedelta(random.integers(0, 1500, rows), unit="D")
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "sold": pd.Timestamp("2020-01-01") + days,
            "city": random.choice(["Lyon", "Oslo", "Porto", "Leeds", "Graz"], rows),
            "plan": random.choice(["basic", "plus", "premium"], rows),
            "paid": random.random(rows) < 0.5,
            "rooms": random.integers(1, 9, rows),
            "price": random.lognormal(12, 1, rows).round(2),
            "area": np.where(random.random(rows) < 0.05, np.nan, random.gamma(9, 9, rows).round(1)),
            "latitude": random.normal(48, 3, rows).round(5),
            "score": random.random(rows),
        }
    )


def seconds_to_read(read: Callable[[Path], pd.DataFrame], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description="Time read_table against pandas.read_csv.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clean.csv"
        clean_table(options.rows).to_csv(path, index=False)
        print(f"{options.rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
        # The readers take turns, so that a busy moment does not fall on only one of them.
        runs = [
            [seconds_to_read(read, path) for read in (pd.read_csv, read_table)]
            for _ in range(options.repeats)
        ]
    # The first run also pays for imports and for fresh memory.
    for label, (theirs, ours) in (("first run", runs[0]), ("best run", np.min(runs, axis=0))):
        print(
            f"{label}: pandas.read_csv {theirs:.2f} s, read_table {ours:.2f} s, "
            f"ratio {ours / theirs:.2f}"
        )


if __name__ == "__main__":
    main()
