"""What both AutoStack estimators do: one fit, of a stack for each target and quantile."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags, check_array

from outfold.core.dataset import Dataset, target_columns
from outfold.core.folds import Fold, draw_folds, with_time_order
from outfold.core.metrics import Metric
from outfold.core.tasks import Multilabel, Regression, is_binary
from outfold.ensemble.given import GivenMembers
from outfold.ensemble.result import FitResult, StackRecipe, result_of_targets
from outfold.ensemble.stack import Stack, TargetStacks
from outfold.execution.auto_policy import affordable_folds, own_folds
from outfold.execution.jobs import check_on_error
from outfold.execution.pool import Pool
from outfold.guest import as_guest
from outfold.learners.embeddings import TextModel
from outfold.learners.encoding import TableEncoder
from outfold.learners.portfolio import RECIPES
from outfold.learners.students import STUDENT_NAMES
from outfold.members.given import columns_by_member, require_every_class
from outfold.members.member import active_models, as_seed
from outfold.stacking.auto.constraints import Constraints
from outfold.stacking.auto.training import AutoTraining
from outfold.stacking.auto.transforming import MembersTransformer
from outfold.stacking.base import (
    copies_notes,
    from_result,
    parts_of,
)
from outfold.tables.affordable import NO_TIME, max_text_length
from outfold.tables.containers import (
    column_names,
    from_dicts,
    is_frame,
    to_pandas,
)
from outfold.tables.profile import Profile
from outfold.tables.schema import Schema, require_columns

_MAX_SPARSE_CELLS = 500_000_000

Goal = tuple[Dataset, Metric]
"""What one stack is fitted for."""


class AutoStack(MembersTransformer):
    _models_parameter = "extra_models"

    extra_models: Any
    column_kinds: dict[Any, str] | None
    learners: list[str] | None
    monotone: dict[Any, int] | None
    prediction_columns: Any
    recipe: list[StackRecipe] | None
    quantiles: Any = None
    exposure_column: Any = None
    text_model: Any = None

    column_kinds_ = from_result("profile.kinds")
    left_out_ = from_result("profile.left_out")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        profile: Profile | None = None,
    ) -> Self:
        """Train members for as long as `time_budget` allows, and stack them.

        `profile` is for the command line, which profiles `X` itself, to show it before the fit.
        """
        return self._fit(X, y, sample_weight, groups, profile, covers_all=False)

    def fit_transform(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        profile: Profile | None = None,
    ) -> Any:
        """Fit, and return what `transform` would, with OOF values: NaN where no fold covers a row.

        However short the budget, it does not fall back on a single split.
        """
        self._fit(X, y, sample_weight, groups, profile, covers_all=True)
        return self._members_table(X, [part.result_.oof_blocks() for part in self._parts])

    @as_guest
    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        profile: Profile | None,
        covers_all: bool,
    ) -> Self:
        started = time.perf_counter()
        targets = self._targets(_as_table(X), y, sample_weight, groups)
        raw, metric = next(iter(targets.values()))
        self._quantiles(raw, len(targets))
        check_on_error(self.on_error)
        Schema.of(raw.X)
        seed, pool, frame = as_seed(self.random_state), Pool.of(self, raw.X), to_pandas(raw.X)
        predictions = self._given_columns(frame, raw, len(targets))
        has_extras = bool(predictions or active_models(self.extra_models or []))
        rules = Constraints.checked(self.exposure_column, self.monotone, frame, metric, has_extras)
        profile = profile or self._profile(frame, [data for data, _ in targets.values()], rules)
        texts = [name for name, kind in profile.kinds.items() if kind == "text"]
        max_length = max_text_length(frame[texts], self._seconds_to_read)
        text_model = self.text_model and TextModel(str(self.text_model), self.n_jobs)
        before = time.perf_counter()
        encoder, encoded = rules.encode(frame, profile, max_length, text_model)
        embedding = time.perf_counter() - before if text_model else 0.0
        raw, recurring = self._surveyed(raw, profile, rules.columns)
        profile = profile.not_watching([*recurring, rules.exposure])
        targets = {n: (replace(data, units=raw.units), m) for n, (data, m) in targets.items()}
        quantiles = self._quantiles(next(iter(targets.values()))[0], len(targets))

        # A quantile that is also the metric needs no stack of its own.
        goals = list(dict.fromkeys([*targets.values(), *quantiles.values()]))
        seconds, notes = self.time_budget or np.inf, list[str]()
        if self.recipe and len(self.recipe) != len(goals):
            raise ValueError("The recipe is for other targets or quantiles. Set recipe=None.")
        if self.cv is None:
            table = replace(min((data for data, _ in goals), key=_rarest_share), X=encoded)
            folds, notes = self._own_folds(
                table, seconds * pool.cores / len(goals), covers_all, seed
            )
        else:
            folds = self._users_folds(raw, seed)
            recurring = recurring if with_time_order(raw, folds).times is None else {}
        notes = _reading_notes(profile, max_length) + copies_notes(raw, folds) + notes
        given = GivenMembers.checked(frame, predictions, raw, folds) if predictions else None
        folds, notes = (given.folds, notes + given.notes) if given else (folds, notes)
        notes += [_embedding_note(encoder, embedding)] if text_model else []

        fitted: dict[Goal, tuple[Stack, FitResult]] = {}
        with pool:
            for number, (data, metric) in enumerate(goals):
                if number == len(targets) and rules.exposure is not None:
                    # A count's quantiles are not proportional to its exposure. It is a feature.
                    rules = replace(rules, exposure=None)
                    encoder, encoded = rules.encode(frame, profile, max_length, text_model)
                now, own = time.perf_counter(), rules.imposed(encoder, encoded, metric)
                end = now + (started + embedding + seconds - now) / (len(goals) - number)
                recipe = self.recipe[number] if self.recipe else None
                training = AutoTraining(
                    self, profile, encoder, own, folds, pool, seed, recurring, given, recipe
                )
                ordered = data if self.cv is None else with_time_order(data, folds)
                stack, result = training.run(ordered, metric, now if number else started, end)
                sentences = rules.sentences(metric) + self._gap_sentences()
                fitted[data, metric] = (
                    stack,
                    replace(result, notes=notes + result.notes, rules=sentences),
                )
        self._assemble(fitted, targets, quantiles, time.perf_counter() - started)
        return self

    @property
    def by_target_(self) -> dict[Any, Self]:
        """After a fit on several targets, a fitted model for each, by its name or position."""
        if not self.result_.targets:
            raise AttributeError("Only a model of several targets has by_target_.")
        return parts_of(self)

    @property
    def best_stack_(self) -> Self:
        """An unfitted copy with this fit's members, sizes and kind of combiner, and no budget."""
        parts = self._parts
        stacks = [*(part.stack_ for part in parts), *parts[0].stack_.quantiles.values()]
        results = [*(part.result_ for part in parts), *parts[0].result_.quantiles.values()]
        used = {name for stack in stacks for name in stack.combiner.members}
        if used & set(STUDENT_NAMES):
            raise AttributeError(
                "A compact model has no recipe. Refit its stack, and compact that."
            )
        extras = {name: model for name, model in self._named_models().items() if name in used}
        # A quantile that is also the metric shares its stack. Older files have no recipe.
        recipes = {id(each.recipe): each.recipe for each in results if each.recipe}
        again = copy.copy(self)
        again.cv = None if isinstance(self.cv, Iterator) else self.cv  # A generator is used up.
        again = clone(again).set_params(
            time_budget=None,
            learners=[name for name in RECIPES if name in used],
            extra_models=extras or None,
            recipe=list(recipes.values()) or None,
        )
        if (metric := self.result_.metric) and is_binary(task := self.stack_.task):
            # The rarer class may be another one next time.
            again.set_params(pos_label=task.classes.tolist()[metric.positive])
        return again

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.non_deterministic = self.time_budget is not None
        return tags

    def _conform(self, X: Any) -> Any:
        self._check_fitted()
        X, stack = _as_table(from_dicts(X)), self.stack_
        if is_frame(X) and stack.schema.names is None:
            X = to_pandas(X).set_axis(range(X.shape[1]), axis=1)
        elif is_frame(X) and not stack.has_users_members:
            # A table need not hold the columns that were left out.
            names = dict.fromkeys(column_names(X) or ())
            needed = {*names, *stack.given_columns}
            absent = [name for name in self.left_out_ if name not in needed]
            X = to_pandas(X).reindex(columns=[*names, *absent]) if absent else X
        return stack.schema.conform(X, type(self).__name__, levels=False)

    def _targets(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> dict[Any, Goal]:
        """A goal for each column of `y`, by its name."""
        columns, goals = target_columns(y), {}
        prefers_yes = bool(self.monotone) or len(columns) > 1
        for name, column in columns.items():
            try:
                goals[name] = self._checked_data(X, column, sample_weight, groups, prefers_yes)
            except ValueError as error:
                if len(columns) == 1:
                    raise
                raise ValueError(f"Target {name!r}: {error}") from None
            if (
                len(columns) > 1
                and self._role == "classifier"
                and not is_binary(goals[name][0].task)
            ):
                raise ValueError(
                    f"Target {name!r} has more than two classes, and several targets must each "
                    "be yes or no. Fit one model for each instead."
                )
        return goals

    def _own_folds(
        self, table: Dataset, cpu_seconds: float, covers_all: bool, seed: int
    ) -> tuple[list[Fold], list[str]]:
        if self.recipe and (self.recipe[0].n_folds > 1 or not covers_all):
            return own_folds(table, self.recipe[0].n_folds, seed)
        return own_folds(table, affordable_folds(table, cpu_seconds, covers_all), seed)

    def _users_folds(self, raw: Dataset, seed: int) -> list[Fold]:
        folds = draw_folds(self.cv, raw, seed)
        is_inherited = self.recipe and isinstance(self.cv, list | tuple)
        if is_inherited and max(np.r_[fold].max() for fold in folds) + 1 < len(raw):
            raise ValueError(
                "cv holds positions in a shorter table, so the last rows would be in no fold. "
                "Set cv to these rows' folds, or to None."
            )
        return folds

    def _given_columns(
        self, frame: pd.DataFrame, raw: Dataset, n_targets: int
    ) -> dict[str, list[Any]]:
        """The columns of each member whose predictions are in the table."""
        if not (names := self._prediction_names):
            return {}
        if n_targets > 1:
            raise ValueError("prediction_columns are for one target. Fit one model for each.")
        require_columns(names, frame.columns)
        require_every_class(members := columns_by_member(frame[names], raw.task), raw.task)
        return members

    @property
    def _prediction_names(self) -> list[Any]:
        named = self.prediction_columns
        return (
            [] if named is None else list(dict.fromkeys([named] if np.isscalar(named) else named))
        )

    @property
    def _seconds_to_read(self) -> float | None:
        return self.time_budget or (self.recipe[0].seconds if self.recipe else None)

    def _quantiles(self, raw: Dataset, n_targets: int) -> dict[float, Goal]:
        """A goal for each level, from the lowest."""
        if self.quantiles is None:
            return {}
        levels = np.ravel(np.array(self.quantiles, dtype=object)).tolist()
        if not levels or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in levels):
            raise ValueError(
                "quantiles must be levels between 0 and 1, such as [0.1, 0.5, 0.9], "
                f"not {self.quantiles!r}."
            )
        if n_targets > 1:
            raise ValueError("quantiles are for one target. Fit one model for each.")
        ordered = sorted(set(map(float, levels)))
        raw = raw if self.exposure_column is None else replace(raw)  # Then no stack is shared.
        return {level: (raw, Metric.of(f"quantile:{level!r}", raw.task)) for level in ordered}

    def _profile(self, frame: pd.DataFrame, targets: list[Dataset], rules: Constraints) -> Profile:
        values = [data.target for data in targets]
        target = values[0] if len(values) == 1 else np.column_stack(values)
        kinds, classes = rules.kinds(frame) | (self.column_kinds or {}), self._role == "classifier"
        seconds, given = self._seconds_to_read, self._prediction_names
        return Profile.parsed(
            frame, target, classes, kinds, self.time_column, rules.columns, seconds, given
        )

    def _assemble(
        self,
        fitted: dict[Goal, tuple[Stack, FitResult]],
        targets: dict[Any, Goal],
        quantiles: dict[float, Goal],
        seconds: float,
    ) -> None:
        if len(targets) == 1:
            [goal] = targets.values()
            self.stack_ = replace(
                fitted[goal][0], quantiles={q: fitted[g][0] for q, g in quantiles.items()}
            )
            self.result_ = replace(
                fitted[goal][1], quantiles={q: fitted[g][1] for q, g in quantiles.items()}
            )
            return
        is_number = self._role == "regressor"
        task = Regression(len(targets)) if is_number else Multilabel(len(targets), "|O")
        self.stack_ = TargetStacks(task, {n: fitted[goal][0] for n, goal in targets.items()})  # type: ignore[assignment]
        self.result_ = result_of_targets(
            {n: fitted[goal][1] for n, goal in targets.items()}, seconds
        )


