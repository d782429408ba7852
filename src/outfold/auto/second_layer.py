"""Trying a second layer on the blend, and keeping it only if it wins honestly.

Its own cross-validation can leak: a training row's OOF values came from members that saw the
validation labels. So it must also win when trained and scored within one and the same fold.
"""

from dataclasses import dataclass, replace

import numpy as np

from outfold.auto.timetable import run_orders
from outfold.blending.blend import Blend, Blocks
from outfold.engine.dataset import Dataset
from outfold.engine.estimates import Estimate
from outfold.engine.folds import Fold, most_folds, split
from outfold.engine.judging import Judge
from outfold.engine.members import make_member
from outfold.engine.pacing import Order
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun
from outfold.learners.correction import Correction
from outfold.learners.encoding.table import EncodedTable
from outfold.predictions import Predictions
from outfold.stacking.corrected_blend import CorrectedBlend, layer_input
from outfold.stacking.verdict import CLEAR

_FEWEST_ROWS = 2000
_FOLDS = 4
_PARTS_OF_A_FOLD = 3
_SECONDS_PER_CELL = 3e-6
_MOST_OF_BUDGET = 0.08


def seconds_for_layer(judge: Judge, table: EncodedTable, cpu_seconds: float) -> float:
    """The CPU time to keep for it, or 0 if it is not worth trying."""
    seconds = 0.3 + _SECONDS_PER_CELL * len(judge.rows) * (table.shape[1] + 10)
    suits = judge.data.task.width == 1 and len(judge.rows) >= _FEWEST_ROWS
    return seconds if suits and seconds < _MOST_OF_BUDGET * cpu_seconds else 0.0


@dataclass
class SecondLayer:
    """`judge` is the members', and `table` holds its covered rows."""

    judge: Judge
    table: EncodedTable
    pool: Pool
    deadline: float

    def on_top_of(self, blend: Blend, blocks: Blocks) -> tuple[CorrectedBlend, float] | None:
        """The corrected blend and its gain in cross-validation, if it wins."""
        judge = self.judge
        data = replace(judge.data, X=layer_input(blend, judge.data.task, self.table, blocks))
        blended = blend.apply(blocks)
        learner = Correction(judge.metric.loss, n_members=len(blend.weights))
        run = self._run(learner, data, judge.inner_folds(_FOLDS))
        if not (gain := self._gain(run, blended)) or not gain.score > CLEAR * gain.se:
            return None
        fitted = [model.estimator for model in run.models()]
        plane = tuple(fitted[-1].neighbours_.plane.tolist())
        stop = float(np.median([each.stopped_at_ for each in fitted]))
        learner.set_params(plane=plane, stop_at=stop / 3)  # Fewer rows bear fewer trees.
        check = self._run(learner, data, self._within_folds())
        if not (honest := self._gain(check, blended)) or not honest.score > 0:
            return None
        final = self._run(learner.set_params(stop_at=stop), data, [])
        run_orders(self.pool, [Order(final, None, vital=True)], self.deadline, self.deadline)
        if final.failure:
            return None
        return CorrectedBlend(**vars(blend), layer=final.models()[0]), gain.score

    def _run(self, learner: Correction, data: Dataset, folds: list[Fold]) -> MemberRun:
        member = make_member("second layer", learner, data, self.judge.seed, "Learner")
        run = MemberRun(member, data, folds, keep_fold_models=True)
        orders = [Order(run, number) for number in range(len(folds))]
        run_orders(self.pool, orders, self.deadline, self.deadline)
        return run

    def _gain(self, run: MemberRun, blended: np.ndarray) -> Estimate | None:
        if not (run.folds and run.complete):
            return None
        # The scorer may read the user's own table.
        judge = Judge(self.judge.data, run.folds, self.judge.metric, self.judge.seed)
        corrected, plain = (Predictions(block[judge.rows]) for block in (run.oof(), blended))
        return judge.estimate(corrected) - judge.estimate(plain)

    def _within_folds(self) -> list[Fold]:
        judge, folds = self.judge, []
        for fold in judge.folds:
            rows = np.searchsorted(judge.rows, fold.test)
            part = judge.data.take(rows)
            if (n_parts := min(_PARTS_OF_A_FOLD, most_folds(part))) > 1:
                folds += [Fold(rows[a], rows[b]) for a, b in split(part, n_parts, judge.seed)]
        return folds
