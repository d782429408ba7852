"""The top of an automatic stack: a blend of the members that count, or the best one alone."""

import time
from dataclasses import dataclass, replace

import numpy as np

from outfold.blending.blend import Blend, Blocks, Style
from outfold.engine.estimates import Estimate
from outfold.engine.judging import Judge, margin_members
from outfold.engine.runs import MemberRun
from outfold.predictions import Predictions
from outfold.stacking.leaderboard import member_predictions, plain_average

# A lighter member costs prediction time and adds nothing measurable.
LEAST_WEIGHT = 0.03
# More cells than this would not make the weights better, only slower.
BLEND_CELLS = 200_000
_PULLS = (0.4, 0.7, 0.85)
_SCORINGS, _SCORINGS_FOR_ERRORS = 15, 15
_SECONDS_PER_CELL = 4e-6


@dataclass(frozen=True)
class Top:
    """`block` is the blend's cross-fitted output, and `estimate` its score."""

    blend: Blend
    threshold: float
    block: np.ndarray
    estimate: Estimate
    scores: dict[str, float]
    average: float
    best_member: str
    best_estimate: Estimate


def choose_top(judge: Judge, runs: list[MemberRun]) -> Top:
    blocks = {name: each.block for name, each in member_predictions(judge, runs).items()}
    alone = {name: Predictions(block) for name, block in blocks.items()}
    scores = {name: judge.score(each) for name, each in alone.items()}
    best = max(scores, key=scores.__getitem__)
    style, pull, predicted = _best_blend(judge, blocks, best, scores[best])

    weights = _pulled(judge.fit_blend(blocks, (), style=style), best, pull).weights
    used = [run for run in runs if weights.get(run.member.name, 0) >= LEAST_WEIGHT]
    blend = _pulled(
        judge.fit_blend(judge.blocks(used), margin_members(used), style=style), best, pull
    )
    if best not in blend.calibrations:  # It is stored in any case, to be compared with.
        alongside = [run for run in runs if run.member.name == best]
        own = judge.fit_blend(judge.blocks(alongside), margin_members(alongside))
        blend = replace(blend, calibrations=blend.calibrations | own.calibrations)
    best_estimate = judge.estimate(alone[best])
    estimate = best_estimate if pull == 1 else judge.estimate(predicted)
    average = judge.score(plain_average(alone))
    threshold = judge.threshold(predicted)
    return Top(blend, threshold, predicted.block, estimate, scores, average, best, best_estimate)


def _best_blend(
    judge: Judge, blocks: Blocks, best: str, to_beat: float
) -> tuple[Style, float, Predictions]:
    """A blend that is behind the `best` member is pulled towards it, until it no longer is."""
    styles: list[Style] = ["plain", "geometric"] if judge.metric.loss == "log" else ["plain"]
    blends = {style: Predictions(judge.cross_fitted_blend(blocks, (), style)) for style in styles}
    scores = {style: judge.score(each) for style, each in blends.items()}
    if scores[style := max(scores, key=scores.__getitem__)] >= to_beat:
        return style, 0.0, blends[style]
    for pull in _PULLS:
        predicted = Predictions(pull * blocks[best] + (1 - pull) * blends["plain"].block)
        if judge.score(predicted) >= to_beat:
            return "plain", pull, predicted
    return "plain", 1.0, Predictions(blocks[best])


def _pulled(blend: Blend, member: str, share: float) -> Blend:
    weights = {name: (1 - share) * weight for name, weight in blend.weights.items()}
    weights[member] = weights.get(member, 0.0) + share
    return replace(blend, weights={name: weight for name, weight in weights.items() if weight})


def seconds_to_choose(judge: Judge) -> float:
    """About how long `choose_top` takes, which the members must leave it. Scorers vary widely."""
    noise = np.random.default_rng(0).random((len(judge.truth), 1))
    made_up = noise * judge.truth + (1 - noise) * judge.truth.mean(axis=0)
    started = time.perf_counter()
    judge.score(Predictions(made_up))
    scoring = time.perf_counter() - started
    calls = _SCORINGS if judge.tunes_threshold else _SCORINGS + _SCORINGS_FOR_ERRORS
    return calls * scoring + _SECONDS_PER_CELL * min(judge.truth.size, 2 * BLEND_CELLS)
