"""One member across the folds: the jobs that it needs, and what they gave."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.metrics import OOFColumn
from outfold.execution.jobs import Failure, Job, Outcome, View
from outfold.members.fitting import FittedMember
from outfold.members.member import Member, weight_problem
from outfold.tables.containers import Rows

OUT_OF_TIME = "out of time"


@dataclass(eq=False)
class MemberRun:
    """`outcomes` holds each finished fold by its number, and the refit under None.

    `view` is applied to `data` inside each job. `refit_rows` are all rows by default.
    """

    member: Member
    data: Dataset
    folds: list[Fold]
    keep_fold_models: bool = False
    view: View | None = None
    refit_rows: Rows | None = None
    outcomes: dict[int | None, Outcome] = field(default_factory=dict)
    failure: Failure | None = None
    seconds: float = 0.0

    def __post_init__(self) -> None:
        if problem := self.member.problem or weight_problem(self.member, self.data):
            self.failure = Failure(ValueError, problem)

    @property
    def name(self) -> str:
        return self.member.name

    @property
    def gives_margins(self) -> bool:
        return self.data.task.gives_margins(self.member.method)

    @property
    def complete(self) -> bool:
        return not self.failure and all(fold in self.outcomes for fold in range(len(self.folds)))

    @property
    def seconds_per_fit(self) -> float:
        return self.seconds / len(self.outcomes) if self.outcomes else 0.0

    def job(self, fold: int | None) -> Job:
        """The job for a fold, or for None, the refit, which stops where the median fold did."""
        member = self.member
        if fold is not None:
            return Job(
                member.for_fold(fold), *self.folds[fold], fold, self.keep_fold_models, self.view
            )
        if stops := [outcome.stop for outcome in self._fold_outcomes() if outcome.stop]:
            member = member.stopping_at(sorted(stops, key=lambda stop: stop[0])[len(stops) // 2])
        rows = np.arange(len(self.data)) if self.refit_rows is None else self.refit_rows
        return Job(member, rows, view=self.view)

    def copy(self, **changes: Any) -> Self:
        """A run that starts from this one's outcomes, and adds none to them."""
        return replace(self, outcomes=dict(self.outcomes), **changes)

    def record(self, job: Job, outcome: Outcome) -> None:
        self.seconds += outcome.seconds
        if outcome.failure is None:
            self.outcomes[job.fold] = outcome
        elif outcome.failure.kind is TimeoutError and job.fold is None:
            pass  # The fold models will stand in.
        elif self.failure is None:
            message = f"{self.member} failed {job.stage}: {outcome.failure.message}"
            self.failure = replace(outcome.failure, message=message)

    def raise_if_failed(self, on_error: str) -> None:
        if self.failure and on_error == "raise":
            raise self.failure.as_error()

    def oof(self) -> np.ndarray:
        """The mean prediction for each row; NaN where no finished fold covers it."""
        total = np.zeros((len(self.data), self.data.task.width))
        count = np.zeros((len(self.data), 1))
        for number, fold in enumerate(self.folds):
            if number in self.outcomes:
                total[fold.test] += np.asarray(self.outcomes[number].predictions)
                count[fold.test] += 1
        return total / np.where(count, count, np.nan)

    def test_predictions(self) -> np.ndarray:
        """The fold models' mean prediction for the dataset's `X_test`."""
        blocks = np.array([outcome.test_predictions for outcome in self._fold_outcomes()])
        return blocks.mean(axis=0)

    def final_outcomes(self) -> list[Outcome]:
        """The refit or, without one, the folds."""
        return [self.outcomes[None]] if None in self.outcomes else self._fold_outcomes()

    def models(self) -> list[FittedMember]:
        return [outcome.model for outcome in self.final_outcomes() if outcome.model]

    def _fold_outcomes(self) -> list[Outcome]:
        return [self.outcomes[n] for n in range(len(self.folds)) if n in self.outcomes]


def check_on_error(on_error: str) -> None:
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}.")


def oof_of(runs: Iterable[MemberRun]) -> dict[str, OOFColumn]:
    return {run.name: OOFColumn(run.oof(), run.gives_margins) for run in runs}
