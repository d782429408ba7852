"""Fitted nodes, and how a transformer becomes one: on all rows, or inside a model's fold."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.validation import has_fit_parameter

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, max_folds, split
from outfold.execution.predicting import PredictCall, predict_all
from outfold.members.fitting import FittedEstimator, index_pairs, temporary_cv
from outfold.members.introspection import (
    clone_estimator,
    fit_arguments,
    fit_keyword,
    last_step,
    steps_of,
)
from outfold.stacking.graph.edges import Parents
from outfold.stacking.graph.flow import Flow
from outfold.stacking.graph.nodes import reads_labels
from outfold.stacking.graph.refusals import naming_the_node, suggesting_a_fix
from outfold.tables.containers import (
    column_names,
    copy_rows,
    count_rows,
    plain_name,
    sliceable,
    unique_names,
)
from outfold.tables.schema import Schema

_ENCODER_TAKES_FOLDS = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 9)
_SPLITTING = (TargetEncoder, RFECV, SequentialFeatureSelector)
_DEFAULT_COUNT = 5  # What scikit-learn means by `cv=None`.


@dataclass(frozen=True, eq=False)
class FittedNode:
    """A model has a `member`, which lines its output up with the classes.

    A model that was trained on categories has their `schema`: a new level reaches it as missing.
    """

    label: str
    estimator: Any
    parents: tuple[str, ...]
    names_in: list[str]
    names_out: list[str] | None = None
    member: FittedEstimator | None = None
    output_type: str | None = None
    schema: Schema | None = None

    def input(self, flow: Flow) -> Any:
        """A copy, since the table belongs to the user or to other nodes too."""
        return copy_rows(self._shared_input(flow))

    def output(self, flow: Flow) -> Any:
        """What an inner node hands on, for new rows."""
        with naming_the_node(self.label):
            made = self.ask(self.member.method if self.member else "transform", flow)
            return flow.labelled(_as_table(made), self.names_out or [], self.output_type)

    def ask(self, method: str, flow: Flow) -> Any:
        """A model gives a block, and any other estimator whatever its method returns."""
        table = self._shared_input(flow)
        with suggesting_a_fix(self.estimator, table):
            if self.member is None:
                return getattr(self.estimator, method)(copy_rows(table))
            return predict_all([PredictCall(self.member, table, method=method)], flow.n_jobs)[0]

    def _shared_input(self, flow: Flow) -> Any:
        table = flow.joined(self.parents, self.names_in)
        return self.schema.conform(table) if self.schema else table


def forward(nodes: Iterable[tuple[str, FittedNode]], flow: Flow) -> Flow:
    """Send new rows through fitted nodes, and collect every output."""
    for name, node in nodes:
        flow = flow.adding(name, node.output(flow), node.names_out or [])
    return flow


def fit_transformer(
    name: str, transformer: Any, parents: tuple[str, ...], flow: Flow, seed: int
) -> tuple[FittedNode, Any]:
    """Fit a copy of `transformer`, and return it with its output for the training rows."""
    assert flow.data is not None
    transformer = clone_estimator(transformer)
    node = FittedNode(f"Node {name!r}", transformer, parents, flow.joined_names(parents))
    # Without the labels, a node that is wrongly listed as label-free fails instead of leaking.
    y = flow.data.y if reads_labels(transformer) else None
    with naming_the_node(node.label):
        table = node.input(flow)
        with with_graph_folds(transformer, flow.data, seed), suggesting_a_fix(transformer, table):
            arguments = _shared_arguments(transformer, flow.data) | flow.arguments_of(name)
            if not hasattr(transformer, "transform"):
                transformer.fit(table, y, **arguments)
                return node, None
            if hasattr(transformer, "fit_transform"):
                made = _as_table(transformer.fit_transform(table, y, **arguments))
            else:
                transformer.fit(copy_rows(table), y, **arguments)
                made = _as_table(transformer.transform(table))
        if count_rows(made) != len(flow.data):
            raise ValueError(
                f"it turned {len(flow.data)} rows into {count_rows(made)}. A node must keep every "
                "row. For a column of text, use CountVectorizerWrapper."
            )
    names = _output_names(name, node, made)
    return replace(node, names_out=names), flow.labelled(made, names)


def takes_weights(transformer: Any) -> bool:
    """Few transformers accept weights among their `**params`. Two wrappers pass them on."""
    step = last_step(transformer)
    if type(step) in (RFE, SelectFromModel):
        return fit_keyword(step, "sample_weight") is not None
    return bool(has_fit_parameter(step, "sample_weight"))


def _shared_arguments(transformer: Any, data: Dataset) -> dict[str, Any]:
    if not takes_weights(transformer):
        data = replace(data, weights=None)
    return fit_arguments(transformer, data)


def _output_names(name: str, node: FittedNode, made: Any) -> list[str]:
    if (own := column_names(made)) is not None:
        return [str(column) for column in own]
    width = made.shape[1] if len(getattr(made, "shape", ())) > 1 else 1
    try:
        names = list(map(str, node.estimator.get_feature_names_out(node.names_in or None)))
    except (AttributeError, TypeError, ValueError):
        names = []
    if len(names) != width:
        return [f"{name}__{position}" for position in range(width)]
    if sparse.issparse(made):  # No model will see these names.
        return names
    given = set(node.names_in)
    return unique_names(each if each in given else plain_name(each) for each in names)


def _as_table(made: Any) -> Any:
    if isinstance(made, tuple):  # PLS returns the scores of `y` too.
        made = made[0]
    return np.asarray(made) if isinstance(made, np.matrix) else sliceable(made)


def with_graph_folds(transformer: Any, data: Dataset, seed: int) -> AbstractContextManager[None]:
    """Steps that split their own training rows get folds by the graph's groups and time."""
    steps = (step for step in steps_of(transformer) if isinstance(step, _SPLITTING))
    return temporary_cv({step: _folds_for(step, data, seed) for step in steps})


