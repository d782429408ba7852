"""The losses that members are trained for and blends are fitted to. Each is one `Objective`.

`truth` is the block that a perfect model would give. `raw` is a model's output before its link.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from scipy.special import expit, xlogy

from outfold.core.blend_weights import any_loss_weights, log_loss_weights, squared_loss_weights
from outfold.core.links import IDENTITY, LOG, LOG1P, LOGIT, SOFTMAX
from outfold.core.tasks import Regression, Task, classes_compete


class Objective(ABC):
    """To add a loss, fill in `losses`, `gradient` and `constant`, and list it in `OBJECTIVES`."""

    link = IDENTITY
    # The target is put on this scale before all else, and members are averaged on it.
    scale = IDENTITY
    # The scorers that are the mean of `losses`, or its root. NumPy then scores them, far faster.
    exact_scorers: ClassVar[tuple[str, ...]] = ()
    # Other scorers for which it is the right loss.
    serves: ClassVar[tuple[str, ...]] = ()
    # The targets that it takes: "any", "non-negative", "positive" or "non-zero".
    targets = "any"
    # Multiplying target and prediction by k multiplies the loss by k to this power, if any.
    degree: ClassVar[float | None] = None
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

    @property
    def lightgbm(self) -> dict[str, Any] | None:
        """LightGBM's parameters for this loss. Without them, trees follow `gradient`."""
        return None

    @property
    def name(self) -> str:
        """The name of a scorer that calls for it."""
        return (*self.exact_scorers, *self.serves)[0]

    def suits(self, task: Task) -> bool:
        return isinstance(task, Regression)

    def refuses(self, y: np.ndarray) -> np.ndarray:
        """True for each target for which the loss is not defined."""
        outside = {"non-negative": y < 0, "positive": y <= 0, "non-zero": y == 0}
        return outside.get(self.targets, np.zeros(y.shape, bool))

    def for_target(self, y: np.ndarray) -> "Objective":
        """The form of this loss to train with, on these values."""
        return self

    def on_logs(self) -> "Objective":
        """What takes its place where the models learn the log of the target."""
        return self if self.link is IDENTITY and self.scale is IDENTITY else SquaredError()

    def linearised(self, truth: np.ndarray) -> np.ndarray:
        """A standardised target on the scale of `raw`, for what can only fit least squares."""
        return np.log(truth + 0.1 * bool(truth.min() <= 0)) if self.link is LOG else truth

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
        values, weights = _by_cell(blocks, row_weights)
        return any_loss_weights(values, truth.ravel(), weights, self.losses)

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
    serves: ClassVar[tuple[str, ...]] = ("r2", "explained_variance")
    degree: ClassVar[float | None] = 2.0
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
        errors, weights = _by_cell(blocks, row_weights)
        errors -= truth.reshape(-1, 1)
        return squared_loss_weights(errors, weights)


class SquaredErrorWithLogLink(SquaredError):
    """For amounts and counts, where the metric is still squared error.

    Steps follow the Poisson gradient, `exp(raw) - truth`, which is steadier under a log link. The
    step to stop at is chosen by squared error. So `gradient` is not that of `training_losses`.
    """

    link = LOG
    lightgbm: ClassVar = {"objective": "poisson"}

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(super().constant(truth, weights) + 1e-9)


class SquaredLogError(SquaredError):
    """A negative prediction counts as zero."""

    scale = LOG1P
    exact_scorers = ("neg_root_mean_squared_log_error", "neg_mean_squared_log_error")
    serves = ()
    targets = "non-negative"
    degree = None
    constant_name = "the average of the logs"


