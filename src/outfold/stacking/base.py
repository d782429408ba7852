"""What the ways in share: parameters by member name, fitted attributes, and prediction."""

import copy
import warnings
from collections.abc import Callable, Collection
from numbers import Real
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import InputTags, Tags
from sklearn.utils.metaestimators import available_if

from outfold.core.dataset import Dataset, check_aligned
from outfold.core.decisions import Threshold
from outfold.core.folds import Fold
from outfold.core.metrics import Metric
from outfold.core.scorer_names import scorer_parts, takes_pos_label
from outfold.core.tasks import Classification, is_binary
from outfold.ensemble.novelty import first_new
from outfold.ensemble.result import FitResult
from outfold.ensemble.stack import Stack, TargetStacks
from outfold.guest import as_guest
from outfold.members.introspection import clone_estimator, tags_of
from outfold.members.member import named_models
from outfold.stacking.diagram import Diagram, DrawingMixin, stack_diagram
from outfold.stacking.on_new import columns_to_measure
from outfold.tables.containers import to_pandas
from outfold.tables.profile import Profile
from outfold.tables.recurring import ENTITY
from outfold.tables.schema import Schema, SchemaMixin

_YES = ("1", "1.0", "true", "t", "yes", "y")


def from_result(path: str) -> Any:
    """A fitted attribute that shows a part of `result_`."""
    return property(attrgetter(f"result_.{path}"))


