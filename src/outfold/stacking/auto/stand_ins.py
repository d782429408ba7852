"""AutoStack's quick learners for new entities and later dates: see `stacking/on_new.py`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, split
from outfold.core.metrics import Metric
from outfold.ensemble.combiners import NON_NEGATIVE, Blend
from outfold.ensemble.held_out import MAX_HELD_ROWS
from outfold.ensemble.oof_table import OOFTable
from outfold.execution.jobs import MemberRun, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import Budget, ByDeadline, FitRequest
from outfold.learners.base import LearnerMember
from outfold.learners.encoding import EncodedTable, TableEncoder
from outfold.learners.portfolio import PORTFOLIO
from outfold.stacking.on_new import N_FOLDS, Measured, NewFolds
from outfold.tables.containers import Rows
from outfold.tables.profile import Profile
from outfold.tables.recurring import TIME

_QUICK = ("linear", "lightgbm")
_TREND = "linear_trend"
# The cells that all of one column's fits can get through in a CPU second.
_CELLS_A_SECOND, _MIN_ROWS = 60_000, 1000
_MORE_ROWS_FOR_REFITS = 6
_MIN_LONE_ROWS = 100
_PART_FOR_FIRST_STAGE = 0.6


@dataclass(frozen=True, eq=False)
class StandIns:
    """`learners` are those that the user allows."""

    raw: Dataset
    metric: Metric
    profile: Profile
    encoder: TableEncoder
    encoded: EncodedTable
    learners: list[str]
    pool: Pool
    seed: int

    def measure(self, columns: Mapping[Any, str], budget: Budget, scored: Rows) -> list[Measured]:
        """`scored` are the rows that the stack will have OOF values for."""
        measured, n_rows = [], len(self.raw)
        for number, (name, kind) in enumerate(columns.items()):
            end = budget.clock() + budget.seconds_until(budget.deadline) / (len(columns) - number)
            cells = _CELLS_A_SECOND * budget.cpu_seconds_until(end) / self.raw.task.width**0.5
            words = 0 if self.encoded.words is None else self.encoded.words.nnz / n_rows / 4
            max_rows = max(_MIN_ROWS, cells / (self.encoded.shape[1] + words + 10))
            if not (new := NewFolds.of(self.raw, self.profile, name, kind, max_rows, self.seed)):
                continue
            n_lone = np.isin(new.lone, scored).sum() * min(1, MAX_HELD_ROWS / len(scored))
            if n_lone >= _MIN_LONE_ROWS and max_rows < n_rows:
                measured.append(Measured(new))  # Learners on a sample could not match the stack.
            elif found := self._measured(
                new, n_lone >= _MIN_LONE_ROWS, replace(budget, deadline=end)
            ):
                measured.append(found)
        return measured

    def _measured(self, new: NewFolds, has_lone_rows: bool, budget: Budget) -> Measured | None:
        table, names = self.encoded[new.rows], [n for n in _QUICK if n in self.learners]
        usual = replace(self.raw, X=self.encoded).take(new.rows)
        whole = replace(new.data, X=table)
        blind = replace(new.data, X=self.encoder.without(table, new.novelty.column))
        usual_folds = split(usual, N_FOLDS, self.seed)
        controls = [self._run(n, usual, usual_folds) for n in names or _QUICK if not has_lone_rows]
        special = [self._run(name, blind, new.folds) for name in names]
        if new.kind == TIME and _TREND in self.learners and self.raw.task.role == "regressor":
            special.append(self._run(_TREND, whole, new.folds))
        first_end = budget.clock() + _PART_FOR_FIRST_STAGE * budget.seconds_until(budget.deadline)
        self._fit(_all_folds(controls + special), replace(budget, deadline=first_end))
        (blend, on_usual), (own, predicted) = self._blend(controls), self._blend(special)

        # They stop where they did on ordinary folds, as the stack's own members have.
        controls = [run for run in controls if blend and run.name in blend.weights]
        stand_ins = [MemberRun(run.job(None).member, whole, new.folds) for run in controls]
        refits = [self._refit(run, new) for run in special if own and run.name in own.weights]
        self._fit([*_all_folds(stand_ins), *((run, None) for run in refits)], budget)
        if any(run.failure for run in stand_ins + refits) or not (blend or has_lone_rows):
            return None
        novelty = replace(new.novelty, members={r.name: r.models() for r in refits}, blend=own)
        on_new = blend.predict({run.name: run.oof() for run in stand_ins}) if blend else None
        return Measured(replace(new, novelty=novelty), on_new, on_usual, predicted)

    def _refit(self, run: MemberRun, new: NewFolds) -> MemberRun:
        """One fit can afford more rows than the folds could."""
        more = _MORE_ROWS_FOR_REFITS * len(new.rows)
        wider = NewFolds.of(self.raw, self.profile, new.novelty.column, new.kind, more, self.seed)
        rows, data = (wider or new).rows, (wider or new).data
        table = self.encoded[rows]
        table = table if run.name == _TREND else self.encoder.without(table, new.novelty.column)
        return MemberRun(run.job(None).member, replace(data, X=table), [])

    def _run(self, name: str, data: Dataset, folds: list[Fold]) -> MemberRun:
        learner = next(each.learner for each in PORTFOLIO if each.name == name)
        member = LearnerMember.of(name, learner, self.metric, self.seed)
        return MemberRun(member, data, folds, keep_fold_models=True)

    def _fit(self, fits: list[tuple[MemberRun, int | None]], budget: Budget) -> None:
        shares = {each.name: each.share for each in PORTFOLIO}
        requests = [FitRequest(run, fold, shares[run.name], True) for run, fold in fits]
        self.pool.run([ByDeadline(requests, budget, budget.deadline, budget.deadline)])

    def _blend(self, runs: list[MemberRun]) -> tuple[Blend | None, np.ndarray | None]:
        """The runs' blend, and its predictions. So few weights need no cross-fitting."""
        if not (runs := [run for run in runs if run.complete]):
            return None, None
        table = OOFTable(runs[0].data, self.metric, runs[0].folds, self.seed)
        blend = table.with_members(oof_of(runs)).fit(NON_NEGATIVE)
        assert isinstance(blend, Blend)
        return blend, blend.predict({run.name: run.oof() for run in runs})


def _all_folds(runs: Iterable[MemberRun]) -> list[tuple[MemberRun, int | None]]:
    return [(run, fold) for run in runs for fold in range(len(run.folds))]
