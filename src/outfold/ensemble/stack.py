"""A fitted stack. Every estimator predicts through this, whoever chose its members."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from outfold.core.decisions import Decision
from outfold.core.tasks import Classification, Task
from outfold.ensemble.combiners import Blocks, Combiner
from outfold.ensemble.given import with_gaps_filled
from outfold.ensemble.known_rows import KnownRows
from outfold.ensemble.novelty import STACK, Novelty, first_new
from outfold.execution.predicting import PredictCall, predict_all
from outfold.learners.encoding import EncodedTable, TableEncoder
from outfold.members.fitting import FittedMember
from outfold.members.given import GivenPredictions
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


@dataclass(eq=False)
class Stack:
    """`members` holds, for each name, the refitted model or the fold models to average.

    Built-in learners read the `encoder`'s output, and other members the user's table.
    `decision` picks a class, if not the likeliest. No block goes under `floor`.
    `rivals` are those that a search was asked to keep, and `quantiles` has a stack for each level.
    `novelties` tell rows that are new, from the kind that it predicts worst.
    `known_rows` tell those that are copies of training rows. `background` is a sample of the
    training rows, which explanations start from.
    """

    task: Task
    schema: Schema
    members: dict[str, list[FittedMember]]
    combiner: Combiner
    decision: Decision | None = None
    encoder: TableEncoder | None = None
    n_jobs: int | None = 1
    rivals: list[Rival] = field(default_factory=list)
    floor: float | None = None
    quantiles: dict[float, "Stack"] = field(default_factory=dict)
    novelties: list[Novelty] = field(default_factory=list)
    known_rows: KnownRows | None = None
    background: EncodedTable | None = None

    def block(self, X: Any, method: str) -> np.ndarray:
        """The stack's output for a table that already conforms to the schema."""
        return blocks_of([self], X, method)[0]

    def predict(self, X: Any) -> np.ndarray:
        return self.decide(self.block(X, "predict_proba" if self.decision else "predict"))

    def decide(self, block: np.ndarray) -> np.ndarray:
        if self.decision and isinstance(self.task, Classification):
            return self.task.classes[self.decision.codes(block)]
        return self.task.decide(block)

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """A column for each level. To sort each row ends any crossing, and adds no loss."""
        blocks = blocks_of(list(self.quantiles.values()), X, "predict")
        return np.sort(np.column_stack([self.task.decide(block) for block in blocks]), axis=1)

    def member_blocks(self, X: Any, names: Collection[str] = ()) -> Blocks:
        return self._blocks(names or self.members, X, self._encoded(X))

    def block_of_encoded(self, table: EncodedTable, n_models: int | None = None) -> np.ndarray:
        """From so many models of each member, and as if no row were new or a copy."""
        members = {name: models[:n_models] for name, models in self.members.items()}
        blocks = replace(self, members=members)._blocks(self.combiner.members, None, table)
        block = self.combiner.predict(blocks, table)
        return block if self.floor is None else np.maximum(block, self.floor)

    def rival_block(self, rival: Rival, X: Any) -> np.ndarray:
        assert rival.combiner
        alone = replace(self, members=rival.members, combiner=rival.combiner, novelties=[])
        return alone.block(X, "predict")

    @property
    def has_users_members(self) -> bool:
        """Such members get every column of the table, as it is."""
        stacks = self, *self.quantiles.values()
        return any(models[0].is_users for stack in stacks for models in stack.members.values())

    @property
    def given_columns(self) -> list[Any]:
        """The columns that hold the predictions of members in use."""
        stacks = self, *self.quantiles.values()
        used = (stack.members[name][0] for stack in stacks for name in stack.combiner.members)
        return [c for each in used if isinstance(each, GivenPredictions) for c in each.columns]

    def _encoded(self, X: Any) -> Any:
        is_read = any(models[0].reads_encoded for models in self.members.values())
        is_read |= any(each.members for each in self.novelties) or bool(self.known_rows)
        if self.encoder and (is_read or self.combiner.has_second_layer):
            return self.encoder.transform(to_pandas(X))
        return None

    def _for_new_rows(self, block: np.ndarray, X: Any, encoded: Any) -> np.ndarray:
        if not any(each.blend or each.typical for each in self.novelties):
            return block
        block = block.copy()
        for each, rows in zip(self.novelties, first_new(self.novelties, to_pandas(X)), strict=True):
            if each.typical and len(rows):
                # Not a copy, which may be one that remembers a table's blocks.
                plain = Stack(self.task, self.schema, self.members, self.combiner)
                plain.encoder, plain.n_jobs = self.encoder, self.n_jobs
                frame = to_pandas(X).take(rows)
                block[rows] = 0
                for entity in each.typical:
                    frame[each.column] = entity
                    block[rows] += plain.block(frame, "predict") / len(each.typical)
            if each.blend and len(rows):
                own = Stack(self.task, self.schema, each.members, each.blend, n_jobs=self.n_jobs)
                blocks = own._blocks(each.members, None, encoded[rows])
                block[rows] = each.blend.predict({STACK: block[rows], **blocks})
        return block

    def _blocks(self, names: Collection[str], X: Any, encoded: Any) -> Blocks:
        if self.encoder and X is not None and self.has_users_members:
            X = self.schema.conform(X)  # The encoder took the levels as they came.
        calls = [
            PredictCall(model, encoded if model.reads_encoded else X, name)
            for name in names
            for model in self.members[name]
        ]
        blocks = iter(predict_all(calls, self.n_jobs))
        counts = {name: len(self.members[name]) for name in names}
        return {name: reduce(np.add, islice(blocks, n)) / n for name, n in counts.items()}


