"""`GraphPipeline`: a directed acyclic graph of transformers and models, as one estimator."""

from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TransformerTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from outfold.guest import as_guest
from outfold.members.introspection import class_name, tags_of
from outfold.members.member import as_seed
from outfold.stacking.diagram import FEATURES, Diagram, DrawingMixin
from outfold.stacking.drawing import Box, Edge, Style
from outfold.stacking.graph.base import GraphModel, OutSamplerTransformer, default_settings
from outfold.stacking.graph.edges import SOURCE, ancestors, named_nodes, read_parents, require_node
from outfold.stacking.graph.fitted import FittedNode
from outfold.stacking.graph.nodes import (
    Node,
    fitted_in_folds,
    is_bare_model,
    parents_of,
    supervised_role,
)
from outfold.stacking.graph.refusals import naming_the_node
from outfold.transformers.base import PassThrough


def last_has(method: str) -> Callable[[Any], Any]:
    """A graph has the methods that its last node has."""
    return available_if(lambda graph: graph._offers(method))


class GraphPipeline(DrawingMixin, GraphModel):
    """Fits any stack that can be drawn. Its last node decides its type and its methods.

    Each root receives all of `X`. A node with several parents receives their outputs side by
    side, in the order in which the edges are written. A model above the last node hands on
    out-of-fold (OOF) predictions, and whatever reads `y` above it is fitted again in each fold.

    Args:
        models: A dict from node name to estimator, or a list of `(name, estimator)` pairs.
        edges: A list of paths, `[("a", "b", "d"), ("c", "d")]`; one path; or a string,
            `"a - b - d ; c - d"`. With none, a list of pairs is a chain.
        random_state: Seeds the nodes that have no seed of their own.
        n_jobs: The cores to use for workers and threads together. -1 means all.
        cache, client: As for `StackerRegressor`.
        verbose: Show progress.

    Attributes:
        models_: Each node's estimator, fitted on all rows. For an OOF node, the model inside it.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import LogisticRegression
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from sklearn.svm import SVC
        >>> from outfold import GraphPipeline
        >>> X, y = load_iris(return_X_y=True)
        >>> nodes = {"bayes": GaussianNB(), "svc": SVC(), "top": LogisticRegression()}
        >>> graph = GraphPipeline(nodes, "bayes - top ; svc - top").fit(X, y)
        >>> graph.get_feature_names_at_node("svc")
        ['SVC__0', 'SVC__1', 'SVC__2']
        >>> graph.predict(X[[0, 50, 100]])
        array([0, 1, 2])
    """

    _container: str | None = None  # What `set_output` asked for.

    def __init__(
        self,
        models: Any,
        edges: Any = None,
        *,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self.models = models
        self.edges = edges
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.cache = cache
        self.client = client
        self.verbose = verbose

    @as_guest
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, **arguments: Any
    ) -> Self:
        """Fit every node. An argument named `node__argument` goes to that node's `fit`."""
        arguments |= {"sample_weight": sample_weight, "groups": groups}
        self._train(X, y, arguments, as_seed(self.random_state), needs_output=False)
        return self

    @last_has("transform")
    @as_guest
    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, **arguments: Any
    ) -> Any:
        """Fit, and return the last node's output: OOF values, NaN where no fold covers a row."""
        arguments |= {"sample_weight": sample_weight, "groups": groups}
        table = self._train(X, y, arguments, as_seed(self.random_state), needs_output=True)
        return self._as_configured(table)

    @last_has("transform")
    @as_guest
    def transform(self, X: Any) -> Any:
        """The last node's output for new rows."""
        with default_settings():
            table = self._last.output(self._into_last(X))
        return self._as_configured(table)

    @last_has("predict")
    @as_guest
    def predict(self, X: Any) -> np.ndarray:
        """Predict the target, in its own units or labels."""
        output, member = self._ask("predict", X), self._last.member
        return member.task.decide(output) if member else output

    @last_has("predict_proba")
    @as_guest
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a probability for each class, in the order of `classes_`."""
        output = self._ask("predict_proba", X)
        return self._task.probabilities(output) if self._last.member else output

    @last_has("predict_proba")
    @as_guest
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @last_has("decision_function")
    @as_guest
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
        with default_settings():
            return float(last.estimator.score(last.input(self._into_last(X)), y, **weighted))

    @property
    def classes_(self) -> np.ndarray:
        return self._task.classes if self._last.member else self._last.estimator.classes_

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` gives: "default", "pandas" or "polars"."""
        if transform is not None:
            self._container = transform
        return self

    @last_has("transform")
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        self._input_names(input_features)
        return np.array(self._last.names_out, dtype=object)

    def get_input_features_at_node(self, node: str) -> list[str]:
        """The names of the columns that enter a node."""
        return list(self._fitted_node(node).names_in)

    def get_feature_names_at_node(self, node: str) -> list[str]:
        """The names of the columns that leave a node."""
        names = self._fitted_node(node).names_out
        if names is None:
            raise ValueError(
                f"Node {node!r} predicts, and hands on no columns. For those that enter it, "
                "call `get_input_features_at_node`."
            )
        return list(names)

    def get_subpipeline(self, end_node: str) -> Self:
        """The graph of `end_node` and all that is above it: fitted, if this one is."""
        parents = parents_of(self._nodes())
        require_node(end_node, parents, "get_subpipeline")
        kept = [*ancestors(parents, end_node, among=parents), end_node]
        models = with_oof_wrappers(self.models, self.edges)
        edges = [(a, b) for b in kept for a in parents[b] if a != SOURCE]
        part = type(self)(**self.get_params(deep=False)).set_params(
            models={name: models[name] for name in kept}, edges=edges or None
        )
        if hasattr(self, "schema_"):
            part.schema_, part.result_ = self.schema_, self.result_
            part.nodes_ = {name: self._fitted_node(name) for name in kept}
        return part

    @property
    def models_(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {name: node.estimator for name, node in self.nodes_.items()}

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._container)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        last = self._last_node()
        if last is None:
            return tags
        own = None if last.oof else tags_of(last.estimator)
        if own:
            tags.estimator_type = own.estimator_type
            tags.target_tags.multi_output = own.target_tags.multi_output
            tags.classifier_tags = deepcopy(own.classifier_tags)
            tags.regressor_tags = deepcopy(own.regressor_tags)
        if last.is_model and not last.oof and tags.estimator_type is None:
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
            return last.oof is not None
        return last.oof is None and hasattr(last.estimator, method)

    def _ask(self, method: str, X: Any) -> Any:
        with default_settings():
            last, flow = self._last, self._into_last(X)
            with naming_the_node(last.label):
                return last.ask(method, flow)

    def _named_models(self) -> dict[str, Any]:
        try:
            return named_nodes(self.models)
        except (TypeError, ValueError):  # Parameters are checked by `fit`.
            return {}

    def _nodes(self) -> dict[str, Node]:
        return read_nodes(self.models, self.edges, reserved=self.get_params(deep=False))

    def _diagram(self) -> Diagram:
        return graph_diagram(self._nodes())

    def _fitted_node(self, name: str) -> FittedNode:
        check_is_fitted(self)
        require_node(name, self.nodes_, "this graph")
        return self.nodes_[name]

    def _as_configured(self, table: Any) -> Any:
        # TransformerMixin would do this, but it would also give every graph a `transform`.
        container = self._container or get_config()["transform_output"]
        if container == "default":
            return table
        names = self.get_feature_names_out()
        wrapper = FunctionTransformer(feature_names_out=lambda *_: names)
        return wrapper.set_output(transform=container).fit_transform(table)


