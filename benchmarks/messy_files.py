"""Check the reader on public files as people really have them.

    python benchmarks/messy_files.py FOLDER

The files are not part of the project. All are from the UCI Machine Learning Repository, except
IBM's Telco sample. adult.data is cut to its first 8,000 rows and the workbook to its first 5,000.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from outfold.tables.reading import read_table


def numeric_columns(frame: pd.DataFrame) -> int:
    return frame.select_dtypes("number").shape[1]


def gaps(frame: pd.DataFrame) -> dict[str, int]:
    return {name: count for name, count in frame.isna().sum().items() if count}


# For each file: the facts to take from its frame, and what they must be.
CHECKS: dict[str, tuple[Callable[[pd.DataFrame], tuple], tuple]] = {
    "bank-additional.csv": (
        lambda frame: (frame.shape, numeric_columns(frame), gaps(frame), sum(frame["y"] == "yes")),
        ((4119, 21), 10, {}, 451),
    ),
    "winequality-red.csv": (
        lambda frame: (frame.shape, numeric_columns(frame), frame["quality"].dtype),
        ((1599, 12), 12, "int64"),
    ),
    "Telco-Customer-Churn.csv": (
        lambda frame: (frame.shape, frame["TotalCharges"].dtype, gaps(frame), "Churn" in frame),
        ((7043, 21), "float64", {"TotalCharges": 11}, True),
    ),
    "adult.data": (
        lambda frame: (frame.shape, numeric_columns(frame), gaps(frame)),
        ((8000, 15), 6, {"column_2": 477, "column_7": 478, "column_14": 153}),
    ),
    "students_dropout.csv": (
        lambda frame: (frame.shape, *frame.columns[[0, 4, -1]]),
        ((4424, 37), "Marital status", "Daytime/evening attendance", "Target"),
    ),
    "SeoulBikeData.csv": (
        lambda frame: (
            frame.shape,
            frame["Temperature(°C)"].dtype,
            frame["Date"][0],
            frame["Rented Bike Count"].dtype,
        ),
        ((8760, 14), "float64", pd.Timestamp("2017-12-01"), "int64"),
    ),
    "AirQualityUCI.csv": (
        lambda frame: (frame.shape, numeric_columns(frame), frame["Date"][0], frame["CO(GT)"][0]),
        ((9357, 15), 13, pd.Timestamp("2004-03-10"), 2.6),
    ),
    "default_of_credit_card_clients.xlsx": (
        lambda frame: (
            frame.shape,
            numeric_columns(frame),
            frame["default payment next month"].sum(),
        ),
        ((5000, 25), 25, 1107),
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description="Check the reader on real, messy files.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    failures = 0
    for name, (take_facts, expected) in CHECKS.items():
        try:
            found = take_facts(read_table(folder / name))
        except (ValueError, KeyError, FileNotFoundError) as error:
            found = (repr(error),)
        failures += found != expected
        print(f"ok     {name}" if found == expected else f"WRONG  {name}: {found}, not {expected}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
