"""A model below OOF nodes keeps their columns, as a stacker's blender does."""

from dataclasses import dataclass, replace
from typing import Any

from outfold.blending.blend import Blocks
from outfold.engine.members import Member
from outfold.stacking.graph.nodes import Node
from outfold.stacking.graph.tables import Flow
from outfold.stacking.meta_model import (
    MetaInput,
    check_predictions_arrive,
    letting_predictions_through,
)
from outfold.tables.containers import is_frame


@dataclass(frozen=True)
class _NodeInput(MetaInput):
    """The table of a node with these `parents`, of which `members` give predictions."""

    parents: tuple[str, ...]

    def table(self, X: Flow, blocks: Blocks) -> Any:
        for name in self.members:
            X = X.adding(name, X.labelled(blocks[name], X.names[name]), X.names[name])
        return X.joined(self.parents, X.joined_names(self.parents))


def keeping_predictions(member: Member, node: Node, oof_parents: list[str], flow: Flow) -> Member:
    """`member`, widened if it would drop prediction columns. If that fails, it is refused."""
    assert flow.data is not None
    if not oof_parents:
        return member
    data = replace(flow.data, X=flow)
    # The stacker's helper expects the predictions last. Names allow for any order; positions not.
    features = [parent for parent in node.parents if parent not in oof_parents]
    reordered = (*features, *oof_parents)
    columns = flow.joined_names(reordered)[-len(oof_parents) * data.task.width :]
    if reordered == node.parents or all(map(is_frame, flow.tables.values())):
        predictions_last = _NodeInput(oof_parents, columns, bool(features), reordered)
        member = letting_predictions_through(member, predictions_last, data)
    as_written = _NodeInput(oof_parents, columns, bool(features), node.parents)
    check_predictions_arrive(member, as_written, data)
    return member
