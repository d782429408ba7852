"""`AutoStackRegressor` and `AutoStackClassifier`: a raw table and some seconds in, a model out."""

import time
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags, check_array

from outfold.auto.plan import Plan, Result
from outfold.auto.portfolio import LEARNER_NAMES, PORTFOLIO
from outfold.auto.sizing import affordable_folds, notes_on_members
from outfold.auto.timetable import is_users_model
from outfold.auto.top import BLEND_CELLS
from outfold.auto.training import Claim
from outfold.engine.dataset import Dataset
from outfold.engine.folds import Fold, draw_folds, with_time_order
from outfold.engine.judging import Judge, prediction_frame
from outfold.engine.members import active_models, as_seed, make_member, prepare_members
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun, check_on_error
from outfold.learners.encoding.encoder import TableEncoder
from outfold.metrics import Metric
from outfold.stacking.base import StackClassifier
from outfold.stacking.chosen import ChosenRegressor, ChosenStack
from outfold.stacking.held_out import HeldOut
from outfold.stacking.leaderboard import Entry, make_leaderboard, member_entries
from outfold.stacking.stack import Stack
from outfold.stacking.verdict import verdict
from outfold.tables.containers import is_frame, to_pandas
from outfold.tables.schema import Schema

_MOST_SPARSE_CELLS = 500_000_000


