"""The two ways to rank meta models: a race, and plain forward selection.

In the race, a meta model gets another fold only while it keeps up with the blend. Its members are
not tried one by one: it starts with those that the non-negative blend uses. That costs no fit, and
negative weights, through which labels leak, cannot win it. No decision rests on a timing.
"""

from dataclasses import replace

import numpy as np

from outfold.core.estimates import Estimate
from outfold.core.metrics import OOFColumn, Predictions
from outfold.ensemble.combiners import NON_NEGATIVE
from outfold.members.member import Member
from outfold.stacking.search.trials import Attempt, Trial, TrialResult, Trials

# To go on after its first, second or a later fold, a trial must be ahead by so many standard
# errors. The lead must grow because only a clear gain can win the final.
_MIN_LEADS = (-0.5, 0.0, 0.5)
_MAX_SURVIVORS = 3
_MAX_ADDITIONS = 2
_MIN_WEIGHT = 0.03


class Race:
    """`blend` is the rival to keep up with, and its decision, if tuned, serves every trial."""

    def __init__(self, trials: Trials, blend: Predictions, candidates: set[str]) -> None:
        self.trials, self.blend, self.candidates = trials, blend, candidates
        self.all_rows = np.unique(np.concatenate([fold.test for fold in trials.rows.selection]))
        self.members, self.table = trials.calibrated, trials.table
        self.blend_score = self.table.score(blend, self.all_rows)
        calibrated = self.table.with_members({n: OOFColumn(b) for n, b in self.members.items()})
        self.weights = calibrated.fit(NON_NEGATIVE, trials.rows.covered).weights

    def run(self, metas: list[Member]) -> list[TrialResult]:
        first_trials = [self.trials.trial(meta, self._first_members(meta)) for meta in metas]
        survivors = self._survivors(dict.fromkeys(first_trials, self.blend))
        self._record(first_trials, survivors, n_added=None)
        latest = {trial.meta: trial for trial in first_trials}
        finishers = {trial.meta for trial in survivors}
        for _ in range(_MAX_ADDITIONS):
            grown = {
                more: self._predictions(t) for t in survivors if (more := self._with_one_more(t))
            }
            survivors = self._survivors(grown)
            self._record(list(grown), survivors, n_added=1)
            latest |= {trial.meta: trial for trial in survivors}
        baselines = self._baselines(list(latest.values()))
        return [
            TrialResult(
                trial,
                self._score(trial),
                baselines[meta],
                "ranked" if meta in finishers else "no better than the blend",
            )
            for meta, trial in latest.items()
        ]

    def _survivors(self, rivals: dict[Trial, Predictions]) -> list[Trial]:
        """The trials that stay ahead of their rivals through every fold."""
        running = list(rivals)
        for n_folds in range(1, len(self.trials.rows.selection) + 1):
            self.trials.fit(running, n_folds)
            fitted = [t for t in running if not t.run.failure and n_folds - 1 in t.run.outcomes]
            gains = {trial: self._gain(trial, rivals[trial]) for trial in fitted}
            min_lead = _MIN_LEADS[min(n_folds, len(_MIN_LEADS)) - 1]
            running = [trial for trial, gain in gains.items() if gain.score > min_lead * gain.se]
            running.sort(key=lambda trial: -gains[trial].score)
            leader = gains[running[0]] if running else None
            running = [t for t in running if leader and not leader.beats(gains[t], 1.5)]
            running = running[: max(_MAX_SURVIVORS, len(rivals) >> n_folds)]
        return running

    def _first_members(self, meta: Member) -> list[str]:
        """The blend's members, less the meta model itself, which has the features anyway."""
        names = sorted(self.weights, key=lambda name: -self.weights[name])
        names = [name for name in names if self.weights[name] >= _MIN_WEIGHT]
        if self.trials.passthrough and meta.name in self.candidates and meta.name in names:
            names.remove(meta.name)
            if not names:
                return self._best_explaining(
                    self.members[meta.name], [meta.name], min_clarity=-np.inf
                )
        return names

    def _with_one_more(self, trial: Trial) -> Trial | None:
        block = self._predictions(trial).block
        more = self._best_explaining(block, [trial.meta.name, *trial.members], min_clarity=2.0)
        return self.trials.trial(trial.meta, [*trial.members, *more]) if more else None

    def _best_explaining(
        self, block: np.ndarray, taken: list[str], min_clarity: float
    ) -> list[str]:
        """The member that best explains the residual, if by `min_clarity` standard errors."""
        rows = self.all_rows
        residual = (self.table.truth - block)[rows]
        clarity = {}
        for name in sorted(self.members.keys() - set(taken)):
            agreement = (residual * (self.members[name] - block)[rows]).sum(axis=1)
            clarity[name] = agreement.sum() / (np.linalg.norm(agreement) + 1e-300)
        best = max(clarity, key=clarity.__getitem__, default=None)
        return [best] if best is not None and clarity[best] > min_clarity else []

    def _baselines(self, latest: list[Trial]) -> dict[Member, float]:
        """A candidate's own OOF score is its baseline. Any other meta model needs fits for it."""
        known = {
            trial.meta: self.table.score(
                self._with_decision(self.members[trial.meta.name]), self.all_rows
            )
            for trial in latest
            if trial.meta.name in self.candidates & self.members.keys()
        }
        bare = {t.meta: self.trials.trial(t.meta, ()) for t in latest if t.meta not in known}
        if self.trials.passthrough:
            self.trials.fit((bare[t.meta] for t in latest if t.meta in bare and t.run.outcomes), 1)
        return known | {meta: self._score(trial) for meta, trial in bare.items()}

    def _predictions(self, trial: Trial) -> Predictions:
        return self._with_decision(self.trials.predictions(trial).block)

    def _with_decision(self, block: np.ndarray) -> Predictions:
        return replace(self.blend, block=block)

    def _gain(self, trial: Trial, rival: Predictions) -> Estimate:
        estimate, rows = self.table.estimate, trial.rows
        return estimate(self._predictions(trial), rows) - estimate(rival, rows)

    def _score(self, trial: Trial) -> float:
        """A trial that saw only some folds is placed by its distance from the blend on those."""
        if trial.run.failure or not trial.run.outcomes:
            return np.nan
        score, rows = self.table.score, trial.rows
        return self.blend_score + score(self._predictions(trial), rows) - score(self.blend, rows)

    def _record(self, tried: list[Trial], kept: list[Trial], n_added: int | None) -> None:
        for trial in tried:
            added = trial.members[-n_added:] if n_added else trial.members
            self.trials.history.append(Attempt(trial, added, self._score(trial), trial in kept))


