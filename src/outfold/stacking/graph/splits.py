"""The folds of a graph's OOF nodes: drawn once, and narrowed to the rows that have values."""

import warnings
from typing import Any

import joblib
import numpy as np

from outfold.engine.dataset import Dataset
from outfold.engine.folds import Fold, draw_folds
from outfold.stacking.graph.edges import ancestors
from outfold.stacking.graph.nodes import Node, parents_of
from outfold.tables.containers import Rows


def shared_folds(
    nodes: dict[str, Node], seeds: dict[str, int], data: Dataset
) -> dict[str, list[Fold]]:
    """Folds for the nodes in `seeds`. Those with equal `cv` and seed share one draw."""
    draws: dict[Any, list[Fold]] = {}
    folds = {}
    for name, seed in seeds.items():
        sampling = nodes[name].sampling
        assert sampling is not None
        key = (_likeness(sampling.cv), seed)
        if key not in draws:
            try:
                draws[key] = draw_folds(sampling.cv, data, seed)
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


def _likeness(cv: Any) -> Any:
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
