"""What `GraphPipeline` shares with `OutSamplerTransformer`, which is a graph of one node."""

from typing import Any

from sklearn import config_context
from sklearn.utils import Tags

from outfold.core.metrics import Metric
from outfold.ensemble.result import FitResult
from outfold.execution.pool import Pool
from outfold.members.introspection import tags_of
from outfold.stacking.base import Model
from outfold.stacking.graph.edges import SOURCE
from outfold.stacking.graph.fitted import FittedNode, forward
from outfold.stacking.graph.flow import Flow
from outfold.stacking.graph.nodes import Node
from outfold.stacking.graph.plan import GraphPlan
from outfold.stacking.graph.training import GraphFit
from outfold.tables.containers import count_rows
from outfold.tables.profile import Profile


def default_settings() -> Any:
    """The graph routes arguments and names columns itself, whatever the global settings."""
    return config_context(enable_metadata_routing=False, transform_output="default")


class GraphModel(Model):
    n_jobs: int | None
    verbose: int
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
            with Pool.of(self) as pool:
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