class _AutoStack(ChosenStack):
    _models_parameter = "extra_models"

    cv: Any
    extra_models: Any
    column_kinds: dict[Any, str] | None
    learners: list[str] | None
    on_error: str
    n_jobs: int | None
    random_state: Any
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train members for as long as `time_budget` allows, and stack them."""
        started = time.perf_counter()
        raw, metric = self._checked_data(_as_table(X), y, sample_weight, groups)
        seed, schema = as_seed(self.random_state), Schema.of(raw.X)
        check_on_error(self.on_error)
        pool = Pool.of(self)
        encoder, table = TableEncoder.fit(to_pandas(raw.X), self.column_kinds or {})
        deadline = started + (self.time_budget or np.inf)
        if self.cv is None:
            cpu_seconds = (self.time_budget or np.inf) * pool.cores
            folds, self.notes_ = affordable_folds(replace(raw, X=table), cpu_seconds, seed)
        else:
            folds, self.notes_ = draw_folds(self.cv, raw, seed), []
            raw = with_time_order(raw, folds)

        claims = self._claims(raw, replace(raw, X=table), folds, metric, seed)
        judge = Judge(raw, folds, metric, seed, tune_threshold=True, blend_cells=BLEND_CELLS)
        may_repeat = self.cv is None and raw.times is None and len(folds) > 1 and deadline < np.inf
        with pool:
            result = Plan(claims, judge, table, pool, deadline, may_repeat, self.on_error).run()

        top, models = result.top, result.models
        encoded = [name for name in models if name in LEARNER_NAMES]
        stack = Stack(
            raw.task, schema, models, result.blend, top.threshold, encoder, encoded, self.n_jobs
        )
        self._adopt(stack, metric, top.estimate, HeldOut.of(raw, judge.rows, top.block))
        self.notes_ += notes_on_members(models)
        self.notes_ += [
            f"There was no time to finish your model {run.member.name!r}."
            for run, reason in result.unfinished.items()
            if reason == "out of time" and is_users_model(run)
        ]
        self.column_kinds_, self.left_out_ = encoder.kinds, encoder.left_out
        blocks = {run.member.name: run.oof() for run in result.runs if run.complete}
        self.oof_ = prediction_frame(raw.task, blocks, X)
        self._account(result, metric, time.perf_counter() - started)
        return self

    @property
    def best_stack_(self) -> Self:
        """An unfitted copy that trains only the members that this fit used."""
        used = self.leaderboard_.index[self.leaderboard_["status"] == "used"]
        extras = {name: model for name, model in self._named_models().items() if name in used}
        learners = [name for name in LEARNER_NAMES if name in used]
        return clone(self).set_params(learners=learners, extra_models=extras or None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.non_deterministic = self.time_budget is not None
        return tags

    def _conform(self, X: Any) -> Any:
        self._check_fitted()
        X, stack = _as_table(X), self.stack_
        if is_frame(X) and stack.schema.names is None:
            X = to_pandas(X).set_axis(range(X.shape[1]), axis=1)
        elif is_frame(X) and len(stack.encoded) == len(stack.members):
            # A table need not hold the columns that were left out.
            absent = [name for name in self.left_out_ if name not in X.columns]
            X = to_pandas(X).reindex(columns=[*X.columns, *absent]) if absent else X
        return stack.schema.conform(X, type(self).__name__, levels=False)

    def _claims(
        self, raw: Dataset, encoded: Dataset, folds: list[Fold], metric: Metric, seed: int
    ) -> dict[MemberRun, Claim]:
        wanted = LEARNER_NAMES if self.learners is None else self.learners
        if unknown := [name for name in wanted if name not in LEARNER_NAMES]:
            raise ValueError(f"There is no learner {unknown[0]!r}. Choose from {LEARNER_NAMES}.")
        claims, outputs = {}, "multiclass" if raw.task.width > 1 else "single"
        for recipe in (recipe for recipe in PORTFOLIO if recipe.name in wanted):
            learner = clone(recipe.learner).set_params(loss=metric.loss)
            if self.learners is None and not learner.suits(encoded):
                continue
            member = make_member(recipe.name, learner, encoded, seed, "Learner")
            forerunner = recipe.sequel_to if recipe.sequel_to in wanted else None
            claim = Claim(recipe.share, outputs in recipe.opens, forerunner)
            claims[MemberRun(member, encoded, folds, keep_fold_models=True)] = claim
        extras = active_models(self.extra_models or [])
        if clash := [name for name, _ in extras if name in LEARNER_NAMES]:
            raise ValueError(f"{clash[0]!r} is the name of a built-in learner. Rename your model.")
        for member in prepare_members(extras, raw, seed) if extras else ():
            claims[MemberRun(member, raw, folds, keep_fold_models=True)] = Claim()
        if not claims:
            raise ValueError("There is nothing to train: give `learners` or `extra_models`.")
        return claims

    def _account(self, result: Result, metric: Metric, seconds: float) -> None:
        top, best = result.top, result.top.best_member
        entries = member_entries(result.runs, top.scores, top.blend)
        for run, reason in result.unfinished.items():
            entries[run.member.name] = Entry(reason, time=run.seconds)
        corrected = result.blend is not top.blend
        alone = None if corrected or len(top.blend.weights) > 1 else next(iter(top.blend.weights))
        status = "blend and second layer" if corrected else "one member" if alone else "blend"
        score = top.estimate.score
        stack = Entry(status, score, score + result.layer_gain, 1.0, seconds)
        self.leaderboard_ = make_leaderboard(metric, stack, top.average, entries)
        self.verdict_ = verdict(metric, top.estimate, best, top.best_estimate, alone)


class AutoStackRegressor(ChosenRegressor, _AutoStack):
    """The most accurate regressor that `time_budget` seconds can buy, from a raw table.

    Args:
        time_budget: Seconds for the whole of `fit`. None runs a fixed plan, reproducibly.
        scoring: A scikit-learn scorer or its name. Default: RMSE. With MAE, members train for it.
        cv: As for `StackerRegressor`. By default, as many folds as the budget affords.
        extra_models: Your own estimators, to join the built-in ones. They get `X` as it is.
        column_kinds: Maps a column to "number", "category", "boolean", "date" or "text".
        time_column: The column that orders the rows. Splits then only look forward.
        target_transform: "log" trains on the log of the target, and scores and predicts in
            its own units.
        learners: The names of the built-in learners to use. Default: all.
        on_error: "skip" a member that fails, or "raise".
        n_jobs: The cores to use. -1 means all.
        random_state: Seeds the folds and the members.
        cache, client: As for `StackerRegressor`.
        verbose: Show progress.

    Attributes:
        score_, score_se_: The honest score, in the scorer's sign, and its standard error.
        verdict_: A sentence on how the stack compares with its best member.
        leaderboard_, oof_: As for `StackerRegressor`.
        column_kinds_: How each column that is used was read.
        left_out_: The columns that are not used, each with the reason.
        notes_: Any corner that was cut to keep the budget.
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        scoring: Any = None,
        cv: Any = None,
        extra_models: Any = None,
        column_kinds: dict[Any, str] | None = None,
        time_column: Any = None,
        target_transform: str | None = None,
        learners: list[str] | None = None,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


class AutoStackClassifier(StackClassifier, _AutoStack):
    """The most accurate classifier that `time_budget` seconds can buy, from a raw table.

    It is used as `AutoStackRegressor` is. The default metric is log loss.

    Args:
        pos_label: Of two classes, the one that a metric such as "f1" is about. Default: the rarer.

    Attributes:
        threshold_: For two classes, the probability of `pos_label_` above which it is predicted.
            It is tuned where the metric depends on it, and is otherwise 0.5.
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        scoring: Any = None,
        cv: Any = None,
        extra_models: Any = None,
        column_kinds: dict[Any, str] | None = None,
        time_column: Any = None,
        pos_label: Any = None,
        learners: list[str] | None = None,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


def _as_table(X: Any) -> Any:
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > _MOST_SPARSE_CELLS:
        raise ValueError(
            f"AutoStack makes a sparse matrix dense, and {X.shape[0]:,} x {X.shape[1]:,} is too "
            "large for that. Give it the raw text or categories, or use a StackSearch."
        )
    if is_frame(X) or sparse.issparse(X):
        return X
    as_objects = np.array(X, dtype=object) if isinstance(X, list) else X  # Numbers stay numbers.
    return check_array(as_objects, dtype=None, ensure_all_finite=False)
