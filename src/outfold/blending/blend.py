"""The default blender: a weighted average of members' values or probabilities."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Self

import numpy as np
from scipy.special import softmax

from outfold.blending.calibration import Calibration
from outfold.blending.weights import SOLVERS, geometric_weights, lean_weights
from outfold.metrics import Metric, outcome_probability
from outfold.tasks import Task, classes_compete

Blocks = Mapping[str, np.ndarray]
Style = Literal["plain", "lean", "geometric"]


@dataclass(frozen=True)
class Blend:
    """`weights` lists only the members that count; `calibrations`, those that give margins.

    With a `sharpness`, class probabilities are averaged in logs, and then raised to that power.
    """

    weights: dict[str, float]
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    sharpness: float | None = None

    @classmethod
    def fit(
        cls,
        blocks: Blocks,
        truth: np.ndarray,
        row_weights: np.ndarray | None,
        metric: Metric,
        margins: Collection[str] = (),
        style: Style = "plain",
    ) -> Self:
        """Fit to `truth`, the perfect block. `margins` names the members to calibrate first.

        A "lean" blend leaves out members whose gain is within noise. A "geometric" one is for
        classes, and is calibrated.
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
        if len(names) == 1 and style != "geometric":
            return cls({names[0]: 1.0}, calibrations)
        columns = [_calibrated(blocks[name], calibrations.get(name)) for name in names]
        sharpness = None
        if style == "geometric":
            logs = _log(_all_classes(np.array(columns))).astype(np.float32)
            powers = geometric_weights(logs, _all_classes(truth), row_weights)
            sharpness = float(powers.sum())
            solved = powers / sharpness if sharpness else np.eye(len(names))[0]
        else:
            solved = _solve(columns, truth, row_weights, metric, lean=style == "lean")
        weights = dict(zip(names, solved.tolist(), strict=True))
        return cls({n: weights[n] for n in blocks if weights[n]}, calibrations, sharpness)

    @classmethod
    def equal(cls, names: Collection[str], task: Task, margins: Collection[str] = ()) -> Self:
        """The plain average, which reads no labels."""
        unfitted = Calibration(1.0, np.zeros(task.width), classes_compete(task))
        return cls(dict.fromkeys(names, 1 / len(names)), dict.fromkeys(margins, unfitted))

    def calibrated(self, blocks: Blocks) -> list[np.ndarray]:
        """The values or probabilities of the members that count."""
        return [_calibrated(blocks[name], self.calibrations.get(name)) for name in self.weights]

    def apply(self, blocks: Blocks) -> np.ndarray:
        values = np.array(self.calibrated(blocks))
        weights = np.array(list(self.weights.values()))[:, None, None]
        if self.sharpness is None:
            return (weights * values).sum(axis=0)
        logits = self.sharpness * (weights * _log(_all_classes(values))).sum(axis=0)
        return softmax(logits, axis=1)[:, -values.shape[-1] :]


def _all_classes(block: np.ndarray) -> np.ndarray:
    return np.concatenate([1 - block, block], axis=-1) if block.shape[-1] == 1 else block


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-7))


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
