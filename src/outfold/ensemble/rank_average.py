"""Averaging ranks, for a metric that only minds the order of the rows."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from outfold.core.blend_weights import squared_loss_weights
from outfold.core.links import LOGIT
from outfold.core.metrics import Metric
from outfold.core.objectives import Objective
from outfold.ensemble.combiners import Blocks, Calibration, Combiner, CombinerMethod

_LEVELS = np.linspace(0, 1, 501)
# The part of the ranks that is kept at each end, for values beyond those in training.
_BEYOND = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class RankBlend(Combiner):
    """A weighted average of ranks, which `finish` turns into a probability.

    A value is ranked among the member's OOF values, by way of their `quantiles`, and not among the
    rows beside it. So a row gets the same prediction in any batch.
    """

    quantiles: dict[str, np.ndarray]
    finish: Calibration

    title = "rank average"

    def predict(self, blocks: Blocks, X: Any = None, method: str | None = None) -> np.ndarray:
        return self.finish.apply(self.margins(blocks))

    def margins(self, blocks: Blocks) -> np.ndarray:
        pairs = zip(self.weights.items(), self.calibrated(blocks), strict=True)
        return LOGIT.invert(reduce(iadd, (w * _ranks(b, self.quantiles[n]) for (n, w), b in pairs)))


class RankAverage(CombinerMethod):
    """Non-negative weights, by least squares, so that poor members do not drag it down."""

    name = "rank average"

    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> RankBlend:
        names = sorted(blocks)
        quantiles = {name: _quantiles(blocks[name]) for name in names}
        ranks = np.array([_ranks(blocks[name], quantiles[name])[:, 0] for name in names]) - 0.5
        labels = truth[:, 0] - np.average(truth[:, 0], weights=row_weights)
        # The labels are stretched until the best member needs a weight of 1, as a blend gives it.
        slope = max(12 * (ranks @ (labels * row_weights)).max() / row_weights.sum(), 1e-6)
        weights = squared_loss_weights((ranks - labels / slope).T, row_weights).tolist()
        used = {name: weight for name, weight in zip(names, weights, strict=True) if weight}
        blend = RankBlend(
            used,
            quantiles={name: quantiles[name] for name in used},
            finish=Calibration(1.0, np.zeros(1), False),
        )
        finish = Calibration.fit(blend.margins(blocks), truth, row_weights, False)
        return replace(blend, finish=finish)

    def suits(self, metric: Metric) -> bool:
        return metric.is_about_order


def _quantiles(block: np.ndarray) -> np.ndarray:
    return np.sort(block[:, 0])[(_LEVELS * (len(block) - 1)).round().astype(int)].astype(float)


def _ranks(probabilities: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Equal values share their middle rank."""
    values, positions = np.unique(np.r_[0.0, quantiles, 1.0], return_inverse=True)
    levels = np.r_[0.0, _BEYOND + (1 - 2 * _BEYOND) * _LEVELS, 1.0]
    return np.interp(probabilities, values, np.bincount(positions, levels) / np.bincount(positions))
