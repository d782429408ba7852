"""A model together with the nodes above it that read the labels, as one estimator.

The engine fits it like any member, so each fold gets its own selectors and encoders.
"""

from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from outfold.stacking.graph.edges import Parents
from outfold.stacking.graph.fitted import fit_transformer, forward
from outfold.stacking.graph.tables import Flow


class Head(BaseEstimator):
    """Turns a `Flow` into the table of the node `model`, by way of `transformers`."""

    def __init__(
        self, transformers: dict[str, Any], parents: Parents, model: str, seed: int
    ) -> None:
        self.transformers = transformers
        self.parents = parents
        self.model = model
        self.seed = seed

    def fit(self, X: Flow, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Flow, y: Any = None) -> Any:
        """The labels come with the flow, since `y` may be in codes for the model's sake."""
        self.nodes_ = {}
        for name, transformer in self.transformers.items():
            node, table = fit_transformer(name, transformer, self.parents[name], X, self.seed)
            self.nodes_[name] = node
            X = X.adding(name, table, node.names_out or [])
        self.names_ = X.joined_names(self.parents[self.model])
        return X.joined(self.parents[self.model], self.names_)

    def transform(self, X: Flow) -> Any:
        return forward(self.nodes_.items(), X).joined(self.parents[self.model], self.names_)


class HeadedModel(Pipeline):
    """The steps "head" and "model". The model also gets its node's own fit arguments."""

    def fit(self, X: Flow, y: Any = None, **params: Any) -> Self:
        own = X.arguments_of(self["head"].model)
        super().fit(X, y, **params, **{f"model__{key}": value for key, value in own.items()})
        return self

    def __sklearn_is_fitted__(self) -> bool:
        # Pipeline would ask the model, which need not be built on scikit-learn's classes.
        return hasattr(self["head"], "names_")
