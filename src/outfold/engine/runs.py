"""One member across the folds: the jobs that it needs, and what they gave."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from outfold.engine.dataset import Dataset
from outfold.engine.early_stopping import for_refit, stops_early
from outfold.engine.estimators import uses_threads
from outfold.engine.fitting import FittedMember
from outfold.engine.folds import Fold
from outfold.engine.isolation import needs_worker
from outfold.engine.jobs import Failure, Job, Outcome, View
from outfold.engine.members import Member, weight_problem
from outfold.engine.pool import Pool, Work
from outfold.tables.containers import Rows

_WORTH_THREADS = 0.5  # Seconds.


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
    def complete(self) -> bool:
        return not self.failure and all(fold in self.outcomes for fold in range(len(self.folds)))

    @property
    def seconds_per_fit(self) -> float:
        return self.seconds / len(self.outcomes) if self.outcomes else 0.0

    def job(self, fold: int | None) -> Job:
        """The job for a fold, or for None, the refit."""
        member = self.member
        if fold is not None:
            return Job(member, *self.folds[fold], fold, self.keep_fold_models, self.view)
        if stops := [outcome.stop for outcome in self._fold_outcomes() if outcome.stop]:
            member = replace(member, estimator=for_refit(member.estimator, stops))
        rows = np.arange(len(self.data)) if self.refit_rows is None else self.refit_rows
        return Job(member, rows, view=self.view)

    def record(self, job: Job, outcome: Outcome) -> None:
        self.seconds += outcome.seconds
        if outcome.failure is None:
            self.outcomes[job.fold] = outcome
        elif outcome.failure.kind is TimeoutError and job.fold is None:
            pass  # The fold models will stand in.
        elif self.failure is None:
            message = f"{self.member} failed {job.stage}: {outcome.failure.message}"
            self.failure = replace(outcome.failure, message=message)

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

    def models(self) -> list[FittedMember]:
        """The refitted model or, without one, the fold models."""
        outcomes = [self.outcomes[None]] if None in self.outcomes else self._fold_outcomes()
        return [outcome.model for outcome in outcomes if outcome.model]

    def _fold_outcomes(self) -> list[Outcome]:
        return [self.outcomes[n] for n in range(len(self.folds)) if n in self.outcomes]


class Batch:
    """A fixed set of jobs, longest first. A run whose cost is unknown goes before the rest."""

    def __init__(self, jobs: Iterable[tuple[MemberRun, Job]], on_error: str) -> None:
        self.on_error = on_error
        self._queues: dict[MemberRun, deque[Job]] = {}
        self._run_of: dict[Job, MemberRun] = {}
        self._begun: set[MemberRun] = set()
        for run, job in jobs:
            self._queues.setdefault(run, deque()).append(job)
            self._run_of[job] = run
        for run in list(self._queues):
            self._drop_if_failed(run)

    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    def take(self) -> Work | None:
        run = max((run for run, jobs in self._queues.items() if jobs), key=self._cost, default=None)
        if run is None:
            return None
        self._begun.add(run)
        return self._queues[run].popleft(), run.data

    def finish(self, job: Job, outcome: Outcome) -> None:
        run = self._run_of[job]
        run.record(job, outcome)
        self._drop_if_failed(run)

    def _cost(self, run: MemberRun) -> tuple[int, float]:
        if run.outcomes:
            return 0, run.seconds_per_fit
        return (1 if run in self._begun else 2), 0.0

    def _drop_if_failed(self, run: MemberRun) -> None:
        if run.failure:
            if self.on_error == "raise":
                raise run.failure.as_error()
            self._queues[run].clear()


def run_jobs(
    pool: Pool,
    on_error: str,
    folds: Iterable[MemberRun] = (),
    refits: Iterable[MemberRun] = (),
) -> None:
    """Fit every fold of the runs in `folds`, and refit those in `refits`, all in one pool."""
    check_on_error(on_error)
    folds = list(folds)
    refits = [run for run in refits if None not in run.outcomes]
    # A booster that stops early learns its round count from its folds.
    later = [run for run in refits if run in folds and stops_early(run.member.estimator)]
    jobs = [(run, run.job(None)) for run in refits if run not in later]
    jobs += [(r, r.job(n)) for r in folds for n in range(len(r.folds)) if n not in r.outcomes]
    run_batch(pool, jobs, on_error)
    if later:
        run_jobs(pool, on_error, refits=later)


def run_batch(pool: Pool, jobs: list[tuple[MemberRun, Job]], on_error: str) -> None:
    if pool.cores > 1 and len(jobs) > 1 and (longest := _outlasts_the_rest(jobs, pool.cores)):
        run_batch(pool, [longest], on_error)  # Alone, it gets all the threads.
        jobs = [pair for pair in jobs if pair is not longest]
    one_of_each = dict(jobs).values()
    isolated = pool.cores > 1 and any(needs_worker(job, on_error) for job in one_of_each)
    pool.run(Batch(jobs, on_error), isolated)


def _outlasts_the_rest(
    jobs: list[tuple[MemberRun, Job]], cores: int
) -> tuple[MemberRun, Job] | None:
    """A job that can use threads, and would otherwise leave the other cores idle for long."""
    *rest, longest = sorted(jobs, key=lambda pair: pair[0].seconds_per_fit)
    others = sum(run.seconds_per_fit or np.inf for run, _ in rest) / (cores - 1)
    outlasts = longest[0].seconds_per_fit > max(3 * others, _WORTH_THREADS)
    return longest if outlasts and uses_threads(longest[1].member.estimator) else None


def check_on_error(on_error: str) -> None:
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}.")


def survivors(runs: list[MemberRun], pool: Pool, on_error: str = "skip") -> list[MemberRun]:
    """The runs that have not failed. Each failure is a warning, and all failing is an error."""
    failures = [run.failure for run in runs if run.failure]
    if failures and on_error == "raise":
        raise failures[0].as_error()
    if not runs:
        raise RuntimeError("No member was finished in time. Raise the time budget.")
    if len(failures) == len(runs):
        listed = "\n".join(failure.message for failure in failures)
        raise replace(failures[0], message=f"Every member failed.\n{listed}").as_error()
    warn_of_failures(runs, pool)
    return [run for run in runs if not run.failure]


def warn_of_failures(runs: list[MemberRun], pool: Pool) -> None:
    for run in runs:
        if run.failure:
            pool.warn_later("outfold", UserWarning, f"Skipped: {run.failure.message}")
