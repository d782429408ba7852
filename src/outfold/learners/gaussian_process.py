"""A Gaussian process: an additive model plus a Matérn kernel, with a learned scale for each input.

The scales maximise the marginal likelihood of batches of rows. For two classes, expectation
propagation turns each label into a noisy number.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.lapack import spotri
from scipy.special import log_ndtr, ndtri

from outfold.learners.dense_features import DenseFeatures
from outfold.learners.kernels import Covariance, KernelLearner, cholesky
from outfold.learners.predictors import OneAgainstRest, Predictor, distances
from outfold.learners.training import EarlyStopping, Sample, Timer

_PART_FOR_SCALES, _PART_FOR_SCALES_OF_FEW_ROWS, _FEW_ROWS = 0.6, 0.85, 1000
# A batch of near rows is drawn from so many times its size.
_NEAR_POOL = 8
_MAX_LOG_SCALE = 4.0
_MIN_NOISE = 1e-3
_DAMPING = 0.7
_MAX_SEPARATE_CLASSES = 8
_LEAST_SECONDS_PER_ROW = 8e-5


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(KernelLearner):
    """`freedom` says how far a column's scale may stray from the others', in logs.

    With `mixing`, the kernel also learns distances along mixtures of the inputs.
    """

    batch: int = 350
    steps: int = 70
    rate: float = 0.2
    freedom: float = 1.0
    mixing: float = 0.0
    max_rows: int = 4000
    max_columns: int = 150

    refits = 3
    max_inputs = 300
    tunable: ClassVar = {
        "batch": (1.0, 2.0),
        "steps": (0.8, 1.6),
        "freedom": (0.5, 1.6),
        "mixing": (0.5, 2.0),
        "n_bins": (0.51, 2.5),
        "max_rows": (1.0, 1.7),
    }

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Predictor:
        """A few classes get a process each. For many, least squares shares one among them."""
        n_classes = rows.truth.shape[1]
        if not 1 < n_classes <= _MAX_SEPARATE_CLASSES:
            return super().train(rows, stopping, timer)
        affordable = timer.left() / (n_classes * _LEAST_SECONDS_PER_ROW)
        affordable = timer.size("rows for each class", affordable, len(rows))
        rows, parts = rows.subsample(int(max(self.batch, affordable))), []
        for number in range(n_classes):
            own = replace(rows, truth=rows.truth[:, [number]])
            parts.append(super().train(own, stopping, timer.part(1 / (n_classes - number))))
        return OneAgainstRest(parts)

    def covariance(
        self, features: DenseFeatures, inputs: np.ndarray, rows: Sample, timer: Timer
    ) -> Covariance:
        rng, n_rows = np.random.default_rng(rows.seed), len(rows)
        is_yes_or_no = rows.data.task.role == "classifier" and rows.truth.shape[1] == 1
        labels = _Classes(rows) if is_yes_or_no else _Numbers(rows)
        scales = _Scales(features, inputs, self.freedom, self.mixing)
        size = int(self.batch * np.clip((n_rows / 2500) ** 0.3, 1, 1.6))
        size = n_rows if n_rows < 1.3 * size else size
        part = _PART_FOR_SCALES_OF_FEW_ROWS if n_rows < _FEW_ROWS else _PART_FOR_SCALES
        for step, progress in enumerate(timer.steps("steps", self.steps, part)):
            # Random rows show the trends, and near ones the detail that all the rows will show.
            at = rng.permutation(n_rows)[: size * _NEAR_POOL if step % 2 else size]
            if len(at) > size:
                points = inputs[at] * scales.lengths
                at = at[np.argpartition(((points - points[0]) ** 2).sum(axis=1), size)[:size]]
            gradients = scales.gradients(inputs[at], labels, at)
            scales.climb(*gradients, size / n_rows, self.rate * min(1, 2.04 - 2 * progress))
        if isinstance(labels, _Classes) and n_rows > size:  # Rows that no batch drew need sites.
            order = np.argsort(inputs @ scales.covariance(labels).projection[:, 0])
            for at in np.array_split(order, -(-n_rows // size)):
                if not labels.seen[at].all():
                    scales.gradients(inputs[at], labels, at)
        return scales.covariance(labels)


class _Numbers:
    """Each row's label as `values` with a Gaussian noise, in the `unit` of their spread."""

    def __init__(self, rows: Sample) -> None:
        self.weights = np.maximum(rows.weights, 1e-6)
        self.mean = np.average(rows.linear_truth, axis=0, weights=self.weights)
        squares = ((rows.linear_truth - self.mean) ** 2).mean(axis=1)
        self.unit = float(np.average(squares, weights=self.weights)) ** 0.5 or 1.0
        self.values = ((rows.linear_truth - self.mean) / self.unit).astype(np.float32)

    def noises(self, at: np.ndarray | slice, learned: float) -> np.ndarray:
        return learned / self.weights[at]

    def update(self, at: np.ndarray, coefficients: np.ndarray, precisions: np.ndarray) -> None:
        """Numbers stay as they are."""