def _folds_for(step: Any, data: Dataset, seed: int) -> Any:
    cv = _DEFAULT_COUNT if step.cv is None else step.cv
    if not isinstance(cv, Integral):
        return cv if data.groups is None else index_pairs(cv, data, seed)
    count = min(int(cv), max_folds(data))
    is_plain = data.groups is None and data.times is None
    if not isinstance(step, TargetEncoder):
        return cv if is_plain else split(data, count, seed)
    if _ENCODER_TAKES_FOLDS:  # Even without groups, since its own folds have no seed.
        return _covering_folds(data, count, seed)
    if is_plain:
        return count
    raise ValueError(
        "Before scikit-learn 1.9, TargetEncoder cannot keep to groups or time order, and would "
        "leak labels. Upgrade scikit-learn, or use another encoder."
    )


def _covering_folds(data: Dataset, count: int, seed: int) -> list[Fold]:
    """Folds that predict each row once, from other groups and, given times, from earlier periods.

    Rows that have no such past are predicted from the earliest period that has other groups.
    """
    folds = split(replace(data, times=None), count, seed)
    if data.times is None:
        return folds
    period = np.searchsorted(np.sort(data.times), data.times) * (count + 1) // len(data)
    return [
        Fold(train[period[train] <= max(now - 1, period[train].min())], test[period[test] == now])
        for train, test in folds
        for now in np.unique(period[test])
    ]


class InFoldTransformers(BaseEstimator):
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


class InFoldModel(Pipeline):
    """A model with the nodes above it that read the labels, so that each fold fits its own.

    Its steps are "head" and "model". The model also gets its node's own fit arguments.
    """

    def fit(self, X: Flow, y: Any = None, **params: Any) -> Self:
        own = X.arguments_of(self["head"].model)
        super().fit(X, y, **params, **{f"model__{key}": value for key, value in own.items()})
        return self

    def __sklearn_is_fitted__(self) -> bool:
        # Pipeline would ask the model, which need not be built on scikit-learn's classes.
        return hasattr(self["head"], "names_")