class Model(SchemaMixin, BaseEstimator):
    """The base of every estimator that has members. Its `fit` sets `result_`.

    As parameters, `rf` and `rf__max_depth` reach the member named rf.
    """

    n_jobs: int | None
    random_state: Any
    result_: FitResult
    profile_ = from_result("profile")

    _models_parameter: ClassVar[str] = "models"

    # With metadata routing on, weights and groups arrive with no set-up.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep=deep)
        for name, model in self._named_models().items() if deep else ():
            parameters.setdefault(name, model)
            if hasattr(model, "get_params") and not isinstance(model, type):
                parameters |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        own = super().get_params(deep=False)
        super().set_params(**{k: v for k, v in parameters.items() if k.partition("__")[0] in own})
        models = self._named_models()
        # Sorted, so that a member is replaced before its own parameters are set.
        for key in sorted(key for key in parameters if key.partition("__")[0] not in own):
            name, _, inner = key.partition("__")
            if name not in models:
                raise ValueError(
                    f"Invalid parameter {key!r}: {type(self).__name__} has no such parameter, "
                    f"and its models are named {list(models)}."
                )
            value = parameters[key]
            models[name] = (
                clone_estimator(models[name]).set_params(**{inner: value}) if inner else value
            )
            as_dict = isinstance(getattr(self, self._models_parameter), dict)
            setattr(self, self._models_parameter, models if as_dict else list(models.items()))
        return self

    def __sklearn_clone__(self) -> Self:
        """scikit-learn's clone, which keeps its settings, with our own copies of the parameters."""
        parameters = self.get_params(deep=False)
        blank = copy.copy(self)
        blank.__dict__.update(dict.fromkeys(parameters))
        cloned = BaseEstimator.__sklearn_clone__(blank)
        shared = {name: parameters.pop(name) for name in parameters.keys() & {"client"}}
        vars(cloned).update(clone_estimator(parameters), **shared)
        return cloned

    def __getstate__(self) -> dict[str, Any]:
        """A connection cannot be copied. A scheduler's address can."""
        state = super().__getstate__()
        return state if isinstance(state.get("client", ""), str) else state | {"client": None}

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()`, for twins whose signatures differ by one parameter."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _named_models(self) -> dict[str, Any]:
        try:
            return dict(named_models(getattr(self, self._models_parameter, None)))
        except TypeError:  # Parameters are checked by `fit`, as scikit-learn asks.
            return {}


class StackModel(DrawingMixin, Model):
    """A model whose `fit` also sets `stack_`."""

    _role: ClassVar[str]
    stack_: Stack
    leaderboard_ = from_result("leaderboard")
    oof_ = from_result("oof")
    oof_prediction_ = from_result("oof_prediction")

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target, in its own units or labels."""
        return self._output(X, lambda stack, table: stack.predict(table))

    @property
    def schema_(self) -> Schema:  # type: ignore[override]
        return self.stack_.schema

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if inputs := self._input_tags():
            tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
            tags.input_tags.sparse = all(each.sparse for each in inputs)
            tags.input_tags.pairwise = all(each.pairwise for each in inputs)
        return tags

    def _input_tags(self) -> list[InputTags]:
        models = (model for model in self._named_models().values() if model != "drop")
        return [tags.input_tags if (tags := tags_of(model)) else InputTags() for model in models]

    def _diagram(self) -> Diagram:
        fitted = self.__sklearn_is_fitted__()
        return stack_diagram(self.stack_ if fitted else self._named_models())

    def _conform(self, X: Any) -> Any:
        """A model cannot use a new level, so here it becomes missing."""
        self._check_fitted()
        return self.schema_.conform(X, type(self).__name__)

    @as_guest
    def _output(self, X: Any, call: Callable[[Stack, Any], np.ndarray]) -> np.ndarray:
        """What the stack makes of `X`, with a warning if that has plainly changed."""
        X = self._conform(X)
        output = call(self.stack_, X)
        if caution := self.result_.profile.range_caution(X):
            warnings.warn(caution, stacklevel=4)
        return output


class StackRegressor(RegressorMixin, StackModel):
    _role = "regressor"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as in scikit-learn."""
        check_aligned(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))


class StackClassifier(ClassifierMixin, StackModel):
    _role = "classifier"

    @property
    def classes_(self) -> np.ndarray:
        return self._class_task.classes

    @available_if(lambda self: self._offers("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a probability for each class, in the order of `classes_`."""
        block = self._output(X, lambda stack, table: stack.block(table, "predict_proba"))
        return self._class_task.probabilities(block)

    @available_if(lambda self: self._offers("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The blender's margins."""
        block = self._output(X, lambda stack, table: stack.block(table, "decision_function"))
        return block[:, 0] if block.shape[1] == 1 else block

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right, also for labels such as 0.5."""
        check_aligned(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if isinstance(task := self.stack_.task, Classification) and not task.needs_codes:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        actual = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        is_right = (actual.reshape(predicted.shape) == predicted).reshape(len(predicted), -1)
        return float(np.average(is_right.all(axis=1), weights=sample_weight))

    @property
    def pos_label_(self) -> Any:
        if self.result_.targets:
            return np.array([part.pos_label_ for part in parts_of(self).values()], dtype=object)
        return self._class_task.classes[self._positive]

    @property
    def threshold_(self) -> Any:
        if self.result_.targets:
            return np.array([part.threshold_ for part in parts_of(self).values()])
        positive, decision = self._positive, self.stack_.decision
        return decision.value_for(positive) if isinstance(decision, Threshold) else 0.5

    @threshold_.setter
    def threshold_(self, value: Any) -> None:
        self._check_fitted()
        parts = parts_of(self)
        if self.result_.targets:
            if np.size(value) not in (1, len(parts)):
                raise ValueError(f"Give one threshold, or one for each of {len(parts)} targets.")
            for part, each in zip(parts.values(), np.broadcast_to(value, len(parts)), strict=True):
                part.threshold_ = each
        elif not (is_binary(self.stack_.task) and hasattr(self, "predict_proba")):
            raise ValueError("A threshold is for a model that gives probabilities of two classes.")
        elif not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise ValueError(f"A threshold is a probability, from 0 to 1, not {value!r}.")
        else:  # In place, since a model in `by_target_` shares its stack with the whole.
            self.stack_.decision = Threshold(float(value), self._positive)

    @property
    def _positive(self) -> int:
        if not (self.result_.metric and is_binary(self.stack_.task)):
            raise AttributeError("Only a classifier of two classes has a positive one.")
        return self.result_.metric.positive

    @property
    def _class_task(self) -> Any:
        return self.stack_.task

    def _offers(self, method: str) -> bool:
        return method == "predict_proba"


class ChosenStack(StackModel):
    """What search and auto share: they chose the stack, so they owe an honest account of it.

    Regressors have `target_transform`, and classifiers have `pos_label`.
    """

    scoring: Any
    cv: Any
    on_error: str
    time_column: Any
    time_gap: Any
    time_budget: float | None
    score_ = from_result("score")
    score_se_ = from_result("score_se")
    score_on_new_ = from_result("score_on_new")
    verdict_ = from_result("verdict")
    notes_ = from_result("notes")

    def _checked_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, prefers_yes: bool = False
    ) -> tuple[Dataset, Metric]:
        budget = self.time_budget
        if budget is not None and not (isinstance(budget, int | float | np.number) and budget > 0):
            raise ValueError(f"time_budget must be a positive number of seconds, not {budget!r}.")
        transform = getattr(self, "target_transform", None)
        times = self.time_column, self.time_gap
        data = Dataset.checked(X, y, self._role, sample_weight, groups, transform, *times)
        if data.target.ndim > 1:
            raise ValueError(
                f"{type(self).__name__} takes one target column, but y has {data.target.shape[1]}. "
                "Fit one model for each, or use AutoStack or a Stacker."
            )
        metric = Metric.of(self.scoring, data.task)
        if (pos_label := getattr(self, "pos_label", None)) is not None:
            metric = metric.about(pos_label)
        elif is_binary(data.task) and not _names_its_class(self.scoring, data.task):
            position = _default_positive(data, data.task, prefers_yes)
            metric = metric.about(data.task.classes.tolist()[position])
        metric.check(data.target, data.weights, data.X)
        return data, metric

    def _surveyed(
        self, data: Dataset, profile: Profile, fixed: Collection[Any] = ()
    ) -> tuple[Dataset, dict[Any, str]]:
        """The rows with their copies marked, and the columns in which later rows may be new."""
        recurring = columns_to_measure(data, profile, fixed)
        used = to_pandas(data.X)[list(profile.columns)] if profile.left_out else None
        # An entity's rows are alike, and yet the score is for more rows of the same entities.
        return data.with_copies(used, loosely=ENTITY not in recurring.values()), recurring

    def _gap_sentences(self) -> list[str]:
        if self.time_gap is None:
            return []
        gap = f"more than {self.time_gap} of {self.time_column!r}"
        return [f"Every score keeps {gap} between training and validation rows."]


def copies_notes(data: Dataset, folds: list[Fold]) -> list[str]:
    if data.units is None or data.groups is not None:
        return []
    found = f"{len(data) - len(np.unique(data.units)):,} rows are copies or near copies of others"
    if any(np.isin(data.units[test], data.units[train]).any() for train, test in folds):
        return [f"{found}, and your cv parts them, so the score is too good."]
    return [f"{found}. Each shared a fold with its original, so the score is for new rows."]


def _names_its_class(scoring: Any, task: Classification) -> bool:
    """Whether a scorer from `make_scorer` is about one class, by its own word or by default."""
    parts = scorer_parts(scoring) if takes_pos_label(scoring) else None
    return bool(parts and parts.keywords.get("pos_label", 1) in task.classes.tolist())


def _default_positive(data: Dataset, task: Classification, prefers_yes: bool) -> int:
    """The rarer class. Where a direction hangs on it, that must not turn with the sample."""
    means_yes = [str(label).lower() in _YES for label in task.classes]
    if prefers_yes and sum(means_yes) == 1:
        return means_yes.index(True)
    return int(task.codes(data.target).mean() <= 0.5)


class ChosenRegressor(StackRegressor, ChosenStack):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Two columns, a lower and an upper bound, which hold `coverage` of the true values.

        They are conformal: they come from the stack's errors on rows that it was not trained on.
        A row with a new entity or a later date gets those of such rows.
        """
        return self._output(X, lambda stack, table: self._interval(stack, table, coverage))

    def _interval(self, stack: Stack, X: Any, coverage: float) -> np.ndarray:
        if self.result_.targets:
            raise ValueError("Intervals are for one target. Ask a model in `by_target_`.")
        if self.result_.held_out is None:
            raise ValueError("Intervals need clean rows. Fit again with `holdout` above 0.")
        block = stack.block(X, "predict")
        interval = self.result_.held_out.interval(stack.task, block, coverage)
        new_rows = first_new(stack.novelties, to_pandas(X)) if stack.novelties else []
        for novelty, rows in zip(stack.novelties, new_rows, strict=True):
            if len(rows):
                held_out = self.result_.on_new[novelty.column].held_out
                interval[rows] = held_out.interval(stack.task, block[rows], coverage)
        return interval


def result_of(model: Any) -> FitResult:
    """A file may hold any estimator. One that is not ours has an empty result."""
    return model.result_ if isinstance(model, Model) else FitResult(Profile(0))


def parts_of(model: Any) -> dict[Any, Any]:
    """A fitted model for each of several targets, by its name. Or else `{None: model}`."""
    if not isinstance(stacks := getattr(model, "stack_", None), TargetStacks):
        return {None: model}
    parts = {name: copy.copy(model) for name in stacks.stacks}
    for name, part in parts.items():
        part.stack_, part.result_ = stacks.stacks[name], model.result_.targets[name]
    return parts