class _Classes(_Numbers):
    """The sites of expectation propagation, under a probit link."""

    def __init__(self, rows: Sample) -> None:
        self.weights, self.signs = np.maximum(rows.weights, 1e-6), 2.0 * rows.truth[:, 0] - 1
        share = np.average(rows.truth[:, 0], weights=self.weights).clip(1e-3, 1 - 1e-3)
        # At first each row is thought to vary by 0.44, which widens the probit by 1.2.
        self.mean, self.unit = 1.2 * ndtri([share]), 1.0
        self.precisions, self.values = np.zeros(len(rows)), np.zeros((len(rows), 1), np.float32)
        self.seen = np.zeros(len(rows), dtype=bool)
        self._match(slice(None), np.zeros(len(rows)), np.full(len(rows), 0.44), 1.0)

    def noises(self, at: np.ndarray | slice, learned: float) -> np.ndarray:
        return 1 / (self.precisions[at] * self.weights[at])

    def update(self, at: np.ndarray, coefficients: np.ndarray, precisions: np.ndarray) -> None:
        """Fit each row's site to its label, given what the other rows say of it."""
        means = self.values[at, 0] - coefficients[:, 0] / precisions
        self._match(at, means, (1 / precisions - self.noises(at, 0)).clip(1e-3, 100), _DAMPING)
        self.seen[at] = True

    def _match(
        self, at: np.ndarray | slice, means: np.ndarray, variances: np.ndarray, step: float
    ) -> None:
        """Move each site towards the one with the moments of this belief times the probit."""
        spread = np.sqrt(1 + variances)
        margins = self.signs[at] * (means + self.mean) / spread
        hazard = np.exp(-(margins**2) / 2 - log_ndtr(margins)) / np.sqrt(2 * np.pi)
        slope, bend = self.signs[at] * hazard / spread, hazard * (margins + hazard) / spread**2
        precisions = np.maximum(bend / (1 - bend * variances), 2e-3)
        pulls = precisions * means + slope * (1 + precisions * variances)
        pulls = step * pulls + (1 - step) * self.precisions[at] * self.values[at, 0]
        self.precisions[at] += step * (precisions - self.precisions[at])
        self.values[at, 0] = pulls / self.precisions[at]


