"""Each command from start to exit, beside a script that does the same with pandas and joblib."""

import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial

import joblib
from inputs import sales
from timing import Call, compare

from outfold import load

BUDGET = 5
OPENING = "import joblib, pandas; model = joblib.load('model.pickle'); "
READING = OPENING + "X = pandas.read_csv('new.csv', parse_dates=['sold']); "
PREDICTING = READING + "X.assign(prediction=model.predict(X)).to_csv('out.csv', index=False)"
SCORING = READING + "print(model.score(X, X['price']))"
FITTING = (
    "import joblib, pandas, outfold; X = pandas.read_csv('train.csv', parse_dates=['sold']); "
    f"y = X.pop('price'); joblib.dump(outfold.AutoStackRegressor({BUDGET}).fit(X, y), 'peer')"
)


def python(*arguments: str) -> Call:
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def outfold(line: str) -> Call:
    return python("-m", "outfold", *line.split())


def main() -> None:
    compare("--help, against importing pandas", outfold("--help"), python("-c", "import pandas"))
    for n_train, n_new in ((500, 1), (100_000, 300_000)):
        table = sales(n_train + n_new)
        table[:n_train].to_csv("train.csv", index=False)
        table[n_train:].to_csv("new.csv", index=False)
        fit = outfold(f"fit train.csv --target price --time {BUDGET}")
        compare(f"fit, {n_train:,} rows", fit, python("-c", FITTING), rounds=1)
        joblib.dump(load("model.outfold"), "model.pickle")
        predict = outfold("predict model.outfold new.csv --out out.csv")
        compare(f"predict, rows: {n_new:,}", predict, python("-c", PREDICTING))
        evaluate = outfold("evaluate model.outfold new.csv")
        compare(f"evaluate, rows: {n_new:,}", evaluate, python("-c", SCORING))
    compare("inspect", outfold("inspect model.outfold"), python("-c", OPENING))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
