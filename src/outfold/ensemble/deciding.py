"""Tuning the rule that turns probabilities into classes, for a metric on labels such as F1."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.special import expit

from outfold.core.dataset import Dataset
from outfold.core.decisions import ClassWeights, CutPoints, Decision, Threshold
from outfold.core.estimates import estimate
from outfold.core.folds import Fold
from outfold.core.links import LOGIT
from outfold.core.metrics import Metric, Predictions
from outfold.core.tasks import Classification
from outfold.ensemble.combiners import Calibration
from outfold.guest import caught_warnings

Gain = Callable[[Decision], float]
Rule = TypeVar("Rule", bound=Decision)

_MAX_CELLS = 200_000
# With more classes than this, they get no weights or cuts of their own, only a common tilt.
_MAX_CLASSES_TUNED_ALONE = 10
# With so many rows of the rarest class, labels and probabilities have an equal say.
_ROWS_FOR_EQUAL_SAY = 300
_HANDFUL = 30


def depends_on_decision(metric: Metric, data: Dataset) -> bool:
    if not isinstance(data.task, Classification) or metric.own_objective:
        return False
    if metric.confusion_scorer():
        return True
    if metric.scoring == "roc_auc":
        return False
    truth, codes = data.task.encode(data.target), data.task.codes(data.target)
    good = Predictions(0.5 * truth + 0.5 / len(data.task.classes))
    tried = (codes, np.zeros_like(codes), np.ones_like(codes))
    return len({_score(metric, data, replace(good, codes=each)) for each in tried}) > 1


def best_decision(metric: Metric, data: Dataset, block: np.ndarray) -> Decision | None:
    """A threshold for two classes, or else class weights or cut points. None for the likeliest."""
    task = data.task
    assert isinstance(task, Classification)
    if block.size > _MAX_CELLS:
        rows = np.random.default_rng(0).permutation(len(block))[: _MAX_CELLS // block.shape[1]]
        data, block = data.take(rows), block[rows]
    codes, gain = task.codes(data.target), _gain(metric, data, task, block)
    shares = np.bincount(codes, data.row_weights, len(task.classes)) / data.row_weights.sum()
    if task.width == 1:
        found: list[Decision] = [_threshold(gain, block, shares, np.bincount(codes, minlength=2))]
    else:
        found = [_class_weights(gain, shares)]
        if task.ranks is not None and (metric.scoring == "kappa" or callable(metric.scoring)):
            found.append(_cut_points(gain, task.ranks, shares))
    best = _best(gain, found)
    if metric.scoring == "accuracy":  # The likeliest class is right, if the probabilities are.
        tuned, plain = (
            estimate(metric, data, Predictions(block, decision=d)) for d in (best, None)
        )
        return best if tuned.beats(plain, 2.0) else None
    return best


def cross_fitted_decisions(
    metric: Metric, data: Dataset, predicted: Predictions, folds: list[Fold]
) -> Predictions:
    """Decide each row by a rule that was tuned on other rows, so that its score is honest."""
    assert isinstance(data.task, Classification)
    codes = data.task.likeliest(predicted.block)
    for train, test in folds:
        if decision := best_decision(metric, data.take(train), predicted.block[train]):
            codes[test] = decision.codes(predicted.block[test])
    return replace(predicted, codes=codes)


def _gain(metric: Metric, data: Dataset, task: Classification, block: np.ndarray) -> Gain:
    """A decision's score. Where the metric allows, it is partly the score to be expected.

    Labels are noisy, and a rule that fits their noise does worse on new rows. So each row counts
    partly by its label, and partly by its probabilities, once those are calibrated on these rows.
    """
    by_confusion = metric.confusion_scorer()
    if by_confusion is None:
        return lambda decision: _score(metric, data, Predictions(block, decision=decision))
    truth, weights = task.encode(data.target), data.row_weights
    counts = task.probabilities(truth).sum(axis=0)
    margins = LOGIT.invert(block.clip(1e-6, 1 - 1e-6)) if task.width == 1 else np.log(block + 1e-6)
    expected = Calibration.fit(margins, truth, weights, task.width > 1).apply(margins)
    say = _ROWS_FOR_EQUAL_SAY / (_ROWS_FOR_EQUAL_SAY + counts[counts > 0].min())
    columns = (task.probabilities(say * expected + (1 - say) * truth).T * weights).copy()
    columns[counts == 0] = 0

    def gain(decision: Decision) -> float:
        codes = decision.codes(block)
        return by_confusion(np.array([np.bincount(codes, each, len(columns)) for each in columns]))

    return gain


def _threshold(gain: Gain, block: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> Threshold:
    """A coarse search over the probabilities' quantiles, then a fine one. Ties go nearer 0.5."""
    low, high = 0.0, 1.0
    if counts.min() < _HANDFUL:
        # By F1, "always yes" beats a model that knows nothing, and a few rows teach it nothing.
        rare = int(counts.argmin())
        least = min(0.5, max(shares[rare], 1 / counts.sum()) * (1 + 3 / max(counts[rare], 1)))
        low, high = (least, 1.0) if rare else (0.0, 1 - least)
    gains: dict[Decision, float] = {}
    tried = np.r_[0.5, np.quantile(block, expit(np.linspace(-6, 6, 17)))].clip(low, high)
    for _ in range(2):
        rules = [Threshold(value) for value in sorted(tried.tolist(), key=lambda v: abs(v - 0.5))]
        gains |= {rule: gain(rule) for rule in dict.fromkeys(rules) if rule not in gains}
        best = _best(gains.__getitem__, rules)
        at = int(np.searchsorted(values := np.unique(tried), best.value))
        around = values[max(at - 1, 0)], values[min(at + 1, len(values) - 1)]
        tried = np.r_[tried, np.linspace(*around, 10)]
    return best


def _class_weights(gain: Gain, shares: np.ndarray) -> ClassWeights:
    """Weights of 1 suit accuracy, and 1 over the shares, balanced accuracy. Most lie between."""
    rarity = np.where(shares > 0, 1 / np.maximum(shares, 1e-12), 1.0)
    best = _best(gain, [ClassWeights(rarity**power) for power in (0, 0.2, 0.4, 0.6, 0.8, 1)])
    for factor in (3.0, 1.5, 1.15) if len(shares) <= _MAX_CLASSES_TUNED_ALONE else ():
        for own in np.eye(len(shares)):
            steps = (ClassWeights(best.weights * factor ** (way * own)) for way in (0, 1, -1))
            best = _best(gain, steps)
    return best


def _cut_points(gain: Gain, ranks: np.ndarray, shares: np.ndarray) -> CutPoints:
    """An expected rank is shrunk towards the mean, so the cuts start by undoing that."""
    mean, halves = shares @ ranks, np.arange(len(ranks) - 1) + 0.5
    stretches = (1, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3.5, 5)
    best = _best(gain, [CutPoints(ranks, mean + (halves - mean) / each) for each in stretches])
    for step in (0.15, 0.05) if len(ranks) <= _MAX_CLASSES_TUNED_ALONE else ():
        for own in np.eye(len(halves)):
            steps = (CutPoints(ranks, np.sort(best.cuts + way * step * own)) for way in (0, 1, -1))
            best = _best(gain, steps)
    return best


def _best(gain: Gain, rules: Iterable[Rule]) -> Rule:
    """The first wins a tie."""
    return max(rules, key=lambda rule: np.nan_to_num(gain(rule), nan=-np.inf))


def _score(metric: Metric, data: Dataset, predicted: Predictions) -> float:
    with caught_warnings():  # An extreme rule predicts one class only.
        return metric.score(data.target, predicted, data.weights, data.X)
