"""The user's metric, applied to stored predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import cohen_kappa_score, get_scorer

from outfold.core.decisions import CONFUSION_SCORES, Decision
from outfold.core.links import LOG
from outfold.core.objectives import Objective, objective_for
from outfold.core.roc import roc_auc
from outfold.core.scorer_names import (
    is_an_error,
    is_for_classes,
    label_of,
    name_of,
    scorer_parts,
    with_pos_label,
)
from outfold.core.tasks import (
    Classification,
    Regression,
    Task,
    classes_compete,
    is_binary,
    learns_logs,
)

_FOR_MANY_CLASSES = {
    "roc_auc": "roc_auc_ovr",
    **{name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")},
}
_SCORER_HINT = (
    ". A scorer is called as scorer(estimator, X, y), with sample_weight if there are weights, "
    "and must predict all of X at once. To use a metric function, wrap it in make_scorer."
)


class OOFColumn(NamedTuple):
    """One member's block for the training rows: NaN where it has no out-of-sample prediction."""

    block: np.ndarray
    is_margins: bool = False


@dataclass(frozen=True)
class Predictions:
    """A block of values or probabilities, and the margins that it was made from, if any.

    A row's class is that in `codes`, or else the one that `decision` gives, or else the likeliest.
    """

    block: np.ndarray
    margins: np.ndarray | None = None
    decision: Decision | None = None
    codes: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Predictions":
        margins, codes = (
            None if part is None else part[rows] for part in (self.margins, self.codes)
        )
        return Predictions(self.block[rows], margins, self.decision, codes)

    def decided(self, task: Classification) -> np.ndarray:
        """The code of each row's class."""
        if self.codes is not None:
            return self.codes
        if self.decision:
            return self.decision.codes(self.block)
        return (
            task.likeliest(self.block) if self.margins is None else task.likeliest(self.margins, 0)
        )

    def flipped(self, task: Classification) -> "Predictions":
        """The same predictions, with the two classes changing places."""
        margins = None if self.margins is None else -self.margins
        return Predictions(1 - self.block, margins, codes=1 - self.decided(task))


