"""Kernel ridge regression with a Laplace kernel, under a metric that it learns.

The metric stretches the directions in which a first fit's predictions change most. This is the
recursive feature machine of Radhakrishnan et al. It fits least squares, and for any other loss of
a number, a line then corrects its output.
"""

import time
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

from outfold.core.dataset import Dataset
from outfold.core.objectives import Objective, SquaredError
from outfold.core.tasks import Regression, is_binary
from outfold.learners.base import Learner
from outfold.learners.dense_features import DenseFeatures
from outfold.learners.predictors import Kernel, Region, laplace
from outfold.learners.training import EarlyStopping, Sample, Timer

_PENALTIES = (0.002, 0.02, 0.1, 0.5, 3.0)
_MAX_DIMENSIONS = 96
_MAX_INPUTS = 600
_LEFT_OUT_ROWS = 700


@dataclass(frozen=True, kw_only=True)
class KernelRidge(Learner):
    """Past `max_rows`, or what time allows, the rows are cut into overlapping slabs.

    Each of `rounds` refines the metric. `power` says how boldly, and `diagonal` how far it keeps
    to stretching single columns. `n_bins` lets it stretch a part of a column's range.
    `whiten` first magnifies the small differences between columns that move together.
    """

    rounds: int = 3
    bandwidth: float = 1.5
    metric_rows: int = 1800
    max_rows: int = 6000
    n_bins: int = 6
    power: float = 0.35
    diagonal: float = 0.9
    whiten: bool = False
    max_columns: int = 200

    refits = 3
    max_cells = 3e6
    cells_per_second = 2e6
    stops_early = False
    gives_margins = True

    def suits(self, data: Dataset, objective: Objective) -> bool:
        if not self.whiten:
            return True
        sample = data.X.numbers[:: 1 + len(data) // 2000, : self.max_columns]
        correlations = pd.DataFrame(sample).corr().abs().to_numpy()
        return bool((np.triu(correlations, 1) > 0.9).sum() >= max(2, sample.shape[1] / 2))

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Kernel:
        n_bins = max(1, min(self.n_bins, _MAX_INPUTS // max(1, rows.table.numbers.shape[1])))
        max_levels = int(np.clip(_MAX_INPUTS // max(1, rows.table.levels.shape[1]), 3, 48))
        features, inputs = DenseFeatures.fit(rows, n_bins, max_levels)
        middle = inputs.mean(axis=0)
        inputs -= middle
        mean = np.average(rows.linear_truth, axis=0, weights=rows.weights)
        targets = rows.linear_truth - mean
        white = _whitening(inputs) if self.whiten else None
        projection, penalty, seconds_per_cell = self._learn_metric(
            inputs if white is None else inputs @ white, targets, rows, timer
        )
        projection = projection if white is None else white @ projection

        points = inputs @ projection
        n_regions = _count_regions(len(points), self.max_rows, seconds_per_cell, timer.left())
        # The first axis matters most, so neighbours rarely lie across a cut in it.
        order = np.argsort(points[:, 0], kind="stable")
        bounds = np.arange(n_regions + 1) * len(points) // n_regions
        overlap = len(points) // n_regions // 10
        cuts = points[order[bounds[1:-1]], 0]
        objective, rng = rows.objective, np.random.default_rng(rows.seed)
        is_off = isinstance(rows.data.task, Regression) and not isinstance(objective, SquaredError)
        regions, left_out, errors = [], [], []
        for start, stop in pairwise(bounds):
            inside = order[max(0, start - overlap) : stop + overlap]
            inside = rng.permutation(inside) if is_off else inside
            kernel = laplace(points[inside], points[inside])
            coefficients = solve(kernel, targets[inside], penalty, rows.weights[inside])
            regions.append(Region(points[inside], coefficients))
            if is_off:
                errors.append(leave_one_out_errors(kernel, coefficients, _LEFT_OUT_ROWS))
                left_out.append(inside[-_LEFT_OUT_ROWS:])
        if is_off:
            held = np.concatenate(left_out)
            slope, mean = _best_line(targets[held] - np.vstack(errors), rows.take(held))
            regions = [Region(each.points, slope * each.coefficients) for each in regions]
        threshold = 0.5 if is_binary(rows.data.task) else 0.0
        return Kernel(features, middle, projection, cuts, regions, mean, threshold)

    def _learn_metric(
        self, inputs: np.ndarray, targets: np.ndarray, rows: Sample, timer: Timer
    ) -> tuple[np.ndarray, float, float]:
        """The best projection, its penalty, and what a fit cost for each kernel cell."""
        rng = np.random.default_rng(rows.seed)
        everything = np.arange(len(rows))
        fit_rows, test_rows = rows.inner_folds[-1] if rows.inner_folds else (everything,) * 2
        n_rows = int(min(self.metric_rows, 1100 * max(timer.left(), 0.02) ** 0.5))
        fit_rows, test_rows = rng.permutation(fit_rows)[:n_rows], rng.permutation(test_rows)[:1000]
        sample, weights = inputs[fit_rows], rows.weights[fit_rows]

        def error_of(predicted: np.ndarray) -> float:
            return float(
                rows.weights[test_rows] @ ((predicted - targets[test_rows]) ** 2).sum(axis=1)
            )

        projection = np.eye(inputs.shape[1], dtype=np.float32)
        trials, choice = [], len(_PENALTIES) // 2
        for number in range(self.rounds + 1):
            started = time.perf_counter()
            spread = np.sqrt(2 * (sample @ projection).var(axis=0).sum())
            projection = projection / np.float32(self.bandwidth * spread or 1)
            points = sample @ projection
            kernel = laplace(points, points)
            across = laplace(inputs[test_rows] @ projection, points)
            coefficients = solve(kernel.copy(), targets[fit_rows], _PENALTIES[choice], weights)
            seconds = time.perf_counter() - started
            errors = {choice: error_of(across @ coefficients)}
            # From the first learned metric on, walk downhill among the penalties.
            while number in (1, self.rounds) and (
                untried := _adjacent_penalties(choice) - set(errors)
            ):
                index = untried.pop()
                tried = solve(kernel.copy(), targets[fit_rows], _PENALTIES[index], weights)
                errors[index] = error_of(across @ tried)
                if errors[index] < errors[choice]:
                    choice, coefficients = index, tried
            trials.append((errors[choice], _PENALTIES[choice], projection))
            if number < self.rounds:
                products = gradient_products(sample, projection, kernel, coefficients)
                products += self.diagonal * (np.diag(np.diag(products)) - products)
                projection = _stretching(products, self.power)
        _, penalty, projection = min(trials, key=lambda trial: trial[0])
        return projection, penalty, seconds / len(fit_rows) ** 2


def _best_line(predicted: np.ndarray, rows: Sample) -> tuple[float, np.ndarray]:
    """The slope and intercept that turn least-squares predictions into the objective's."""
    predicted, objective = predicted.astype(float), rows.objective

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        arguments = line[0] * predicted + line[1], rows.truth, rows.weights
        errors = objective.mean_gradient(*arguments)
        return objective.mean_loss(*arguments), np.r_[(errors * predicted).sum(), errors.sum()]

    start, bounds = np.r_[1.0, rows.linear_truth.mean()], [(0, 3), (None, None)]
    line = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxfun": 40}).x
    return float(line[0]), line[1:]


def _adjacent_penalties(index: int) -> set[int]:
    return {index - 1, index + 1} & set(range(len(_PENALTIES)))


def _whitening(inputs: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    return (vectors / np.sqrt(np.abs(values) + 0.02)) @ vectors.T


def _stretching(products: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(products)
    if values[-1] <= 0:
        return np.eye(len(values), dtype=np.float32)
    kept = np.argsort(-values)[:_MAX_DIMENSIONS]
    return vectors[:, kept] * np.maximum(values[kept] / values[-1], 0) ** power


def _count_regions(n_rows: int, max_rows: int, seconds_per_cell: float, seconds: float) -> int:
    size = np.clip(0.7 * seconds / (n_rows * seconds_per_cell), 400, max_rows)
    return int(np.ceil(n_rows / size))


def solve(
    kernel: np.ndarray, targets: np.ndarray, penalty: float, weights: np.ndarray
) -> np.ndarray:
    """Weighted kernel ridge. Overwrites `kernel`'s upper triangle with its Cholesky factor."""
    kernel[np.diag_indices(len(kernel))] += penalty / np.maximum(weights, 1e-6)
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)


def leave_one_out_errors(factor: np.ndarray, coefficients: np.ndarray, n_rows: int) -> np.ndarray:
    """The exact errors of a fit without each of its last rows, from the `factor` that `solve` left.

    They need only the factor's last corner, and so cost next to nothing.
    """
    corner = factor[-n_rows:, -n_rows:]
    inverse = solve_triangular(corner, np.eye(len(corner), dtype=corner.dtype), check_finite=False)
    return coefficients[-n_rows:] / np.einsum("ij,ij->i", inverse, inverse)[:, None]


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
