"""One search, from the members' folds to a stack that is fitted on all rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from outfold.core.estimates import Estimate
from outfold.core.folds import Fold
from outfold.core.metrics import Metric, OOFColumn, Predictions
from outfold.ensemble.choosing import choose_weights, scorable
from outfold.ensemble.combiners import NON_NEGATIVE, SCORED, Combiner, LeanBlend
from outfold.ensemble.oof_table import OOFTable
from outfold.ensemble.stack import BEST_MEMBER, UNSTACKED, Rival
from outfold.execution.jobs import MemberRun
from outfold.execution.pool import Pool
from outfold.execution.search_policy import SearchPolicy
from outfold.members.member import Member
from outfold.stacking.search.rows import SearchRows
from outfold.stacking.search.strategies import Race, exhaustive
from outfold.stacking.search.trials import Trial, TrialResult, Trials
from outfold.tables.containers import Rows

# Only so many meta models are scored on the clean rows: the best of many would look too good.
_META_FINALISTS = 2
# A meta model must be ahead of the simpler stack by this many standard errors.
_META_MARGIN = 1.0
# A member that the folds did not favour needs more, since one of many may be ahead by chance.
_MEMBER_MARGIN = 2.5


@dataclass(frozen=True, eq=False)
class Finalist:
    """A meta model's `trial`, or else a blend of `members`, with its out-of-sample predictions."""

    members: tuple[str, ...]
    trial: Trial | None
    predicted: Predictions


class Finalists:
    """Picks the winner: the best member, the blend and the best meta models meet on clean rows.

    `table` has the rows that the members' folds cover, and no members.
    """

    def __init__(self, trials: Trials, table: OOFTable) -> None:
        self.trials, self.table = trials, table
        self.rows, self._deciding = trials.rows, trials.table.deciding()
        self.members = {
            name: self.finalist([name], None, block, table.rows)
            for name, block in trials.calibrated.items()
        }
        self.best_member = max(
            self.members.values(), key=lambda each: trials.table.score(each.predicted, table.rows)
        )
        self.blend = self._blend()

    @cached_property
    def member_estimates(self) -> dict[str, Estimate]:
        estimates = {name: self.estimate(each) for name, each in self.members.items()}
        return {name: each for name, each in estimates.items() if each}

    @property
    def best_scoring(self) -> str:
        """The member that heads the leaderboard."""
        return max(self.member_estimates, key=lambda name: self.member_estimates[name].score)

    def simple_winner(self) -> Finalist:
        """The blend or the best member. No leak reaches either, so all rows have a say."""
        rows = np.r_[self.table.rows, self.rows.clean, self.rows.validation]
        blend, alone = (
            self.trials.table.score(f.predicted, rows) for f in (self.blend, self.best_member)
        )
        return self.blend if len(self.blend.members) > 1 and blend > alone else self.best_member

    def winner(self, results: list[TrialResult]) -> Finalist:
        """Without clean or validation rows, no meta model can show an honest gain."""
        winner = self.simple_winner()
        rows = self.rows.clean if len(self.rows.clean) else self.rows.validation
        if not len(rows):
            return winner
        to_beat = self.trials.table.estimate(winner.predicted, rows)
        # If the folds split rows that belong together, only these rows show it.
        for member in self.members.values():
            if (estimate := self.trials.table.estimate(member.predicted, rows)).beats(
                to_beat, _MEMBER_MARGIN
            ):
                winner, to_beat = member, estimate
        finalists = self._meta_finalists(ranked(results)[:_META_FINALISTS], rows)
        for finalist in sorted(finalists, key=lambda each: len(each.members)):
            if (estimate := self.trials.table.estimate(finalist.predicted, rows)).beats(
                to_beat, _META_MARGIN
            ):
                winner, to_beat = finalist, estimate
        return winner

    def top_ranked(self, results: list[TrialResult]) -> Finalist:
        """The plain procedure's choice: the best selection score, with no clean rows."""
        if not (best := ranked(results)[:1]):
            return self.simple_winner()
        block = self.trials.predictions(best[0]).block
        return self.finalist(best[0].members, best[0], block, best[0].rows)

    def estimate(self, finalist: Finalist) -> Estimate | None:
        """An honest estimate, if there is one."""
        if len(self.rows.clean):
            return self.trials.table.estimate(finalist.predicted, self.rows.clean)
        if finalist.trial:
            return None
        return self.table.estimate(Predictions(finalist.predicted.block[self.table.rows]))

    def chosen_estimate(self, winner: Finalist) -> Estimate | None:
        """Without clean rows, the best of many members is flattered. The blend's score is not."""
        if len(self.rows.clean) or winner.trial:
            return self.estimate(winner)
        estimate = self.estimate(self.blend)
        return estimate and estimate.allowing_for(self.member_estimates[self.best_scoring].score)

    def _blend(self) -> Finalist:
        table, calibrated = self.table, self.trials.calibrated
        columns = {name: OOFColumn(block) for name, block in calibrated.items()}
        choice = choose_weights(table.with_members(columns), LeanBlend())
        self.blend_method = SCORED if choice.method is SCORED else NON_NEGATIVE
        block = choice.combiner.predict(calibrated)
        block[table.rows] = choice.predicted.block
        return self.finalist(choice.combiner.members, None, block, table.rows)

    def _meta_finalists(self, best: list[Trial], rows: Rows) -> list[Finalist]:
        trials, folds = self.trials, [Fold(self.rows.covered, self.rows.clean)]
        runs = {t: trials.run_of(t.meta, t.members, folds) for t in best if len(self.rows.clean)}
        trials.pool.run(trials.policy.fits((run, 0) for run in runs.values()))
        finalists = []
        for trial in best:
            raw = trial.run.oof()
            if trial in runs:
                if not runs[trial].complete:
                    continue
                raw[rows] = runs[trial].oof()[rows]
            block = trials.calibration(trial).predict({"": raw})
            finalists.append(self.finalist(trial.members, trial, block, trial.rows))
        return finalists

    def finalist(
        self,
        members: list[str] | tuple[str, ...],
        trial: Trial | None,
        block: np.ndarray,
        rows: Rows,
    ) -> Finalist:
        """`rows` are those on which its decision may be tuned."""
        decision = self._deciding.decision(Predictions(block), rows)
        return Finalist(tuple(members), trial, Predictions(block, decision=decision))


