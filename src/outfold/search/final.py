"""The final: the best member, the blend and the best meta models meet on clean rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from outfold.engine.estimates import Estimate
from outfold.engine.folds import Fold
from outfold.engine.judging import Judge
from outfold.engine.thresholds import best_threshold, depends_on_threshold
from outfold.predictions import Predictions
from outfold.search.trials import Standing, Trial, Trials
from outfold.tables.containers import Rows

# The best of many on the same rows would look better than it is.
_META_FINALISTS = 2
# A meta model must be ahead of the simpler stack by this many standard errors.
_TIE = 1.0
# So must a member that the folds did not favour, and there are many of those.
_UPSET = 2.5


@dataclass(frozen=True, eq=False)
class Finalist:
    """A meta model's `trial`, or else a blend of `members`, with its out-of-sample predictions."""

    members: tuple[str, ...]
    trial: Trial | None
    predicted: Predictions
    threshold: float


class Final:
    def __init__(self, trials: Trials, judge: Judge) -> None:
        self.trials, self.judge = trials, judge
        self.rows = trials.rows
        self._tunes = depends_on_threshold(trials.metric, judge.data)
        self.members = {
            name: self.finalist([name], None, trials.member_predictions(name).block, judge.rows)
            for name in trials.blocks
        }
        self.best_member = max(
            self.members.values(), key=lambda each: trials.score(each.predicted, judge.rows)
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
        rows = np.r_[self.judge.rows, self.rows.clean, self.rows.validation]
        blend, alone = (
            self.trials.score(f.predicted, rows) for f in (self.blend, self.best_member)
        )
        return self.blend if len(self.blend.members) > 1 and blend > alone else self.best_member

    def winner(self, standings: list[Standing]) -> Finalist:
        """Without clean or validation rows, no meta model can show an honest gain."""
        winner = self.simple_winner()
        rows = self.rows.clean if len(self.rows.clean) else self.rows.validation
        if not len(rows):
            return winner
        to_beat = self.trials.estimate(winner.predicted, rows)
        # If the folds split rows that belong together, only these rows show it.
        for member in self.members.values():
            if (estimate := self.trials.estimate(member.predicted, rows)).beats(to_beat, _UPSET):
                winner, to_beat = member, estimate
        finalists = self._meta_finalists(ranked(standings)[:_META_FINALISTS], rows)
        for finalist in sorted(finalists, key=lambda each: len(each.members)):
            if (estimate := self.trials.estimate(finalist.predicted, rows)).beats(to_beat, _TIE):
                winner, to_beat = finalist, estimate
        return winner

    def top_ranked(self, standings: list[Standing]) -> Finalist:
        """The plain procedure's choice: the best selection score, with no final."""
        if not (best := ranked(standings)[:1]):
            return self.simple_winner()
        block = self.trials.predictions(best[0]).block
        return self.finalist(best[0].members, best[0], block, best[0].rows)

    def estimate(self, finalist: Finalist) -> Estimate | None:
        """An honest estimate, if there is one."""
        if len(self.rows.clean):
            return self.trials.estimate(finalist.predicted, self.rows.clean)
        if finalist.trial:
            return None
        return self.judge.estimate(Predictions(finalist.predicted.block[self.judge.rows]))

    def chosen_estimate(self, winner: Finalist) -> Estimate | None:
        """Without clean rows, the best of many members is flattered. The blend's score is not."""
        return self.estimate(winner if len(self.rows.clean) or winner.trial else self.blend)

    def _blend(self) -> Finalist:
        judge = self.judge
        calibrated = {name: each.predicted.block for name, each in self.members.items()}
        blocks = {name: block[judge.rows] for name, block in calibrated.items()}
        blend = judge.fit_blend(blocks, (), style="lean")
        block = blend.apply(calibrated)
        block[judge.rows] = judge.cross_fitted_blend(blocks, (), style="lean")
        return self.finalist(list(blend.weights), None, block, judge.rows)

    def _meta_finalists(self, best: list[Trial], rows: Rows) -> list[Finalist]:
        trials, folds = self.trials, [Fold(self.rows.covered, self.rows.clean)]
        runs = {t: trials.run_of(t.meta, t.members, folds) for t in best if len(self.rows.clean)}
        trials.trainer.fit((run, 0) for run in runs.values())
        finalists = []
        for trial in best:
            raw = trial.run.oof()
            if trial in runs:
                if not runs[trial].complete:
                    continue
                raw[rows] = runs[trial].oof()[rows]
            block = trials.calibration(trial).apply({"": raw})
            finalists.append(self.finalist(trial.members, trial, block, trial.rows))
        return finalists

    def finalist(
        self,
        members: list[str] | tuple[str, ...],
        trial: Trial | None,
        block: np.ndarray,
        rows: Rows,
    ) -> Finalist:
        """`rows` are those on which its threshold may be tuned."""
        predicted, threshold = Predictions(block), 0.5
        if self._tunes:
            labels = self.trials.labels_of(rows)
            threshold = best_threshold(self.trials.metric, labels, predicted.take(rows))
            predicted = replace(predicted, thresholds=np.full(len(block), threshold))
        return Finalist(tuple(members), trial, predicted, threshold)


def ranked(standings: list[Standing]) -> list[Trial]:
    """The meta models that went the whole way, best first."""
    finished = [each for each in standings if each.status == "ranked" and np.isfinite(each.score)]
    return [each.trial for each in sorted(finished, key=lambda each: -each.score)]