class AbsoluteError(Objective):
    """For training it is rounded off near zero, so that it has a gradient everywhere."""

    lightgbm: ClassVar = {"objective": "huber", "alpha": 0.25}
    exact_scorers = ("neg_mean_absolute_error",)
    serves: ClassVar[tuple[str, ...]] = ("neg_median_absolute_error", "d2_absolute_error_score")
    degree = 1.0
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
        return _quantile(truth, 0.5, weights)

    def standardisation(self, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """A few outliers must not set the scale."""
        low, high = (_quantile(y, level, weights) for level in (0.01, 0.99))
        return super().standardisation(y.clip(low, high) if low < high else y, weights)


@dataclass(frozen=True)
class Pinball(AbsoluteError):
    """Its minimum is the quantile at `level`."""

    level: float = 0.5

    exact_scorers = ("quantile",)
    serves = ()
    constant_name = "that quantile of the target"
    learning_rate_scale = 1.0
    max_target = np.inf
    _SMOOTHING = 0.005

    @property
    def name(self) -> str:
        return f"quantile:{self.level!r}"

    @property
    def lightgbm(self) -> dict[str, Any]:  # type: ignore[override]
        return {"objective": "quantile", "alpha": self.level}

    def losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (predicted - truth) * ((predicted > truth) - self.level)

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        rounded = self._SMOOTHING * np.logaddexp(0, (raw - truth) / self._SMOOTHING)
        return rounded - self.level * (raw - truth)

    def gradient(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return expit((raw - truth) / self._SMOOTHING) - self.level

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _quantile(truth, self.level, weights)


class PercentageError(Objective):
    """For training it is rounded off near zero, and has a log link."""

    link = LOG
    exact_scorers = ("neg_mean_absolute_percentage_error",)
    targets = "non-zero"
    degree = 0.0
    _SMOOTHING = 0.01

    def losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.abs(predicted / truth - 1)

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.hypot(self.link.apply(raw) / truth - 1, self._SMOOTHING)

    def gradient(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        ratio = self.link.apply(raw) / truth
        slope = ratio if self.link is LOG else 1 / truth
        return slope * (ratio - 1) / np.hypot(ratio - 1, self._SMOOTHING)

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        medians = [_quantile(each, 0.5, weights / np.abs(each)) for each in truth.T]
        return self.link.invert(np.array(medians))

    def for_target(self, y: np.ndarray) -> Objective:
        return self if y.min() > 0 else SignedPercentageError()

    def on_logs(self) -> Objective:
        return AbsoluteError()


class SignedPercentageError(PercentageError):
    """For a target that may be negative, and so has no log."""

    link = IDENTITY

    def standardisation(self, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        return 0.0, float(np.median(np.abs(y)))


@dataclass(frozen=True)
class TweedieDeviance(Objective):
    """For amounts whose variance grows as their mean to a `power` between 1 and 2."""

    power: float = 1.5

    link = LOG
    exact_scorers = ("tweedie",)
    targets = "non-negative"
    constant_name = "the average"

    @property
    def name(self) -> str:
        return f"tweedie:{self.power!r}"

    @property
    def degree(self) -> float:  # type: ignore[override]
        return 2 - self.power

    @property
    def lightgbm(self) -> dict[str, Any]:
        return {"objective": "tweedie", "tweedie_variance_power": self.power}

    def losses(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Infinite where the prediction is not positive, unless it is 0 and right."""
        mean, power = np.where(predicted > 0, predicted, 1.0), self.power
        if power == 1:
            half = xlogy(truth, truth / mean) - truth + mean
        elif power == 2:
            half = np.log(mean / truth) + truth / mean - 1
        else:
            of_truth = truth ** (2 - power) / ((1 - power) * (2 - power))
            half = of_truth + mean ** (1 - power) * (mean / (2 - power) - truth / (1 - power))
        return np.where(
            predicted > 0, 2 * half, np.where((predicted == 0) & (truth == 0), 0, np.inf)
        )

    def training_losses(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return self.losses(LOG.apply(raw.astype(float)), truth.astype(float)) / 2

    def gradient(self, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
        mean = LOG.apply(raw)
        return (mean - truth) * mean ** (1 - self.power)

    def constant(self, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(np.average(truth, axis=0, weights=weights) + 1e-9)

    def blend_weights(
        self, blocks: list[np.ndarray], truth: np.ndarray, row_weights: np.ndarray
    ) -> np.ndarray:
        least = 1e-12 * truth.mean() + 1e-300  # A user's member may predict zero or less.
        return super().blend_weights([block.clip(least) for block in blocks], truth, row_weights)


@dataclass(frozen=True)
class PoissonDeviance(TweedieDeviance):
    power: float = 1.0

    lightgbm: ClassVar = {"objective": "poisson", "poisson_max_delta_step": 0.1}
    exact_scorers = ("neg_mean_poisson_deviance",)
    name = exact_scorers[0]


@dataclass(frozen=True)
class GammaDeviance(TweedieDeviance):
    power: float = 2.0

    lightgbm: ClassVar = {"objective": "gamma"}
    exact_scorers = ("neg_mean_gamma_deviance",)
    name = exact_scorers[0]
    targets = "positive"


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


OBJECTIVES: list[Objective] = [
    SquaredError(),
    AbsoluteError(),
    SquaredLogError(),
    PercentageError(),
    PoissonDeviance(),
    TweedieDeviance(),
    GammaDeviance(),
    Pinball(),
    BinaryLogLoss(),
    MulticlassLogLoss(),
]


def objective_for(task: Task, scorer_name: str) -> Objective | None:
    """The objective that serves this scorer. A number after a colon is its one parameter."""
    stem, _, number = scorer_name.partition(":")
    for each in OBJECTIVES:
        if each.suits(task) and stem in (*each.exact_scorers, *each.serves):
            return cast(Any, type(each))(float(number)) if number else each
    return None


def _quantile(values: np.ndarray, level: float, weights: np.ndarray) -> np.ndarray:
    weights = weights + 1e-9 * (weights.mean() or 1)
    order = np.argsort(values, axis=0)
    mass = weights[order].cumsum(axis=0, dtype=float)
    ranks = np.count_nonzero(mass < level * mass[-1], axis=0, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, ranks, axis=0), axis=0)[0]


def _by_cell(blocks: list[np.ndarray], row_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column for each block and a row for each of its cells, and the weights of those rows."""
    cells = np.array([block.ravel() for block in blocks], dtype=float).T
    return cells, row_weights.repeat(blocks[0].shape[1])
