"""How a chosen stack compares with its best member, in one sentence."""

from collections.abc import Mapping
from typing import Any

from outfold.engine.estimates import Estimate
from outfold.metrics import Metric

# A difference within this many standard errors is reported as noise.
CLEAR = 2.0


def verdict(
    metric: Metric, stack: Estimate, best_name: str, best: Estimate, alone: str | None
) -> str:
    """`alone` names the member, if the stack is just one."""
    ours = f"{metric.label} {figure(metric.shown(stack.score))}"
    ours += f" ± {figure(stack.se, 2)}" if stack.se > 0 else ""
    if alone:
        return f"No stack clearly beat the best member, so the model is {alone} alone: {ours}."
    theirs = f"its best member, {best_name} ({figure(metric.shown(best.score))})"
    share = abs(stack.score - best.score) / (abs(best.score) or 1)
    margin = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
    if stack.beats(best, CLEAR):
        return f"The stack ({ours}) beats {theirs}, by {margin}."
    if best.beats(stack, CLEAR):
        return f"The stack ({ours}) is behind {theirs}, by {margin}."
    side = "behind" if stack.score < best.score else "ahead"
    return f"The stack ({ours}) is level with {theirs}: it is {margin} {side}, within noise."


def giveaway_cautions(record: Mapping[str, Any]) -> list[str]:
    """`record` is what `outfold fit` noted of its file."""
    cautions = []
    for name in record.get("giveaways", ()):
        doubt, remedy = "it will not be known when you predict", "leave it out with --drop"
        if record["features"][name]["kind"] == "date":
            doubt, remedy = "you will predict later dates", "name it as --time-column"
        finding = f"{name!r} all but gives {record['target']!r} away"
        cautions.append(f"{finding}. If {doubt}, the scores are too good: {remedy}.")
    return cautions


def figure(value: float, digits: int = 4) -> str:
    """A number for people: a few significant digits, and no exponent for large ones."""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"
