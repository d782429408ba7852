"""A job fits one member on some rows and predicts others. A run is a member's jobs on all folds."""

import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold
from outfold.core.metrics import OOFColumn
from outfold.execution.named_files import noting_outputs
from outfold.guest import caught_warnings, generator_clashes, limited_threads, seeded_generator
from outfold.members.boosters import booster_of
from outfold.members.fitting import FittedMember, Stop
from outfold.members.introspection import nested_estimators
from outfold.members.member import Member, weight_problem
from outfold.tables.containers import Rows, copy_rows, take_rows

View = Callable[[Dataset], Dataset]
# From about here, a kernel machine's fit takes seconds, in one call that Ctrl-C cannot end.
_UNINTERRUPTIBLE_ROWS = 5000
OUT_OF_TIME = "out of time"


@dataclass(frozen=True, eq=False)
class Job:
    """A fold's fit, or with no `test` rows, a refit. The dataset travels apart, once a worker."""

    member: Member
    train: Rows
    test: Rows | None = None
    fold: int | None = None
    keep_model: bool = True
    view: View | None = None
    time_limit: float | None = None  # In a worker, the job is stopped after so many seconds.
    allowance: float | None = None  # The seconds that a built-in learner is told to take.
    config: dict[str, Any] = field(default_factory=get_config)
    notes_outputs: bool = False

    @property
    def stage(self) -> str:
        return "when fitted on all rows" if self.fold is None else f"in fold {self.fold + 1}"


@dataclass(frozen=True)
class Failure:
    """An exception as plain data, since not every exception survives a trip between processes."""

    kind: type[Exception]
    message: str
    trace: str = ""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        kinds = (ValueError, TypeError, MemoryError, ImportError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)
        trace = "".join(traceback.format_exception(error))
        return cls(kind, f"{type(error).__name__}: {error}", trace)

    def as_error(self) -> Exception:
        error = self.kind(self.message)
        if self.trace:
            error.__cause__ = RuntimeError(f"\n{self.trace}")
        return error


@dataclass
class Outcome:
    seconds: float = 0.0
    model: FittedMember | None = None
    predictions: np.ndarray | None = None
    test_predictions: np.ndarray | None = None
    stop: Stop | None = None
    note: str = ""
    sizes: dict[str, float] | None = None
    failure: Failure | None = None
    warnings: list[tuple[type[Warning], str]] = field(default_factory=list)
    # For the cache: the files that the fit only wrote, and the state of others that it names.
    outputs: set[str] = field(default_factory=set)
    inputs: dict[str, Any] = field(default_factory=dict)
    is_repeatable: bool = True  # Not if another thread used the global generator meanwhile.


def died() -> Outcome:
    return Outcome(failure=Failure(RuntimeError, "its worker process died."))


def timed_out(job: Job) -> Outcome:
    reason = f"it was stopped after {job.time_limit:.1f} s, to keep the time budget."
    return Outcome(job.time_limit or 0.0, failure=Failure(TimeoutError, reason))


def run_job(job: Job, data: Dataset, threads: int) -> Outcome:
    started = time.perf_counter()
    if job.member.is_built_in:
        threads = 1  # A built-in learner's single-precision sums would depend on the count.
    clashes = generator_clashes()
    noting = noting_outputs() if job.notes_outputs else nullcontext(set[str]())
    with caught_warnings() as caught, _controlled(job, threads), noting as outputs:
        try:
            outcome = _fit_and_predict(job, data, threads)
        except (Exception, SystemExit) as error:
            outcome = Outcome(failure=Failure.of(error))
    outcome.warnings = list(dict.fromkeys(caught))
    outcome.outputs = outputs
    outcome.is_repeatable = job.member.is_built_in or clashes == generator_clashes()
    outcome.seconds = time.perf_counter() - started
    return outcome


def _fit_and_predict(job: Job, data: Dataset, threads: int) -> Outcome:
    data = job.view(data) if job.view else data
    fitted = job.member.fit(data, job.train, job.test, threads, job.allowance)
    model, stop, block, note, sizes = fitted
    outcome = Outcome(model=model if job.keep_model else None, stop=stop, note=note, sizes=sizes)
    if job.test is not None:
        outcome.predictions = model.predict(take_rows(data.X, job.test)) if block is None else block
        if data.X_test is not None:
            outcome.test_predictions = model.predict(copy_rows(data.X_test))
    return outcome


@contextmanager
def _controlled(job: Job, threads: int) -> Iterator[None]:
    """The same settings and random numbers in every process, and at most `threads` threads."""
    # Some estimators, such as TargetEncoder, draw from NumPy's global generator.
    seeded = nullcontext() if job.member.is_built_in else seeded_generator(job.member.seed)
    config = job.config | {"enable_metadata_routing": False}
    with seeded, config_context(**config), limited_threads(threads):
        yield


def needs_worker(member: Member, n_rows: int, on_error: str) -> bool:
    """Whether it must stay out of the calling process: it may crash that, or block Ctrl-C."""
    for part in nested_estimators(member.estimator):
        module = type(part).__module__
        well_tried = module.startswith(("sklearn.", "outfold.")) or booster_of(part)
        if on_error == "skip" and not well_tried:
            return True
        kernel_machine = module.startswith("sklearn.svm") and hasattr(part, "kernel")
        if kernel_machine and n_rows >= _UNINTERRUPTIBLE_ROWS:
            return True
    return False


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

    def sizes(self) -> dict[str, float]:
        """What time made its folds cut short: the upper quartile, so that hardly any did more."""
        folds = [outcome.sizes or {} for outcome in self._fold_outcomes()]
        sizes = {
            name: sorted(each.get(name, np.inf) for each in folds)[3 * len(folds) // 4]
            for name in sorted(set().union(*folds))
        }
        return {name: round(size) for name, size in sizes.items() if size < np.inf}

    def _fold_outcomes(self) -> list[Outcome]:
        return [self.outcomes[n] for n in range(len(self.folds)) if n in self.outcomes]


def check_on_error(on_error: str) -> None:
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}.")


def oof_of(runs: Iterable[MemberRun]) -> dict[str, OOFColumn]:
    return {run.name: OOFColumn(run.oof(), run.gives_margins) for run in runs}
