"""What every stacking estimator shares: parameters by member name, and prediction."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import InputTags, Tags
from sklearn.utils.metaestimators import available_if

from outfold.engine.estimators import fresh, tags_of
from outfold.engine.members import named_models
from outfold.stacking.diagram import Diagram, Drawn, stack_diagram
from outfold.stacking.stack import Stack
from outfold.tables.knows_columns import KnowsColumns
from outfold.tables.schema import Schema


class NamedModels(BaseEstimator):
    """Lets `rf` and `rf__max_depth` reach the member named rf."""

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
            models[name] = fresh(models[name]).set_params(**{inner: value}) if inner else value
            as_dict = isinstance(getattr(self, self._models_parameter), dict)
            setattr(self, self._models_parameter, models if as_dict else list(models.items()))
        return self

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False)
        copy = type(self)(**fresh(parameters | {"client": None}) | {"client": parameters["client"]})
        for setting in ("_metadata_request", "_sklearn_output_config"):
            if setting in vars(self):
                setattr(copy, setting, fresh(getattr(self, setting)))
        return copy

    def __getstate__(self) -> dict[str, Any]:
        """A connection cannot be copied. A scheduler's address can."""
        state = super().__getstate__()
        return state if isinstance(state["client"], str) else state | {"client": None}

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()`, for twins whose signatures differ by one parameter."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _named_models(self) -> dict[str, Any]:
        try:
            return dict(named_models(getattr(self, self._models_parameter)))
        except TypeError:  # Parameters are checked by `fit`, as scikit-learn asks.
            return {}


class StackModel(Drawn, KnowsColumns, NamedModels):
    """An estimator whose `fit` sets `stack_`."""

    _role: ClassVar[str]
    stack_: Stack

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target, in its own units or labels."""
        block = self._block(X, "predict")
        return self.stack_.task.decide(block, self.stack_.threshold)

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
        """A model cannot use a new level, so here it becomes a gap."""
        self._check_fitted()
        return self.schema_.conform(X, type(self).__name__)

    def _block(self, X: Any, method: str) -> np.ndarray:
        X = self._conform(X)
        return self.stack_.block(X, method)


class StackRegressor(RegressorMixin, StackModel):
    _role = "regressor"


class StackClassifier(ClassifierMixin, StackModel):
    _role = "classifier"

    @property
    def classes_(self) -> np.ndarray:
        return self._class_task.classes

    @available_if(lambda self: self._offers("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a probability for each class, in the order of `classes_`."""
        block = self._block(X, "predict_proba")
        return self._class_task.probabilities(block)

    @available_if(lambda self: self._offers("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The blender's margins."""
        block = self._block(X, "decision_function")
        return block[:, 0] if block.shape[1] == 1 else block

    @property
    def _class_task(self) -> Any:
        return self.stack_.task

    def _offers(self, method: str) -> bool:
        return method == "predict_proba"
