"""From `models` and `edges` as people write them to each node's parents, or a clear refusal."""

import difflib
import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from outfold.stacking.diagram import FEATURES

SOURCE = FEATURES.key
"""The parent of every root: `X` itself."""
Parents = dict[str, tuple[str, ...]]


def named_nodes(models: Any) -> dict[str, Any]:
    pairs = list(models.items()) if isinstance(models, Mapping) else models
    if not isinstance(pairs, list | tuple) or not all(map(_is_named, pairs)):
        raise TypeError(
            "models must be a dict from node name to estimator, or a list of (name, estimator) "
            "pairs. The names must be strings."
        )
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two nodes are named {repeated[0]!r}. Rename one.")
    return dict(pairs)


def read_parents(models: Any, edges: Any) -> Parents:
    """Each node's parents in the order written. A node comes after all of its parents."""
    names = list(named_nodes(models))
    if not names:
        raise ValueError("models is empty. Give at least one node.")
    if edges is None and isinstance(models, Mapping) and len(names) > 1:
        raise ValueError(
            f"The nodes {names} have no edges. Give `edges`, or, for a chain, give `models` as a "
            "list of (name, estimator) pairs."
        )
    paths = [names] if edges is None else _paths(edges, names)
    parents: dict[str, list[str]] = {}
    for path in paths:
        for name in path:
            require_node(name, names, "edges")
            parents.setdefault(name, [])
        for parent, child in pairwise(path):
            parents[child].append(parent)
    if unused := [name for name in names if name not in parents]:
        raise ValueError(f"No edge uses {unused}. Connect them, or take them out of `models`.")
    order = _order(parents)
    inner = {parent for each in parents.values() for parent in each}
    if len(last := [name for name in order if name not in inner]) > 1:
        raise ValueError(
            f"The graph has several last nodes: {last}. Lead them all into one node, such as a "
            "blender or a PassThrough."
        )
    return {name: tuple(dict.fromkeys(parents[name])) or (SOURCE,) for name in order}


def require_node(name: Any, names: Collection[str], where: str) -> None:
    if isinstance(name, str) and name in names:
        return
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The nodes are {list(names)}."
    raise ValueError(f"Unknown node {name!r} in {where}. {hint}")


def ancestors(parents: Parents, name: str, among: Collection[str]) -> list[str]:
    """The nodes from which `name` is reached without leaving `among`, in the graph's order."""
    reached = set(parents[name])
    for other in reversed(parents):
        if other in reached and other in among:
            reached.update(parents[other])
    return [other for other in parents if other in reached and other in among]


def _is_named(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)


def _paths(edges: Any, names: list[str]) -> list[Any]:
    if isinstance(edges, str):
        return [_path_in(text.strip(), names) for text in edges.split(";") if text.strip()]
    if isinstance(edges, list | tuple):
        if all(isinstance(item, str) for item in edges):
            return [edges]
        if all(isinstance(item, list | tuple) for item in edges):
            return list(edges)
    raise TypeError(
        "edges must be a list of paths such as [('a', 'b', 'd'), ('c', 'd')], one path, or a "
        f"string such as 'a - b - d ; c - d', not {edges!r}."
    )


def _path_in(text: str, names: list[str]) -> list[str]:
    """A dash parts two names, unless it is inside the name of a node."""
    path = []
    for part in re.split(r"\s+-\s+", text):
        path += [part] if part in names else [name.strip() for name in part.split("-")]
    return path


def _order(parents: dict[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise ValueError(f"The graph has a cycle: {cycle}. Remove one of these edges.") from None
