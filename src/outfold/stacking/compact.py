"""`compact`: a stack distilled into one small model."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from outfold.core.dataset import Dataset, check_aligned, read_test_target
from outfold.core.decisions import Decision
from outfold.core.estimates import estimate
from outfold.core.links import LINKS
from outfold.core.metrics import Metric, Predictions
from outfold.core.objectives import Objective
from outfold.core.tasks import Classification, Regression, Task
from outfold.ensemble.combiners import Blend
from outfold.ensemble.held_out import HeldOut, representative_rows
from outfold.ensemble.result import Entry, FitResult, figure
from outfold.ensemble.stack import Stack
from outfold.execution.cores import OWN_THREADS, usable_cores
from outfold.guest import as_guest, caught_warnings, limited_threads
from outfold.learners.base import Learner
from outfold.learners.dense_features import DenseFeatures
from outfold.learners.encoding import EncodedTable, TableEncoder
from outfold.learners.predictors import FittedLearner
from outfold.learners.students import LIMITS, imitation_of, students_for
from outfold.learners.training import EarlyStopping, Sample, Timer
from outfold.stacking.auto.base import AutoStack
from outfold.stacking.auto.constraints import Constraints
from outfold.stacking.auto.estimators import AutoStackClassifier, AutoStackRegressor
from outfold.stacking.base import Model, result_of
from outfold.tables.containers import count_rows, in_container_of, to_pandas
from outfold.tables.made_up import RowMaker
from outfold.tables.profile import Profile
from outfold.tables.schema import Schema

_PART_FOR_LABELS, _PART_TO_FINISH = 0.45, 0.04
_CHECK_ROWS, _FIRST_ROWS = 2000, 2000
# Made-up rows end at these, and without a budget, at so many for each real one.
_MAX_ROWS, _MAX_CELLS, _ROWS_FOR_EACH = 200_000, 10_000_000, 20
_MAX_REAL_ROWS, _ENOUGH_ROWS = 100_000, 2000
# A student can learn from about so many cells for each second of the budget.
_CELLS_A_SECOND = 250_000
_LEAST_SECONDS = 0.3
_WORTH_A_HINT = 0.1


@as_guest
def compact(
    model: Any, X: Any, y: Any, *, time_budget: float | None = 60, random_state: int = 0
) -> Any:
    """Distil a stack into one small model that is quick to run, and that `to_onnx` can export.

    The stack labels the rows of `X` and many made-up ones, and a small net or a few hundred trees
    learn its answers.

    Args:
        model: A fitted model of Outfold's, for one target.
        X, y: Its training rows, or others like them.
        time_budget: Seconds for all of it. None runs a fixed plan, reproducibly.
        random_state: Seeds the made-up rows and the training.

    Returns:
        A fitted AutoStack of one member, with the stack's exposure, monotone columns and
        threshold. Its `verdict_` says what accuracy it gave up.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor, compact
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> stack = AutoStackRegressor(None, learners=["linear"]).fit(X, y)
        >>> small = compact(stack, X, y, time_budget=1)
        >>> small.verdict_
        "The compact model's RMSE is about ..."
    """
    started = time.perf_counter()
    if time_budget is not None and not (isinstance(time_budget, int | float) and time_budget > 0):
        raise ValueError(f"time_budget must be a positive number of seconds, not {time_budget!r}.")
    seconds = time_budget or np.inf
    teacher = _Teacher.of(model, X, y)
    frame, metric = teacher.frame, teacher.metric
    rules = Constraints(getattr(model, "exposure_column", None), teacher.monotone)
    encoder, encoded = _encoder(frame, teacher.profile, rules)

    def labelled(rows: pd.DataFrame) -> tuple[EncodedTable, np.ndarray]:
        with caught_warnings():  # The real rows have given any.
            return encoder.transform(rows), teacher.block(rows)

    block = teacher.block(frame)
    learnt = _Lesson.of(metric, encoded, block, rules.imposed(encoder, encoded, metric).directions)
    points = DenseFeatures.fit(learnt.sample(encoded, block, random_state), 1, 12, False)[1]
    numbers = [at for at, n in enumerate(frame) if teacher.profile.kinds.get(n) == "number"]
    maker = RowMaker.of(frame, points, numbers, random_state)
    checks = labelled(maker.rows(_CHECK_ROWS))
    cells = min(_MAX_CELLS, _CELLS_A_SECOND * seconds)
    wanted = int(min(_MAX_ROWS, cells / (frame.shape[1] + 15)))
    wanted = wanted if time_budget else min(wanted, _ROWS_FOR_EACH * len(frame))
    made = _while_time_lasts(
        lambda count: labelled(maker.rows(count)), wanted, started + _PART_FOR_LABELS * seconds
    )
    tables, blocks = zip((encoded, block), *made, strict=True)
    rows = learnt.sample(reduce(EncodedTable.above, tables), np.vstack(blocks), random_state)
    del made, tables

    end = started + (1 - _PART_TO_FINISH) * seconds
    n_jobs = getattr(model, "n_jobs", -1)
    name, student = learnt.best_student(rows, learnt.sample(*checks, random_state), end, n_jobs)
    stack = Stack(
        metric.task,
        Schema.of(teacher.table),
        {name: [student]},
        Blend({name: 1.0}),
        teacher.decision,
        encoder,
        n_jobs,
        background=encoded[representative_rows(block)],
    )
    result = _result(teacher, name, checks[1], student.predict(checks[0]), started)
    counts = f"{len(frame):,} real and {len(rows) - len(frame):,} made-up rows"
    note = f"It learnt the stack's output for {counts}."
    lost = ["It has no quantiles."] * bool(result_of(model).quantiles)
    small = (AutoStackRegressor if metric.task.role == "regressor" else AutoStackClassifier)()
    if isinstance(model, AutoStack):
        shared = (
            "scoring",
            "exposure_column",
            "monotone",
            "target_transform",
            "pos_label",
            "n_jobs",
        )
        small.set_params(**{k: v for k, v in vars(model).items() if k in shared})
    small.stack_ = stack
    small.result_ = replace(result, notes=[note, *lost], rules=rules.sentences(metric))
    return small


@dataclass(frozen=True, eq=False)
class _Teacher:
    """`table` is the user's, and `frame` the same for pandas. `honest` rows were not trained on."""

    model: Any
    metric: Metric
    table: Any
    frame: pd.DataFrame
    profile: Profile
    honest: HeldOut | None = None

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> "_Teacher":
        if not isinstance(model, Model):
            raise TypeError(f"compact is for a model of Outfold's, not for {type(model).__name__}.")
        check_is_fitted(model)
        result, schema = model.result_, model.schema_
        metric, method = result.metric, "predict_proba"
        if not metric or result.targets or not _has_one_target(metric.task):
            raise ValueError(
                "compact is for one target. For an AutoStack, give one of `by_target_`."
            )
        if schema.width is None or not (metric.task.role == "regressor" or hasattr(model, method)):
            raise ValueError("compact needs a table with columns and, for classes, probabilities.")
        check_aligned(X, y=y)
        table = model._conform(X)
        target = read_test_target(y, count_rows(table), metric.task)
        kept = np.sort(np.random.default_rng(0).permutation(len(target))[:_MAX_REAL_ROWS])
        frame, profile = to_pandas(table).take(kept).reset_index(drop=True), result.profile
        if not profile.is_parsed or model.stack_.given_columns:
            classes = isinstance(metric.task, Classification)
            own = Profile.parsed(frame, target[kept], classes, {})
            profile = replace(own, source=profile.source, row_hashes=None)
        if len(target) < (least := min(result.profile.n_rows // 2, _ENOUGH_ROWS)):
            raise ValueError(
                f"A compact model needs at least {least:,} rows here, or it would not know all "
                f"that the stack does, and these are {len(target):,}. Give it the training rows."
            )
        teacher = cls(model, metric, table, frame, profile, result.held_out)
        return teacher if teacher.honest else replace(teacher, honest=teacher._found(target, kept))

    def _found(self, target: np.ndarray, kept: np.ndarray) -> HeldOut | None:
        """For a model that keeps no such rows: these if they are new, or else its OOF values."""
        result = self.model.result_
        if result.profile.row_hashes and not result.profile.overlap_caution(self.table, target):
            return HeldOut(kept, target[kept], self.block(self.frame), None)
        if not (own := result.cross_fitted) or len(own.block) != len(target):
            return None
        rows = np.flatnonzero(np.isfinite(own.block).all(axis=1))
        # They are the training rows only if they give the same score.
        score = self.metric.score(target[rows], Predictions(own.block[rows]), None)
        data = Dataset(None, target, target, self.metric.task)
        return HeldOut.of(data, rows, own.block[rows]) if np.isclose(score, result.score) else None

    @property
    def monotone(self) -> dict[Any, int]:
        return {
            name: way for name, way in (getattr(self.model, "monotone", None) or {}).items() if way
        }

    @property
    def decision(self) -> Decision | None:
        return getattr(getattr(self.model, "stack_", None), "decision", None)

    def block(self, frame: pd.DataFrame) -> np.ndarray:
        task, X = (
            self.metric.task,
            in_container_of(self.table, frame) if self._is_foreign else frame,
        )
        if isinstance(task, Classification):
            return self.model.predict_proba(X)[:, -task.width :]
        return task.encode(self.model.predict(X))

    @property
    def _is_foreign(self) -> bool:
        return not isinstance(self.table, pd.DataFrame)


def _has_one_target(task: Task) -> bool:
    return isinstance(task, Classification) or (isinstance(task, Regression) and task.width == 1)


def _encoder(
    frame: pd.DataFrame, profile: Profile, rules: Constraints
) -> tuple[TableEncoder, EncodedTable]:
    """A category's levels say all that its words do, and only levels can be exported."""
    encoder, _ = rules.encode(frame, profile, None)
    columns = [
        each if each.format.kind == "text" else replace(each, vocabulary=None)
        for each in encoder.columns
    ]
    return (encoder := replace(encoder, columns=columns)), encoder.transform(frame)


def _while_time_lasts(make: Callable[[int], Any], wanted: int, end: float) -> list[Any]:
    made, count, left = [], min(_FIRST_ROWS, wanted), wanted
    while count > 0:
        started = time.perf_counter()
        made.append(make(count))
        left, now = left - count, time.perf_counter()
        affordable = count * (end - now) / (now - started)
        count = int(min(left, 4 * count, affordable)) if affordable > _FIRST_ROWS / 4 else 0
    return made


@dataclass(frozen=True, eq=False)
class _Lesson:
    """How a teacher's block becomes a student's target, and the student's output a block."""

    objective: Objective
    centre: float
    spread: float
    bounds: tuple[float, float]
    directions: np.ndarray | None

    @classmethod
    def of(
        cls, metric: Metric, table: EncodedTable, block: np.ndarray, directions: np.ndarray | None
    ) -> "_Lesson":
        objective = imitation_of(metric.objective.for_target(block))
        if not isinstance(metric.task, Regression):
            return cls(objective, 0.0, 1.0, (-np.inf, np.inf), directions)
        values = objective.scale.invert(_rates(table, block))[:, 0]
        centre, spread = objective.standardisation(values, np.ones(len(values)))
        is_amount = block.min() >= 0 and metric.task.log_offset != 0
        return cls(objective, centre, spread, (0.0 if is_amount else -np.inf, np.inf), directions)

    def sample(self, table: EncodedTable, block: np.ndarray, seed: int) -> Sample:
        truth = (self.objective.scale.invert(_rates(table, block)) - self.centre) / self.spread
        table, ones = replace(table, directions=self.directions), np.ones(len(block), np.float32)
        data = Dataset(table, ones, ones, Regression())
        return Sample(data, truth.astype(np.float32), ones, seed, self.objective)

    def best_student(
        self, rows: Sample, checks: Sample, end: float, n_jobs: int | None
    ) -> tuple[str, FittedLearner]:
        students = students_for(rows)
        at_once = min(len(students), usable_cores(n_jobs))
        seconds = max(end - time.perf_counter(), _LEAST_SECONDS) * at_once / len(students)

        @as_guest
        def trained(learner: Learner) -> tuple[float, FittedLearner]:
            stopping = EarlyStopping(checks, None)
            with limited_threads(1):
                timer = Timer(seconds if seconds < np.inf else None, LIMITS)
                predictor = learner.train(rows, stopping, timer)
            link, scale = self.objective.link.name, self.objective.scale.name
            return stopping.best_loss, FittedLearner(
                type(learner).__name__,
                predictor,
                link,
                self.centre,
                self.spread,
                scale=scale,
                bounds=self.bounds,
            )

        with ThreadPoolExecutor(at_once, OWN_THREADS) as pool:
            found = dict(zip(students, pool.map(trained, students.values()), strict=True))
        best = min(found, key=lambda name: found[name][0])
        return best, found[best][1]


def _rates(table: EncodedTable, block: np.ndarray) -> np.ndarray:
    return block if table.exposure is None else block / table.exposure[:, None]


def _result(
    teacher: _Teacher, name: str, theirs: np.ndarray, ours: np.ndarray, started: float
) -> FitResult:
    """The student's score, from both models' outputs for made-up rows that it never saw.

    No real row can test it, since the stack has seen them all and passes on what it saw. So its
    departures from the stack are added to the stack's own out-of-sample predictions.
    """
    metric, held, seconds = teacher.metric, teacher.honest, time.perf_counter() - started
    if held is None:
        verdict = (
            "The stack has no honest score, so neither has the compact model. Compare the two "
            "with `evaluate`, or compact it on rows that the stack was not trained on."
        )
        entries = {"stack": Entry("compact"), name: Entry("used", weight=1.0)}
        return FitResult(teacher.profile, metric, entries, None, [name], verdict=verdict)
    own = replace(held, block=_with_departures(metric.task, held.block, theirs, ours))
    data = Dataset(None, held.target, held.target, metric.task, held.weights)
    before, after = (
        estimate(metric, data, Predictions(each.block, decision=teacher.decision))
        for each in (held, own)
    )
    result = result_of(teacher.model)
    full = result.score if result.held_out else before.score
    full = min(full, before.score) if teacher.decision else full  # A user may set the threshold.
    score = full + min(after.score - before.score, 0.0)
    shown = [figure(metric.shown(each)) for each in (score, full)]
    verdict = (
        f"The compact model's {metric.label} is about {shown[0]}, against the full stack's "
        f"{shown[1]}: it gives up {(full - score) / (abs(full) or 1):.1%}. That is an estimate, "
        "from how far the two differ."
    )
    if full - score > _WORTH_A_HINT * abs(full):
        verdict += " More time may close the gap."
    entries = {
        "stack": Entry("compact", score, weight=1.0, time=seconds),
        "full stack": Entry("for comparison", full),
        name: Entry("used", score, weight=1.0, time=seconds),
    }
    se = result.score_se if result.held_out else after.se
    return FitResult(teacher.profile, metric, entries, None, [name], se, verdict, held_out=own)


def _with_departures(
    task: Task, block: np.ndarray, theirs: np.ndarray, ours: np.ndarray
) -> np.ndarray:
    """Each row moves as the student did on the made-up row whose output is most like its own."""
    link = LINKS[
        "identity" if task.role == "regressor" else "softmax" if task.width > 1 else "logit"
    ]
    places = [each.argmax(axis=1) + each.max(axis=1) for each in (block, theirs)]
    order = np.argsort(places[1])
    near = np.searchsorted(places[1][order], places[0])
    near = order[
        (near + np.random.default_rng(0).integers(-8, 8, len(near))).clip(0, len(order) - 1)
    ]
    if task.role == "classifier":  # Far from any doubt, a departure in the logs means nothing.
        theirs, ours = theirs.clip(1e-4, 1 - 1e-4), ours.clip(1e-4, 1 - 1e-4)
    return link.apply(link.invert(block) + (link.invert(ours) - link.invert(theirs))[near])