def _as_table(X: Any) -> Any:
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > _MAX_SPARSE_CELLS:
        raise ValueError(
            f"AutoStack makes a sparse matrix dense, and {X.shape[0]:,} x {X.shape[1]:,} is too "
            "large for that. Give it the raw text or categories, or use a StackSearch."
        )
    if is_frame(X) or sparse.issparse(X):
        return X
    as_objects = np.array(X, dtype=object) if isinstance(X, list) else X  # Numbers stay numbers.
    return check_array(as_objects, dtype=None, ensure_all_finite=False)


def _reading_notes(profile: Profile, max_length: int | None) -> list[str]:
    cuts = (
        [f"only the first {max_length:,} characters of each text were read"] if max_length else []
    )
    if count := list(profile.left_out.values()).count(NO_TIME):
        cuts.append(f"the {count:,} least promising columns of words were left out")
    return [f"To keep the time budget, {cut}." for cut in cuts]


def _embedding_note(encoder: TableEncoder, seconds: float) -> str:
    if not (names := [repr(each.name) for each in encoder.columns if each.embedding]):
        return "No column holds text, so the text model was not used."
    return f"Embedding {', '.join(names)} took {seconds:.0f} s, on top of the time budget."


def _rarest_share(data: Dataset) -> float:
    """Shared folds are stratified by the label that needs it most."""
    return -abs(data.task.encode(data.target).mean() - 0.5) if is_binary(data.task) else 0.0
