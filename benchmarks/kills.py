"""Kill a cached fit at random moments, resume it, and compare with a run that was left alone.

    python benchmarks/kills.py --kills 20

The whole process group is killed, so nothing gets to tidy up.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from outfold import StackerRegressor

CORES = 2


def result(folder: Path) -> np.ndarray:
    begun = str(folder / "begun")

    class Noted(ExtraTreesRegressor):
        def fit(self, X: Any, y: Any) -> Self:
            with Path(begun).open("a") as file:
                print(self.max_depth, y.sum(), file=file)
            return super().fit(X, y)

    X, y = make_friedman1(2000, random_state=0)
    members = {f"depth_{depth}": Noted(40, max_depth=depth) for depth in (6, 9, 12)}
    stack = StackerRegressor(members, 5, Ridge(), on_error="skip", n_jobs=CORES, cache=folder)
    return np.column_stack([stack.fit(X, y).predict(X), stack.oof_])


def fits_begun(folder: Path) -> int:
    return len((folder / "begun").read_text().splitlines())


def start(folder: Path) -> subprocess.Popen:
    """Return once the first fit has begun."""
    child = subprocess.Popen([sys.executable, __file__, "--fit", folder], start_new_session=True)
    while not (folder / "begun").exists():
        time.sleep(0.005)
    return child


def compare(root: Path, kills: int) -> None:
    cold = result(root / "cold")
    started = time.perf_counter()
    result(root / "timed")  # With warm workers, this times the fits alone.
    seconds, n_fits = time.perf_counter() - started, fits_begun(root / "cold")
    for number, share in enumerate(np.random.default_rng(0).random(kills)):
        child = start(folder := root / str(number))
        time.sleep(share * seconds)
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        before, equal = fits_begun(folder), np.array_equal(result(folder), cold)
        repeated = fits_begun(folder) - n_fits
        print(f"killed with {before} of {n_fits} fits begun: {repeated} repeated, equal: {equal}")
        if not equal or repeated > CORES:
            sys.exit("The resumed fit differs, or repeated more fits than were running.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--fit", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fit:
        result(arguments.fit)
    else:
        with tempfile.TemporaryDirectory() as root:
            compare(Path(root), arguments.kills)
