"""A regularised linear stacker: weights of either sign, on values or on log odds.

Its weights are shrunk towards the non-negative blend's, not towards zero. So it starts from a good
answer, and departs from it only as far as the rows give evidence. It reads them piece by piece, and
so can use all rows of hundreds of members.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from outfold.core.links import IDENTITY, LINKS, LOG, LOGIT, Link
from outfold.core.metrics import Metric
from outfold.core.objectives import Objective, SquaredError
from outfold.ensemble.combiners import HEDGED, Blend, Blocks, Combiner, CombinerMethod

_PIECE_CELLS = 500_000
_CELLS_FOR_START = 4_000_000
# The prior variances of a weight that are tried.
_VARIANCES = np.geomspace(1e-7, 1, 29)
_MAX_STEPS = 8
_TOLERANCE = 1e-5
# Forests and neighbours give probabilities of 0, whose logs would drown all the others.
_DOUBT = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearStack(Combiner):
    """The `start`ing blend times `stretch`, plus `changes` times each member, plus an `intercept`.

    All that is before the named `link`, and `doubt` is added to a probability before its log is
    taken. `weights` are each member's in all, which for a number is exact.
    """

    start: dict[str, float]
    stretch: float
    changes: dict[str, float]
    intercept: np.ndarray
    link: str
    doubt: float

    title = "linear stacker"

    def predict(self, blocks: Blocks, X: Any = None, method: str | None = None) -> np.ndarray:
        link, scale = LINKS[self.link], LINKS[self.scale]

        def term(values: np.ndarray) -> np.ndarray:
            return _raw(scale.invert(values), link, self.doubt)

        start = Blend(self.start, self.calibrations, scale=self.scale).predict(blocks)
        changes = Blend(self.changes, self.calibrations).weighted_sum(blocks, term)
        return scale.apply(link.apply(self.stretch * term(start) + changes + self.intercept))


class LinearStacker(CombinerMethod):
    name = "linear stacker"

    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> LinearStack:
        names = sorted(blocks)
        some = slice(None, None, 1 + truth.size * len(names) // _CELLS_FOR_START)
        sample = {name: blocks[name][some] for name in names}
        blend = HEDGED.fit(sample, truth[some], row_weights[some] + 1e-12, objective)
        start = np.array([blend.weights.get(name, 0.0) for name in names])
        raw = _raw(blend.predict(sample), objective.link, _DOUBT)
        problem = _Problem(
            [blocks[name] for name in names],
            truth,
            row_weights / row_weights.mean(),
            objective,
            start,
            raw.mean(axis=0),
            float(raw.std()) or 1.0,
            float(np.abs(raw - truth[some]).mean()) or 1.0,
        )
        changes, [growth], shifts = np.split(_solve(problem), [len(names), len(names) + 1])
        stretch = float(1 + growth - changes.sum())
        by_name = dict(zip(names, changes.tolist(), strict=True))
        return LinearStack(
            {name: stretch * blend.weights.get(name, 0.0) + by_name[name] for name in blocks},
            start=blend.weights,
            stretch=stretch,
            changes=by_name,
            intercept=problem.spread * shifts - growth * problem.centre,
            link=objective.link.name,
            doubt=_DOUBT,
        )

    def suits(self, metric: Metric) -> bool:
        """A sum with negative weights may be negative, which a deviance cannot take."""
        return metric.objective.link is not LOG


class _Sums(NamedTuple):
    """Over the rows. `noise` is the gradients' variance for each unit of curvature."""

    loss: float
    gradient: np.ndarray
    curvature: np.ndarray
    noise: float