@dataclass(frozen=True, eq=False)
class TargetStacks:
    """A stack for each of several targets, by its name. They share a schema and an encoder."""

    task: Task
    stacks: dict[Any, Stack]

    def block(self, X: Any, method: str) -> np.ndarray:
        return np.hstack(blocks_of(list(self.stacks.values()), X, method))

    def predict(self, X: Any) -> np.ndarray:
        stacks = list(self.stacks.values())
        columns = list(map(Stack.decide, stacks, blocks_of(stacks, X, "predict")))
        is_mixed = len({column.dtype.kind in "biuf" for column in columns}) > 1
        return np.column_stack([each.astype(object) if is_mixed else each for each in columns])

    @property
    def schema(self) -> Schema:
        return next(iter(self.stacks.values())).schema

    @property
    def has_users_members(self) -> bool:
        return any(stack.has_users_members for stack in self.stacks.values())

    @property
    def given_columns(self) -> list[Any]:
        return []


def blocks_of(stacks: list[Stack], X: Any, method: str) -> list[np.ndarray]:
    """The output of stacks that share an encoder, which then runs once."""
    if count_rows(X) == 0:
        raise ValueError("The table is empty: it has no rows to predict.")
    encoded, blocks = None, []
    for stack in stacks:
        combiner, encoded = stack.combiner, stack._encoded(X) if encoded is None else encoded
        members = stack._blocks(combiner.members, X, encoded)
        if stack.given_columns:
            combiner, members = with_gaps_filled(combiner, members)
        block = combiner.predict(members, encoded if combiner.has_second_layer else X, method)
        block = stack._for_new_rows(block, X, encoded)
        block = stack.known_rows.apply(block, X, encoded) if stack.known_rows else block
        blocks.append(block if stack.floor is None else np.maximum(block, stack.floor))
    return blocks


def for_one_table(model: Any) -> Any:
    """A copy of `model` that calls each member once. Never give it a second table."""
    is_own = type(model).__module__.startswith("outfold.")  # A subclass may ask about other rows.
    if not is_own or type(getattr(model, "stack_", None)) is not Stack:
        return model
    model = copy.copy(model)
    model.stack_ = _Remembering(**vars(model.stack_))
    return model


@dataclass(eq=False)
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
