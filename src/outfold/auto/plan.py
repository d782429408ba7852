"""One automatic fit, stage by stage, with time kept back for the stages to come."""

import time
from dataclasses import dataclass, replace

import numpy as np

from outfold.auto.refits import final_models, refit_seconds
from outfold.auto.repeats import repeat_folds
from outfold.auto.second_layer import SecondLayer, seconds_for_layer
from outfold.auto.timetable import seconds_until
from outfold.auto.top import Top, choose_top, seconds_to_choose
from outfold.auto.training import Claim, Training
from outfold.blending.blend import Blend
from outfold.engine.fitting import FittedMember
from outfold.engine.judging import Judge
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun, survivors
from outfold.learners.encoding.table import EncodedTable

_MOST_FOR_TOP = 0.5


@dataclass(frozen=True)
class Result:
    """`runs` are all that began. `blend` is that of `top`, with any second layer on it."""

    runs: list[MemberRun]
    unfinished: dict[MemberRun, str]
    top: Top
    blend: Blend
    layer_gain: float
    models: dict[str, list[FittedMember]]


@dataclass(frozen=True)
class Plan:
    claims: dict[MemberRun, Claim]
    judge: Judge
    table: EncodedTable
    pool: Pool
    deadline: float
    may_repeat: bool
    on_error: str

    def run(self) -> Result:
        judge, pool = self.judge, self.pool
        if any(run.failure for run in self.claims):  # Known before any fitting.
            survivors(list(self.claims), pool, self.on_error)
        for_top = min(seconds_to_choose(judge), _MOST_FOR_TOP * seconds_until(self.deadline))
        for_layer = seconds_for_layer(judge, self.table, seconds_until(self.deadline) * pool.cores)
        members_end = self.deadline - for_top - for_layer / pool.cores
        training = Training(self.claims, judge, pool, members_end, self.on_error)
        complete = training.run()
        runs = [r for r in self.claims if r.failure or r in complete or r in training.unfinished]
        survivors([run for run in runs if run.failure or run in complete], pool, self.on_error)
        if self.may_repeat:
            useful = training.useful(complete)
            repeat_folds(useful, len(judge.folds), judge.seed, pool, training.end(useful))

        top = choose_top(judge, complete)
        used = [run for run in complete if run.member.name in top.blend.weights]
        corrected = None
        if 0 < for_layer < 2 * seconds_until(self.deadline) * pool.cores:
            latest = self.deadline - refit_seconds(used) / pool.cores
            end = min(max(latest, time.perf_counter() + for_layer / pool.cores), self.deadline)
            layer = SecondLayer(judge, self.table[judge.rows], pool, end)
            # A repeat's models saw rows that share a fold here, so only the first folds will do.
            first_folds = [replace(run, folds=judge.folds) for run in used]
            corrected = layer.on_top_of(top.blend, judge.blocks(first_folds))
        blend, gain = corrected or (top.blend, np.nan)
        # The best member is kept even without a weight, to be compared with on new rows.
        best = next(run for run in complete if run.member.name == top.best_member)
        kept = used if best in used else [*used, best]
        return Result(
            runs,
            training.unfinished,
            top,
            blend,
            gain,
            final_models(kept, pool, self.deadline, self.on_error),
        )
