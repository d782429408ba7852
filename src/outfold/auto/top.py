"""The top of an automatic stack: a blend of the members that count, or the best one alone."""

from dataclasses import dataclass, replace

import numpy as np

from outfold.blending.blend import Blend, Style
from outfold.engine.estimates import Estimate
from outfold.engine.judging import Judge, margin_members
from outfold.engine.runs import MemberRun
from outfold.metrics import Predictions
from outfold.stacking.leaderboard import member_predictions, plain_average

# A lighter member costs prediction time and adds nothing measurable.
LEAST_WEIGHT = 0.03
_PULLS = (0.4, 0.7, 1.0)
_SECONDS_PER_CELL = 4e-6


@dataclass(frozen=True)
class Top:
    """`block` is the blend's cross-fitted output, and `estimate` its score."""

    blend: Blend
    threshold: float
    block: np.ndarray
    estimate: Estimate
    members: dict[str, Estimate]
    average: float

    @property
    def best_member(self) -> str:
        return max(self.members, key=lambda name: self.members[name].score)


def choose_top(judge: Judge, runs: list[MemberRun]) -> Top:
    blocks = {name: each.block for name, each in member_predictions(judge, runs).items()}
    alone = {name: Predictions(block) for name, block in blocks.items()}
    members = {name: judge.estimate(each) for name, each in alone.items()}
    styles: list[Style] = ["plain", "geometric"] if judge.metric.loss == "log" else ["plain"]
    blends = {style: Predictions(judge.cross_fitted_blend(blocks, (), style)) for style in styles}
    estimates = {style: judge.estimate(each) for style, each in blends.items()}
    style = max(estimates, key=lambda each: estimates[each].score)
    predicted, estimate, pull = blends[style], estimates[style], 0.0
    best = max(members, key=lambda name: members[name].score)
    # A blend that is behind its best member is moved towards it, until it no longer is.
    for share in _PULLS:
        if members[best].score > estimate.score:
            predicted = Predictions(share * blocks[best] + (1 - share) * blends["plain"].block)
            style, estimate, pull = "plain", judge.estimate(predicted), share
    if pull == 1:
        predicted, estimate = alone[best], members[best]
    weights = _pulled(judge.fit_blend(blocks, (), style=style), best, pull).weights
    kept = [name for name, weight in weights.items() if weight >= LEAST_WEIGHT]
    used = [run for run in runs if run.member.name in kept]
    blend = judge.fit_blend(judge.blocks(used), margin_members(used), style=style)
    blend = _pulled(blend, best, pull)
    if best not in kept:  # It is stored too, to be compared with on new rows.
        alongside = [run for run in runs if run.member.name == best]
        own = judge.fit_blend(judge.blocks(alongside), margin_members(alongside))
        blend = replace(blend, calibrations=blend.calibrations | own.calibrations)
    average = judge.score(plain_average(alone))
    return Top(blend, judge.threshold(predicted), predicted.block, estimate, members, average)


def _pulled(blend: Blend, member: str, share: float) -> Blend:
    weights = {name: (1 - share) * weight for name, weight in blend.weights.items()}
    weights[member] = weights.get(member, 0.0) + share
    return replace(blend, weights={name: weight for name, weight in weights.items() if weight})


def seconds_to_choose(judge: Judge) -> float:
    """About how long `choose_top` takes, which the members must leave it."""
    return _SECONDS_PER_CELL * judge.truth.size
