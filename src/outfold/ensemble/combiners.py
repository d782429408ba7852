"""Combiners, which make one prediction out of the members', and the methods that fit them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import iadd
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, softmax

from outfold.core.blend_weights import geometric_weights
from outfold.core.links import LINKS, LOGIT
from outfold.core.metrics import Metric
from outfold.core.objectives import Objective, SquaredError
from outfold.members.fitting import FittedMember

Blocks = Mapping[str, np.ndarray]
# A member's part of a hedge falls by a factor of e for each so many rows' worth of loss that it is
# behind. On so many rows, the hedge has half of the weight.
_ROWS_OF_NOISE, _ROWS_FOR_HALF_A_HEDGE = 40, 400


@dataclass(frozen=True)
class Calibration:
    """Margins to probabilities: Platt scaling for yes/no columns, a temperature for more."""

    scale: float
    shift: np.ndarray
    classes_compete: bool

    @classmethod
    def fit(
        cls, margins: np.ndarray, truth: np.ndarray, row_weights: np.ndarray, classes_compete: bool
    ) -> Self:
        spread = float(margins.std()) or 1.0
        standard = margins / spread
        share = (row_weights / row_weights.sum())[:, None]
        # Softened targets keep the scale finite when the margins separate the classes.
        doubt = 1 / (len(truth) + 2)
        truth = truth * (1 - doubt) + doubt / (truth.shape[1] if classes_compete else 2)

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logits = parameters[0] * standard + parameters[1:]
            if classes_compete:
                logs = log_softmax(logits, axis=1)
                losses, probabilities = -truth * logs, np.exp(logs)
            else:
                losses, probabilities = np.logaddexp(0, logits) - truth * logits, expit(logits)
            slopes = share * (probabilities - truth)
            return (share * losses).sum(), np.r_[(slopes * standard).sum(), slopes.sum(axis=0)]

        width = margins.shape[1]
        bounds = [(1e-6, None)] + [(None, None)] * width
        start = np.r_[1.0, np.zeros(width)]
        best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxfun": 60}).x
        return cls(best[0] / spread, best[1:], classes_compete)

    def apply(self, margins: np.ndarray) -> np.ndarray:
        logits = self.scale * margins + self.shift
        return softmax(logits, axis=1) if self.classes_compete else expit(logits)


@dataclass(frozen=True, eq=False)
class Combiner(ABC):
    """The fitted top of a stack.

    `weights` has the members that count, and is empty if the combiner is no weighted average.
    `calibrations` turn members' margins into probabilities. `scale` names the link, such as
    "log1p", on whose far side members are averaged.
    """

    weights: dict[str, float] = field(default_factory=dict)
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    scale: str = field(default="identity", kw_only=True)

    # Whether small trees follow a blend. `predict` then gets the encoded table as `X`.
    has_second_layer: ClassVar[bool] = False
    title: ClassVar[str] = "weighted average"

    @abstractmethod
    def predict(self, blocks: Blocks, X: Any = None, method: str | None = None) -> np.ndarray:
        """The stack's block. Only a user's meta model tells one `method` from another."""

    @property
    def members(self) -> list[str]:
        """The members whose blocks it needs."""
        return list(self.weights)

    @property
    def estimator(self) -> Any:
        """The user's own fitted meta model, if it is one."""
        return None

    @property
    def passthrough(self) -> bool:
        """Whether `estimator` is given the features too."""
        return False

    def calibrated(self, blocks: Blocks) -> Iterator[np.ndarray]:
        """The values or probabilities of its members."""
        known = self.calibrations
        return (known[n].apply(blocks[n]) if n in known else blocks[n] for n in self.members)

    def weighted_sum(self, blocks: Blocks, term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """One member at a time, so that hundreds need no more memory than one."""
        pairs = zip(self.weights.values(), self.calibrated(blocks), strict=True)
        return reduce(iadd, (weight * term(np.asarray(each, float)) for weight, each in pairs))


@dataclass(frozen=True, eq=False)
class Blend(Combiner):
    """A weighted average of values or probabilities.

    With a `sharpness`, class probabilities are averaged in logs, and then raised to that power.
    An average of values is multiplied by `factor`, and `shift` is added.
    """

    sharpness: float | None = None
    factor: float = 1.0
    shift: float = 0.0

    def predict(self, blocks: Blocks, X: Any = None, method: str | None = None) -> np.ndarray:
        if self.sharpness is None:
            scale = LINKS[self.scale]
            return self.factor * scale.apply(self.weighted_sum(blocks, scale.invert)) + self.shift
        logits = self.sharpness * self.weighted_sum(blocks, lambda each: _log(_all_classes(each)))
        return softmax(logits, axis=1)[:, -blocks[self.members[0]].shape[1] :]


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedBlend(Blend):
    """A blend, and a second `layer` that learns what it gets wrong, before the named `link`."""

    layer: FittedMember
    link: str

    has_second_layer: ClassVar[bool] = True

    def predict(self, blocks: Blocks, X: Any = None, method: str | None = None) -> np.ndarray:
        outputs = [super().predict(blocks), *self.calibrated(blocks)]
        return self.layer.predict(layer_input(outputs, self.link, X))


def layer_input(outputs: list[np.ndarray], link: str, table: Any) -> Any:
    """The encoded `table`, led by the blend's raw output and each member's difference from it.

    `outputs` are the blend's values or probabilities, and then its members'.
    """
    raw = np.hstack(outputs)
    raw = LINKS[link].invert(raw.clip(1e-7, 1 - 1e-7) if link == LOGIT.name else raw)
    raw[:, 1:] -= raw[:, :1]
    return replace(table, numbers=np.hstack([raw, table.numbers]))


class CombinerMethod(ABC):
    """A way to fit a combiner. `OOFTable.fit` has already turned any margins into probabilities."""

    @property
    def name(self) -> str:
        """What people, and recipes in model files, call it."""
        return type(self).__name__

    @abstractmethod
    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> Combiner:
        """`blocks` has each member's OOF predictions, and `truth` is the perfect block."""

    def refine(
        self, fitted: Combiner, blocks: Blocks, score: Callable[[Combiner], float]
    ) -> Combiner:
        """A last step, for a method that needs the scorer itself and not only the objective."""
        return fitted

    def suits(self, metric: Metric) -> bool:
        return True


class Average(CombinerMethod):
    name = "average"

    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> Blend:
        return Blend(dict.fromkeys(blocks, 1 / len(blocks)))


class BestMember(Average):
    """The best of many is flattered by the choice, so the choice is cross-fitted like any other."""

    name = "best member"

    def refine(
        self, fitted: Combiner, blocks: Blocks, score: Callable[[Combiner], float]
    ) -> Combiner:
        return max((replace(fitted, weights={name: 1.0}) for name in sorted(blocks)), key=score)


class NonNegativeBlend(CombinerMethod):
    """The non-negative weights, summing to 1, that minimise the objective."""

    name = "non-negative weights"

    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> Blend:
        if len(blocks) == 1:
            return Blend(dict.fromkeys(blocks, 1.0))
        return Blend(_by_name(blocks, objective.blend_weights(_sorted(blocks), truth, row_weights)))


class LeanBlend(NonNegativeBlend):
    """Drops the lightest member, again and again, while the loss rises by no more than noise."""

    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> Blend:
        blend = super().fit(blocks, truth, row_weights, objective)
        losses = objective.losses(blend.predict(blocks), truth)
        while len(blend.weights) > 1:
            lightest = min(sorted(blend.weights), key=blend.weights.__getitem__)
            rest = {name: blocks[name] for name in blend.weights if name != lightest}
            leaner = super().fit(rest, truth, row_weights, objective)
            higher = objective.losses(leaner.predict(blocks), truth)
            rise = row_weights[:, None] * (higher - losses)
            if rise.sum() > rise.std() * np.sqrt(rise.size):
                break
            blend, losses = leaner, higher
        return blend


class GeometricBlend(CombinerMethod):
    """A product of powers of the members' probabilities, which also calibrates them."""

    name = "non-negative weights on log probabilities"

    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> Blend:
        logs = _log(_all_classes(np.array(_sorted(blocks)))).astype(np.float32)
        powers = geometric_weights(logs, _all_classes(truth), row_weights)
        if not powers.any():  # No member helps, and yet their order of the classes is all there is.
            powers = np.full(len(blocks), 1e-3 / len(blocks))
        return Blend(_by_name(blocks, powers / powers.sum()), sharpness=float(powers.sum()))

    def suits(self, metric: Metric) -> bool:
        return metric.task.role == "classifier"


class ScoredBlend(NonNegativeBlend):
    """Climbs the scorer itself, one member's weight at a time, from the objective's weights."""

    name = "non-negative weights, climbed on the scorer"

    def refine(
        self, fitted: Combiner, blocks: Blocks, score: Callable[[Combiner], float]
    ) -> Combiner:
        names = sorted(blocks)
        weights = np.array([fitted.weights.get(name, 0.0) for name in names])

        def blend(weights: np.ndarray) -> Blend:
            return Blend(_by_name(blocks, weights), fitted.calibrations, scale=fitted.scale)

        best = score(blend(weights))
        for step in (1.0, 0.5, 0.25, 0.1, 0.04) if len(names) > 1 else ():
            for alone in np.eye(len(names)):
                for tried in (
                    (1 - step) * weights + step * alone,
                    (weights - step * alone).clip(0),
                ):
                    is_new = tried.any() and not np.allclose(tried / tried.sum(), weights)
                    if is_new and (found := score(blend(tried / tried.sum()))) > best:
                        weights, best = tried / tried.sum(), found
        return blend(weights)

    def suits(self, metric: Metric) -> bool:
        """AutoStack's probabilities stay calibrated, so for classes it keeps to log loss."""
        return metric.task.role == "regressor" and not metric.is_its_objective


@dataclass(frozen=True)
class LevelledBlend(NonNegativeBlend):
    """Sets the average's level by the scorer, which no weights can if all the members are off.

    It `multiplies` where a target has a true zero, which keeps signs and ratios. Or else it adds.
    """

    multiplies: bool

    name = "non-negative weights and a level"

    def refine(
        self, fitted: Combiner, blocks: Blocks, score: Callable[[Combiner], float]
    ) -> Combiner:
        assert isinstance(fitted, Blend)
        average = fitted.predict(blocks)
        reach = float(average.std() + 0.01 * np.abs(average).mean())
        relative_reach = min(1.0, reach / (float(np.abs(average).mean()) or 1.0))

        def moved(by: float) -> Blend:
            if self.multiplies:
                return replace(fitted, factor=float(np.exp(by * relative_reach)))
            return replace(fitted, shift=float(by * reach))

        def loss(by: float) -> float:
            return -np.nan_to_num(score(moved(by)), nan=-1e100, neginf=-1e100)

        return moved(minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 1e-3}).x)

    def suits(self, metric: Metric) -> bool:
        """A least-squares blend has the right level already."""
        is_plain = metric.is_its_objective and isinstance(metric.objective, SquaredError)
        return metric.task.role == "regressor" and not is_plain


