"""Fit a stack on a generated table of flats for rent, and write its report.

python examples/report.py [report.html]
"""

import sys

from outfold import AutoStackRegressor, write_report
from outfold.cli.demo import generated_flats


def main(path: str = "report.html") -> None:
    flats = generated_flats(2500)
    X, y = flats.drop(columns="rent"), flats["rent"]
    model = AutoStackRegressor(time_budget=10, scoring="neg_mean_absolute_error")
    model.fit(X[:2000], y[:2000])
    write_report(model, path, X[2000:], y[2000:])
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
