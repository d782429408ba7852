"""Asking a stack several things about the same rows, at the cost of one prediction."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from outfold.blending.blend import Blocks
from outfold.stacking.stack import Stack


def for_one_table(model: Any) -> Any:
    """A copy of `model` that calls each member once. Never give it a second table."""
    is_own = type(model).__module__.startswith("outfold.")  # A subclass may ask about other rows.
    if not is_own or type(getattr(model, "stack_", None)) is not Stack:
        return model
    model = copy.copy(model)
    model.stack_ = _Remembering(**vars(model.stack_))
    return model


@dataclass(frozen=True, eq=False)
class _Remembering(Stack):
    blocks: dict[str, np.ndarray] = field(default_factory=dict)
    tables: list[Any] = field(default_factory=list)

    def _encoded(self, X: Any) -> Any:
        if not self.tables and (table := super()._encoded(X)) is not None:
            self.tables.append(table)
        return next(iter(self.tables), None)

    def _blocks(self, names: Collection[str], X: Any, table: Any) -> Blocks:
        if missing := [name for name in names if name not in self.blocks]:
            self.blocks.update(super()._blocks(missing, X, table))
        return {name: self.blocks[name] for name in names}
