"""Fitting a graph from the roots down. The models of one layer go to the pool together."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from outfold.core.folds import Fold, covered_rows
from outfold.ensemble.combiners import Blocks
from outfold.ensemble.meta_model import (
    MetaInput,
    check_predictions_arrive,
    letting_predictions_through,
)
from outfold.execution.jobs import MemberRun
from outfold.execution.pool import Pool
from outfold.execution.schedules import folds_and_refits
from outfold.guest import limited_threads
from outfold.members.fitting import FittedEstimator, stops_early
from outfold.members.introspection import limit_threads
from outfold.members.member import Member
from outfold.stacking.graph.edges import SOURCE
from outfold.stacking.graph.fitted import (
    FittedNode,
    InFoldModel,
    InFoldTransformers,
    fit_transformer,
)
from outfold.stacking.graph.flow import Flow, with_missing_rows
from outfold.stacking.graph.nodes import Node, fitted_in_folds, parents_of
from outfold.stacking.graph.plan import GraphPlan, narrowed
from outfold.stacking.graph.refusals import naming_the_node, refuse_unfit, with_advice
from outfold.tables.containers import Rows, is_frame, take_rows
from outfold.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class _ModelFit:
    """`in_folds` and `on_all_rows` are one run, unless the folds fit transformers too."""

    node: Node
    flow: Flow
    in_folds: MemberRun
    on_all_rows: MemberRun


class GraphFit:
    """One fit. A node's output holds only its `rows`: those that every OOF node above covers."""

    def __init__(self, plan: GraphPlan, pool: Pool) -> None:
        self.plan, self.pool = plan, pool
        self.outputs = plan.flow
        self.rows: dict[str, Rows] = {SOURCE: np.arange(plan.flow.shape[0])}
        self.fitted: dict[str, FittedNode] = {}

    def run(self) -> dict[str, FittedNode]:
        nodes = self.plan.nodes
        while len(self.fitted) < len(nodes):
            for node in nodes.values():
                if self._is_ready(node) and not node.is_model:
                    self._fit_transformer(node)
            self._check_waiting_models()
            if layer := [node for node in nodes.values() if self._is_ready(node)]:
                self._fit_models([self._model_fit(node) for node in layer])
        return {name: self.fitted[name] for name in nodes}

    def output(self, name: str) -> Any:
        """A node's output for every training row, with NaN in those that it does not cover."""
        return with_missing_rows(self.outputs.tables[name], self.rows[name], self.plan.flow)

    def _is_ready(self, node: Node) -> bool:
        return node.name not in self.fitted and all(parent in self.rows for parent in node.parents)

    def _check_waiting_models(self) -> None:
        """Look at every table that exists by now, so that a blender does not fail last of all."""
        for name, member in self.plan.members.items():
            for parent in self.plan.nodes[name].parents if name not in self.fitted else ():
                if parent in self.rows:
                    giver = "X" if parent == SOURCE else f"node {parent!r}"
                    refuse_unfit(str(member), member.estimator, giver, self.outputs.tables[parent])

    def _rows_into(self, node: Node) -> Rows:
        rows = reduce(np.intersect1d, (self.rows[parent] for parent in node.parents))
        if not len(rows):
            raise ValueError(
                f"{node} has no rows to learn from: its parents {list(node.parents)} predict "
                "different rows. Give their OOF nodes one `cv`."
            )
        return rows

    def _flow(self, sources: Any, rows: Rows) -> Flow:
        """The outputs of `sources`, with the labels and fit arguments, for `rows` only."""
        flow, tables = replace(self.outputs, tables={}), {}
        for name in sources:
            table, own = self.outputs.tables[name], self.rows[name]
            is_whole = len(own) == len(rows)
            tables[name] = table if is_whole else take_rows(table, np.searchsorted(own, rows))
        return replace(flow if len(rows) == len(self.rows[SOURCE]) else flow[rows], tables=tables)

    def _record(self, name: str, node: FittedNode, table: Any, rows: Rows) -> None:
        self.fitted[name], self.rows[name] = node, rows
        self.outputs = self.outputs.adding(name, table, node.names_out or [])

    def _fit_transformer(self, node: Node) -> None:
        transformer, rows = self.plan.transformers[node.name], self._rows_into(node)
        limit_threads(transformer, self.pool.local_cores)
        flow = self._flow(node.parents, rows)
        with limited_threads(self.pool.local_cores):
            fitted, table = fit_transformer(
                node.name, transformer, node.parents, flow, self.plan.seed
            )
        self._record(node.name, fitted, table, rows)

    def _model_fit(self, node: Node) -> _ModelFit:
        plan, rows = self.plan, self._rows_into(node)
        flow = self._flow(node.parents, rows)
        oof_parents = [parent for parent in node.parents if parent in plan.folds]
        member = keeping_predictions(plan.members[node.name], node, oof_parents, flow)
        folds = narrowed(plan.folds[node.name], rows, node) if node.name in plan.folds else []
        on_all_rows = in_folds = self._member_run(member, [], rows, folds)
        if folds and (head := fitted_in_folds(plan.nodes, node.name)):
            in_folds = self._member_run(member, head, rows, folds)
        return _ModelFit(node, flow, in_folds, on_all_rows)

    def _member_run(
        self, member: Member, head: list[str], rows: Rows, folds: list[Fold]
    ) -> MemberRun:
        """A run of the model that first fits the transformers in `head`."""
        plan, parents = self.plan, parents_of(self.plan.nodes)
        sources = {parent for name in [*head, member.name] for parent in parents[name]} - {*head}
        table = flow = self._flow(sorted(sources), rows)
        assert flow.data is not None
        if head or flow.arguments[member.name]:
            transformers = {name: plan.transformers[name] for name in head}
            first = InFoldTransformers(transformers, parents, member.name, plan.seed)
            steps = [("head", first), ("model", member.estimator)]
            member = replace(member, estimator=InFoldModel(steps))
        else:
            with naming_the_node(str(member)):
                table = flow.joined(parents[member.name], flow.joined_names(parents[member.name]))
        weights = take_rows(plan.weights[member.name], rows)
        return MemberRun(member, replace(flow.data, X=table, weights=weights), folds)

    def _fit_models(self, layer: list[_ModelFit]) -> None:
        # A booster that stops early is refitted for as many rounds as its folds took.
        later = [
            fit
            for fit in layer
            if fit.in_folds is not fit.on_all_rows and stops_early(fit.in_folds.member.estimator)
        ]
        try:
            in_folds = [fit.in_folds for fit in layer if fit.in_folds.folds]
            refits = [fit.on_all_rows for fit in layer if fit not in later]
            self.pool.run(folds_and_refits(self.pool.cores, "raise", in_folds, refits))
            for fit in later:
                fit.on_all_rows.outcomes.update(fit.in_folds.outcomes)
            refits = [fit.on_all_rows for fit in later]
            self.pool.run(folds_and_refits(self.pool.cores, "raise", refits=refits))
        except (TypeError, ValueError) as error:
            failed = [f.on_all_rows for f in layer if f.in_folds.failure or f.on_all_rows.failure]
            for run in failed:
                raise with_advice(error, run.member.estimator, run.data.X) from error.__cause__
            raise
        for fit in layer:
            self._record_model(fit)

    def _record_model(self, fit: _ModelFit) -> None:
        node, run, (model,) = fit.node, fit.in_folds, fit.on_all_rows.models()
        assert isinstance(model, FittedEstimator)
        if isinstance(model.estimator, InFoldModel):
            model = replace(model, estimator=model.estimator["model"])
        names_in, rows, table = fit.flow.joined_names(node.parents), self._rows_into(node), None
        fitted = FittedNode(str(node), model.estimator, node.parents, names_in, member=model)
        if (schema := Schema.of(fitted.input(fit.flow[np.arange(1)]))).categories:
            fitted = replace(fitted, schema=schema)
        if node.oof:
            names, output_type = node.prediction_names(model.task), node.oof.output_type
            fitted = replace(fitted, names_out=names, output_type=output_type)
            if run.folds:
                covered = covered_rows(run.folds, len(rows))
                rows = rows[covered]
                table = self._flow([], rows).labelled(run.oof()[covered], names, output_type)
        self._record(node.name, fitted, table, rows)


