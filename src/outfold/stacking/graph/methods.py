"""The methods of a fitted graph. It has those that its last node has."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TransformerTags
from sklearn.utils.metaestimators import available_if

from outfold.engine.estimators import tags_of
from outfold.stacking.graph.base import GraphModel, own_settings
from outfold.stacking.graph.nodes import Node, supervised_role
from outfold.stacking.graph.refusals import blaming


def last_has(method: str) -> Callable[[Any], Any]:
    return available_if(lambda graph: graph._offers(method))


class LastNodeMethods(GraphModel):
    @last_has("predict")
    def predict(self, X: Any) -> np.ndarray:
        """Predict the target, in its own units or labels."""
        output, member = self._ask("predict", X), self._last.member
        return member.task.decide(output) if member else output

    @last_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a probability for each class, in the order of `classes_`."""
        output = self._ask("predict_proba", X)
        return self._task.probabilities(output) if self._last.member else output

    @last_has("predict_proba")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @last_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """The last node's margins."""
        output = self._ask("decision_function", X)
        return output[:, 0] if output.shape[1:] == (1,) else output

    @last_has("score")
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, R² for a regressor, or else the last node's own score."""
        last = self._last
        if last.member:
            metric = accuracy_score if self._task.role == "classifier" else r2_score
            return float(metric(y, self.predict(X), sample_weight=sample_weight))
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        with own_settings():
            return float(last.estimator.score(last.input(self._into_last(X)), y, **weighted))

    @property
    def classes_(self) -> np.ndarray:
        return self._task.classes if self._last.member else self._last.estimator.classes_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        last = self._last_node()
        if last is None:
            return tags
        own = None if last.sampling else tags_of(last.estimator)
        if own:
            tags.estimator_type = own.estimator_type
            tags.target_tags.multi_output = own.target_tags.multi_output
            tags.classifier_tags = deepcopy(own.classifier_tags)
            tags.regressor_tags = deepcopy(own.regressor_tags)
        if last.is_model and not last.sampling and tags.estimator_type is None:
            tags.estimator_type = supervised_role(last.estimator)
            if tags.estimator_type == "classifier":
                tags.classifier_tags = ClassifierTags()
            else:
                tags.regressor_tags = RegressorTags()
        if self._offers("transform"):
            tags.transformer_tags = TransformerTags()
        return tags

    @property
    def _task(self) -> Any:
        return self._last.member and self._last.member.task

    def _last_node(self) -> Node | None:
        return next(reversed(self._nodes_if_valid()), None)

    def _offers(self, method: str) -> bool:
        last = self._last_node()
        if last is None:  # Let the call reach `fit`, which says what is wrong with the graph.
            return True
        if last.is_model and method == "transform":
            return last.sampling is not None
        return last.sampling is None and hasattr(last.estimator, method)

    def _ask(self, method: str, X: Any) -> Any:
        with own_settings():
            last, flow = self._last, self._into_last(X)
            with blaming(last.label):
                return last.ask(method, flow)
