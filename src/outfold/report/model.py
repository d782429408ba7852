"""The model that a page is about, and its predictions for rows that it was not trained on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from outfold.core.dataset import Dataset, check_aligned, checked_weights, read_test_target
from outfold.core.metrics import OOFColumn, Predictions
from outfold.core.tasks import Regression
from outfold.ensemble.combiners import NON_NEGATIVE
from outfold.ensemble.oof_table import OOFTable, in_users_units
from outfold.ensemble.stack import BEST_MEMBER
from outfold.inspection.model import InspectedModel
from outfold.tables.containers import count_rows


@dataclass(frozen=True, eq=False)
class ReportedModel(InspectedModel):
    """With its members' predictions too, as the page needs them."""

    @property
    def is_graph(self) -> bool:
        return self.stack is None

    @property
    def log(self) -> bool:
        """Whether the members learnt the log of the target."""
        task = self.stack.task if self.stack else None
        return isinstance(task, Regression) and task.log_offset is not None

    def in_users_units(self, block: np.ndarray) -> np.ndarray:
        return in_users_units(self.stack.task, block) if self.stack else block

    def member_blocks(self, X: Any) -> dict[str, np.ndarray]:
        """The output of each member in use, best first, for a table that conforms to the schema."""
        if stack := self.stack:
            blocks = dict(stack.member_blocks(X))
            # A search may have kept its best member, even though the stack does not use it.
            for rival in stack.rivals:
                if rival.role == BEST_MEMBER and rival.combiner:
                    blocks[rival.name] = stack.rival_block(rival, X)
            ranked = [name for name in self.result.scored_members if name in blocks]
            return {name: self.in_users_units(blocks[name]) for name in ranked}
        nodes = filter(self._predicts_the_target, list(self.model.nodes_)[:-1])
        return {
            name: np.asarray(self.model.get_subpipeline(name).transform(X), dtype=float)
            for name in nodes
        }

    def _predicts_the_target(self, node: str) -> bool:
        """A graph may also hold, say, a regressor that reads the classes as numbers."""
        member = self.model.nodes_[node].member
        return member is not None and type(member.task) is type(self.task)


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """`basis` names the rows, for people. Only test rows have a table in `data.X`."""

    basis: str
    data: Dataset
    stack: Predictions
    decisions: np.ndarray
    members: dict[str, Predictions]

    @classmethod
    def from_test_rows(cls, reported: ReportedModel, X: Any, y: Any, weights: Any) -> Self | None:
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            raise ValueError("Test rows need both X_test and y_test.")
        check_aligned(X, y_test=y, sample_weight=weights)
        X = reported.model._conform(X)
        target = read_test_target(y, count_rows(X), reported.task)
        data = Dataset(X, target, target, reported.task, checked_weights(weights, len(target)))
        members = _members(reported, data, reported.member_blocks(X))
        basis = f"{len(data):,} test row{'s' * (len(data) > 1)}"
        return cls(basis, data, reported.predict(X), reported.model.predict(X), members)

    @classmethod
    def from_training_rows(cls, reported: ReportedModel) -> Self | None:
        """Search and auto keep their predictions for the rows that their score rests on."""
        held = reported.result.held_out
        if held is None or reported.result.oof is None:
            return None
        data = Dataset(None, held.target, held.target, reported.task, held.weights)
        block, oof = reported.in_users_units(held.block), reported.result.oof_blocks(held.rows)
        return cls(
            f"{len(data):,} training rows, each predicted by models that were fitted without it",
            data,
            reported.decided(block),
            reported.model.stack_.decide(held.block),
            _members(reported, data, {name: oof[name] for name in reported.result.scored_members}),
        )

    @property
    def truth(self) -> np.ndarray:
        return self.data.task.encode(self.data.target)


def _members(
    reported: ReportedModel, data: Dataset, blocks: dict[str, np.ndarray]
) -> dict[str, Predictions]:
    members = {}
    for name, block in blocks.items():
        members[name] = reported.decided(block)
        if not isinstance(data.task, Regression) and (block.min() < 0 or block.max() > 1 + 1e-6):
            # Margins. A calibration on these very rows can only flatter the stack's rival.
            table = OOFTable(data, reported.metric).with_members({name: OOFColumn(block, True)})
            alone = table.fit(NON_NEGATIVE)
            members[name] = replace(members[name], block=alone.predict(blocks), margins=block)
    return members