@dataclass(frozen=True)
class _NodeInput(MetaInput):
    """The table of a node with these `parents`, of which `members` give predictions."""

    parents: tuple[str, ...]

    def table(self, X: Flow, blocks: Blocks) -> Any:
        for name in self.members:
            X = X.adding(name, X.labelled(blocks[name], X.names[name]), X.names[name])
        return X.joined(self.parents, X.joined_names(self.parents))


def keeping_predictions(member: Member, node: Node, oof_parents: list[str], flow: Flow) -> Member:
    """`member`, widened if it would drop prediction columns. If that fails, it is refused."""
    assert flow.data is not None
    if not oof_parents:
        return member
    data = replace(flow.data, X=flow)
    # The stacker's helper expects the predictions last. Names allow for any order; positions not.
    features = [parent for parent in node.parents if parent not in oof_parents]
    reordered = (*features, *oof_parents)
    columns = flow.joined_names(reordered)[-len(oof_parents) * data.task.width :]
    if reordered == node.parents or all(map(is_frame, flow.tables.values())):
        predictions_last = _NodeInput(oof_parents, columns, bool(features), reordered)
        member = letting_predictions_through(member, predictions_last, data)
    as_written = _NodeInput(oof_parents, columns, bool(features), node.parents)
    check_predictions_arrive(member, as_written, data)
    return member
