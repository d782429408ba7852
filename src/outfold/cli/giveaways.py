"""Finding columns that all but give the target away."""

import numpy as np
import pandas as pd

_SAMPLE_ROWS = 5000
# The share of the target's spread that one column may leave unexplained, and still be named.
_LEFT_OVER = 0.02
_FEWEST_CHANGES = 10


def giveaways(features: pd.DataFrame, target: pd.Series, classes: bool) -> list[str]:
    """The columns in whose order neighbouring rows have nearly the same target.

    That finds a copy, any function of the target and a telling gap, at the cost of one sort.
    """
    rows = np.random.default_rng(0).permutation(len(target))[:_SAMPLE_ROWS]
    sample = target.iloc[rows]
    values = pd.factorize(sample)[0] if classes else sample.rank().to_numpy()
    if len(rows) - sample.value_counts().max() < _FEWEST_CHANGES:
        return []  # So few rows differ from the rest that chance could line them up.

    def roughness(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        # Even a perfect order has to pass from each class to the next.
        return np.count_nonzero(steps) - values.max() if classes else float(steps @ steps)

    bar = _LEFT_OVER * roughness(values)
    return [
        name
        for name, column in features.iloc[rows].items()
        if roughness(values[np.argsort(_ranks(column), kind="stable")]) < bar
    ]


def _ranks(column: pd.Series) -> np.ndarray:
    """Words are taken in order of appearance, or identifiers would show how the file is sorted."""
    return pd.factorize(column, sort=column.dtype.kind in "iufM")[0]
