"""What the kernel learners share: given a covariance, an exact fit to the rows, slab by slab."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil
from typing import ClassVar

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

from outfold.core.links import IDENTITY
from outfold.core.objectives import SquaredError
from outfold.core.tasks import Regression
from outfold.learners.base import Learner
from outfold.learners.dense_features import DenseFeatures
from outfold.learners.predictors import Kernel, Predictor, Region, matern
from outfold.learners.training import EarlyStopping, Sample, Timer

MAX_DIMENSIONS = 96
_LEFT_OUT_ROWS = 700
_MIN_REGION_ROWS = 500
_SECONDS_PER_CELL = 3e-8
_JITTERS = (1e-5, 1e-3, 1e-1)


@dataclass(frozen=True, eq=False)
class Covariance:
    """A model of the rows' `values`, each seen through its own variance of noise.

    They are a Matérn process of the projected inputs, plus a line if `slopes` has the prior spread
    of each input's coefficient. The learner's output is `mean + unit * values`.
    """

    projection: np.ndarray
    values: np.ndarray
    noises: np.ndarray
    mean: np.ndarray
    unit: float = 1.0
    amplitude: float = 1.0
    smoothness: float = 0.0
    slopes: np.ndarray | None = None

    # The prior variance of the line's intercept.
    LEVEL: ClassVar[float] = 0.1


@dataclass(frozen=True, kw_only=True)
class KernelLearner(Learner):
    """Past `max_rows`, or what time allows, the rows are cut into overlapping slabs.

    `n_bins` lets it stretch a part of a column's range. It fits least squares, and for any other
    loss of a number, a line then corrects its output.
    """

    n_bins: int = 6
    max_rows: int = 6000

    max_inputs: ClassVar[int] = 600
    max_cells = 3e6
    cells_per_second = 2e6
    stops_early = False
    gives_margins = True

    @abstractmethod
    def covariance(
        self, features: DenseFeatures, inputs: np.ndarray, rows: Sample, timer: Timer
    ) -> Covariance:
        """Learn it from the centred `inputs`, and leave time for the fit."""

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Predictor:
        table = rows.table
        n_bins = max(1, min(self.n_bins, self.max_inputs // max(1, table.numbers.shape[1])))
        max_levels = int(np.clip(self.max_inputs // max(1, table.levels.shape[1]), 3, 48))
        features, inputs = DenseFeatures.fit(rows, n_bins, max_levels)
        middle = inputs.mean(axis=0)
        inputs -= middle
        model = self.covariance(features, inputs, rows, timer)
        projection = _principal_axes(inputs, model.projection)
        points = inputs @ projection

        # The first axis matters most, so neighbours rarely lie across a cut in it.
        order, cuts = np.argsort(points[:, 0], kind="stable"), list[int]()
        slabs = _slabs(order, cuts, self.max_rows, timer, np.random.default_rng(rows.seed))
        regions, mean = _fit_regions(model, inputs, points, slabs, rows)
        return Kernel(features, middle, projection, points[order[cuts], 0], regions, mean)


def _slabs(
    order: np.ndarray, cuts: list[int], max_rows: int, timer: Timer, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each slab's rows, shuffled. Its size follows from how long the last one took to fit.

    `cuts` gets the position in `order` at which each later slab begins.
    """
    start, seconds_per_cell = 0, _SECONDS_PER_CELL
    while n_left := len(order) - start:
        affordable = max(timer.left() / (n_left * seconds_per_cell), _MIN_REGION_ROWS)
        affordable = timer.size("slab rows", affordable, max_rows)
        size, began = ceil(n_left / ceil(n_left / affordable)), time.perf_counter()
        cuts += [start] if start else []
        yield rng.permutation(order[max(0, start - size // 10) : start + size + size // 10])
        start, seconds_per_cell = start + size, (time.perf_counter() - began) / size**2


def _principal_axes(inputs: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """The projection, turned so that its widest axes come first, and without idle ones."""
    points = inputs[:: 1 + len(inputs) // 4000] @ projection
    spreads, axes = np.linalg.eigh(points.T @ points)
    count = np.clip((spreads > 1e-5 * spreads[-1]).sum(), 1, MAX_DIMENSIONS)
    return projection @ np.flip(axes, axis=1)[:, :count]


def _fit_regions(
    model: Covariance,
    inputs: np.ndarray,
    points: np.ndarray,
    slabs: Iterator[np.ndarray],
    rows: Sample,
) -> tuple[list[Region], np.ndarray]:
    objective, values = rows.objective, model.values
    is_plain = isinstance(objective, SquaredError) and objective.link is IDENTITY
    is_off = isinstance(rows.data.task, Regression) and not is_plain
    shared = np.zeros((inputs.shape[1], values.shape[1]), dtype=np.float32)
    first = next(slabs)
    if model.slopes is not None and len(first) < len(rows):  # A line is best learned from all rows.
        weighted = inputs.T / (model.noises + model.amplitude / 4).astype(np.float32)
        gram = (weighted @ inputs).astype(float) + np.diag(model.slopes.astype(float) ** -2)
        shared = np.linalg.solve(gram, weighted @ values).astype(np.float32)
    regions, errors, left_out = [], [], []
    for inside in chain([first], slabs):
        matrix = matern(points[inside], points[inside], model.smoothness)
        matrix *= model.amplitude
        if model.slopes is not None:
            additive = inputs[inside] * model.slopes
            additive = np.pad(additive, [(0, 0), (1, 0)], constant_values=model.LEVEL**0.5)
            matrix += additive @ additive.T
        factor = cholesky(matrix, model.noises[inside])
        solved = cho_solve(factor, values[inside] - inputs[inside] @ shared, check_finite=False)
        line = None
        if model.slopes is not None:
            line = np.r_[model.LEVEL**0.5, model.slopes][:, None] * (additive.T @ solved)
            line[1:] += shared
        regions.append(Region(points[inside], model.amplitude * solved, model.smoothness, line))
        if is_off:
            errors.append(leave_one_out_errors(factor[0], solved, _LEFT_OUT_ROWS))
            left_out.append(inside[-_LEFT_OUT_ROWS:])
    unit, mean = model.unit, model.mean
    if is_off:
        held = np.concatenate(left_out)
        slope, mean = _best_line(unit * (values[held] - np.vstack(errors)), rows.take(held))
        unit *= slope
    return [_times(region, unit) for region in regions], mean


def _times(region: Region, factor: float) -> Region:
    line = None if region.line is None else factor * region.line
    return replace(region, coefficients=factor * region.coefficients, line=line)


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


def cholesky(matrix: np.ndarray, noises: np.ndarray) -> tuple[np.ndarray, bool]:
    """The factor of `matrix` with `noises` on its diagonal, for `cho_solve`.

    In single precision, rounding can outweigh a small noise. It is then raised.
    """

    def factor(jitter: float) -> tuple[np.ndarray, bool]:
        noisy = matrix.copy()
        np.fill_diagonal(noisy, matrix.diagonal() * (1 + jitter) + noises)
        return cho_factor(noisy.T, lower=True, overwrite_a=True, check_finite=False)

    for jitter in _JITTERS[:-1]:
        with suppress(LinAlgError):
            return factor(jitter)
    return factor(_JITTERS[-1])


def leave_one_out_errors(factor: np.ndarray, coefficients: np.ndarray, n_rows: int) -> np.ndarray:
    """The exact errors of a fit without each of its last rows, from its lower Cholesky `factor`.

    They need only the factor's last corner, and so cost next to nothing.
    """
    corner = factor[-n_rows:, -n_rows:]
    identity = np.eye(len(corner), dtype=corner.dtype)
    inverse = solve_triangular(corner, identity, lower=True, check_finite=False)
    return coefficients[-n_rows:] / np.einsum("ij,ij->j", inverse, inverse)[:, None]
