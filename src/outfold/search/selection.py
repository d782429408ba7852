"""One search, from the members' folds to a stack that is fitted on all rows."""

from dataclasses import dataclass

from outfold.blending.blend import Blend
from outfold.engine.judging import Judge
from outfold.engine.members import Member
from outfold.engine.runs import MemberRun, survivors, warn_of_failures
from outfold.metrics import Metric
from outfold.search.exhaustive import exhaustive
from outfold.search.final import Final, Finalist
from outfold.search.race import Race
from outfold.search.rows import SearchRows
from outfold.search.trainer import Trainer
from outfold.search.trials import Standing, Trials, WithPredictions
from outfold.stacking.meta_model import MetaModel


@dataclass(frozen=True, eq=False)
class Selection:
    """Everything that a search found."""

    runs: list[MemberRun]
    final: Final
    standings: list[Standing]
    winner: Finalist
    top: Blend | MetaModel


@dataclass(frozen=True, eq=False)
class Search:
    """`candidates` names the meta models that are also members."""

    rows: SearchRows
    runs: list[MemberRun]
    metas: list[Member]
    candidates: set[str]
    metric: Metric
    trainer: Trainer
    strategy: str
    passthrough: bool
    has_final: bool
    seed: int

    def run(self) -> Selection:
        self.trainer.fit_members(self.runs)
        judge = Judge(self.rows.data, self.rows.folds, self.metric, self.seed, tune_threshold=True)
        metas = self.metas
        while True:
            finished = [run for run in self.runs if run.failure or run.complete]
            members = survivors(finished, self.trainer.pool)
            trials = Trials(self.rows, members, self.metric, self.trainer, self.passthrough)
            final = Final(trials, judge)
            standings = self._rank(trials, final, metas)
            warn_of_failures([each.trial.run for each in standings], self.trainer.pool)
            winner = final.winner(standings) if self.has_final else final.top_ranked(standings)
            used = [run for run in members if run.member.name in winner.members]
            top = self._fit_on_all_rows(trials, winner, used)
            if top is None and winner.trial:
                metas = [meta for meta in metas if meta is not winner.trial.meta]
            # After a failure this late, choose again without it, as if it had not been offered.
            elif top and not any(run.failure for run in used):
                return Selection(self.runs, final, standings, winner, top)

    def _rank(self, trials: Trials, final: Final, metas: list[Member]) -> list[Standing]:
        if self.strategy == "exhaustive":
            return exhaustive(trials, metas)
        # A candidate that failed on the features, or was too slow for them, would be so again.
        unusable = self.candidates - trials.blocks.keys() if self.passthrough else ()
        racing = [meta for meta in metas if meta.name not in unusable]
        return Race(trials, final.blend.predicted, self.candidates).run(racing)

    def _fit_on_all_rows(
        self, trials: Trials, winner: Finalist, used: list[MemberRun]
    ) -> Blend | MetaModel | None:
        """The clean rows now join the top's training rows: their predictions are out-of-sample."""
        rows = self.rows.predicted
        if winner.trial is None:
            self.trainer.refit(used)
            blocks = {name: trials.blocks[name] for name in winner.members}
            return trials.fit_blend(blocks, trials.margins, rows)
        trial = winner.trial
        run = trial.run.copy(refit_rows=rows)
        self.trainer.refit([run, *used])
        if None not in run.outcomes:
            warn_of_failures([run], self.trainer.pool)
            return None
        assert isinstance(run.view, WithPredictions)
        return MetaModel(run.view.input, run.models()[0], trials.calibration(trial))
