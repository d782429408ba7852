"""A fitted stack. Every estimator predicts through this, whoever chose its members."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from outfold.core.tasks import Task
from outfold.ensemble.combiners import Blocks, Combiner
from outfold.execution.predicting import PredictCall, predict_all
from outfold.learners.encoding import TableEncoder
from outfold.members.fitting import FittedMember
from outfold.tables.containers import count_rows, to_pandas
from outfold.tables.schema import Schema

BEST_MEMBER = "best member"
UNSTACKED = "unstacked meta model"


@dataclass(frozen=True, eq=False)
class Rival:
    """A simpler model that a stack has to beat. Without a `combiner`, `absence` says why.

    One that is not `calibrated` gives margins where a classifier should give probabilities.
    """

    role: str
    name: str
    members: dict[str, list[FittedMember]] = field(default_factory=dict)
    combiner: Combiner | None = None
    absence: str = ""
    calibrated: bool = True

    @property
    def label(self) -> str:
        return f"{self.role} ({self.name})" + ("" if self.combiner else ": not available")


@dataclass(frozen=True, eq=False)
class Stack:
    """`members` holds, for each name, the refitted model or the fold models to average.

    Built-in learners read the `encoder`'s output, and other members the user's table.
    `threshold` is the probability of the second class above which it is predicted.
    `rivals` are those that a search was asked to keep.
    """

    task: Task
    schema: Schema
    members: dict[str, list[FittedMember]]
    combiner: Combiner
    threshold: float = 0.5
    encoder: TableEncoder | None = None
    n_jobs: int | None = 1
    rivals: list[Rival] = field(default_factory=list)

    def block(self, X: Any, method: str) -> np.ndarray:
        """The stack's output for a table that already conforms to the schema."""
        if count_rows(X) == 0:
            raise ValueError("The table is empty: it has no rows to predict.")
        encoded = self._encoded(X)
        blocks = self._blocks(self.combiner.members, X, encoded)
        return self.combiner.predict(
            blocks, encoded if self.combiner.has_second_layer else X, method
        )

    def member_blocks(self, X: Any) -> Blocks:
        return self._blocks(self.members, X, self._encoded(X))

    def rival_block(self, rival: Rival, X: Any) -> np.ndarray:
        assert rival.combiner
        return replace(self, members=rival.members, combiner=rival.combiner).block(X, "predict")

    @property
    def has_users_members(self) -> bool:
        """Such members get every column of the table, as it is."""
        return not all(models[0].reads_encoded for models in self.members.values())

    def _encoded(self, X: Any) -> Any:
        is_read = any(models[0].reads_encoded for models in self.members.values())
        if self.encoder and (is_read or self.combiner.has_second_layer):
            return self.encoder.transform(to_pandas(X))
        return None

    def _blocks(self, names: Collection[str], X: Any, encoded: Any) -> Blocks:
        if self.encoder and self.has_users_members:
            X = self.schema.conform(X)  # The encoder took the levels as they came.
        calls = [
            PredictCall(model, encoded if model.reads_encoded else X, name)
            for name in names
            for model in self.members[name]
        ]
        blocks = iter(predict_all(calls, self.n_jobs))
        counts = {name: len(self.members[name]) for name in names}
        return {name: reduce(np.add, islice(blocks, n)) / n for name, n in counts.items()}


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
    """Keeps the encoded table and the members' blocks, and shares them with its rivals."""

    blocks: dict[str, np.ndarray] = field(default_factory=dict)
    tables: list[Any] = field(default_factory=list)

    def _encoded(self, X: Any) -> Any:
        if not self.tables and (table := super()._encoded(X)) is not None:
            self.tables.append(table)
        return next(iter(self.tables), None)

    def _blocks(self, names: Collection[str], X: Any, encoded: Any) -> Blocks:
        if missing := [name for name in names if name not in self.blocks]:
            self.blocks.update(super()._blocks(missing, X, encoded))
        return {name: self.blocks[name] for name in names}
