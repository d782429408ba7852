"""A penalised linear model on ramps, levels and words."""

from itertools import count
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from outfold.learners.base import Clock, Learner
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.dense import Ramps, Scaling
from outfold.learners.objectives import constant, mean_loss, slopes
from outfold.learners.sample import Sample
from outfold.learners.stopping import Stopping

_MAX_STEPS = 200
_PATIENCE = 15
_MOST_RAMP_CELLS = 30e6
_WORD_SCALE = 3.0


class LinearModel(Learner):
    """Ridge or logistic regression. It stops at the step that suits the validation rows best."""

    refits = 1
    most_columns = 20_000
    most_cells = 20e6
    cells_per_second = 4e6

    def __init__(
        self,
        loss: str = "squared",
        penalty: float = 2.0,
        n_bins: int = 8,
        stop_at: float | None = None,
        max_seconds: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.n_bins = n_bins
        self.stop_at = stop_at
        self.max_seconds = max_seconds
        self.random_state = random_state

    def _learn(self, train: Sample, stopping: Stopping, clock: Clock) -> None:
        table = train.table
        self.scaling_ = Scaling.fit(table.numbers)
        n_bins = min(self.n_bins, _MOST_RAMP_CELLS / (table.numbers.size + 1))
        n_bins = n_bins if table.shape[1] < 200 else 1
        self.ramps_ = Ramps.fit(table.numbers, max(1, int(n_bins)))
        self.n_codes_ = table.levels.max(axis=0) + 1
        self.start_ = constant(self.objective_, train.truth, train.weights)
        dense, thin = self._design(table)
        held_out = self._design(stopping.validation.table) if stopping.validation else None
        shape = (dense.shape[1] + thin.shape[1], train.truth.shape[1])
        # Rare levels have small gradients. Rescaling them lets all columns converge together.
        energy = np.r_[np.einsum("ij,ij->j", dense, dense), thin.power(2).sum(axis=0)]
        units = np.sqrt(len(train) / (energy + 0.02 * len(train) + self.penalty))[:, None]

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = flat.reshape(shape) * units
            raw = self._apply(dense, thin, coefficients)
            errors = slopes(self.objective_, raw, train.truth, train.weights).astype(np.float32)
            shrinkage = self.penalty / len(train) * coefficients
            gradient = np.vstack([dense.T @ errors, thin.T @ errors]) + shrinkage
            loss = mean_loss(self.objective_, raw, train.truth, train.weights)
            return loss + (shrinkage * coefficients).sum() / 2, (gradient * units).ravel()

        def improves(coefficients: np.ndarray) -> bool:
            raw = self._apply(*held_out, coefficients) if held_out else None
            return stopping.improves(next(steps), raw)

        def keep_best(intermediate_result: Any) -> None:
            if improves(coefficients := intermediate_result.x.reshape(shape) * units):
                self.coefficients_ = coefficients.astype(np.float32)
            if clock.left() < 0 or stopping.latest - stopping.position > _PATIENCE:
                raise StopIteration

        self.coefficients_, steps = np.zeros(shape, dtype=np.float32), count()
        improves(self.coefficients_)
        options = {"maxiter": _MAX_STEPS, "maxcor": 5, "ftol": 1e-6}
        start = np.zeros(shape).ravel()
        minimize(
            loss_and_gradient,
            start,
            jac=True,
            method="L-BFGS-B",
            callback=keep_best,
            options=options,
        )

    def _raw(self, table: EncodedTable) -> np.ndarray:
        dense, thin = self._design(table)
        return self._apply(dense.astype(float), thin, self.coefficients_)

    def _apply(self, dense: np.ndarray, thin: Any, coefficients: np.ndarray) -> np.ndarray:
        coefficients = coefficients.astype(np.float32, copy=False)
        width = dense.shape[1]
        return self.start_ + dense @ coefficients[:width] + thin @ coefficients[width:]

    def _design(self, table: EncodedTable) -> tuple[np.ndarray, sparse.csr_array]:
        numbers, (n_rows, n_categories) = table.numbers, table.levels.shape
        blocks = [
            np.ones((n_rows, 1)),
            self.scaling_.transform(numbers),
            self.ramps_.transform(numbers),
        ]
        codes = np.where(table.levels < self.n_codes_, table.levels, 0)
        columns = (codes + np.cumsum(self.n_codes_) - self.n_codes_).ravel()
        thin = sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, np.arange(n_rows + 1) * n_categories),
            shape=(n_rows, self.n_codes_.sum()),
        )
        if table.words is not None:
            thin = sparse.hstack([thin, table.words * _WORD_SCALE], format="csr")
        return np.concatenate(blocks, axis=1, dtype=np.float32), thin
