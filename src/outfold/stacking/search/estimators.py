"""`StackSearchRegressor` and `StackSearchClassifier`: which candidates to stack, and under what."""

import time
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from outfold.core.dataset import Dataset
from outfold.ensemble.meta_model import (
    MetaInput,
    check_predictions_arrive,
    letting_predictions_through,
)
from outfold.ensemble.stack import Stack
from outfold.execution.jobs import MemberRun, check_on_error
from outfold.execution.pool import Pool
from outfold.execution.schedules import Budget
from outfold.execution.search_policy import SearchPolicy
from outfold.guest import as_guest
from outfold.members.member import Member, as_seed, prepare_members
from outfold.stacking.base import (
    ChosenRegressor,
    ChosenStack,
    StackClassifier,
    copies_notes,
    from_result,
)
from outfold.stacking.on_new import PART_OF_BUDGET, with_scores_on_new
from outfold.stacking.search.result import best_stack, measured_on_new, result_of_search
from outfold.stacking.search.rows import divide_rows
from outfold.stacking.search.selection import Search
from outfold.tables.profile import Profile
from outfold.tables.schema import Schema


class StackSearch(ChosenStack):
    models: Any
    meta_models: Any
    selection_cv: Any
    holdout: float
    passthrough: bool
    strategy: str
    keep_rivals: bool
    best_meta_model_ = from_result("search.meta_model")
    selected_ = from_result("search.selected")
    score_basis_ = from_result("score_basis")
    stacks_ = from_result("stacks")
    history_ = from_result("history")

    @as_guest
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        profile: Profile | None = None,
    ) -> Self:
        """Choose a stack, and fit it on all rows of `X`.

        `X_val` and `y_val` take the place of `selection_cv`. Nothing is trained on them, and
        `score_` does not rest on them, since the stack was chosen to do well there.
        `profile` is as for AutoStack.
        """
        started = time.perf_counter()
        data, metric = self._checked_data(X, y, sample_weight, groups)
        check_on_error(self.on_error)
        if self.strategy not in ("race", "exhaustive"):
            raise ValueError(f"strategy must be 'race' or 'exhaustive', not {self.strategy!r}.")
        schema, seed = Schema.of(data.X), as_seed(self.random_state)
        members = prepare_members(self.models, data, seed)
        metas = self._checked_metas(members, data, schema, seed)
        validation = _validation_rows(data, schema, X_val, y_val)
        classes = self._role == "classifier"
        profile = profile or Profile.as_stored(data.X, data.target, classes, self.time_column)
        data, recurring = self._surveyed(data, profile)
        profile = profile.not_watching(recurring)
        rows = divide_rows(data, validation, self.cv, self.selection_cv, self.holdout, seed)

        # Under a budget, the fold models stand in for a refit that there is no time for.
        keep = self.time_budget is not None
        runs = [MemberRun(member, rows.data, rows.folds + rows.outer, keep) for member in members]
        candidates = {member.name for member in members} if self.meta_models is None else set()
        recurring = recurring if rows.data.times is None else {}
        with Pool.of(self, data.X) as pool:
            seconds = self.time_budget or np.inf
            budget = Budget(pool.cores, started + seconds * (1 - PART_OF_BUDGET * bool(recurring)))
            search = Search(
                rows,
                runs,
                metas,
                candidates,
                metric,
                pool,
                SearchPolicy(budget, self.on_error),
                self.strategy,
                self.passthrough,
                compares_finalists=self.strategy == "race" or self.holdout > 0,
                seed=seed,
            )
            selection = search.run()
            rivals = search.rivals(selection) if self.keep_rivals else []
            policy = SearchPolicy(replace(budget, deadline=started + seconds), "skip")
            on_new = measured_on_new(selection, profile, recurring, pool, policy, seed)

        winner, combiner = selection.winner, selection.combiner
        decision = winner.predicted.decision
        models = {run.name: run.models() for run in runs if run.name in winner.members}
        stack = Stack(
            data.task, schema, models, combiner, decision, n_jobs=self.n_jobs, rivals=rivals
        )
        result = result_of_search(selection, profile, X, started)
        notes = copies_notes(data, rows.folds + rows.outer)
        result = replace(result, notes=notes, rules=self._gap_sentences())
        self.stack_, self.result_ = with_scores_on_new(stack, result, data, on_new, seed)
        self.best_stack_ = best_stack(self, selection)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.on_error == "skip":  # One candidate that can take the input is enough.
            inputs = self._input_tags()
            tags.input_tags.allow_nan = any(each.allow_nan for each in inputs)
            tags.input_tags.sparse = any(each.sparse for each in inputs)
        return tags

    def _checked_metas(
        self, members: list[Member], data: Dataset, schema: Schema, seed: int
    ) -> list[Member]:
        if self.passthrough and schema.width is None:
            raise ValueError("X has no columns to give a meta model. Set passthrough=False.")
        if self.meta_models is None:
            metas = [replace(member, title="Meta model") for member in members]
        else:
            if not isinstance(self.meta_models, list | tuple | dict) or not self.meta_models:
                raise ValueError("meta_models must be None, or a list or dict of estimators.")
            metas = prepare_members(self.meta_models, data, seed, "Meta model")
        meta_input = MetaInput.of(
            [member.name for member in members], data.task, schema.names, self.passthrough
        )
        usable = []
        for meta in metas:
            try:
                widened = letting_predictions_through(meta, meta_input, data)
                check_predictions_arrive(widened, meta_input, data)
            except ValueError as error:
                if self.on_error == "raise":
                    raise
                meta = replace(meta, problem=str(error))
            usable.append(meta)
        return usable


