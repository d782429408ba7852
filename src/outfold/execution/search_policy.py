"""How a search spends a budget, if it has one. Like `AutoPolicy`, it only yields schedules."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from outfold.execution.jobs import MemberRun
from outfold.execution.schedules import (
    Budget,
    ByDeadline,
    FitRequest,
    Schedule,
    folds_and_refits,
    longest_first,
)

# Of the time that is left: the most for a fit of unknown cost, and for all the members' folds.
_PART_FOR_UNKNOWN_FIT = 0.3
_PART_FOR_MEMBERS = 0.7
# A fit on all rows, over the same fit in a fold.
_REFIT_COST = 2.0


@dataclass
class SearchPolicy:
    """`reserve` is the seconds before the deadline that are kept for the last fits."""

    budget: Budget
    on_error: str
    reserve: float = 0.0

    def fits(
        self, wanted: Iterable[tuple[MemberRun, int | None]], patience: float = 1.0
    ) -> Iterator[Schedule]:
        """These folds, or None for a refit. What is done already is not done again."""
        fits = [(run, fold) for run, fold in wanted if fold not in run.outcomes and not run.failure]
        if self.budget.deadline == np.inf:
            jobs = [(run, run.job(fold)) for run, fold in fits]
            yield from longest_first(jobs, self.budget.cores, self.on_error)
        else:
            requests, limit = (
                [FitRequest(*each) for each in fits],
                self.budget.deadline - self.reserve,
            )
            yield ByDeadline(requests, self.budget, limit, limit, patience, self.on_error)

    def refits(self, runs: list[MemberRun]) -> Iterator[Schedule]:
        """The last fits, for which the reserve was kept."""
        self.reserve = 0.0
        yield from self.fits((run, None) for run in runs)

    def members(self, runs: list[MemberRun]) -> Iterator[Schedule]:
        """The members' folds. Under a budget, the cheapest members get theirs first."""
        budget = self.budget
        if is_timed := budget.deadline < np.inf:
            yield from self.fits([(run, 0) for run in runs], _PART_FOR_UNKNOWN_FIT)
            available = _PART_FOR_MEMBERS * budget.cpu_seconds_until(budget.deadline)
            tried = sorted((run for run in runs if run.outcomes), key=lambda run: run.seconds)
            costs = np.cumsum([run.seconds * (len(run.folds) - 1) for run in tried])
            runs = tried[: max(1, int((costs <= available).sum()))]
        yield from self.fits((run, fold) for run in runs for fold in range(len(run.folds)))
        if is_timed and runs and not any(run.complete for run in runs):
            # A late model is better than none, and this member is known to finish its fits.
            if runs[0].failure and runs[0].failure.kind is TimeoutError:
                runs[0].failure = None
            yield from folds_and_refits(budget.cores, self.on_error, runs[:1])
        if is_timed and (complete := [run for run in runs if run.complete]):
            costs = _REFIT_COST * np.array([run.seconds_per_fit for run in complete])
            wanted = 0.2 + costs.max() + costs.sum() / budget.cores
            self.reserve = min(wanted, budget.seconds_until(budget.deadline))
