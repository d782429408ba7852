"""The default blender: a weighted average of members' values or probabilities."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from outfold.blending.calibration import Calibration
from outfold.blending.weights import SOLVERS, lean_weights
from outfold.metrics import Metric, classes_compete, outcome_probability
from outfold.tasks import Task

Blocks = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Blend:
    """`weights` lists only the members that count; `calibrations`, those that give margins."""

    weights: dict[str, float]
    calibrations: dict[str, Calibration] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        blocks: Blocks,
        truth: np.ndarray,
        row_weights: np.ndarray | None,
        metric: Metric,
        margins: Collection[str] = (),
        lean: bool = False,
    ) -> Self:
        """Fit to `truth`, the perfect block. `margins` names the members to calibrate first.

        A `lean` blend leaves out members whose gain is within noise.
        """
        if row_weights is None or not row_weights.any():
            row_weights = np.ones(len(truth))
        compete = classes_compete(metric.task)
        calibrations = {
            name: Calibration.fit(block, truth, row_weights, compete)
            for name, block in blocks.items()
            if name in margins
        }
        names = sorted(blocks)  # Ties then fall the same way in any member order.
        if len(names) == 1:
            return cls({names[0]: 1.0}, calibrations)
        columns = [_calibrated(blocks[name], calibrations.get(name)) for name in names]
        weights = dict(zip(names, _solve(columns, truth, row_weights, metric, lean), strict=True))
        return cls({name: float(weights[name]) for name in blocks if weights[name]}, calibrations)

    @classmethod
    def equal(cls, names: Collection[str], task: Task, margins: Collection[str] = ()) -> Self:
        """The plain average, which reads no labels."""
        unfitted = Calibration(1.0, np.zeros(task.width), classes_compete(task))
        return cls(dict.fromkeys(names, 1 / len(names)), dict.fromkeys(margins, unfitted))

    def apply(self, blocks: Blocks) -> np.ndarray:
        return np.sum(
            [
                weight * _calibrated(blocks[name], self.calibrations.get(name))
                for name, weight in self.weights.items()
            ],
            axis=0,
        )


def _calibrated(block: np.ndarray, calibration: Calibration | None) -> np.ndarray:
    return block if calibration is None else calibration.apply(block)


def _solve(
    blocks: list[np.ndarray], truth: np.ndarray, row_weights: np.ndarray, metric: Metric, lean: bool
) -> np.ndarray:
    if metric.loss == "log":
        columns = [outcome_probability(metric.task, truth, block) for block in blocks]
    else:
        columns = [block - truth for block in blocks]
    cell_weights = row_weights.repeat(columns[0].shape[1])
    solver = partial(lean_weights, metric.loss) if lean else SOLVERS[metric.loss]
    return solver(np.column_stack([column.ravel() for column in columns]), cell_weights)
