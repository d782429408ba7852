"""Meta models on sets of members: each (meta model, members, fold) is fitted at most once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.blending.blend import Blend, Blocks
from outfold.engine.dataset import Dataset
from outfold.engine.estimates import Estimate, estimate
from outfold.engine.folds import Fold
from outfold.engine.judging import margin_members
from outfold.engine.members import Member
from outfold.engine.runs import MemberRun
from outfold.metrics import Metric
from outfold.predictions import Predictions
from outfold.search.rows import SearchRows
from outfold.search.trainer import Trainer
from outfold.stacking.meta_model import MetaInput, letting_predictions_through
from outfold.tables.containers import Rows, take_rows


@dataclass(frozen=True, eq=False)
class WithPredictions:
    """A job's view of the features, so that a worker needs only one copy of them."""

    input: MetaInput
    blocks: Blocks

    def __call__(self, data: Dataset) -> Dataset:
        return replace(data, X=self.input.table(data.X, self.blocks), X_test=None)


@dataclass(frozen=True, eq=False)
class Trial:
    """A meta model over some members, and its run on the selection folds."""

    meta: Member
    members: tuple[str, ...]
    run: MemberRun

    @property
    def rows(self) -> Rows:
        """The rows that it has predicted so far."""
        done = [self.run.folds[fold].test for fold in self.run.outcomes if fold is not None]
        return np.unique(np.concatenate(done)) if done else np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class Step:
    """One line of the history: what was tried, how it scored, and whether it was kept."""

    trial: Trial
    added: tuple[str, ...]
    score: float
    kept: bool


@dataclass(frozen=True)
class Standing:
    """Where a meta model ended up. `baseline` is its score on the features alone."""

    trial: Trial
    score: float
    baseline: float
    status: str


class Trials:
    """`blocks` holds each member's out-of-sample output for every row that has one."""

    def __init__(
        self,
        rows: SearchRows,
        members: list[MemberRun],
        metric: Metric,
        trainer: Trainer,
        passthrough: bool,
    ) -> None:
        self.rows, self.metric, self.trainer, self.passthrough = rows, metric, trainer, passthrough
        self.blocks = {run.member.name: _out_of_sample(run, rows) for run in members}
        self.margins = margin_members(members)
        self.data = rows.everything if len(rows.validation) else rows.data
        self.truth = self.data.task.encode(self.data.target)
        self.history: list[Step] = []
        self._trials: dict[tuple[str, tuple[str, ...]], Trial] = {}

    def trial(self, meta: Member, members: Sequence[str]) -> Trial:
        key = meta.name, tuple(members)
        if key not in self._trials:
            self._trials[key] = Trial(meta, key[1], self.run_of(meta, members, self.rows.selection))
        return self._trials[key]

    def run_of(self, meta: Member, members: Sequence[str], folds: list[Fold]) -> MemberRun:
        # With no members, the model is scored on the features, whatever `passthrough` says.
        meta_input = MetaInput.of(members, self.data, self.passthrough or not members)
        view = WithPredictions(meta_input, {name: self.blocks[name] for name in members})
        member = letting_predictions_through(meta, meta_input, self.data)
        return MemberRun(member, self.data, folds, view=view)

    def fit(self, trials: Iterable[Trial], n_folds: int | None = None) -> None:
        """Bring each trial up to its first `n_folds` folds, by default all."""
        folds = range(len(self.rows.selection))[:n_folds]
        cheapest_first = sorted(trials, key=lambda trial: self.seconds(trial.meta))
        self.trainer.fit([(trial.run, fold) for trial in cheapest_first for fold in folds], 0.5)

    def seconds(self, meta: Member) -> float:
        return sum(trial.run.seconds for trial in self._trials.values() if trial.meta is meta)

    def calibration(self, trial: Trial) -> Blend:
        """What turns the trial's output, under the name "", into values or probabilities."""
        margins = [""] if margin_members([trial.run]) else []
        return self.fit_blend({"": trial.run.oof()}, margins, trial.rows)

    def predictions(self, trial: Trial, fold: int | None = None) -> Predictions:
        """Where folds overlap, `fold` picks the one whose own predictions are wanted."""
        raw, blend = trial.run.oof(), self.calibration(trial)
        if fold is not None:
            raw[trial.run.folds[fold].test] = trial.run.outcomes[fold].predictions
        return Predictions(blend.apply({"": raw}), raw if blend.calibrations else None)

    def fit_blend(self, blocks: Blocks, margins: Sequence[str], rows: Rows) -> Blend:
        taken = {name: block[rows] for name, block in blocks.items()}
        weights = take_rows(self.data.weights, rows)
        return Blend.fit(taken, self.truth[rows], weights, self.metric, margins)

    def member_predictions(self, name: str) -> Predictions:
        alone = self.fit_blend({name: self.blocks[name]}, self.margins, self.rows.covered)
        return Predictions(alone.apply(self.blocks))

    def score(self, predicted: Predictions, rows: Rows) -> float:
        data = self.labels_of(rows)
        return self.metric.score(data.target, predicted.take(rows), data.weights, data.X)

    def estimate(self, predicted: Predictions, rows: Rows) -> Estimate:
        return estimate(self.metric, self.labels_of(rows), predicted.take(rows))

    def labels_of(self, rows: Rows) -> Dataset:
        """These rows, with their features only if the user's own scorer may read them."""
        features: Any = self.data.X if callable(self.metric.scoring) else None
        return replace(self.data, X=features).take(rows)


def _out_of_sample(run: MemberRun, rows: SearchRows) -> np.ndarray:
    block = np.full((len(rows.everything), run.data.task.width), np.nan)
    block[: len(run.data)] = run.oof()
    if run.data.X_test is not None:
        block[rows.validation] = run.outcomes[len(run.folds) - 1].test_predictions
    return block