@dataclass(frozen=True)
class Metric:
    """Scores are in the scorer's sign, so higher is better. `shown` is for people.

    `scoring` is a name from `scorer_names`, or a callable that has none. `positive` is the position
    of the class that "f1" or the like is about. `surrogate` names the scorer to train for instead,
    where this one cannot be trained for.
    """

    task: Task
    scoring: str | Callable[..., float]
    positive: int = 1
    surrogate: str | None = None

    @classmethod
    def of(cls, scoring: Any, task: Task) -> Self:
        scoring = task.default_scoring if scoring is None else scoring
        name = name_of(scoring)
        if name == "kappa" and callable(scoring) and getattr(task, "ranks", None) is None:
            name = None  # scikit-learn's own takes text labels in the order of the alphabet.
        if name and callable(scoring) and task.role == "classifier" and not is_for_classes(name):
            name = None  # Such as the MAE of numbered classes.
        if name and classes_compete(task):
            name = _FOR_MANY_CLASSES.get(name, name)
        metric = cls(task, name or scoring)
        if not is_binary(task):
            return metric
        # scikit-learn's scorers are about the label 1, even where it comes first.
        label = parts.keywords.get("pos_label", 1) if (parts := scorer_parts(scoring)) else 1
        if label is None or (label == 1 and 1 not in task.classes.tolist()):
            return metric
        return metric.about(label)

    def about(self, pos_label: Any) -> Self:
        """This metric with `pos_label` as the positive class."""
        if not is_binary(self.task):
            raise ValueError("pos_label is for a target with two classes. Leave it out.")
        labels = self.task.classes.tolist()
        if pos_label not in labels:
            raise ValueError(f"pos_label={pos_label!r} is not one of the classes {labels}.")
        scoring = self.scoring if self.task.needs_codes else with_pos_label(self.scoring, pos_label)
        return replace(self, scoring=scoring, positive=labels.index(pos_label))

    def in_users_units(self) -> Self:
        """This metric for predictions that are not logs, even if the model learnt the log."""
        task = self.task
        return replace(self, task=Regression(task.width)) if isinstance(task, Regression) else self

    def check(self, y: np.ndarray, weights: np.ndarray | None, X: Any) -> None:
        """Try the metric on this target, so that a wrong one fails before any fitting."""
        if isinstance(self.scoring, str):
            self._check_task(self.scoring)
        if refusal := self.refusal(y, "at position {}".format):
            raise ValueError(refusal)
        if self._exact or self._from_confusion:
            return
        truth = self.task.encode(y)
        try:
            good = Predictions(0.9 * truth + 0.1 * truth.mean(axis=0))
            score = self._by_scorer(y, good, weights, X)
        except (AttributeError, TypeError, ValueError) as error:
            hint = _SCORER_HINT if self.may_read_features else ""
            raise ValueError(
                f"scoring={self.scoring!r} does not suit this target: {error}{hint}"
            ) from error
        if not np.isfinite(score):
            shown = "NaN" if np.isnan(score) else score
            raise ValueError(f"scoring={self.scoring!r} gives {shown}, even for good predictions.")

    def refusal(self, y: np.ndarray, place: Callable[[int], str]) -> str | None:
        """Why the metric cannot take this target. `place` says where a row is, by its position."""
        if not (self._exact and isinstance(self.task, Regression)):
            return None
        refused = self._exact.refuses(y).reshape(len(y), -1)
        if not len(rows := np.flatnonzero(refused.any(axis=1))):
            return None
        value = y.reshape(refused.shape)[refused][0]
        return (
            f"The metric {self.label} needs a {self._exact.targets} target, but it is {value:g} "
            f"{place(int(rows[0]))} ({len(rows):,} of {len(y):,} rows are refused). "
            "Leave such rows out, or choose another metric."
        )

    def _check_task(self, name: str) -> None:
        if is_for_classes(name) != (self.task.role == "classifier"):
            if is_for_classes(name):
                reason = "does not suit this target: it is for classes, not for regression"
                raise ValueError(f"scoring={name!r} {reason}.")
            raise ValueError(f"scoring={name!r} is for regression, not for classes.")
        if name == "kappa" and getattr(self.task, "ranks", None) is None:
            raise ValueError(
                "Quadratic kappa needs classes that have an order, and text has none. Give the "
                "target as numbers or, in Python, as an ordered pandas Categorical."
            )

    @property
    def label(self) -> str:
        if isinstance(self.scoring, str):
            return label_of(self.scoring)
        function = parts.function if (parts := scorer_parts(self.scoring)) else self.scoring
        function = function.func if isinstance(function, partial) else function
        name = getattr(function, "__name__", "score")
        return name.replace("_", " ") if parts else name

    @property
    def lower_is_better(self) -> bool:
        if isinstance(self.scoring, str):
            return is_an_error(self.scoring)
        return bool((parts := scorer_parts(self.scoring)) and parts.lower_is_better)

    @property
    def is_root(self) -> bool:
        """Whether it is the root of the mean of `row_losses`."""
        return isinstance(self.scoring, str) and self.scoring.startswith("neg_root_")

    @property
    def is_about_order(self) -> bool:
        """Whether only the order of the rows counts, for two classes."""
        return is_binary(self.task) and self.scoring in ("roc_auc", "average_precision")

    @property
    def may_read_features(self) -> bool:
        """A user's own callable is given `X`. scikit-learn's scorers only pass it to the model."""
        return callable(self.scoring) and not scorer_parts(self.scoring)

    @property
    def may_be_undefined(self) -> bool:
        """Whether some finite predictions have no finite score."""
        return callable(self.scoring) or (self._exact is not None and self._exact.link is LOG)

    @cached_property
    def own_objective(self) -> Objective | None:
        """The loss whose minimum is this metric's best, if there is one."""
        return objective_for(self.task, self.scoring) if isinstance(self.scoring, str) else None

    @cached_property
    def objective(self) -> Objective:
        """The loss that members' blocks are trained and blended for."""
        objective = objective_for(self.task, self.surrogate or "") or self.own_objective
        objective = objective or objective_for(self.task, self.task.default_scoring)
        assert objective
        return objective.on_logs() if learns_logs(self.task) else objective

    @property
    def is_its_objective(self) -> bool:
        """Whether to minimise `objective` is to do best by this metric."""
        return self.objective is self.own_objective and not learns_logs(self.task)

    @cached_property
    def _exact(self) -> Objective | None:
        own = self.own_objective
        return own if own and str(self.scoring).partition(":")[0] in own.exact_scorers else None

    @property
    def _from_confusion(self) -> bool:
        is_named = isinstance(self.scoring, str) and self.scoring in CONFUSION_SCORES
        return is_named and isinstance(self.task, Classification)

    def shown(self, score: float) -> float:
        return -score if self.lower_is_better else score

    def score(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None, X: Any = None
    ) -> float:
        task = self.task
        if (losses := self.row_losses(y, predicted.block)) is not None:
            if np.isinf(losses).any():
                return -np.inf
            means = np.average(losses, axis=0, weights=weights)
            return -float(np.mean(np.sqrt(means) if self.is_root else means))
        if area := self.roc_auc(y, predicted, weights):
            return area[0]
        if isinstance(task, Classification) and (by_confusion := self.confusion_scorer()):
            size = len(task.classes)
            cells = np.bincount(task.codes(y) * size + predicted.decided(task), weights, size**2)
            return by_confusion(cells.reshape(size, size))
        try:
            return self._by_scorer(y, predicted, weights, X)
        except ValueError:
            if isinstance(task, Regression) and task.decide(predicted.block).min() <= 0:
                return -np.inf  # A log error or a deviance is not defined for such a prediction.
            if not isinstance(task, Classification):
                raise
            present = np.unique(task.codes(y))
            if not 1 < len(present) < len(task.classes):
                raise
        # Scorers of probabilities refuse a column for a class that these rows lack.
        fewer = Metric(Classification(task.classes[present]), self.scoring)
        block = predicted.block[:, present] + 1e-15
        block /= block.sum(axis=1, keepdims=True)
        return fewer._by_scorer(y, Predictions(block[:, -fewer.task.width :]), weights, X)

    def roc_auc(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None
    ) -> tuple[float, np.ndarray] | None:
        """The score and each row's part in its error, if it is the ROC AUC of two classes."""
        if not (self.scoring == "roc_auc" and is_binary(self.task)):
            return None
        values = predicted.block if predicted.margins is None else predicted.margins
        weights = weights if weights is not None and weights.any() else np.ones(len(y))
        return roc_auc(values[:, 0], self.task.codes(y) == 1, weights)

    def confusion_scorer(self) -> Callable[[np.ndarray], float] | None:
        """What scores a matrix of actual by decided classes, if that is all the metric needs."""
        if not (isinstance(self.task, Classification) and self._from_confusion):
            return None
        formula, ranks = CONFUSION_SCORES[str(self.scoring)], self.task.ranks
        order = np.arange(len(self.task.classes)) if ranks is None else np.argsort(ranks)
        if is_binary(self.task):
            order = np.array([1 - self.positive, self.positive])
        return lambda cells: float(formula(cells[order][:, order] / (cells.sum() or 1)))

    def row_losses(self, y: np.ndarray, block: np.ndarray) -> np.ndarray | None:
        """Each row's loss for each target, where the metric is built on one."""
        if not (objective := self._exact):
            return None
        if not isinstance(self.task, Regression):
            return objective.losses(block, self.task.encode(y))
        # In the user's units, also under a log transform.
        pair = self.task.decide(block).reshape(block.shape), y.reshape(block.shape)
        return objective.losses(*map(objective.scale.invert, pair))

    def _by_scorer(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None, X: Any
    ) -> float:
        task, named = self.task, isinstance(self.scoring, str)
        is_kappa = (parts := scorer_parts(self.scoring)) and parts.function is cohen_kappa_score
        if is_kappa and isinstance(task, Classification) and task.ranks is not None:
            y, task = task.ranks[task.codes(y)], Classification(task.ranks)  # Not by the alphabet.
        elif isinstance(task, Classification) and (named or self._needs_codes(task)):
            # Codes score many times as fast as text labels, and put the positive class at 1.
            y, task = task.codes(y), Classification(np.arange(len(task.classes)))
            if named and self.positive == 0:
                y, predicted = 1 - y, predicted.flipped(task)
        weighted = {} if weights is None else {"sample_weight": weights}
        X = predicted.block if X is None else X
        return float(get_scorer(self.scoring)(_replayed(task, predicted), X, y, **weighted))

    def _needs_codes(self, task: Classification) -> bool:
        """Whether this is a metric of scikit-learn's for classes, and would refuse the labels."""
        parts = scorer_parts(self.scoring) if task.needs_codes else None
        module = str(getattr(parts and parts.function, "__module__", ""))
        return module.startswith("sklearn.") and not module.endswith("regression")


