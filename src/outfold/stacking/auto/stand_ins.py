"""AutoStack's quick learners for new entities and later dates: see `stacking/on_new.py`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, split
from outfold.core.metrics import Metric
from outfold.ensemble.combiners import NON_NEGATIVE, Blend
from outfold.ensemble.held_out import MAX_HELD_ROWS
from outfold.ensemble.novelty import Novelty
from outfold.ensemble.oof_table import OOFTable
from outfold.execution.jobs import MemberRun, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import Budget, ByDeadline, FitRequest
from outfold.learners.base import LearnerMember
from outfold.learners.encoding import EncodedTable, TableEncoder
from outfold.learners.portfolio import PORTFOLIO
from outfold.stacking.on_new import N_FOLDS, Measured, NewFolds, mean_loss
from outfold.tables.association import level_means
from outfold.tables.containers import Rows, to_pandas
from outfold.tables.profile import Profile
from outfold.tables.recurring import TIME

_QUICK = ("linear", "lightgbm")
_TREND = "linear_trend"
_BLIND = " without the column"
# The cells that all of one column's fits can get through in a CPU second.
_CELLS_A_SECOND, _MIN_ROWS = 60_000, 1000
_MORE_ROWS_FOR_REFITS = 6
_MIN_LONE_ROWS = 100
_N_TYPICAL = 12
_PART_FOR_FIRST_FITS, _PART_FOR_STAND_INS = 0.55, 0.5
_MUCH_WORSE = 1.3  # A ratio of losses.


def quick_learners(allowed: list[str] | None) -> list[str]:
    return [name for name in (*_QUICK, _TREND) if allowed is None or name in allowed]


@dataclass(frozen=True, eq=False)
class StandIns:
    """`learners` are those that the user allows."""

    raw: Dataset
    metric: Metric
    profile: Profile
    encoder: TableEncoder
    encoded: EncodedTable
    learners: list[str]
    has_users_members: bool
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
            n_lone = int(np.isin(new.lone, scored).sum()) * min(1, MAX_HELD_ROWS / len(scored))
            if n_lone >= _MIN_LONE_ROWS and max_rows < n_rows:
                measured.append(Measured(new))  # Learners on a sample could not match the stack.
            elif found := self._measured(
                new, n_lone >= _MIN_LONE_ROWS, replace(budget, deadline=end)
            ):
                measured.append(found)
        return measured

    def _measured(self, new: NewFolds, has_lone_rows: bool, budget: Budget) -> Measured | None:
        names = [name for name in _QUICK if name in self.learners]
        usual, whole = replace(self.raw, X=self.encoded).take(new.rows), self._rows(new, False)
        usual_folds = split(usual, N_FOLDS, self.seed)
        controls = [self._run(n, usual, usual_folds) for n in names or _QUICK if not has_lone_rows]
        without = self._rows(new, True)
        special = [self._run(name, without, new.folds, _BLIND) for name in names]
        if new.kind == TIME and _TREND in self.learners and self.raw.task.role == "regressor":
            special.append(self._run(_TREND, whole, new.folds))
        self._fit(_all_folds(controls + special), budget, _PART_FOR_FIRST_FITS)

        # They stop where they did on ordinary folds, as the stack's own members have.
        blend, on_usual = self._blend(controls)
        controls = [run for run in controls if blend and run.name in blend.weights]
        stand_ins = [MemberRun(run.job(None).member, whole, new.folds) for run in controls]
        self._fit(_all_folds(stand_ins), budget, _PART_FOR_STAND_INS)
        if any(run.failure for run in stand_ins) or not (blend or has_lone_rows):
            return None
        on_new = blend.predict({run.name: run.oof() for run in stand_ins}) if blend else None

        # Where the column counts for much, so it does in the stack's lead, and the stand-ins say
        # little of the stack. Then only what has been measured is trusted with new rows.
        if on_new is not None and self._counts_for_much(new, on_new, on_usual):
            on_usual, blind = None, self._blend(special)[1]
            if blind is not None and (typical := self._typical_entities(new, without.X)):
                # To average over entities is to leave the column out, which `blind` has measured.
                return Measured(replace(new, novelty=replace(new.novelty, typical=typical)), blind)
            if names:
                novelty, on_new = self._refitted(special + stand_ins, new, budget)
                return Measured(replace(new, novelty=novelty), on_new, replaces_stack=True)
        novelty, predicted = self._refitted(special, new, budget)
        return Measured(replace(new, novelty=novelty), on_new, on_usual, predicted)

    def _counts_for_much(self, new: NewFolds, on_new: np.ndarray, on_usual: Any) -> bool:
        table = OOFTable(new.data, self.metric, new.folds)
        ours, usual = (
            mean_loss(self.metric.objective, each[table.rows], table.truth, table.data.row_weights)
            for each in (on_new, on_usual)
        )
        return ours > _MUCH_WORSE * usual

    def _typical_entities(self, new: NewFolds, others: EncodedTable) -> list[Any]:
        """Some from low targets to high. None if other columns tell the entities apart as well."""
        if new.kind == TIME or self.has_users_members:
            return []
        column = to_pandas(new.data.X)[new.novelty.column]
        codes, entities = pd.factorize(column)
        cells = np.nan_to_num(np.hstack([others.numbers, others.levels]).astype(float))
        means = level_means(codes, cells)
        within = ((cells - means[codes]) ** 2).sum(axis=0) / (len(codes) - len(entities))
        if len(np.unique(means[:, within < cells.var(axis=0) / 2], axis=0)) > len(entities) / 4:
            return []
        truth = self.raw.task.encode(new.data.target)
        order = np.argsort(level_means(codes, truth) @ np.arange(1, truth.shape[1] + 1))
        places = (np.arange(_N_TYPICAL) + 0.5) * len(order) / _N_TYPICAL
        return list(entities[order[places.astype(int)]].tolist())

    def _refitted(
        self, runs: list[MemberRun], new: NewFolds, budget: Budget
    ) -> tuple[Novelty, np.ndarray | None]:
        """The novelty with these runs' blend, and its OOF values. One fit affords more rows."""
        blend, predicted = self._blend(runs)
        name, more = new.novelty.column, _MORE_ROWS_FOR_REFITS * len(new.rows)
        wider = NewFolds.of(self.raw, self.profile, name, new.kind, more, self.seed) or new
        refits = [
            MemberRun(run.job(None).member, self._rows(wider, run.name.endswith(_BLIND)), [])
            for run in runs
            if blend and run.name in blend.weights
        ]
        self._fit([(run, None) for run in refits], budget, on_error="raise")
        members = {run.name: run.models() for run in refits}
        return replace(new.novelty, members=members, blend=blend), predicted

    def _rows(self, new: NewFolds, is_blind: bool) -> Dataset:
        table, name = self.encoded[new.rows], new.novelty.column
        return replace(new.data, X=self.encoder.without(table, name) if is_blind else table)

    def _run(self, name: str, data: Dataset, folds: list[Fold], suffix: str = "") -> MemberRun:
        learner = next(each.learner for each in PORTFOLIO if each.name == name)
        return MemberRun(
            LearnerMember.of(name + suffix, learner, self.metric, self.seed), data, folds
        )

    def _fit(
        self,
        fits: list[tuple[MemberRun, int | None]],
        budget: Budget,
        part: float = 1.0,
        on_error: str = "skip",
    ) -> None:
        """In this `part` of the time that is left."""
        shares = {each.name: each.share for each in PORTFOLIO}
        requests = [FitRequest(r, n, shares[r.name.removesuffix(_BLIND)], True) for r, n in fits]
        end = budget.clock() + part * budget.seconds_until(budget.deadline)
        self.pool.run([ByDeadline(requests, budget, end, end, on_error=on_error)])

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