def with_oof_wrappers(models: Any, edges: Any) -> dict[str, Any]:
    """`models`, with each bare model above the last node wrapped as an OOF node."""
    estimators, last = named_nodes(models), list(read_parents(models, edges))[-1]
    samplers = [each for each in estimators.values() if isinstance(each, OutSamplerTransformer)]
    # The folds of the first OOF node: others might ignore its time order.
    folds = {"cv": samplers[0].cv, "random_state": samplers[0].random_state} if samplers else {}
    for name, estimator in estimators.items():
        if isinstance(estimator, str) and estimator == "passthrough":
            estimators[name] = PassThrough()
        elif name != last and is_bare_model(estimator):
            estimators[name] = OutSamplerTransformer(estimator, **folds)
    return estimators


def read_nodes(models: Any, edges: Any, reserved: Collection[str]) -> dict[str, Node]:
    """The nodes, each after its parents. `reserved` are the graph's own parameters."""
    estimators, parents = with_oof_wrappers(models, edges), read_parents(models, edges)
    nodes = {}
    for name in parents:
        if "__" in name or name in reserved:
            raise ValueError(
                f"Node {name!r} has a name that reads as a parameter. Rename it, without '__' "
                f"and unlike any of {sorted(reserved)}."
            )
        estimator = estimators[name]
        if isinstance(estimator, OutSamplerTransformer):
            nodes[name] = estimator.as_node(name, parents[name])
        else:
            nodes[name] = Node(name, estimator, parents[name], is_bare_model(estimator))
    return nodes


def graph_diagram(nodes: dict[str, Node]) -> Diagram:
    oof = [name for name, node in nodes.items() if node.oof]
    in_folds = {each for name in oof for each in fitted_in_folds(nodes, name)}
    boxes, edges = [FEATURES], []
    for name, node in nodes.items():
        note = ", OOF" if node.oof else ", per fold" if name in in_folds else ""
        style: Style = "transformer"
        if node.is_model:
            style = "member" if node.oof else "final"
        boxes.append(Box(name, name, class_name(node.estimator) + note, style))
        edges += [Edge(parent, name) for parent in node.parents]
    return boxes, edges
