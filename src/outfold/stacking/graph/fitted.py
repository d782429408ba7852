"""Fitted nodes, and how a transformer becomes one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.utils.validation import has_fit_parameter

from outfold.engine.dataset import Dataset
from outfold.engine.estimators import fit_arguments, fit_keyword, fresh, last_step
from outfold.engine.fitting import FittedMember
from outfold.engine.predicting import Call, predict_all
from outfold.stacking.graph.inner_folds import lending_folds
from outfold.stacking.graph.label_free import reads_labels
from outfold.stacking.graph.refusals import advising, blaming
from outfold.stacking.graph.tables import Flow
from outfold.tables.containers import (
    column_names,
    copy_rows,
    count_rows,
    sliceable,
    unique_names,
)
from outfold.tables.joining import plain_name
from outfold.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class FittedNode:
    """A model has a `member`, which lines its output up with the classes.

    A model that was trained on categories has their `schema`: a new level reaches it as a gap.
    """

    label: str
    estimator: Any
    parents: tuple[str, ...]
    names_in: list[str]
    names_out: list[str] | None = None
    member: FittedMember | None = None
    output_type: str | None = None
    schema: Schema | None = None

    def input(self, flow: Flow) -> Any:
        """A copy, since the table belongs to the user or to other nodes too."""
        return copy_rows(self._shared_input(flow))

    def output(self, flow: Flow) -> Any:
        """What an inner node hands on, for new rows."""
        with blaming(self.label):
            made = self.ask(self.member.method if self.member else "transform", flow)
            return flow.labelled(_as_table(made), self.names_out or [], self.output_type)

    def ask(self, method: str, flow: Flow) -> Any:
        """A model gives a block, and any other estimator whatever its method returns."""
        table = self._shared_input(flow)
        with advising(self.estimator, table):
            if self.member is None:
                return getattr(self.estimator, method)(copy_rows(table))
            return predict_all([Call(self.member, table, method=method)], flow.n_jobs)[0]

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
    transformer = fresh(transformer)
    node = FittedNode(f"Node {name!r}", transformer, parents, flow.joined_names(parents))
    # Without the labels, a node that is wrongly listed as label-free fails instead of leaking.
    y = flow.data.y if reads_labels(transformer) else None
    with blaming(node.label):
        table = node.input(flow)
        with lending_folds(transformer, flow.data, seed), advising(transformer, table):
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
