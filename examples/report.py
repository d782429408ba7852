"""Fit a stack on a generated table of flats for rent, and write its report.

python examples/report.py [report.html]
"""

import sys

from outfold import AutoStackRegressor, write_report
from outfold.cli.demo import generated_flats


def main(path: str = "report.html") -> None:
    flats = generated_flats(2500)
    X, y = flats.drop(columns="rent"), flats["rent"]
    # A fixed plan of three quick learners, so that the page is the same every time.
    learners = ["lightgbm", "lightgbm_derived", "linear"]
    model = AutoStackRegressor(None, cv=3, learners=learners, target_transform="log")
    model.fit(X[:2000], y[:2000])
    write_report(model, path, X[2000:], y[2000:])
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