class _Scales:
    """The covariance's parameters, and Adam's state for them.

    An input's log scale is a sum of four: one for all, and one each for its kind, its column and
    itself. So with few rows, inputs borrow from those like them. `values` holds these for the
    kernel, then for the additive part, then the amplitude, the noise and the smoothness.
    """

    def __init__(
        self, features: DenseFeatures, inputs: np.ndarray, freedom: float, mixing: float
    ) -> None:
        columns, kinds = features.sources()
        width, n_columns = len(columns), columns.max() + 1
        self.terms = np.hstack(
            [np.ones((width, 1)), np.eye(3)[kinds], np.eye(n_columns)[columns], np.eye(width)]
        )
        spreads = np.repeat([3.0, 1.0, freedom, freedom / 2], [1, 3, n_columns, width])
        self.prior_spreads = np.r_[spreads, spreads, 2.0, 2.0, 2.0]
        self.start = np.where(kinds == 1, -0.5, 0.0)
        self.start -= np.log(inputs.var(axis=0) @ np.exp(2 * self.start) + 1e-6) / 2
        self.values, self.mixing = np.zeros(len(self.prior_spreads)), mixing
        self.mixture = np.zeros((width, width), dtype=np.float32)
        self._adam, self._mixture_adam = _Adam(), _Adam()

    @property
    def lengths(self) -> np.ndarray:
        """What a unit of each input adds to a distance."""
        return self._scales(self.values[: self.terms.shape[1]])

    @property
    def slopes(self) -> np.ndarray:
        return self._scales(self.values[self.terms.shape[1] : -3]) / 2

    def _scales(self, values: np.ndarray) -> np.ndarray:
        logs = self.start + np.minimum(self.terms @ values, _MAX_LOG_SCALE)
        return np.exp(logs).astype(np.float32)

    def _others(self) -> tuple[float, float, float]:
        amplitude, noise, roughness = np.exp(self.values[-3:] * [2, 2, -2]).tolist()
        return amplitude / 2, _MIN_NOISE + noise / 4, 1 / (1 + roughness)

    def gradients(
        self, inputs: np.ndarray, labels: _Numbers, at: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of these rows' log marginal likelihood, for `values` and `mixture`."""
        amplitude, noise, smoothness = self._others()
        scaled, additive = inputs * self.lengths, inputs * self.slopes
        points = scaled + scaled @ self.mixture if self.mixing else scaled
        apart = distances(points, points)
        rough = np.exp(-apart)
        smooth = rough * apart
        matrix = additive @ additive.T
        matrix += amplitude * (rough + smoothness * smooth) + Covariance.LEVEL
        noises = labels.noises(at, noise)
        factor = cholesky(matrix, noises)
        coefficients = cho_solve(factor, labels.values[at], check_finite=False)
        inverse = np.tril(spotri(factor[0], lower=True, overwrite_c=True)[0])
        precisions = inverse.diagonal().copy()
        inverse = inverse + inverse.T
        np.fill_diagonal(inverse, precisions)
        labels.update(at, coefficients, precisions)

        # Twice the gradient with respect to each cell of the matrix.
        pull = np.dot(coefficients, coefficients.T) - coefficients.shape[1] * inverse
        of_smooth = amplitude * smoothness * np.vdot(pull, smooth)
        others = [
            amplitude * np.vdot(pull, rough) + of_smooth,
            pull.diagonal() @ (noises - labels.noises(at, _MIN_NOISE)),
            (1 - smoothness) * of_smooth,
        ]
        of_slopes = np.einsum("ij,ij->j", additive, pull @ additive)
        pull *= rough * (smoothness + (1 - smoothness) / np.maximum(apart, 1e-2))
        np.fill_diagonal(pull, 0)
        of_points = amplitude * (pull @ points - pull.sum(axis=1)[:, None] * points)
        of_mixture = self.mixture
        if self.mixing:
            of_mixture, of_points = scaled.T @ of_points, of_points + of_points @ self.mixture.T
        of_lengths = np.einsum("ij,ij->j", scaled, of_points)
        return np.r_[of_lengths @ self.terms, of_slopes @ self.terms, others], of_mixture

    def climb(
        self, of_values: np.ndarray, of_mixture: np.ndarray, part: float, rate: float
    ) -> None:
        """A step up the posterior. The gradients are of this `part` of the rows."""
        of_values = of_values - part * self.values / self.prior_spreads**2
        steps = self._adam.step(of_values, of_values**2)
        self.values += rate * np.minimum(self.prior_spreads, 1) * steps
        if self.mixing:
            spread = self.mixing / len(self.mixture) ** 0.5
            of_mixture = of_mixture - part * self.mixture / spread**2
            squares = (of_mixture**2).mean(axis=1, keepdims=True)
            self.mixture += rate * spread * self._mixture_adam.step(of_mixture, squares)

    def covariance(self, labels: _Numbers) -> Covariance:
        amplitude, noise, smoothness = self._others()
        projection = self.lengths[:, None] * (np.eye(len(self.mixture), dtype="f4") + self.mixture)
        noises = labels.noises(slice(None), noise)
        return Covariance(
            projection,
            labels.values,
            noises,
            labels.mean,
            labels.unit,
            amplitude,
            smoothness,
            self.slopes,
        )


class _Adam:
    def __init__(self) -> None:
        self.steps = 0
        self.mean = self.square = np.zeros(1, dtype=np.float32)

    def step(self, gradient: np.ndarray, square: np.ndarray) -> np.ndarray:
        self.steps += 1
        self.mean, self.square = 0.7 * self.mean + 0.3 * gradient, 0.9 * self.square + 0.1 * square
        size = np.sqrt(self.square / (1 - 0.9**self.steps) + 1e-8)
        return self.mean / (1 - 0.7**self.steps) / size
