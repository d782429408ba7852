"""The default search: a meta model gets another fold only while it keeps up with the blend.

Its members are not tried one by one. It starts with those that a non-negative blend would add to
it, which costs no fit, and cannot be won by the negative weights through which labels leak.
No decision rests on a timing, so one seed gives one answer.
"""

from dataclasses import replace

import numpy as np

from outfold.engine.estimates import Estimate
from outfold.engine.members import Member
from outfold.predictions import Predictions
from outfold.search.trials import Standing, Step, Trial, Trials

# To go on after its first, second or a later fold, a trial must be ahead by so many standard
# errors. The bar rises because only a clear gain can win the final.
_BARS = (-0.5, 0.0, 0.5)
_MOST_SURVIVORS = 3
_MOST_ADDITIONS = 2
_LEAST_WEIGHT = 0.03


class Race:
    """`blend` is the rival to keep up with, and its threshold, if tuned, serves every trial."""

    def __init__(self, trials: Trials, blend: Predictions, candidates: set[str]) -> None:
        self.trials, self.blend, self.candidates = trials, blend, candidates
        self.all_rows = np.unique(np.concatenate([fold.test for fold in trials.rows.selection]))
        self.members = {name: trials.member_predictions(name).block for name in trials.blocks}
        self.blend_score = trials.score(blend, self.all_rows)
        self.weights = trials.fit_blend(self.members, (), trials.rows.covered).weights

    def run(self, metas: list[Member]) -> list[Standing]:
        entrants = [self.trials.trial(meta, self._opening_members(meta)) for meta in metas]
        survivors = self._heats(dict.fromkeys(entrants, self.blend))
        self._note(entrants, survivors, n_added=None)
        latest = {trial.meta: trial for trial in entrants}
        finishers = {trial.meta for trial in survivors}
        for _ in range(_MOST_ADDITIONS):
            grown = {
                more: self._predictions(t) for t in survivors if (more := self._with_one_more(t))
            }
            survivors = self._heats(grown)
            self._note(list(grown), survivors, n_added=1)
            latest |= {trial.meta: trial for trial in survivors}
        baselines = self._baselines(list(latest.values()))
        return [
            Standing(
                trial,
                self._score(trial),
                baselines[meta],
                "ranked" if meta in finishers else "no better than the blend",
            )
            for meta, trial in latest.items()
        ]

    def _heats(self, rivals: dict[Trial, Predictions]) -> list[Trial]:
        """The trials that stay ahead of their rivals through every fold."""
        running = list(rivals)
        for n_folds in range(1, len(self.trials.rows.selection) + 1):
            self.trials.fit(running, n_folds)
            fitted = [t for t in running if not t.run.failure and n_folds - 1 in t.run.outcomes]
            gains = {trial: self._gain(trial, rivals[trial]) for trial in fitted}
            bar = _BARS[min(n_folds, len(_BARS)) - 1]
            running = [trial for trial, gain in gains.items() if gain.score > bar * gain.se]
            running.sort(key=lambda trial: -gains[trial].score)
            leader = gains[running[0]] if running else None
            running = [t for t in running if leader and not leader.beats(gains[t], 1.5)]
            running = running[: max(_MOST_SURVIVORS, len(rivals) >> n_folds)]
        return running

    def _opening_members(self, meta: Member) -> list[str]:
        """The blend's members, less the meta model itself, which has the features anyway."""
        names = sorted(self.weights, key=lambda name: -self.weights[name])
        names = [name for name in names if self.weights[name] >= _LEAST_WEIGHT]
        if self.trials.passthrough and meta.name in self.candidates and meta.name in names:
            names.remove(meta.name)
            if not names:
                return self._best_explaining(self.members[meta.name], [meta.name], least=-np.inf)
        return names

    def _with_one_more(self, trial: Trial) -> Trial | None:
        block = self._predictions(trial).block
        more = self._best_explaining(block, [trial.meta.name, *trial.members], least=2.0)
        return self.trials.trial(trial.meta, [*trial.members, *more]) if more else None

    def _best_explaining(self, block: np.ndarray, taken: list[str], least: float) -> list[str]:
        """The member that most clearly points along the residual, if by `least` standard errors."""
        rows = self.all_rows
        residual = (self.trials.truth - block)[rows]
        clarity = {}
        for name in sorted(self.members.keys() - set(taken)):
            agreement = (residual * (self.members[name] - block)[rows]).sum(axis=1)
            clarity[name] = agreement.sum() / (np.linalg.norm(agreement) + 1e-300)
        best = max(clarity, key=clarity.__getitem__, default=None)
        return [best] if best is not None and clarity[best] > least else []

    def _baselines(self, latest: list[Trial]) -> dict[Member, float]:
        """A candidate's own OOF score is its baseline. Any other meta model needs fits for it."""
        known = {
            trial.meta: self.trials.score(self._cut(self.members[trial.meta.name]), self.all_rows)
            for trial in latest
            if trial.meta.name in self.candidates & self.members.keys()
        }
        bare = {t.meta: self.trials.trial(t.meta, ()) for t in latest if t.meta not in known}
        if self.trials.passthrough:
            self.trials.fit((bare[t.meta] for t in latest if t.meta in bare and t.run.outcomes), 1)
        return known | {meta: self._score(trial) for meta, trial in bare.items()}

    def _predictions(self, trial: Trial) -> Predictions:
        return self._cut(self.trials.predictions(trial).block)

    def _cut(self, block: np.ndarray) -> Predictions:
        return replace(self.blend, block=block)

    def _gain(self, trial: Trial, rival: Predictions) -> Estimate:
        estimate, rows = self.trials.estimate, trial.rows
        return estimate(self._predictions(trial), rows) - estimate(rival, rows)

    def _score(self, trial: Trial) -> float:
        """A trial that saw only some folds is placed by its distance from the blend on those."""
        if trial.run.failure or not trial.run.outcomes:
            return np.nan
        score, rows = self.trials.score, trial.rows
        return self.blend_score + score(self._predictions(trial), rows) - score(self.blend, rows)

    def _note(self, tried: list[Trial], kept: list[Trial], n_added: int | None) -> None:
        for trial in tried:
            added = trial.members[-n_added:] if n_added else trial.members
            self.trials.history.append(Step(trial, added, self._score(trial), trial in kept))