@dataclass(frozen=True)
class HedgedBlend(CombinerMethod):
    """For two classes, moves a blend's weights towards the members within noise of the best.

    A row of two classes says little, so on few rows much of what weights learn is luck. For a
    number or more classes, hedging costs as much as it saves.
    """

    method: CombinerMethod

    @property
    def name(self) -> str:
        return self.method.name

    def fit(
        self, blocks: Blocks, truth: np.ndarray, row_weights: np.ndarray, objective: Objective
    ) -> Combiner:
        blend, names = self.method.fit(blocks, truth, row_weights, objective), sorted(blocks)
        if objective.link is not LOGIT:
            return blend
        losses = 1e-12 + np.array(
            [row_weights @ objective.losses(blocks[name], truth).sum(axis=1) for name in names]
        )
        hedge = softmax(-len(truth) * (losses / losses.min() - 1) / _ROWS_OF_NOISE)
        hedge[hedge < 1e-3 * hedge.max()] = 0
        part = 1 / (1 + len(truth) / _ROWS_FOR_HALF_A_HEDGE)
        fitted = np.array([blend.weights.get(name, 0.0) for name in names])
        weights = (1 - part) * fitted + part * hedge / hedge.sum()
        return replace(blend, weights=_by_name(blocks, weights))

    def suits(self, metric: Metric) -> bool:
        return self.method.suits(metric)


AVERAGE, BEST_SINGLE = Average(), BestMember()
NON_NEGATIVE = NonNegativeBlend()
HEDGED = HedgedBlend(NON_NEGATIVE)
SCORED = ScoredBlend()
# AutoStack cross-fits each of these that suits its metric. The earlier wins a tie.
AUTO_METHODS: list[CombinerMethod] = [
    HEDGED,
    HedgedBlend(GeometricBlend()),
    SCORED,
]


def _sorted(blocks: Blocks) -> list[np.ndarray]:
    """By name, so that ties fall the same way in any order of the members."""
    return [blocks[name] for name in sorted(blocks)]


def _by_name(blocks: Blocks, sorted_weights: np.ndarray) -> dict[str, float]:
    weights = dict(zip(sorted(blocks), sorted_weights.tolist(), strict=True))
    return {name: weights[name] for name in blocks if weights[name]}


def _all_classes(block: np.ndarray) -> np.ndarray:
    return np.concatenate([1 - block, block], axis=-1) if block.shape[-1] == 1 else block


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-7))
