"""Everything about a graph's fit that can be settled, or refused, before any node is fitted."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import joblib
import numpy as np
from sklearn.preprocessing import TargetEncoder

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, draw_folds, with_time_order
from outfold.members.fitting import stops_early
from outfold.members.introspection import clone_estimator, last_step, seed_unseeded, steps_of
from outfold.members.member import Member, as_seed, make_member, prepare_members, weight_problem
from outfold.stacking.base import Model
from outfold.stacking.graph.edges import ancestors, require_node
from outfold.stacking.graph.fitted import takes_weights
from outfold.stacking.graph.flow import Flow, PerRow
from outfold.stacking.graph.nodes import Node, graph_role, parents_of, supervised_role
from outfold.tables.containers import Rows, count_rows, sliceable
from outfold.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class GraphPlan:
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
            name: seed if (state := node.oof.random_state) is None else as_seed(state)
            for name, node in nodes.items()
            if node.oof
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
        folds = _shared_folds(nodes, seeds, data)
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
        if argument == "groups" and nodes[name].oof:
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
        if node.is_model and not node.oof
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
    if not last.oof and any(node.oof for node in parents):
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
    hidden = [step for step in steps_of(node.estimator) if isinstance(step, Model)]
    if unreached := [step for step in hidden if step is not last_step(node.estimator)]:
        raise ValueError(
            f"{node} holds a {type(unreached[0]).__name__} that `groups` cannot reach, so its "
            "folds would part the groups. Make that a node of its own."
        )


def _prepared(transformer: Any, role: str | None, seed: int) -> Any:
    transformer = clone_estimator(transformer)
    seed_unseeded(transformer, seed)
    for step in steps_of(transformer):
        # Left to guess, it would take each value of a whole-number target for a class.
        if role == "regressor" and isinstance(step, TargetEncoder) and step.target_type == "auto":
            step.set_params(target_type="continuous")
    return transformer


def _shared_folds(
    nodes: dict[str, Node], seeds: dict[str, int], data: Dataset
) -> dict[str, list[Fold]]:
    """Folds for the nodes in `seeds`. Those with equal `cv` and seed share one draw."""
    draws: dict[Any, list[Fold]] = {}
    folds = {}
    for name, seed in seeds.items():
        oof = nodes[name].oof
        assert oof is not None
        key = (_identity(oof.cv), seed)
        if key not in draws:
            try:
                draws[key] = draw_folds(oof.cv, data, seed)
            except ValueError as error:
                raise ValueError(f"{nodes[name]} cannot split the rows: {error}") from error
        folds[name] = draws[key]
    _warn_of_unlike_layers(nodes, folds)
    return folds


def narrowed(folds: list[Fold], rows: Rows, node: Node) -> list[Fold]:
    """`folds` as positions among `rows`, less any that is left with nothing on one side."""
    cut = [
        Fold(*(np.searchsorted(rows, side[np.isin(side, rows)]) for side in fold)) for fold in folds
    ]
    if usable := [fold for fold in cut if len(fold.train) and len(fold.test)]:
        return usable
    raise ValueError(
        f"{node} has no split left: the OOF nodes above it give no values for the rows that it "
        "would train on or predict. Use more splits, or fewer layers."
    )


def _identity(cv: Any) -> Any:
    try:
        return joblib.hash(cv)
    except Exception:  # A generator, or anything else that cannot be pickled.
        return id(cv)


def _warn_of_unlike_layers(nodes: dict[str, Node], folds: dict[str, list[Fold]]) -> None:
    parents = parents_of(nodes)
    for name in folds:
        above = (other for other in ancestors(parents, name, among=nodes) if other in folds)
        if unlike := [other for other in above if not _same(folds[other], folds[name])]:
            warnings.warn(
                f"{nodes[name]} has other folds than the OOF nodes above it, {unlike}, so its OOF "
                "values may look better than they are. Give them one `cv` and `random_state`.",
                UserWarning,
                stacklevel=2,
            )


def _same(first: list[Fold], second: list[Fold]) -> bool:
    return len(first) == len(second) and all(
        np.array_equal(one.train, other.train) and np.array_equal(one.test, other.test)
        for one, other in zip(first, second, strict=True)
    )
