"""`StackerRegressor` beside scikit-learn's `StackingRegressor` at its better `n_jobs`.

python benchmarks/stackers.py
"""

import timeit
from functools import partial

from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from outfold import StackerRegressor

MEMBERS = [
    ("ridge", Ridge()),
    ("trees", ExtraTreesRegressor(20, min_samples_leaf=5, max_features=0.5, random_state=0)),
    ("lgbm", LGBMRegressor(verbose=-1)),
]
FOLDS = KFold(5, shuffle=True, random_state=0)


def main() -> None:
    for n_rows, repeats in ((30_000, 2), (500, 5)):
        X, y = make_friedman1(n_rows, 20, noise=1, random_state=0)
        stacks = [StackingRegressor(MEMBERS, Ridge(), cv=FOLDS, n_jobs=n) for n in (1, -1)]
        stacks.append(StackerRegressor(MEMBERS, FOLDS, Ridge()))
        *theirs, ours = (
            min(timeit.repeat(partial(stack.fit, X, y), number=1, repeat=repeats))
            for stack in stacks
        )
        print(
            f"{n_rows:,} rows: {ours:.2f} s against {min(theirs):.2f} s, {ours / min(theirs):.2f}x"
        )


if __name__ == "__main__":
    main()
