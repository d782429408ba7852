"""ROC AUC for two classes, with what DeLong's standard error needs."""

import numpy as np


def roc_auc(
    values: np.ndarray, second: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The area, and how far each row moves it. `second` marks the class that should rank higher.

    A row's part is the share of the other class that it is rightly ranked against.
    """
    of_second = weights * second
    of_first = weights - of_second
    if not (of_first.any() and of_second.any()):
        return np.nan, np.zeros(len(values))
    of_first, of_second = of_first / of_first.sum(), of_second / of_second.sum()
    rank = np.unique(values, return_inverse=True)[1]
    firsts, seconds = np.bincount(rank, of_first), np.bincount(rank, of_second)
    under, over = firsts.cumsum() - firsts / 2, 1 - seconds.cumsum() + seconds / 2
    area = float((seconds * under).sum())
    return area, of_second * (under[rank] - area) + of_first * (over[rank] - area)
