"""Scores with their sampling error, so that two models on the same rows can be told apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.metrics import Metric, Predictions
from outfold.guest import caught_warnings
from outfold.tables.containers import take_rows

_PARTS = 12


@dataclass(frozen=True, eq=False)
class Estimate:
    """`deviations` says how far each independent part of the rows moves the score.

    Subtracting two estimates from the same rows pairs them, so what they share cancels out.
    `slack` is how much a choice could gain by fitting these rows. It counts as further error.
    """

    score: float
    deviations: np.ndarray
    slack: float = 0.0

    @property
    def se(self) -> float:
        """NaN if the rows are all one part, which shows nothing of how parts differ."""
        n_parts = len(self.deviations)
        if n_parts < 2:
            return np.nan
        sampling = np.linalg.norm(self.deviations) * np.sqrt(n_parts / (n_parts - 1))
        return float(np.hypot(sampling, self.slack))

    def allowing_for(self, flattered: float) -> "Estimate":
        """Given the score of what was chosen, on the very rows that chose it.

        Even a choice that gained nothing there has fitted about one row's worth of noise.
        """
        least = abs(self.score) / len(self.deviations)
        return Estimate(self.score, self.deviations, max(least, flattered - self.score))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.score - other.score, self.deviations - other.deviations)

    def beats(self, other: "Estimate", errors: float) -> bool:
        """Whether this is ahead by more than so many standard errors of the difference."""
        gain = self - other
        return gain.score > errors * gain.se + 1e-12 * abs(other.score)


def estimate(metric: Metric, data: Dataset, predicted: Predictions) -> Estimate:
    if area := metric.roc_auc(data.target, predicted, data.weights):
        return Estimate(area[0], np.bincount(_independent_parts(data), area[1]))
    score = metric.score(data.target, predicted, data.weights, data.X)
    losses = metric.row_losses(data.target, predicted.block)
    if losses is None:
        return Estimate(score, _jackknife(metric, data, predicted))
    if np.isinf(score):
        return Estimate(score, np.bincount(_independent_parts(data), np.zeros(len(data))))
    weights = data.row_weights
    losses = losses.mean(axis=1)
    mean = np.average(losses, weights=weights)
    slope = 0.5 / np.sqrt(mean) if metric.is_root and mean else 1.0
    deviations = slope * (mean - losses) * weights / weights.sum()
    return Estimate(score, np.bincount(_independent_parts(data), deviations))


def _independent_parts(data: Dataset) -> np.ndarray:
    """A number for each row, shared by rows that may be alike: a group, or a stretch of time."""
    if data.together is not None:
        return pd.factorize(data.together)[0]
    if data.times is not None:
        return data.times.argsort(kind="stable").argsort() * 2 * _PARTS // len(data)
    return np.arange(len(data))


def _jackknife(metric: Metric, data: Dataset, predicted: Predictions) -> np.ndarray:
    """Score again with each part left out. This suits any metric."""
    independent = _independent_parts(data)
    part = (np.random.default_rng(0).permutation(independent.max() + 1) % _PARTS)[independent]
    scores = []
    with caught_warnings():  # A part may hold the only row of a class.
        for number in np.unique(part):
            rows = np.flatnonzero(part != number)
            X = None if isinstance(metric.scoring, str) else take_rows(data.X, rows)
            weights = take_rows(data.weights, rows)
            try:
                scores.append(metric.score(data.target[rows], predicted.take(rows), weights, X))
            except ValueError:
                scores.append(np.nan)
    finite = pd.Series(scores).where(np.isfinite(scores))
    return ((finite.mean() - finite) * (1 - 1 / len(scores))).fillna(0).to_numpy()
