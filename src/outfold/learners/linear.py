"""Penalised linear models on binned numbers, levels and words."""

from dataclasses import dataclass, replace
from itertools import combinations, count
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import Bounds, minimize

from outfold.core.dataset import Dataset
from outfold.core.objectives import Objective
from outfold.core.tasks import Regression
from outfold.learners.base import Learner
from outfold.learners.dense_features import Ramps, Scaling
from outfold.learners.encoding import EncodedTable
from outfold.learners.predictors import Linear, LinearDesign
from outfold.learners.target_features import Crosses
from outfold.learners.training import EarlyStopping, Sample, Timer

_MAX_STEPS = 200
_PATIENCE = 15
_MAX_RAMP_CELLS = 30e6
_TOP_FOR_PAIRS = 9
_TOP_FOR_TRIPLES = 6
_MANY_LEVELS = 20
_IS_THE_TIME = 0.9  # A correlation with the rows' order.


@dataclass(frozen=True, kw_only=True)
class LinearModel(Learner):
    """Ridge or logistic regression. It stops at the step that suits the validation rows best."""

    penalty: float = 2.0
    n_bins: int = 8
    max_columns: int = 20_000

    refits = 1
    max_cells = 20e6
    cells_per_second = 4e6
    can_be_monotone = True
    tunable: ClassVar = {"penalty": (0.3, 20.0), "n_bins": (0.2, 2.5)}

    def design(self, table: EncodedTable) -> LinearDesign:
        n_bins = min(self.n_bins, _MAX_RAMP_CELLS / (table.numbers.size + 1))
        ramps = Ramps.fit(table.numbers, max(1, int(n_bins)) if table.shape[1] < 200 else 1)
        return LinearDesign(Scaling.fit(table.numbers), ramps, table.levels.max(axis=0) + 1)

    def first_guess(self, rows: Sample, dense: np.ndarray) -> np.ndarray:
        """The coefficients of the dense inputs to start from."""
        return np.zeros(dense.shape[1])

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Linear:
        design, start, objective = self.design(rows.table), rows.constant(), rows.objective
        dense, indicators = design.matrices(rows.table)
        held_out = design.matrices(stopping.validation.table) if stopping.validation else None
        shape = (dense.shape[1] + indicators.shape[1], rows.truth.shape[1])
        # Rare levels have small gradients. Rescaling them lets all columns converge together.
        energy = np.r_[np.einsum("ij,ij->j", dense, dense), indicators.power(2).sum(axis=0)]
        units = np.sqrt(len(rows) / (energy + 0.02 * len(rows) + self.penalty))[:, None]

        def model_at(flat: np.ndarray) -> Linear:
            return Linear(design, start, (flat.reshape(shape) * units).astype(np.float32))

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = flat.reshape(shape) * units
            raw = model_at(flat).output(dense, indicators)
            errors = objective.mean_gradient(raw, rows.truth, rows.weights).astype(np.float32)
            shrinkage = self.penalty / len(rows) * coefficients
            gradient = np.vstack([dense.T @ errors, indicators.T @ errors]) + shrinkage
            loss = objective.mean_loss(raw, rows.truth, rows.weights)
            return loss + (shrinkage * coefficients).sum() / 2, (gradient * units).ravel()

        def improves(model: Linear) -> bool:
            return stopping.improves(next(steps), model.output(*held_out) if held_out else None)

        first, steps = np.zeros(shape), count()
        best = model_at(first)
        first[: dense.shape[1], 0] = self.first_guess(rows, dense)

        def keep_best(intermediate_result: Any) -> None:
            nonlocal best
            if improves(model := model_at(intermediate_result.x)):
                best = model
            if timer.left() < 0 or stopping.latest - stopping.position > _PATIENCE:
                raise StopIteration

        improves(best)
        options = {"maxiter": _MAX_STEPS, "maxcor": 5, "ftol": 1e-6}
        minimize(
            loss_and_gradient,
            (first / units).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=_monotone_bounds(design, rows.table.directions, shape[0]),
            callback=keep_best,
            options=options,
        )
        return best


def _monotone_bounds(design: LinearDesign, directions: Any, n_coefficients: int) -> Bounds | None:
    """Every input that a number gives rises with it, so the coefficients' signs are enough."""
    if directions is None:
        return None
    signs = np.zeros(n_coefficients)
    of_numbers = np.r_[directions, directions[design.ramps.columns]]
    signs[1 : 1 + len(of_numbers)] = of_numbers
    low, high = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    if not design.extrapolates:  # A softly clipped number can dip by rounding. Ramps cannot.
        ramped = 1 + design.ramps.columns[directions[design.ramps.columns] != 0]
        low[ramped] = high[ramped] = 0
    return Bounds(low, high)


class CrossedLinear(LinearModel):
    """Adds a coefficient for each repeated pair or triple of levels."""

    max_cells = 3e6
    cells_per_second = 1e6

    def suits(self, data: Dataset, objective: Objective) -> bool:
        """Trees find the crosses of columns with few levels for themselves."""
        return (data.X.levels.max(axis=0) > _MANY_LEVELS).sum() >= 2 and data.task.width < 5

    def design(self, table: EncodedTable) -> LinearDesign:
        ranked = table.numbers.shape[1] + np.argsort(-table.levels.max(axis=0), kind="stable")
        pairs = combinations(ranked[:_TOP_FOR_PAIRS], 2)
        triples = combinations(ranked[:_TOP_FOR_TRIPLES], 3)
        crosses, _ = Crosses.fit(table, [*pairs, *triples], min_rows=2)
        return replace(super().design(table), crosses=crosses)


class TrendLinear(LinearModel):
    """Its slopes go on past the range that it was trained on."""

    def suits(self, data: Dataset, objective: Objective) -> bool:
        """Only folds that look forward can show that following a trend pays."""
        return data.times is not None and isinstance(data.task, Regression)

    def design(self, table: EncodedTable) -> LinearDesign:
        return replace(super().design(table), extrapolates=True)

    def first_guess(self, rows: Sample, dense: np.ndarray) -> np.ndarray:
        """The trend, which a fit that stops early would leave to ramps that end with the rows."""
        guess, times = np.zeros(dense.shape[1]), rows.data.times
        numbers = dense[:, 1 : 1 + rows.table.numbers.shape[1]]
        if times is None or not numbers.size:
            return guess
        centred, order = numbers - numbers.mean(axis=0), times - times.mean()
        energy = np.einsum("ij,ij->j", centred, centred) + 1e-12
        agreement = (order @ centred) ** 2 / energy
        if agreement[at := agreement.argmax()] > _IS_THE_TIME**2 * (order @ order):
            guess[1 + at] = centred[:, at] @ rows.linear_truth[:, 0] / energy[at]
        return guess
