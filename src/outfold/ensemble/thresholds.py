"""The probability at which one of two classes is predicted, tuned for metrics such as F1."""

import warnings
from dataclasses import replace

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.metrics import Metric, Predictions
from outfold.core.tasks import is_binary

_CANDIDATES = 15


def depends_on_threshold(metric: Metric, data: Dataset) -> bool:
    if not is_binary(data.task):
        return False
    perfect = Predictions(0.25 + data.task.encode(data.target) / 2)
    return len({_score(metric, data, perfect, threshold) for threshold in (0, 0.5, 1)}) > 1


def best_threshold(metric: Metric, data: Dataset, predicted: Predictions) -> float:
    """A coarse search over the probabilities' quantiles, then a fine one. Ties go nearer 0.5."""
    scores: dict[float, float] = {}
    candidates = np.r_[0.5, np.quantile(predicted.block, np.linspace(0.01, 0.99, _CANDIDATES))]
    for _ in range(2):
        scores |= {each: _score(metric, data, predicted, each) for each in candidates}
        best = max(
            scores, key=lambda each: (np.nan_to_num(scores[each], nan=-np.inf), -abs(each - 0.5))
        )
        ordered = sorted(scores)
        at = ordered.index(best)
        candidates = np.linspace(ordered[max(at - 1, 0)], ordered[min(at + 1, len(ordered) - 1)], 8)
    return float(best)


def cross_fitted_thresholds(
    metric: Metric, data: Dataset, predicted: Predictions, folds: list[Fold]
) -> Predictions:
    """Give each row a threshold that was tuned on other rows, so that its score is honest."""
    thresholds = np.full(len(data), 0.5)
    for train, test in folds:
        thresholds[test] = best_threshold(metric, data.take(train), predicted.take(train))
    return replace(predicted, thresholds=thresholds)


def _score(metric: Metric, data: Dataset, predicted: Predictions, threshold: float) -> float:
    cut = replace(predicted, thresholds=np.full(len(data), threshold))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An extreme threshold predicts one class only.
        return metric.score(data.target, cut, data.weights, data.X)
