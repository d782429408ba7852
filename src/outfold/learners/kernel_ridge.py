"""Kernel ridge regression with a Laplace kernel, under a metric that it learns.

The metric stretches the directions in which a first fit's predictions change most. This is the
recursive feature machine of Radhakrishnan et al.
"""

import time
from itertools import pairwise

import numpy as np
import pandas as pd

from outfold.engine.dataset import Dataset
from outfold.learners.base import Clock, Learner
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.dense import DenseFeatures
from outfold.learners.kernels import Region, gradient_products, laplace, solve
from outfold.learners.sample import Sample
from outfold.learners.stopping import Stopping

_PENALTIES = (0.002, 0.02, 0.1, 0.5, 3.0)
_MAX_DIMENSIONS = 96
_MOST_INPUTS = 600


class KernelRidge(Learner):
    """Past `max_rows`, or what time allows, the rows are cut into overlapping slabs.

    Each of `rounds` refines the metric. `power` says how boldly, and `diagonal` how far it keeps
    to stretching single columns. `n_bins` lets it stretch a part of a column's range.
    `whiten` first magnifies the small differences between columns that move together.
    """

    refits = 3
    most_columns = 200
    most_cells = 3e6
    cells_per_second = 2e6
    _gives_margins = True

    projection_: np.ndarray

    def __init__(
        self,
        loss: str = "squared",
        rounds: int = 3,
        bandwidth: float = 1.5,
        metric_rows: int = 1800,
        max_rows: int = 6000,
        n_bins: int = 6,
        power: float = 0.35,
        diagonal: float = 0.9,
        whiten: bool = False,
        max_seconds: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.rounds = rounds
        self.bandwidth = bandwidth
        self.metric_rows = metric_rows
        self.max_rows = max_rows
        self.n_bins = n_bins
        self.power = power
        self.diagonal = diagonal
        self.whiten = whiten
        self.max_seconds = max_seconds
        self.random_state = random_state

    def suits(self, data: Dataset) -> bool:
        if not self.whiten:
            return True
        sample = data.X.numbers[:: 1 + len(data) // 2000, : self.most_columns]
        correlations = pd.DataFrame(sample).corr().abs().to_numpy()
        return bool((np.triu(correlations, 1) > 0.9).sum() >= max(2, sample.shape[1] / 2))

    def _learn(self, train: Sample, stopping: Stopping, clock: Clock) -> None:
        n_bins = max(1, min(self.n_bins, _MOST_INPUTS // max(1, train.table.numbers.shape[1])))
        max_levels = int(np.clip(_MOST_INPUTS // max(1, train.table.levels.shape[1]), 3, 48))
        self.features_, inputs = DenseFeatures.fit(train, n_bins, max_levels)
        self.middle_ = inputs.mean(axis=0)
        inputs -= self.middle_
        self.mean_ = np.average(train.truth, axis=0, weights=train.weights)
        targets = train.truth - self.mean_
        if self.whiten:
            white = _whitening(inputs)
            penalty, seconds_per_cell = self._learn_metric(inputs @ white, targets, train, clock)
            self.projection_ = white @ self.projection_
        else:
            penalty, seconds_per_cell = self._learn_metric(inputs, targets, train, clock)
        points = inputs @ self.projection_
        n_regions = _count_regions(len(points), self.max_rows, seconds_per_cell, clock.left())
        # The first axis matters most, so neighbours rarely lie across a cut in it.
        order = np.argsort(points[:, 0], kind="stable")
        bounds = np.arange(n_regions + 1) * len(points) // n_regions
        overlap = len(points) // n_regions // 10
        self.cuts_ = points[order[bounds[1:-1]], 0]
        self.regions_ = []
        for start, stop in pairwise(bounds):
            rows = order[max(0, start - overlap) : stop + overlap]
            kernel = laplace(points[rows], points[rows])
            coefficients = solve(kernel, targets[rows], penalty, train.weights[rows])
            self.regions_.append(Region(points[rows], coefficients))

    def _learn_metric(
        self, inputs: np.ndarray, targets: np.ndarray, train: Sample, clock: Clock
    ) -> tuple[float, float]:
        """Set `projection_`. Return the best penalty, and what a fit cost for each kernel cell."""
        rng = np.random.default_rng(train.seed)
        everything = np.arange(len(train))
        fit_rows, test_rows = train.inner_folds[-1] if train.inner_folds else (everything,) * 2
        n_rows = int(min(self.metric_rows, 1100 * max(clock.left(), 0.02) ** 0.5))
        fit_rows, test_rows = rng.permutation(fit_rows)[:n_rows], rng.permutation(test_rows)[:1000]
        sample, weights = inputs[fit_rows], train.weights[fit_rows]

        def error_of(predicted: np.ndarray) -> float:
            return float(
                train.weights[test_rows] @ ((predicted - targets[test_rows]) ** 2).sum(axis=1)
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
            while number in (1, self.rounds) and (untried := _neighbours(choice) - set(errors)):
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
        _, penalty, self.projection_ = min(trials, key=lambda trial: trial[0])
        return penalty, seconds / len(fit_rows) ** 2

    def _raw(self, table: EncodedTable) -> np.ndarray:
        points = (self.features_.transform(table) - self.middle_).astype(float) @ self.projection_
        region_of = np.searchsorted(self.cuts_, points[:, 0], side="right")
        output = np.empty((len(points), len(self.mean_)))
        for number in np.unique(region_of):
            rows = region_of == number
            output[rows] = self.regions_[number].predict(points[rows])
        return output + self.mean_ - (0.5 if self.objective_ == "binary" else 0.0)


def _neighbours(index: int) -> set[int]:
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
