"""A fitted stack. Every estimator predicts through this, whoever chose its members."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold.blending.blend import Blend, Blocks
from outfold.engine.fitting import FittedMember
from outfold.stacking.meta_model import MetaModel
from outfold.tables.containers import count_rows
from outfold.tables.schema import Schema
from outfold.tasks import Task


@dataclass(frozen=True, eq=False)
class Stack:
    """`members` holds, for each name, the refitted model or the fold models to average."""

    task: Task
    schema: Schema
    members: dict[str, list[FittedMember]]
    top: Blend | MetaModel

    def member_blocks(self, X: Any) -> Blocks:
        """The members' output for a table that already conforms to the schema."""
        return {name: _mean_block(name, models, X) for name, models in self.members.items()}

    def block(self, X: Any, method: str) -> np.ndarray:
        """The stack's output. A blend gives values or probabilities, whatever the `method`."""
        if count_rows(X) == 0:
            raise ValueError("The table is empty: it has no rows to predict.")
        blocks = self.member_blocks(X)
        if isinstance(self.top, Blend):
            return self.top.apply(blocks)
        return self.top.predict(X, blocks, method)


def _mean_block(name: str, models: list[FittedMember], X: Any) -> np.ndarray:
    try:
        return np.mean([model.predict(X) for model in models], axis=0)
    except ValueError as error:
        raise ValueError(f"Member {name!r} cannot predict these rows: {error}") from error
