"""One search, from the members' folds to a stack that is fitted on all rows."""

from dataclasses import dataclass, replace

import numpy as np

from outfold.core.metrics import Metric
from outfold.ensemble.combiners import NON_NEGATIVE, Combiner
from outfold.ensemble.oof_table import OOFTable
from outfold.ensemble.stack import BEST_MEMBER, UNSTACKED, Rival
from outfold.execution.pool import Pool
from outfold.execution.runs import MemberRun
from outfold.execution.search_policy import SearchPolicy
from outfold.members.member import Member
from outfold.stacking.search.finalists import Finalist, Finalists
from outfold.stacking.search.rows import SearchRows
from outfold.stacking.search.strategies import Race, exhaustive
from outfold.stacking.search.trials import TrialResult, Trials


@dataclass(frozen=True, eq=False)
class Selection:
    """Everything that a search found."""

    runs: list[MemberRun]
    finalists: Finalists
    results: list[TrialResult]
    winner: Finalist
    combiner: Combiner


@dataclass(frozen=True, eq=False)
class Search:
    """`candidates` names the meta models that are also members."""

    rows: SearchRows
    runs: list[MemberRun]
    metas: list[Member]
    candidates: set[str]
    metric: Metric
    pool: Pool
    policy: SearchPolicy
    strategy: str
    passthrough: bool
    compares_finalists: bool
    seed: int

    def run(self) -> Selection:
        rows, pool, metas = self.rows, self.pool, self.metas
        pool.run(self.policy.members(self.runs))
        table = OOFTable(rows.data, self.metric, rows.folds, self.seed, tune_threshold=True)
        while True:
            members = pool.survivors([run for run in self.runs if run.failure or run.complete])
            trials = Trials(rows, members, self.metric, pool, self.policy, self.passthrough)
            finalists = Finalists(trials, table)
            results = self._rank(trials, finalists, metas)
            pool.warn_of_failures(each.trial.run for each in results)
            pick = finalists.winner if self.compares_finalists else finalists.top_ranked
            winner = pick(results)

            used = [run for run in members if run.name in winner.members]
            combiner = self._fit_on_all_rows(trials, winner, used)
            # After a failure this late, choose again without it, as if it had not been offered.
            if combiner is None and winner.trial:
                metas = [meta for meta in metas if meta is not winner.trial.meta]
            elif combiner and not any(run.failure for run in used):
                return Selection(self.runs, finalists, results, winner, combiner)

    def rivals(self, selection: Selection) -> list[Rival]:
        """Fit the simpler models that `evaluate` sets beside the winner."""
        trials, trial = selection.finalists.trials, selection.winner.trial
        # The winner is ready, and a rival that fails must not cost it.
        policy = replace(self.policy, on_error="skip")
        runs = {run.name: run.copy() for run in self.runs}

        def member(role: str, name: str) -> Rival:
            self.pool.run(policy.refits([run := runs[name]]))
            if run.failure:
                return Rival(role, name, absence=run.failure.message)
            alone = trials.table.only([name]).fit(NON_NEGATIVE, self.rows.predicted)
            return Rival(role, name, {name: run.models()}, alone)

        best = member(BEST_MEMBER, selection.finalists.best_scoring)
        if trial is None:
            return [best]
        name = trial.meta.name
        if name in self.candidates & trials.calibrated.keys():
            return [best, member(UNSTACKED, name)]
        bare = trials.trial(trial.meta, ())
        run = bare.run.copy(refit_rows=np.arange(len(self.rows.data)))
        self.pool.run(policy.fits([(run, 0), (run, None)]))  # The fold calibrates any margins.
        if {0, None} <= run.outcomes.keys():
            return [best, Rival(UNSTACKED, name, {}, trials.meta_model(bare, run))]
        absence = run.failure.message if run.failure else "the time ran out before its fit."
        return [best, Rival(UNSTACKED, name, absence=absence)]

    def _rank(self, trials: Trials, finalists: Finalists, metas: list[Member]) -> list[TrialResult]:
        if self.strategy == "exhaustive":
            return exhaustive(trials, metas)
        # A candidate that failed on the features, or was too slow for them, would be so again.
        unusable = self.candidates - trials.calibrated.keys() if self.passthrough else ()
        racing = [meta for meta in metas if meta.name not in unusable]
        return Race(trials, finalists.blend.predicted, self.candidates).run(racing)

    def _fit_on_all_rows(
        self, trials: Trials, winner: Finalist, used: list[MemberRun]
    ) -> Combiner | None:
        """The combiner now trains on the clean rows too: their predictions are out-of-sample."""
        rows = self.rows.predicted
        if winner.trial is None:
            self.pool.run(self.policy.refits(used))
            return trials.table.only(winner.members).fit(NON_NEGATIVE, rows)
        run = winner.trial.run.copy(refit_rows=rows)
        self.pool.run(self.policy.refits([run, *used]))
        if None not in run.outcomes:
            self.pool.warn_of_failures([run])
            return None
        return trials.meta_model(winner.trial, run)
