"""Check the reader, and then `outfold fit` and `predict`, on files as people really have them.

    python benchmarks/messy_files.py FOLDER [--time 2]

The files are not part of the project. All are from the UCI Machine Learning Repository, except
IBM's Telco sample. adult.data is cut to its first 8,000 rows and the workbook to its first 5,000.
"""

import argparse
import io
import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd

from outfold import cli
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

TARGETS = {
    "bank-additional.csv": "y",
    "winequality-red.csv": "quality",
    "Telco-Customer-Churn.csv": "Churn",
    "adult.data": "column_15",
    "students_dropout.csv": "Target",
    "SeoulBikeData.csv": "Rented Bike Count",
    "AirQualityUCI.csv": "CO(GT)",
    "default_of_credit_card_clients.xlsx": "default payment next month",
}


def output_of(*arguments: object) -> str:
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        cli.main([str(argument) for argument in arguments])
    return output.getvalue()


def fit_then_predict(path: Path, seconds: float) -> str:
    """A line on the fit. Every row must get a prediction."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.outfold")
        flags = "--target", TARGETS[path.name], "--time", seconds, "--out", model, "--json"
        fit = json.loads(output_of("fit", path, *flags))
        predicted = pd.read_csv(io.StringIO(output_of("predict", model, path))).iloc[:, -1]
    if predicted.count() != fit["rows"]:
        raise ValueError(f"{predicted.count()} predictions for {fit['rows']} rows")
    return (
        f"{fit['metric']} {fit['score']:.4g}, {len(predicted):,} predictions, "
        f"left out {list(fit['left_out'])}, giveaways {fit['giveaways']}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description="Check the reader on real, messy files.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", type=float, default=2, help="seconds for each fit")
    options = parser.parse_args()
    failures = 0
    for name, (take_facts, expected) in CHECKS.items():
        try:
            if (found := take_facts(read_table(options.folder / name))) != expected:
                raise ValueError(f"{found}, not {expected}")
            print(f"ok     {name}: {fit_then_predict(options.folder / name, options.time)}")
        except (ValueError, KeyError, FileNotFoundError, SystemExit) as error:
            failures += 1
            print(f"WRONG  {name}: {error}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
