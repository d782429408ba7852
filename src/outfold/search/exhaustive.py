"""Plain forward selection: for each meta model, try every addition on every fold."""

import numpy as np

from outfold.engine.members import Member
from outfold.search.trials import Standing, Step, Trial, Trials


def exhaustive(trials: Trials, metas: list[Member]) -> list[Standing]:
    """All meta models step together, so that the pool always has work."""
    current = {meta: trials.trial(meta, ()) for meta in metas}
    trials.fit(current.values())
    baselines = {meta: _mean_score(trials, trial) for meta, trial in current.items()}
    scores = dict(baselines) if trials.passthrough else dict.fromkeys(metas, np.nan)
    trials.history += [
        Step(current[meta], (), baselines[meta], trials.passthrough) for meta in metas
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
                    Step(trial, trial.members[-1:], score, improves and trial is best)
                )
            if best and improves:
                current[meta], scores[meta] = best, tried[best]
                growing.append(meta)
            elif each and np.isnan(scores[meta]):
                current[meta] = each[0]  # It carries the reason why nothing could be scored.
    return [Standing(current[meta], scores[meta], baselines[meta], "ranked") for meta in metas]


def _additions(trials: Trials, trial: Trial) -> list[Trial]:
    unused = [name for name in trials.blocks if name not in trial.members]
    return [trials.trial(trial.meta, [*trial.members, name]) for name in unused]


def _mean_score(trials: Trials, trial: Trial) -> float:
    """The mean of the folds' scores, as `cross_val_score` would give."""
    if not trial.run.complete:
        return np.nan
    scores = []
    for number, fold in enumerate(trial.run.folds):
        scores.append(trials.score(trials.predictions(trial, number), fold.test))
    return float(np.mean(scores))
