"""Meta models on sets of members: each (meta model, members, fold) is fitted at most once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.metrics import Metric, OOFColumn, Predictions
from outfold.ensemble.combiners import NON_NEGATIVE, Blocks, Combiner
from outfold.ensemble.meta_model import MetaInput, MetaModel, letting_predictions_through
from outfold.ensemble.oof_table import OOFTable
from outfold.execution.jobs import MemberRun
from outfold.execution.pool import Pool
from outfold.execution.search_policy import SearchPolicy
from outfold.members.member import Member
from outfold.stacking.search.rows import SearchRows
from outfold.tables.containers import Rows, column_names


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
class Attempt:
    """One line of the history: what was tried, how it scored, and whether it was kept."""

    trial: Trial
    added: tuple[str, ...]
    score: float
    kept: bool


@dataclass(frozen=True)
class TrialResult:
    """Where a meta model ended up. `baseline` is its score on the features alone."""

    trial: Trial
    score: float
    baseline: float
    status: str


class Trials:
    """`table` holds each member's out-of-sample output, for every row that has one.

    `calibrated` holds the same as values or probabilities.
    """

    def __init__(
        self,
        rows: SearchRows,
        members: list[MemberRun],
        metric: Metric,
        pool: Pool,
        policy: SearchPolicy,
        passthrough: bool,
    ) -> None:
        self.rows, self.metric, self.passthrough = rows, metric, passthrough
        self.pool, self.policy = pool, policy
        self.data = rows.everything if len(rows.validation) else rows.data
        columns = {
            run.name: OOFColumn(_out_of_sample(run, rows), run.gives_margins) for run in members
        }
        self.table = table = OOFTable(self.data, metric).with_members(columns)
        self.calibrated = {
            name: table.only([name]).fit(NON_NEGATIVE, rows.covered).predict(table.blocks)
            for name in columns
        }
        self.history: list[Attempt] = []
        self._trials: dict[tuple[str, tuple[str, ...]], Trial] = {}

    def trial(self, meta: Member, members: Sequence[str]) -> Trial:
        key = meta.name, tuple(members)
        if key not in self._trials:
            self._trials[key] = Trial(meta, key[1], self.run_of(meta, members, self.rows.selection))
        return self._trials[key]

    def run_of(self, meta: Member, members: Sequence[str], folds: list[Fold]) -> MemberRun:
        # With no members, the model is scored on the features, whatever `passthrough` says.
        meta_input = MetaInput.of(
            members, self.data.task, column_names(self.data.X), self.passthrough or not members
        )
        view = WithPredictions(meta_input, self.table.only(members).blocks)
        member = letting_predictions_through(meta, meta_input, self.data)
        return MemberRun(member, self.data, folds, view=view)

    def fit(self, trials: Iterable[Trial], n_folds: int | None = None) -> None:
        """Bring each trial up to its first `n_folds` folds, by default all."""
        folds = range(len(self.rows.selection))[:n_folds]
        cheapest_first = sorted(trials, key=lambda trial: self.seconds(trial.meta))
        self.pool.run(
            self.policy.fits([(trial.run, fold) for trial in cheapest_first for fold in folds], 0.5)
        )

    def seconds(self, meta: Member) -> float:
        return sum(trial.run.seconds for trial in self._trials.values() if trial.meta is meta)

    def calibration(self, trial: Trial) -> Combiner:
        """What turns the trial's output, under the name "", into values or probabilities."""
        column = OOFColumn(trial.run.oof(), trial.run.gives_margins)
        return self.table.with_members({"": column}).fit(NON_NEGATIVE, trial.rows)

    def meta_model(self, trial: Trial, refitted: MemberRun) -> MetaModel:
        """`refitted` is a copy of the trial's run that has been fitted on all rows."""
        assert isinstance(refitted.view, WithPredictions)
        finish = self.calibration(replace(trial, run=refitted))
        return MetaModel.of(refitted.view.input, refitted, finish)

    def predictions(self, trial: Trial, fold: int | None = None) -> Predictions:
        """Where folds overlap, `fold` picks the one whose own predictions are wanted."""
        raw, blend = trial.run.oof(), self.calibration(trial)
        if fold is not None:
            raw[trial.run.folds[fold].test] = trial.run.outcomes[fold].predictions
        return Predictions(blend.predict({"": raw}), raw if blend.calibrations else None)


def _out_of_sample(run: MemberRun, rows: SearchRows) -> np.ndarray:
    block = np.full((len(rows.everything), run.data.task.width), np.nan)
    block[: len(run.data)] = run.oof()
    if run.data.X_test is not None:
        block[rows.validation] = run.outcomes[len(run.folds) - 1].test_predictions
    return block
