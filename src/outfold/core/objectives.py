"""The losses that members are trained for and blends are fitted to. Each is one `Objective`.

`truth` is the block that a perfect model would give. `raw` is a model's output before its link.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from outfold.core.blend_weights import (
    absolute_loss_weights,
    any_loss_weights,
    log_loss_weights,
    squared_loss_weights,
)
from outfold.core.tasks import Regression, Task, classes_compete


@dataclass(frozen=True)
class Link:
    """`apply` turns raw output into values or probabilities, and `invert` turns them back."""

    name: str
    apply: Callable[[np.ndarray], np.ndarray]
    invert: Callable[[np.ndarray], np.ndarray]


def _softmax(raw: np.ndarray) -> np.ndarray:
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, 1e-300))


IDENTITY = Link("identity", np.asarray, np.asarray)
LOGIT = Link("logit", expit, lambda p: logit(np.clip(p, 1e-12, 1 - 1e-12)))
SOFTMAX = Link("softmax", _softmax, _log)
# The target is divided by its mean, so the cap stops a prediction at about 1,100 times that.
LOG = Link("log", lambda raw: np.exp(np.minimum(raw, 7.0)), _log)
LINKS = {link.name: link for link in (IDENTITY, LOGIT, SOFTMAX, LOG)}


class Objective(ABC):
    """To add a loss, fill in `losses`, `gradient` and `constant`, and list it in `OBJECTIVES`."""

    link = IDENTITY
    # LightGBM's parameters for this loss.
    lightgbm: ClassVar[dict[str, Any]]
    # It is chosen for a scorer whose name contains one of these.
    serves: ClassVar[tuple[str, ...]] = ()
    # The scorers that are the mean of `losses`, or its root. NumPy then scores them, far faster.
    exact_scorers: ClassVar[tuple[str, ...]] = ()
    # What the report calls `constant`.
    constant_name = "the best constant"
    # Multiplies a booster's learning rate.
    learning_rate_scale = 1.0
    # Standardised targets are clipped to this size for training.
    max_target = np.inf

    @abstractmethod
    def losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Each row's loss for values or probabilities, with a column for each target."""

    @abstractmethod
    def gradient(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The derivative of `training_losses` with respect to `raw`."""

    @abstractmethod
    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The best raw output for a model that sees no features: a value for each column."""

    def suits(self, task: Task) -> bool:
        return isinstance(task, Regression)

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """What learners minimise and stop on. It may be a smoother or stabler form of `losses`."""
        return self.losses(self.link.apply(raw), truth)

    def standardisation(self, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """Learners train on a numeric target as `(y - centre) / spread`. This gives the two."""
        mean = float(np.average(y, weights=weights))
        if self.link is LOG:  # The target must stay positive.
            return 0.0, mean or 1.0
        return mean, float(np.average((y - mean) ** 2, weights=weights)) ** 0.5 or 1.0

    def blend_weights(
        self, blocks: list[np.ndarray], truth: np.ndarray, row_weights: np.ndarray
    ) -> np.ndarray:
        """The non-negative weights, summing to 1, whose average of `blocks` has the least loss."""
        stacked = np.stack(blocks, axis=-1)
        return any_loss_weights(
            lambda weights: float(row_weights @ self.losses(stacked @ weights, truth).sum(axis=1)),
            len(blocks),
        )

    def row_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return self.training_losses(raw, truth).sum(axis=1, dtype=float)

    def mean_loss(self, raw: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
        return float(weights @ self.row_losses(raw, truth)) / len(weights)

    def mean_gradient(self, raw: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivative of `mean_loss` with respect to `raw`."""
        return self.gradient(raw, truth) * (weights[:, None] / len(weights))


class SquaredError(Objective):
    lightgbm: ClassVar = {"objective": "l2"}
    exact_scorers = ("neg_root_mean_squared_error", "neg_mean_squared_error")
    constant_name = "the average"

    def losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (predicted - truth) ** 2

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (self.link.apply(raw) - truth) ** 2 / 2

    def gradient(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return self.link.apply(raw) - truth

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.average(truth, axis=0, weights=weights)

    def blend_weights(
        self, blocks: list[np.ndarray], truth: np.ndarray, row_weights: np.ndarray
    ) -> np.ndarray:
        return squared_loss_weights(*_by_cell([block - truth for block in blocks], row_weights))


class SquaredErrorWithLogLink(SquaredError):
    """For amounts and counts, where the metric is still squared error.

    Steps follow the Poisson gradient, `exp(raw) - truth`, which is steadier under a log link. The
    step to stop at is chosen by squared error. So `gradient` is not that of `training_losses`.
    """

    link = LOG
    lightgbm: ClassVar = {"objective": "poisson"}

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(super().constant(truth, weights) + 1e-9)


class AbsoluteError(Objective):
    """For training it is rounded off near zero, so that it has a gradient everywhere."""

    lightgbm: ClassVar = {"objective": "huber", "alpha": 0.25}
    serves = ("absolute",)
    exact_scorers = ("neg_mean_absolute_error",)
    constant_name = "the median"
    learning_rate_scale = 1.5  # Huber's gradients are clipped, which shortens each step.
    max_target = 30.0  # How far out an outlier lies does not move a median.
    _SMOOTHING = 0.05  # In standard deviations of the target.

    def losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.abs(predicted - truth)

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.hypot(raw - truth, self._SMOOTHING)

    def gradient(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (raw - truth) / self.training_losses(raw, truth)

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.quantile(truth, 0.5, axis=0, weights=weights + 1e-9, method="inverted_cdf")

    def standardisation(self, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """A few outliers must not set the scale."""
        low, high = np.quantile(y, [0.01, 0.99], weights=weights, method="inverted_cdf")
        return super().standardisation(y.clip(low, high) if low < high else y, weights)

    def blend_weights(
        self, blocks: list[np.ndarray], truth: np.ndarray, row_weights: np.ndarray
    ) -> np.ndarray:
        return absolute_loss_weights(*_by_cell([block - truth for block in blocks], row_weights))


class _LogLoss(Objective):
    exact_scorers = ("neg_log_loss",)

    @abstractmethod
    def likelihoods(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The probability that was given to what happened."""

    def losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(self.likelihoods(predicted, truth), np.finfo(float).eps))

    def gradient(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return self.link.apply(raw) - truth

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rarest = 0.2 / len(truth)
        shares = np.clip(np.average(truth, axis=0, weights=weights), rarest, 1 - rarest)
        return np.log(shares / (1 - shares) if self.link is LOGIT else shares)

    def blend_weights(
        self, blocks: list[np.ndarray], truth: np.ndarray, row_weights: np.ndarray
    ) -> np.ndarray:
        likelihoods = [self.likelihoods(block, truth) for block in blocks]
        return log_loss_weights(*_by_cell(likelihoods, row_weights))


class BinaryLogLoss(_LogLoss):
    """For two classes, or for several yes/no labels."""

    link = LOGIT
    lightgbm: ClassVar = {"objective": "binary"}

    def suits(self, task: Task) -> bool:
        return task.role == "classifier" and not classes_compete(task)

    def likelihoods(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.where(truth == 1, predicted, 1 - predicted)

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, raw) - truth * raw


class MulticlassLogLoss(_LogLoss):
    link = SOFTMAX
    lightgbm: ClassVar = {"objective": "multiclass"}

    def suits(self, task: Task) -> bool:
        return classes_compete(task)

    def likelihoods(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (predicted * truth).sum(axis=-1, keepdims=True)

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        shifted = raw - raw.max(axis=1, keepdims=True)
        return truth * (np.log(np.exp(shifted).sum(axis=1, keepdims=True)) - shifted)


# Of those that suit a task, the first is its default.
OBJECTIVES: list[Objective] = [
    SquaredError(),
    AbsoluteError(),
    BinaryLogLoss(),
    MulticlassLogLoss(),
]


def objective_for(task: Task, scorer_name: str) -> Objective:
    suitable = [objective for objective in OBJECTIVES if objective.suits(task)]
    serving = (each for each in suitable if any(word in scorer_name for word in each.serves))
    return next(serving, suitable[0])


def _by_cell(blocks: list[np.ndarray], row_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column for each block and a row for each of its cells, and the weights of those rows."""
    cells = np.column_stack([block.ravel() for block in blocks])
    return cells, row_weights.repeat(blocks[0].shape[1])
