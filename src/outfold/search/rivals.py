"""Fitting the simpler models that `evaluate` sets beside a search's winner."""

from dataclasses import replace

import numpy as np

from outfold.search.selection import Selection
from outfold.search.trials import WithPredictions
from outfold.stacking.meta_model import MetaModel
from outfold.stacking.rivals import BEST_MEMBER, UNSTACKED, Rival
from outfold.stacking.stack import Stack


class Rivals:
    """They share the task, schema and threshold of the winner's `stack`."""

    def __init__(self, selection: Selection, stack: Stack) -> None:
        self.selection, self.stack, self.trials = selection, stack, selection.final.trials
        # The winner is ready, and a rival that fails must not cost it.
        self.trainer = replace(self.trials.trainer, on_error="skip")
        self.runs = {run.member.name: run.copy() for run in selection.runs}

    def fit(self, candidates: set[str]) -> list[Rival]:
        """`candidates` names the meta models that are also members."""
        rivals = [self._member(BEST_MEMBER, self.selection.final.best_scoring)]
        if trial := self.selection.winner.trial:
            is_member = trial.meta.name in candidates & self.trials.blocks.keys()
            rivals.append(self._member(UNSTACKED, trial.meta.name) if is_member else self._bare())
        return rivals

    def _member(self, role: str, name: str) -> Rival:
        run, trials = self.runs[name], self.trials
        self.trainer.refit([run])
        if run.failure:
            return Rival(role, name, absence=run.failure.message)
        top = trials.fit_blend({name: trials.blocks[name]}, trials.margins, trials.rows.predicted)
        return Rival(role, name, replace(self.stack, members={name: run.models()}, top=top))

    def _bare(self) -> Rival:
        """The meta model over no members. One selection fold serves to calibrate its margins."""
        assert self.selection.winner.trial
        trial = self.trials.trial(self.selection.winner.trial.meta, ())
        run = trial.run.copy(refit_rows=np.arange(len(self.trials.rows.data)))
        self.trainer.fit([(run, 0), (run, None)])
        if not {0, None} <= run.outcomes.keys():
            absence = run.failure.message if run.failure else "the time ran out before its fit."
            return Rival(UNSTACKED, trial.meta.name, absence=absence)
        assert isinstance(run.view, WithPredictions)
        calibration = self.trials.calibration(replace(trial, run=run))
        top = MetaModel(run.view.input, run.models()[0], calibration)
        return Rival(UNSTACKED, trial.meta.name, replace(self.stack, members={}, top=top))
