"""The simpler models that a stack has to beat."""

from dataclasses import dataclass, replace
from typing import Any

from outfold.blending.blend import Blend
from outfold.stacking.diagram import class_name
from outfold.stacking.stack import Stack

BEST_MEMBER = "best member"
UNSTACKED = "unstacked meta model"


@dataclass(frozen=True, eq=False)
class Rival:
    """A simpler model, as a `stack` of its own. Without one, `absence` says why.

    One that is not `calibrated` gives margins where a classifier should give probabilities.
    """

    role: str
    name: str
    stack: Stack | None = None
    absence: str = ""
    calibrated: bool = True

    @property
    def label(self) -> str:
        return f"{self.role} ({self.name})" + ("" if self.stack else ": not available")


def rivals_of(model: Any) -> list[Rival]:
    """Those that a search has kept, or else what the stack itself holds."""
    if kept := getattr(model, "rivals_", None):
        return kept
    stack = model.stack_
    remedy = " Fit with keep_rivals=True." if hasattr(model, "keep_rivals") else ""
    best = model.leaderboard_["score"].drop(["stack", "average"]).index[0]
    if best in stack.members:
        rivals = [_member_alone(stack, best)]
    else:
        rivals = [Rival(BEST_MEMBER, best, absence=f"the stack does not use it.{remedy}")]
    if not isinstance(stack.top, Blend):
        name = getattr(model, "best_meta_model_", None) or class_name(stack.top.model.estimator)
        absence = f"it was not fitted on the features alone.{remedy}"
        rivals.append(Rival(UNSTACKED, name, absence=absence))
    return rivals


def _member_alone(stack: Stack, name: str) -> Rival:
    known = stack.top.calibrations if isinstance(stack.top, Blend) else {}
    alone = replace(
        stack,
        members={name: stack.members[name]},
        top=Blend({name: 1.0}, known),
        encoded=[name] if name in stack.encoded else [],
    )
    calibrated = name in known or not stack.task.gives_margins(stack.members[name][0].method)
    return Rival(BEST_MEMBER, name, alone, calibrated=calibrated)