def _replayed(task: Task, predicted: Predictions) -> BaseEstimator:
    """A stand-in for a model, since a scorer takes a model rather than its predictions."""
    kind = _ReplayedRegressor if isinstance(task, Regression) else _ReplayedClassifier
    return kind(task, predicted)


class _Replayed(BaseEstimator):
    def __init__(self, task: Any, predicted: Predictions) -> None:
        self.task = task
        self.predicted = predicted

    def predict(self, X: Any) -> np.ndarray:
        if isinstance(self.task, Classification):
            return self.task.classes[self.predicted.decided(self.task)]
        if self.predicted.margins is None:
            return self.task.decide(self.predicted.block)
        return self.task.decide(self.predicted.margins, threshold=0.0)


class _ReplayedRegressor(RegressorMixin, _Replayed):
    pass


class _ReplayedClassifier(ClassifierMixin, _Replayed):
    @property
    def classes_(self) -> np.ndarray:
        return self.task.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.task.probabilities(self.predicted.block)

    def decision_function(self, X: Any) -> np.ndarray:
        margins = self.predicted.margins
        if margins is None:
            block = np.clip(self.predicted.block, 1e-300, 1 - 1e-16)
            margins = np.log(block if classes_compete(self.task) else block / (1 - block))
        return margins[:, 0] if self.task.width == 1 else margins