def ranked(results: list[TrialResult]) -> list[Trial]:
    """The meta models that went the whole way, best first."""
    finished = [each for each in results if each.status == "ranked" and np.isfinite(each.score)]
    return [each.trial for each in sorted(finished, key=lambda each: -each.score)]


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
        table = OOFTable(rows.data, self.metric, rows.folds, self.seed, tune_decision=True)
        everywhere = OOFTable(rows.data, self.metric, rows.folds + rows.outer)
        scorable(everywhere, [run for run in self.runs if run.complete])
        while True:
            members = pool.survivors([run for run in self.runs if run.failure or run.complete])
            trials = Trials(rows, members, self.metric, pool, self.policy, self.passthrough)
            finalists = Finalists(trials, table)
            results = self._rank(trials, finalists, metas)
            pool.warn_of_failures(each.trial.run for each in results)
            pick = finalists.winner if self.compares_finalists else finalists.top_ranked
            winner = pick(results)

            used = [run for run in members if run.name in winner.members]
            combiner = self._fit_on_all_rows(finalists, winner, used)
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
        self, finalists: Finalists, winner: Finalist, used: list[MemberRun]
    ) -> Combiner | None:
        """The combiner now trains on the clean rows too: their predictions are out-of-sample."""
        trials, rows = finalists.trials, self.rows.predicted
        if winner.trial is None:
            self.pool.run(self.policy.refits(used))
            table = trials.table.deciding().only(winner.members)
            return table.fit(finalists.blend_method, rows)
        run = winner.trial.run.copy(refit_rows=rows)
        self.pool.run(self.policy.refits([run, *used]))
        if None not in run.outcomes:
            self.pool.warn_of_failures([run])
            return None
        return trials.meta_model(winner.trial, run)
