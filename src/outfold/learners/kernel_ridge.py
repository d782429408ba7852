"""Kernel ridge regression with a Laplace kernel, under a metric that it learns.

The metric stretches the directions in which a first fit's predictions change most. This is the
recursive feature machine of Radhakrishnan et al.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve

from outfold.core.dataset import Dataset
from outfold.core.objectives import Objective
from outfold.core.tasks import is_binary
from outfold.learners.dense_features import DenseFeatures
from outfold.learners.kernels import MAX_DIMENSIONS, Covariance, KernelLearner, cholesky
from outfold.learners.predictors import matern
from outfold.learners.training import Sample, Timer

_PENALTIES = (0.002, 0.02, 0.1, 0.5, 3.0)


@dataclass(frozen=True, kw_only=True)
class KernelRidge(KernelLearner):
    """Each of `rounds` refines the metric.

    `power` says how boldly, and `diagonal` how far it keeps to stretching single columns.
    `whiten` first magnifies the small differences between columns that move together.
    """

    rounds: int = 3
    bandwidth: float = 1.5
    metric_rows: int = 1800
    power: float = 0.35
    diagonal: float = 0.9
    whiten: bool = False
    max_columns: int = 200

    refits = 3
    tunable: ClassVar = {"bandwidth": (0.5, 2.0), "power": (0.6, 1.4), "n_bins": (0.51, 2.0)}

    def suits(self, data: Dataset, objective: Objective) -> bool:
        if not self.whiten:
            return True
        sample = data.X.numbers[:: 1 + len(data) // 2000, : self.max_columns]
        correlations = pd.DataFrame(sample).corr().abs().to_numpy()
        return bool((np.triu(correlations, 1) > 0.9).sum() >= max(2, sample.shape[1] / 2))

    def covariance(
        self, features: DenseFeatures, inputs: np.ndarray, rows: Sample, timer: Timer
    ) -> Covariance:
        mean = np.average(rows.linear_truth, axis=0, weights=rows.weights)
        targets = rows.linear_truth - mean
        white = _whitening(inputs) if self.whiten else None
        projection, penalty = self._learn_metric(
            inputs if white is None else inputs @ white, targets, rows, timer
        )
        projection = projection if white is None else white @ projection
        noises = penalty / np.maximum(rows.weights, 1e-6)
        # For two classes the output is a margin.
        return Covariance(projection, targets, noises, mean - is_binary(rows.data.task) / 2)

    def _learn_metric(
        self, inputs: np.ndarray, targets: np.ndarray, rows: Sample, timer: Timer
    ) -> tuple[np.ndarray, float]:
        """The best projection, and its penalty."""
        rng = np.random.default_rng(rows.seed)
        everything = np.arange(len(rows))
        fit_rows, test_rows = rows.inner_folds[-1] if rows.inner_folds else (everything,) * 2
        n_rows = int(
            timer.size("metric rows", 1100 * max(timer.left(), 0.02) ** 0.5, self.metric_rows)
        )
        fit_rows, test_rows = rng.permutation(fit_rows)[:n_rows], rng.permutation(test_rows)[:1000]
        sample, weights = inputs[fit_rows], rows.weights[fit_rows]

        def error_of(predicted: np.ndarray) -> float:
            return float(
                rows.weights[test_rows] @ ((predicted - targets[test_rows]) ** 2).sum(axis=1)
            )

        projection = np.eye(inputs.shape[1], dtype=np.float32)
        trials, choice = [], len(_PENALTIES) // 2
        for number in range(self.rounds + 1):
            spread = np.sqrt(2 * (sample @ projection).var(axis=0).sum())
            projection = projection / np.float32(self.bandwidth * spread or 1)
            points = sample @ projection
            kernel = matern(points, points)
            across = matern(inputs[test_rows] @ projection, points)
            coefficients = solve(kernel, targets[fit_rows], _PENALTIES[choice], weights)
            errors = {choice: error_of(across @ coefficients)}
            # From the first learned metric on, walk downhill among the penalties.
            while number in (1, self.rounds) and (
                untried := _adjacent_penalties(choice) - set(errors)
            ):
                index = untried.pop()
                tried = solve(kernel, targets[fit_rows], _PENALTIES[index], weights)
                errors[index] = error_of(across @ tried)
                if errors[index] < errors[choice]:
                    choice, coefficients = index, tried
            trials.append((errors[choice], _PENALTIES[choice], projection))
            if number < self.rounds:
                products = gradient_products(sample, projection, kernel, coefficients)
                products += self.diagonal * (np.diag(np.diag(products)) - products)
                projection = _stretching(products, self.power)
        _, penalty, projection = min(trials, key=lambda trial: trial[0])
        return projection, penalty


def _adjacent_penalties(index: int) -> set[int]:
    return {index - 1, index + 1} & set(range(len(_PENALTIES)))


def _whitening(inputs: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    return (vectors / np.sqrt(np.abs(values) + 0.02)) @ vectors.T


def _stretching(products: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(products)
    if values[-1] <= 0:
        return np.eye(len(values), dtype=np.float32)
    kept = np.argsort(-values)[:MAX_DIMENSIONS]
    return vectors[:, kept] * np.maximum(values[kept] / values[-1], 0) ** power


def solve(
    kernel: np.ndarray, targets: np.ndarray, penalty: float, weights: np.ndarray
) -> np.ndarray:
    """Weighted kernel ridge."""
    factor = cholesky(kernel, penalty / np.maximum(weights, 1e-6))
    return cho_solve(factor, targets, check_finite=False)


def gradient_products(
    inputs: np.ndarray, projection: np.ndarray, kernel: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """The sum of outer products of the fit's gradients, over its own training rows."""
    points = inputs @ projection
    distances = -np.log(np.maximum(kernel, 1e-30))
    pull = np.where(distances > 5e-3, kernel / np.maximum(distances, 5e-3), 0)
    total = np.zeros((points.shape[1],) * 2, dtype=np.float32)
    for column in coefficients.T:
        gradients = pull @ (points * column[:, None]) - points * (pull @ column)[:, None]
        total += gradients.T @ gradients
    return projection @ total @ projection.T
