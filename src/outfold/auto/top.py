"""The top of an automatic stack: a blend of the members that count, or the best one alone."""

from dataclasses import dataclass

from outfold.blending.blend import Blend
from outfold.engine.estimates import Estimate
from outfold.engine.judging import Judge, margin_members
from outfold.engine.runs import MemberRun
from outfold.metrics import Predictions
from outfold.stacking.leaderboard import member_predictions, plain_average

# A lighter member costs prediction time and adds nothing measurable.
_LEAST_WEIGHT = 0.03


@dataclass(frozen=True)
class Top:
    blend: Blend
    threshold: float
    estimate: Estimate
    members: dict[str, Estimate]
    average: float


def choose_top(judge: Judge, runs: list[MemberRun]) -> Top:
    predictions = member_predictions(judge, runs)
    members = {name: judge.estimate(each) for name, each in predictions.items()}
    best = max(members, key=lambda name: members[name].score)
    blocks = {name: each.block for name, each in predictions.items()}
    blended = Predictions(judge.cross_fitted_blend(blocks, ()))
    estimate = judge.estimate(blended)
    weights = judge.fit_blend(blocks, ()).weights
    kept = [name for name, weight in weights.items() if weight >= _LEAST_WEIGHT]
    if members[best].score > estimate.score:
        kept, blended, estimate = [best], predictions[best], members[best]
    used = [run for run in runs if run.member.name in kept]
    blend = judge.fit_blend(judge.blocks(used), margin_members(used))
    average = judge.score(plain_average(predictions))
    return Top(blend, judge.threshold(blended), estimate, members, average)
