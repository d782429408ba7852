"""Handing a search's fits to the pool, within its time budget if it has one."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from outfold.engine.batch import run_batch, run_jobs
from outfold.engine.pacing import Order, Paced
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun

# Of the time that is left: the most for a fit of unknown cost, and for all the members' folds.
_UNKNOWN_FIT = 0.3
_MEMBER_FOLDS = 0.7
# A fit on all rows, over the same fit in a fold.
_REFIT_COST = 2.0


@dataclass
class Trainer:
    """`reserve` is the seconds before the deadline that are kept for the last fits."""

    pool: Pool
    on_error: str
    deadline: float = np.inf
    reserve: float = 0.0

    def left(self) -> float:
        return self.deadline - self.reserve - time.perf_counter()

    def fit(self, fits: Iterable[tuple[MemberRun, int | None]], patience: float = 1.0) -> None:
        """Fit these folds, or None for a refit. What is done already is not done again."""
        fits = [(run, fold) for run, fold in fits if fold not in run.outcomes and not run.failure]
        if self.deadline == np.inf:
            run_batch(self.pool, [(run, run.job(fold)) for run, fold in fits], self.on_error)
            return
        limit = self.deadline - self.reserve
        orders = [Order(run, fold) for run, fold in fits]
        paced = Paced(orders, self.pool.cores, limit, limit, patience, self.on_error)
        self.pool.run(paced, isolated=True)

    def refit(self, runs: list[MemberRun]) -> None:
        """The last fits, for which the reserve was kept."""
        self.reserve = 0.0
        self.fit((run, None) for run in runs)

    def fit_members(self, runs: list[MemberRun]) -> list[MemberRun]:
        """Return the runs that got all their folds. Under a budget, the cheapest come first."""
        if self.deadline < np.inf:
            self.fit([(run, 0) for run in runs], patience=_UNKNOWN_FIT)
            available = _MEMBER_FOLDS * self.left() * self.pool.cores
            tried = sorted((run for run in runs if run.outcomes), key=lambda run: run.seconds)
            costs = np.cumsum([run.seconds * (len(run.folds) - 1) for run in tried])
            runs = tried[: max(1, int((costs <= available).sum()))]
        self.fit((run, fold) for run in runs for fold in range(len(run.folds)))
        if runs and not any(run.complete for run in runs) and self.deadline < np.inf:
            self._finish_late(runs[0])
        complete = [run for run in runs if run.complete]
        if self.deadline < np.inf and complete:
            costs = _REFIT_COST * np.array([run.seconds_per_fit for run in complete])
            self.reserve = min(0.2 + costs.max() + costs.sum() / self.pool.cores, self.left())
        return complete

    def _finish_late(self, run: MemberRun) -> None:
        """A late model is better than none, and this member is known to finish its fits."""
        if run.failure and run.failure.kind is TimeoutError:
            run.failure = None
        run_jobs(self.pool, self.on_error, folds=[run])