def _validation_rows(data: Dataset, schema: Schema, X_val: Any, y_val: Any) -> Dataset | None:
    if X_val is None and y_val is None:
        return None
    if X_val is None or y_val is None:
        raise ValueError("Give both X_val and y_val, or neither.")
    return data.like(schema.conform(X_val), y_val)


class StackSearchRegressor(ChosenRegressor, StackSearch):
    """Finds the best meta model and the members worth keeping, and scores the result honestly.

    Args:
        models: The candidates: a list of estimators, `(name, estimator)` pairs, or a dict.
        meta_models: The models to try on top. Default: the candidates.
        scoring: A short name such as "mae", or any scikit-learn scorer. Default: RMSE.
        cv: The members' folds, as for `StackerRegressor`. Default: 5.
        selection_cv: The folds on which meta models are compared.
        holdout: The share of clean rows, on which finalists meet and `score_` is measured. With
            your own splitter as `cv`, they are the test rows of its last split. 0 means none.
        passthrough: Give meta models the features as well as the predictions.
        strategy: "race" drops weak meta models early. "exhaustive" is plain forward selection.
        time_budget: Seconds after which the best stack so far is returned, refit included.
        time_column: The column that orders the rows. Splits then only look forward.
        time_gap: The time, such as "14D", to keep between training and validation rows.
        target_transform: "log" trains on the log of the target, and scores and predicts in
            its own units.
        keep_rivals: Also fit and keep the best member and the unstacked meta model, so that
            `evaluate` can set them beside the stack.
        on_error, n_jobs, random_state, cache, client, verbose: As for `StackerRegressor`.

    Attributes:
        best_meta_model_: The winning meta model's name, "blend", or None for a single member.
        selected_: The names of its members.
        best_stack_: An unfitted estimator with the winning structure.
        score_, score_se_: The honest score, in the scorer's sign, and its standard error.
        score_on_new_: The score for new entities or later dates, by the column that holds them.
        score_basis_: What that score rests on.
        verdict_: A sentence on how the stack compares with the best single member.
        stacks_: A row for each meta model, ranked.
        history_: A row for each set of members that was tried.
        leaderboard_, oof_: As for `StackerRegressor`.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.dummy import DummyRegressor
        >>> from sklearn.linear_model import RidgeCV
        >>> from outfold import StackSearchRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> search = StackSearchRegressor({"ridge": RidgeCV(), "mean": DummyRegressor()}).fit(X, y)
        >>> search.selected_
        ['ridge']
        >>> print(search.verdict_)
        No stack clearly beat the best member, so the model is ridge alone: RMSE ...
    """

    def __init__(
        self,
        models: Any,
        *,
        meta_models: Any = None,
        scoring: Any = None,
        cv: Any = None,
        selection_cv: Any = 5,
        holdout: float = 0.2,
        passthrough: bool = True,
        strategy: str = "race",
        time_budget: float | None = None,
        time_column: Any = None,
        time_gap: Any = None,
        target_transform: str | None = None,
        keep_rivals: bool = False,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


class StackSearchClassifier(StackClassifier, StackSearch):
    """`StackSearchRegressor` for classes. The default metric is log loss.

    `pos_label` and `threshold_` are as for `AutoStackClassifier`.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from sklearn.dummy import DummyClassifier
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from outfold import StackSearchClassifier
        >>> X, y = load_wine(return_X_y=True)
        >>> search = StackSearchClassifier([GaussianNB(), DummyClassifier()]).fit(X, y)
        >>> search.predict_proba(X[:2]).shape
        (2, 3)
    """

    def __init__(
        self,
        models: Any,
        *,
        meta_models: Any = None,
        scoring: Any = None,
        cv: Any = None,
        selection_cv: Any = 5,
        holdout: float = 0.2,
        passthrough: bool = True,
        strategy: str = "race",
        time_budget: float | None = None,
        time_column: Any = None,
        time_gap: Any = None,
        pos_label: Any = None,
        keep_rivals: bool = False,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())
