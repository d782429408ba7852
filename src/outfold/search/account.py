"""What the user reads after a search: the leaderboard, the ranking, the history, the verdict."""

import numpy as np
import pandas as pd

from outfold.blending.blend import Blend
from outfold.search.selection import Selection
from outfold.search.trials import Standing
from outfold.stacking.held_out import HeldOut
from outfold.stacking.leaderboard import Entry, make_leaderboard, member_entries, plain_average
from outfold.stacking.verdict import figure, verdict


class Account:
    def __init__(self, selection: Selection) -> None:
        self.selection, self.final, self.winner = selection, selection.final, selection.winner
        self.trials, self.metric = self.final.trials, self.final.trials.metric
        self.estimate = self.final.chosen_estimate(self.winner)
        self.members = self.final.member_estimates

    @property
    def meta_model(self) -> str | None:
        if self.winner.trial:
            return self.winner.trial.meta.name
        return "blend" if len(self.winner.members) > 1 else None

    def held_out(self) -> HeldOut | None:
        """The winner's predictions for the rows that its score rests on."""
        if self.estimate is None:
            return None
        clean = self.trials.rows.clean
        rows = clean if len(clean) else self.final.judge.rows
        return HeldOut.of(self.trials.rows.data, rows, self.winner.predicted.block[rows])

    def leaderboard(self, seconds: float) -> pd.DataFrame:
        top, runs, rows = self.selection.top, self.selection.runs, self.trials.rows
        scores = {name: each.score for name, each in self.members.items()}
        entries = member_entries(runs, scores, top if isinstance(top, Blend) else top.input.members)
        selected_on = np.unique(np.concatenate([fold.test for fold in rows.selection]))
        for name, each in self.final.members.items():
            entries[name].selection_score = self.trials.score(each.predicted, selected_on)
        for run in runs:
            if not (run.failure or run.complete):
                entries[run.member.name] = Entry("out of time", time=run.seconds)

        stack = Entry(self.meta_model or "one member", time=seconds)
        stack.score = self.estimate.score if self.estimate else np.nan
        if self.winner.trial:
            stack.status = f"meta model {self.meta_model}"
            standings = self.selection.standings
            stack.selection_score = next(s.score for s in standings if s.trial is self.winner.trial)
        else:
            stack.weight = 1.0
            stack.selection_score = self.trials.score(self.winner.predicted, selected_on)
        average = plain_average({name: each.predicted for name, each in self.final.members.items()})
        average_estimate = self.final.estimate(
            self.final.finalist([], None, average.block, rows.covered)
        )
        assert average_estimate
        return make_leaderboard(self.metric, stack, average_estimate.score, entries)

    def stacks(self) -> pd.DataFrame:
        standings = sorted(
            self.selection.standings,
            key=lambda each: (each.status != "ranked", -np.nan_to_num(each.score, nan=-np.inf)),
        )
        rows = [
            (
                each.trial.meta.name,
                list(each.trial.members),
                self.metric.shown(each.score),
                self.metric.shown(each.baseline),
                len(each.trial.run.outcomes),
                self.trials.seconds(each.trial.meta),
                self._status(each),
            )
            for each in standings
        ]
        columns = [
            "meta_model",
            "members",
            "selection_score",
            "baseline",
            "folds",
            "time",
            "status",
        ]
        return pd.DataFrame(rows, columns=columns).set_index("meta_model")

    def history(self) -> pd.DataFrame:
        rows = [
            (
                step.trial.meta.name,
                list(step.trial.members),
                list(step.added),
                self.metric.shown(step.score),
                len(step.trial.run.outcomes),
                step.kept,
            )
            for step in self.trials.history
        ]
        columns = ["meta_model", "members", "added", "selection_score", "folds", "kept"]
        return pd.DataFrame(rows, columns=columns)

    def verdict(self) -> str:
        best = self.final.best_scoring
        if self.estimate is None:
            shown = figure(self.metric.shown(self.members[best].score))
            return (
                "No rows were set aside, so there is no honest score for the stack to set beside "
                f"its best member, {best} ({self.metric.label} {shown})."
            )
        alone = self.winner.members[0] if self.meta_model is None else None
        return verdict(self.metric, self.estimate, best, self.members[best], alone)

    def basis(self) -> str:
        """What `score_` rests on."""
        if n_clean := len(self.trials.rows.clean):
            return f"{n_clean:,} training rows that were set aside before any model was fitted"
        if self.estimate is None:
            return "nothing: every row took part in the selection"
        return "OOF predictions, blended by weights that were fitted on other folds"

    def _status(self, standing: Standing) -> str:
        run = standing.trial.run
        if run.failure:
            return f"failed: {run.failure.message}"
        if np.isnan(standing.score):
            return "out of time"
        return "chosen" if standing.trial is self.winner.trial else standing.status