@dataclass(frozen=True, eq=False)
class _Problem:
    """Its inputs are each member's difference from the `start`ing blend, that blend, and constants.

    The blend's raw output has this `centre` and `spread`, and its errors are about `reach` in size.
    """

    blocks: list[np.ndarray]
    truth: np.ndarray
    weights: np.ndarray
    objective: Objective
    start: np.ndarray
    centre: np.ndarray
    spread: float
    reach: float

    @property
    def size(self) -> int:
        return len(self.blocks) + 1 + self.truth.shape[1]

    def sums(self, coefficients: np.ndarray, with_curvature: bool) -> _Sums:
        size, loss, squares, bends = self.size, 0.0, 0.0, 1e-300
        gradient, curvature = np.zeros(size), np.zeros((size, size))
        n_rows = max(1, _PIECE_CELLS // (size * self.truth.shape[1]))
        for first in range(0, len(self.truth), n_rows):
            rows = slice(first, first + n_rows)
            inputs, raw = self._inputs(rows)
            if coefficients.any():
                raw = raw + np.tensordot(coefficients, inputs, 1)
            losses, slopes, bend = self._derivatives(raw, self.truth[rows])
            weights, flat = self.weights[rows, None], inputs.reshape(size, -1)
            loss += (weights * losses).sum()
            gradient += flat @ (weights * slopes).ravel()
            if with_curvature:
                squares += ((weights * slopes) ** 2).sum()
                if is_softmax := bend.shape[1] > 1:
                    inputs -= np.einsum("irc,rc->ir", inputs, bend)[:, :, None]
                bends += (weights * (bend * (1 - bend) if is_softmax else bend)).sum()
                inputs *= np.sqrt(weights * bend)
                curvature += flat @ flat.T
        return _Sums(loss, gradient, curvature, squares / bends)

    def _inputs(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Inputs by rows by columns, and the starting blend's raw output."""
        inputs, count = np.empty((self.size, *self.truth[rows].shape)), len(self.blocks)
        for own, block in zip(inputs, self.blocks, strict=False):
            own[:] = block[rows]
        raw = _raw(np.tensordot(self.start, inputs[:count], 1), self.objective.link, _DOUBT)
        np.subtract(_raw(inputs[:count], self.objective.link, _DOUBT), raw, out=inputs[:count])
        inputs[count] = raw - self.centre
        inputs[count + 1 :] = self.spread * np.eye(raw.shape[1])[:, None]
        return inputs, raw

    def _derivatives(self, raw: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each cell's loss, slope and curvature. For several classes, the last is a probability."""
        objective, link = self.objective, self.objective.link
        if link is not IDENTITY:
            likely = link.apply(raw)
            bend = likely * (1 - likely) if link is LOGIT else likely
            return objective.training_losses(raw, truth), likely - truth, bend
        # An absolute error has no curvature, but for that over a wide step.
        near, wide = 1e-3 * self.reach, 0.5 * self.reach
        below, at, above = (objective.losses(raw + step, truth) for step in (-wide, 0, wide))
        slopes = objective.losses(raw + near, truth) - objective.losses(raw - near, truth)
        return at, slopes / (2 * near), np.maximum(below + above - 2 * at, 0) / wide**2


def _solve(problem: _Problem) -> np.ndarray:
    """Newton's steps with the first curvature, under the penalty that has the most evidence."""
    coefficients = np.zeros(problem.size)
    sums = problem.sums(coefficients, with_curvature=True)
    if not sums.noise > 0:
        return coefficients
    bends, axes = np.linalg.eigh(sums.curvature)
    bends, penalties = np.maximum(bends, 0), sums.noise / _VARIANCES[:, None]
    gains = (sums.gradient @ axes) ** 2 / (sums.noise * (bends + penalties))
    penalty = penalties[(gains - np.log1p(bends / penalties)).sum(axis=1).argmax(), 0]
    loss, gradient, length = sums.loss, sums.gradient, 1.0
    for _ in range(_MAX_STEPS):
        step = -length * axes @ (gradient @ axes / (bends + penalty))
        if -step @ gradient <= _TOLERANCE * loss:
            break
        if isinstance(problem.objective, SquaredError):  # One step is exact.
            return step
        sums = problem.sums(tried := coefficients + step, with_curvature=False)
        if (found := sums.loss + penalty * tried @ tried / 2) < loss:
            coefficients, loss, gradient = tried, found, sums.gradient + penalty * tried
        else:
            length /= 2
    return coefficients


def _raw(block: np.ndarray, link: Link, doubt: float) -> np.ndarray:
    if link is IDENTITY:
        return block
    return np.log((block + doubt) / (1 + doubt - block) if link is LOGIT else block + doubt)
