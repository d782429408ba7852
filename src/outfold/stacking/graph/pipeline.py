"""`GraphPipeline`: a directed acyclic graph of transformers and models, as one estimator."""

from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from outfold.engine.members import as_seed
from outfold.stacking.diagram import Diagram, Drawn
from outfold.stacking.graph.base import own_settings
from outfold.stacking.graph.edges import SOURCE, ancestors, named_nodes, require_node
from outfold.stacking.graph.fitted import FittedNode
from outfold.stacking.graph.methods import LastNodeMethods, last_has
from outfold.stacking.graph.nodes import Node, parents_of
from outfold.stacking.graph.reading import graph_diagram, read_nodes, spelt_out


class GraphPipeline(Drawn, LastNodeMethods):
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
    """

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

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, **arguments: Any
    ) -> Self:
        """Fit every node. An argument named `node__argument` goes to that node's `fit`."""
        arguments |= {"sample_weight": sample_weight, "groups": groups}
        self._train(X, y, arguments, as_seed(self.random_state), needs_output=False)
        return self

    @last_has("transform")
    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, **arguments: Any
    ) -> Any:
        """Fit, and return the last node's output: OOF values, NaN where no fold covers a row."""
        arguments |= {"sample_weight": sample_weight, "groups": groups}
        table = self._train(X, y, arguments, as_seed(self.random_state), needs_output=True)
        return self._as_configured(table)

    @last_has("transform")
    def transform(self, X: Any) -> Any:
        """The last node's output for new rows."""
        with own_settings():
            table = self._last.output(self._into_last(X))
        return self._as_configured(table)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` gives: "default", "pandas" or "polars"."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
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
        models = spelt_out(self.models, self.edges)
        edges = [(a, b) for b in kept for a in parents[b] if a != SOURCE]
        part = type(self)(**self.get_params(deep=False)).set_params(
            models={name: models[name] for name in kept}, edges=edges or None
        )
        if hasattr(self, "schema_"):
            part.schema_ = self.schema_
            part._fitted = {name: self._fitted_node(name) for name in kept}
        return part

    @property
    def models_(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {name: node.estimator for name, node in self._fitted.items()}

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
        require_node(name, self._fitted, "this graph")
        return self._fitted[name]

    def _as_configured(self, table: Any) -> Any:
        # TransformerMixin would do this, but it would also give every graph a `transform`.
        own = getattr(self, "_sklearn_output_config", {})
        container = own.get("transform", get_config()["transform_output"])
        if container == "default":
            return table
        names = self.get_feature_names_out()
        wrapper = FunctionTransformer(feature_names_out=lambda *_: names)
        return wrapper.set_output(transform=container).fit_transform(table)