def exhaustive(trials: Trials, metas: list[Member]) -> list[TrialResult]:
    """For each meta model, try every addition on every fold.

    All meta models step together, so that the pool always has work.
    """
    current = {meta: trials.trial(meta, ()) for meta in metas}
    trials.fit(current.values())
    baselines = {meta: _mean_score(trials, trial) for meta, trial in current.items()}
    scores = dict(baselines) if trials.passthrough else dict.fromkeys(metas, np.nan)
    trials.history += [
        Attempt(current[meta], (), baselines[meta], trials.passthrough) for meta in metas
    ]

    growing = [meta for meta in metas if not trials.passthrough or current[meta].run.complete]
    while growing:
        options = {meta: _additions(trials, current[meta]) for meta in growing}
        trials.fit(trial for each in options.values() for trial in each)
        growing = []
        for meta, each in options.items():
            tried = {trial: _mean_score(trials, trial) for trial in each if trial.run.complete}
            best = max(tried, key=tried.__getitem__, default=None)
            improves = best is not None and (np.isnan(scores[meta]) or tried[best] > scores[meta])
            for trial, score in tried.items():
                trials.history.append(
                    Attempt(trial, trial.members[-1:], score, improves and trial is best)
                )
            if best and improves:
                current[meta], scores[meta] = best, tried[best]
                growing.append(meta)
            elif each and np.isnan(scores[meta]):
                current[meta] = each[0]  # It carries the reason why nothing could be scored.
    return [TrialResult(current[meta], scores[meta], baselines[meta], "ranked") for meta in metas]


def _additions(trials: Trials, trial: Trial) -> list[Trial]:
    unused = [name for name in trials.table.blocks if name not in trial.members]
    return [trials.trial(trial.meta, [*trial.members, name]) for name in unused]


def _mean_score(trials: Trials, trial: Trial) -> float:
    """The mean of the folds' scores, as `cross_val_score` would give."""
    if not trial.run.complete:
        return np.nan
    scores = []
    for number, fold in enumerate(trial.run.folds):
        scores.append(trials.table.score(trials.predictions(trial, number), fold.test))
    return float(np.mean(scores))
