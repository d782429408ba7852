"""The base of both graph estimators, and `OutSamplerTransformer`, which is a graph of one node."""

from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from outfold.core.metrics import Metric
from outfold.ensemble.result import FitResult
from outfold.execution.pool import Pool
from outfold.guest import as_guest
from outfold.members.introspection import tags_of
from outfold.members.member import as_seed
from outfold.stacking.base import Model
from outfold.stacking.graph.edges import SOURCE
from outfold.stacking.graph.fitted import FittedNode, forward
from outfold.stacking.graph.flow import Flow
from outfold.stacking.graph.nodes import Node, OOFSettings
from outfold.stacking.graph.plan import GraphPlan
from outfold.stacking.graph.training import GraphFit
from outfold.tables.containers import count_rows
from outfold.tables.profile import Profile


def default_settings() -> Any:
    """The graph routes arguments and names columns itself, whatever the global settings."""
    return config_context(enable_metadata_routing=False, transform_output="default")


class GraphModel(Model):
    nodes_: dict[str, FittedNode]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if not (nodes := self._nodes_if_valid()):
            return tags
        tags.target_tags.required = any(node.is_model for node in nodes)
        known = [(node, each) for node in nodes if (each := tags_of(node.estimator))]
        if len(known) == len(nodes):
            # OOF nodes hand on dense, complete numbers, whatever they were given.
            reached = {SOURCE}
            for node in nodes:
                if reached & {*node.parents} and not node.oof:
                    reached.add(node.name)
            inputs = [each.input_tags for node, each in known if reached & {*node.parents}]
            tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
            tags.input_tags.sparse = all(each.sparse for each in inputs)
            tags.input_tags.pairwise = all(each.pairwise for each in inputs)
        return tags

    def _nodes(self) -> dict[str, Node]:
        """The unfitted nodes, each after its parents."""
        raise NotImplementedError

    def _checked_nodes(self) -> dict[str, Node]:
        nodes = self._nodes()
        for number, node in enumerate(nodes.values(), start=1):
            node.check(is_last=number == len(nodes))
        return nodes

    def _nodes_if_valid(self) -> list[Node]:
        try:
            return list(self._checked_nodes().values())
        except (TypeError, ValueError):  # It is for `fit` to say what is wrong.
            return []

    def _train(
        self, X: Any, y: Any, arguments: dict[str, Any], seed: int, needs_output: bool
    ) -> Any:
        """Fit every node, and return the last one's output for the training rows, if needed."""
        with default_settings():
            plan = GraphPlan.of(self._checked_nodes(), X, y, arguments, seed, needs_output)
            with Pool.of(self, X) as pool:
                training = GraphFit(plan, pool)
                fitted = training.run()
        self.nodes_, self.schema_ = fitted, plan.schema
        self.result_ = _result(plan)
        return training.output(list(fitted)[-1]) if needs_output else None

    @property
    def _last(self) -> FittedNode:
        self._check_fitted()
        return list(self.nodes_.values())[-1]

    def _into_last(self, X: Any) -> Flow:
        """Send new rows through every node but the last."""
        if isinstance(X, str):
            raise TypeError("X is a single string. To predict one text, put it in a list.")
        X = self._conform(X)
        if count_rows(X) == 0:
            raise ValueError("The table is empty: it has no rows to predict.")
        return forward(list(self.nodes_.items())[:-1], Flow.of(X, [], self.n_jobs))


def _result(plan: GraphPlan) -> FitResult:
    """A graph is not scored. One that predicts has a metric to be evaluated by, and a profile."""
    last, data = list(plan.nodes.values())[-1], plan.flow.data
    assert data is not None
    if not last.is_model or last.oof:
        return FitResult(Profile(len(data)))
    classes = data.task.role == "classifier"
    profile = Profile.as_stored(plan.flow.tables[SOURCE], data.target, classes)
    return FitResult(profile, Metric.of(None, data.task))


class OutSamplerTransformer(TransformerMixin, GraphModel):
    """Turns a model into a transformer, for a `GraphPipeline` or any scikit-learn pipeline.

    Its columns are a regressor's predictions, or a classifier's probabilities (its margins, if
    it has none): `<ModelClass>__target` or `<ModelClass>__<label>`. Two classes give one column.

    Args:
        model: A classifier or a regressor.
        cv: A number of folds (shuffled; stratified for classes; whole groups if `groups` is
            given), a scikit-learn splitter, or `(train, test)` index pairs.
        random_state: Seeds the folds, and the model if it has no seed of its own.
        desired_output_type: "DataFrame", "NumpyArray" or "SparseArray". By default, a frame if
            `X` is one, and otherwise an array.
        columns_prefix: Puts `<prefix>__` in front of each column's name.
        n_jobs: The cores to use. -1 means all. In a graph, the graph's setting counts.
        cache, client: As for `StackerRegressor`.
        verbose: Show progress.

    Attributes:
        model_: A copy of `model`, fitted on all rows.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from outfold import OutSamplerTransformer
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> OutSamplerTransformer(Ridge()).fit_transform(X, y).columns.tolist()
        ['Ridge__target']
    """

    def __init__(
        self,
        model: Any,
        cv: Any = 10,
        random_state: Any = 123,
        desired_output_type: str | None = None,
        columns_prefix: str | None = None,
        *,
        n_jobs: int | None = -1,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.cv = cv
        self.random_state = random_state
        self.desired_output_type = desired_output_type
        self.columns_prefix = columns_prefix
        self.n_jobs = n_jobs
        self.cache = cache
        self.client = client
        self.verbose = verbose

    @as_guest
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train the model on all rows."""
        arguments = {"sample_weight": sample_weight, "groups": groups}
        self._train(X, y, arguments, as_seed(self.random_state), needs_output=False)
        return self

    @as_guest
    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Train on all rows, and return OOF predictions: NaN where no fold covers a row."""
        arguments = {"sample_weight": sample_weight, "groups": groups}
        return self._train(X, y, arguments, as_seed(self.random_state), needs_output=True)

    @as_guest
    def transform(self, X: Any) -> Any:
        """Predict new rows with the model that was trained on all rows."""
        with default_settings():
            return self._last.output(self._into_last(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the prediction columns."""
        self._input_names(input_features)
        return np.array(self._last.names_out, dtype=object)

    def set_params(self, **parameters: Any) -> Self:
        """Set its own parameters, and the model's as `model__<parameter>`."""
        own = self.get_params(deep=False)
        if unknown := [key for key in parameters if key.partition("__")[0] not in own]:
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for OutSamplerTransformer, which has "
                f"{list(own)}. To reach the model inside it, write 'model__{unknown[0]}'."
            )
        return super().set_params(**parameters)

    @property
    def model_(self) -> Any:
        return self._last.estimator

    def as_node(self, name: str, parents: tuple[str, ...], title: str = "Node") -> Node:
        """This transformer as a graph fits it."""
        oof = OOFSettings(self.cv, self.random_state, self.desired_output_type, self.columns_prefix)
        return Node(name, self.model, parents, True, oof, title)

    def _nodes(self) -> dict[str, Node]:
        name = getattr(self.model, "__name__", type(self.model).__name__)
        return {name: self.as_node(name, (SOURCE,), "Model")}

    def _named_models(self) -> dict[str, Any]:
        return {}
