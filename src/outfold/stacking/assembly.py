"""From members' runs to a top layer, fitting only what that layer needs."""

from dataclasses import dataclass, replace

import numpy as np

from outfold.blending.blend import Blend
from outfold.engine.batch import run_jobs
from outfold.engine.judging import Judge, margin_members
from outfold.engine.members import Member
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun, survivors
from outfold.predictions import Predictions
from outfold.stacking.leaderboard import Entry, member_predictions, plain_average
from outfold.stacking.meta_model import MetaInput, MetaModel, letting_predictions_through


@dataclass
class Assembly:
    """The members of one fit, and the pool that trains them."""

    runs: list[MemberRun]
    judge: Judge
    pool: Pool
    on_error: str
    refit: bool

    def blend(self) -> tuple[Blend, Entry]:
        """Fit the weights, and refit the members that got any."""
        run_jobs(self.pool, self.on_error, folds=self.runs)
        while True:
            runs = survivors(self.runs, self.pool)
            blocks, margins = self.judge.blocks(runs), margin_members(runs)
            blend = self.judge.fit_blend(blocks, margins)
            weighted = [run for run in runs if run.member.name in blend.weights]
            run_jobs(self.pool, self.on_error, refits=weighted if self.refit else ())
            if not any(run.failure for run in weighted):
                break
        score = self.judge.score(Predictions(self.judge.cross_fitted_blend(blocks, margins)))
        return blend, Entry("blend", score, weight=1.0)

    def meta_model(self, blender: Member, passthrough: bool) -> tuple[MetaModel, Entry]:
        run_jobs(self.pool, self.on_error, self.runs, refits=self.runs if self.refit else ())
        runs, covered = survivors(self.runs, self.pool), self.judge.data
        meta_input = MetaInput.of((run.member.name for run in runs), covered, passthrough)
        blender = letting_predictions_through(blender, meta_input, covered)
        data = replace(covered, X=meta_input.table(covered.X, self.judge.blocks(runs)))
        # Scoring on two halves costs about as much as one more fit.
        run = MemberRun(blender, data, self.judge.inner_folds(2))
        run_jobs(self.pool, "skip", folds=[run], refits=[run])
        selection_score = np.nan if run.failure else self._selection_score(run, runs)
        if None not in run.outcomes:  # Half of the rows may have been too few for it.
            run = MemberRun(blender, data, [])
            run_jobs(self.pool, "raise", refits=[run])
        entry = Entry("meta model", selection_score=selection_score)
        return MetaModel(meta_input, run.models()[0]), entry

    def _selection_score(self, blender: MemberRun, members: list[MemberRun]) -> float:
        if not blender.folds:
            return np.nan
        inner = Judge(blender.data, blender.folds, self.judge.metric, self.judge.seed)
        # In time order it skips the earliest rows, so place it by its distance from the average.
        average = plain_average(member_predictions(self.judge, members))
        lead = inner.score(inner.predictions(blender)) - inner.score(average.take(inner.rows))
        return self.judge.score(average) + lead
