"""Everything about a graph's fit that can be settled, or refused, before any node is fitted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import TargetEncoder

from outfold.engine.dataset import Dataset
from outfold.engine.early_stopping import stops_early
from outfold.engine.estimators import fresh, last_step, seed_unseeded, steps_of
from outfold.engine.folds import Fold, with_time_order
from outfold.engine.members import Member, as_seed, make_member, prepare_members, weight_problem
from outfold.stacking.base import NamedModels
from outfold.stacking.graph.edges import require_node
from outfold.stacking.graph.fitted import takes_weights
from outfold.stacking.graph.nodes import Node, graph_role, supervised_role
from outfold.stacking.graph.splits import shared_folds
from outfold.stacking.graph.tables import Flow, PerRow
from outfold.tables.containers import count_rows, sliceable
from outfold.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Plan:
    """`members` and `transformers` are seeded copies; `weights` holds each model's own."""

    nodes: dict[str, Node]
    schema: Schema
    flow: Flow
    members: dict[str, Member]
    transformers: dict[str, Any]
    folds: dict[str, list[Fold]]
    weights: dict[str, np.ndarray | None]
    seed: int

    @classmethod
    def of(
        cls,
        nodes: dict[str, Node],
        X: Any,
        y: Any,
        arguments: dict[str, Any],
        seed: int,
        needs_output: bool,
    ) -> Self:
        """`arguments` are `sample_weight`, `groups` and any `node__argument`."""
        arguments = dict(arguments)
        shared = arguments.pop("sample_weight"), arguments.pop("groups")
        role = graph_role(nodes)
        data = _dataset(X, y, role, *shared)
        schema = Schema.of(data.X)
        own = _by_node(arguments, nodes, len(data))

        seeds = {
            name: seed if (state := node.sampling.random_state) is None else as_seed(state)
            for name, node in nodes.items()
            if node.sampling
        }
        members = _members(nodes, seeds, data, seed)
        weights = {name: _own_weights(member, own[name], data) for name, member in members.items()}
        transformers = {
            name: _prepared(node.estimator, role, seed)
            for name, node in nodes.items()
            if not node.is_model
        }
        _check_projections(nodes, data)
        if data.groups is not None:
            for node in nodes.values():
                _check_groups_arrive(node)
        if not needs_output:  # Nothing reads the OOF values of a last node.
            seeds.pop(list(nodes)[-1], None)
        folds = shared_folds(nodes, seeds, data)
        for each in folds.values():
            data = with_time_order(data, each)

        flow = Flow.of(data.X, schema.feature_names())
        flow = replace(flow, data=replace(data, X=None), arguments=own)
        return cls(nodes, schema, flow, members, transformers, folds, weights, seed)


def _dataset(X: Any, y: Any, role: str | None, sample_weight: Any, groups: Any) -> Dataset:
    if role:
        return Dataset.checked(X, y, role, sample_weight, groups)
    # Transformers alone set no task, so `y` may be anything. Row numbers stand in for the checks.
    X = sliceable(X)
    data = Dataset.checked(X, np.arange(count_rows(X)), "regressor", sample_weight, groups)
    return replace(data, y=None if y is None else sliceable(y))


def _by_node(
    arguments: dict[str, Any], nodes: dict[str, Node], n_rows: int
) -> dict[str, dict[str, Any]]:
    own: dict[str, dict[str, Any]] = {name: {} for name in nodes}
    for key, value in arguments.items():
        name, _, argument = key.partition("__")
        if not argument:
            raise TypeError(
                f"Unknown fit argument {key!r}. To give it to a node, write `<node>__{key}`."
            )
        require_node(name, nodes, f"the fit argument {key!r}")
        if argument == "groups" and nodes[name].sampling:
            raise ValueError(f"{nodes[name]} shares its folds. Write `groups=`, not `{key}=`.")
        is_sized = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
        own[name][argument] = PerRow(value) if is_sized and count_rows(value) == n_rows else value
    return own


def _members(
    nodes: dict[str, Node], seeds: dict[str, int], data: Dataset, seed: int
) -> dict[str, Member]:
    """OOF nodes are prepared as a stacker's members are, so that the two agree."""
    members = {
        name: make_member(name, node.estimator, data, seed, node.title)
        for name, node in nodes.items()
        if node.is_model and not node.sampling
    }
    for shared in set(seeds.values()):
        models = {name: nodes[name].estimator for name in seeds if seeds[name] == shared}
        for name, member in zip(models, prepare_members(models, data, shared), strict=True):
            members[name] = replace(member, name=name, title=nodes[name].title)
    return members


def _own_weights(member: Member, arguments: dict[str, Any], data: Dataset) -> np.ndarray | None:
    """Take `sample_weight` out of a model's `arguments`, since the engine routes weights."""
    if "sample_weight" in arguments:
        given = arguments.pop("sample_weight")
        given = given.values if isinstance(given, PerRow) else given
        try:
            data = Dataset.checked(data.X, data.y, data.task.role, given)
        except ValueError as error:
            raise ValueError(f"{member} cannot use its own weights: {error}") from None
    if problem := weight_problem(member, data):
        raise ValueError(problem)
    if arguments and stops_early(member.estimator):
        raise ValueError(
            f"{member} stops early, on validation rows that are cut for it, and cannot also take "
            f"the fit arguments {list(arguments)}. Leave them out, or turn early stopping off."
        )
    return data.weights


def _check_projections(nodes: dict[str, Node], data: Dataset) -> None:
    """LDA and its like count as transformers, which is unsafe where they stand as models."""
    last = list(nodes.values())[-1]
    parents = [nodes[name] for name in last.parents if name in nodes]
    if not last.sampling and any(node.sampling for node in parents):
        for node in parents:
            is_selector = hasattr(last_step(node.estimator), "get_support")
            if not node.is_model and supervised_role(node.estimator) and not is_selector:
                raise ValueError(
                    f"{node} would hand {last.name!r} values for its own training rows, beside "
                    "OOF values. Wrap it in OutSamplerTransformer."
                )
    predicts = not last.is_model and supervised_role(last.estimator)
    if predicts and data.weights is not None and not takes_weights(last.estimator):
        raise ValueError(
            f"{last} cannot take sample weights. Replace it, or fit without `sample_weight`."
        )


def _check_groups_arrive(node: Node) -> None:
    hidden = [step for step in steps_of(node.estimator) if isinstance(step, NamedModels)]
    if unreached := [step for step in hidden if step is not last_step(node.estimator)]:
        raise ValueError(
            f"{node} holds a {type(unreached[0]).__name__} that `groups` cannot reach, so its "
            "folds would part the groups. Make that a node of its own."
        )


def _prepared(transformer: Any, role: str | None, seed: int) -> Any:
    transformer = fresh(transformer)
    seed_unseeded(transformer, seed)
    for step in steps_of(transformer):
        # Left to guess, it would take each value of a whole-number target for a class.
        if role == "regressor" and isinstance(step, TargetEncoder) and step.target_type == "auto":
            step.set_params(target_type="continuous")
    return transformer
