"""Reading tables beside pandas, model files beside joblib, and the report.

The report's peer is scikit-learn's `permutation_importance` alone, on as many rows.
"""

import tempfile
from contextlib import chdir
from functools import partial

import joblib
import pandas as pd
from inputs import FOLDS, MEMBERS, numbers, sales
from sklearn.inspection import permutation_importance
from timing import compare

from outfold import AutoStackRegressor, StackerRegressor, load, read_table, save, write_report


def reading() -> None:
    tables = {
        "500 x 10": sales(500),
        "1,000,000 x 10": sales(1_000_000),
        "1,000 x 2,000": pd.DataFrame(numbers(1000, 2000)[0].round(5)).add_prefix("x"),
    }
    for shape, table in tables.items():
        table.to_csv("table.csv", index=False)
        table.to_parquet("table.parquet")
        for name, peer in (("table.csv", pd.read_csv), ("table.parquet", pd.read_parquet)):
            compare(
                f"read {name}, {shape}", partial(read_table, name), partial(peer, name), rounds=3
            )
    sales(10_000).to_excel(name := "table.xlsx", index=False)
    peer = partial(pd.read_excel, name, engine="calamine")
    compare(f"read {name}, 10,000 x 10", partial(read_table, name), peer)


def fitted_models(n_rows: int) -> None:
    X, y = numbers(n_rows + 2000)
    X_test, y_test = X[n_rows:], y[n_rows:]
    for model in (StackerRegressor(MEMBERS, FOLDS), AutoStackRegressor(5)):
        model.fit(X[:n_rows], y[:n_rows])
        label = f"{type(model).__name__}, {n_rows:,} rows"
        dump = partial(joblib.dump, model, "model.pickle", compress=1)
        compare(f"save {label}", partial(save, model, "model.outfold"), dump)
        loads = partial(load, "model.outfold", trust=True), partial(joblib.load, "model.pickle")
        compare(f"load {label}", *loads)
        report = partial(write_report, model, "report.html", X_test, y_test)
        peer = partial(permutation_importance, model, X_test, y_test, n_repeats=1)
        compare(f"report {label}", report, peer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        reading()
        fitted_models(500)
        fitted_models(30_000)
