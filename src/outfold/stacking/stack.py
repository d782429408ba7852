"""A fitted stack. Every estimator predicts through this, whoever chose its members."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from outfold.blending.blend import Blend, Blocks
from outfold.engine.fitting import FittedMember
from outfold.engine.predicting import Call, predict_all
from outfold.stacking.corrected_blend import CorrectedBlend
from outfold.stacking.meta_model import MetaModel
from outfold.tables.containers import count_rows, to_pandas
from outfold.tables.schema import Schema
from outfold.tasks import Task


@dataclass(frozen=True, eq=False)
class Stack:
    """`members` holds, for each name, the refitted model or the fold models to average.

    Members named in `encoded` read the `encoder`'s output, and the rest read the user's table.
    `threshold` is the probability of the second class above which it is predicted.
    """

    task: Task
    schema: Schema
    members: dict[str, list[FittedMember]]
    top: Blend | MetaModel
    threshold: float = 0.5
    encoder: Any = None
    encoded: Collection[str] = ()
    n_jobs: int | None = 1

    def member_blocks(self, X: Any) -> Blocks:
        """The members' output for a table that already conforms to the schema."""
        return self._blocks(self.members, X, self._encoded(X))

    def block(self, X: Any, method: str) -> np.ndarray:
        """The stack's output. A blend gives values or probabilities, whatever the `method`."""
        if count_rows(X) == 0:
            raise ValueError("The table is empty: it has no rows to predict.")
        if not isinstance(self.top, Blend):
            return self.top.predict(X, self.member_blocks(X), method)
        table = self._encoded(X)
        blocks = self._blocks(self.top.weights, X, table)
        if isinstance(self.top, CorrectedBlend):
            return self.top.predict(table, blocks)
        return self.top.apply(blocks)

    def _encoded(self, X: Any) -> Any:
        is_read = self.encoded or isinstance(self.top, CorrectedBlend)
        return self.encoder.transform(to_pandas(X)) if is_read else None

    def _blocks(self, names: Collection[str], X: Any, table: Any) -> Blocks:
        if self.encoder and len(self.encoded) < len(self.members):
            X = self.schema.conform(X)  # The encoder took the levels as they came.
        calls = [
            Call(model, table, name, shared=False) if name in self.encoded else Call(model, X, name)
            for name in names
            for model in self.members[name]
        ]
        blocks = iter(predict_all(calls, self.n_jobs))
        counts = {name: len(self.members[name]) for name in names}
        return {name: reduce(np.add, islice(blocks, n)) / n for name, n in counts.items()}
