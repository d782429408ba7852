"""A user's `models` and `edges` as nodes, and as a picture."""

from collections.abc import Collection
from typing import Any

from outfold import drawing
from outfold.stacking.diagram import FEATURES, Diagram, class_name
from outfold.stacking.graph.edges import named_nodes, read_parents
from outfold.stacking.graph.nodes import Node, fitted_in_folds, is_bare_model
from outfold.stacking.graph.out_sampler import OutSamplerTransformer
from outfold.transformers import PassThrough


def spelt_out(models: Any, edges: Any) -> dict[str, Any]:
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
    estimators, parents = spelt_out(models, edges), read_parents(models, edges)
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
    oof = [name for name, node in nodes.items() if node.sampling]
    in_folds = {each for name in oof for each in fitted_in_folds(nodes, name)}
    boxes, edges = [FEATURES], []
    for name, node in nodes.items():
        note = ", OOF" if node.sampling else ", per fold" if name in in_folds else ""
        style: drawing.Style = "transformer"
        if node.is_model:
            style = "member" if node.sampling else "final"
        boxes.append(drawing.Node(name, name, class_name(node.estimator) + note, style))
        edges += [drawing.Edge(parent, name) for parent in node.parents]
    return boxes, edges
