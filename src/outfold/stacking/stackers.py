"""`StackerRegressor` and `StackerClassifier`: exactly the stack that the user names."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from outfold.core.dataset import Dataset
from outfold.core.decisions import Decision
from outfold.ensemble.choosing import choose_weights, scorable
from outfold.ensemble.combiners import Combiner
from outfold.ensemble.held_out import CrossFitted
from outfold.ensemble.meta_model import (
    MetaInput,
    MetaModel,
    check_predictions_arrive,
    letting_predictions_through,
)
from outfold.ensemble.oof_table import OOFTable, prediction_frame
from outfold.ensemble.result import Entry, FitResult, leaderboard_entries, member_entries
from outfold.ensemble.stack import Stack
from outfold.execution.jobs import MemberRun, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import folds_and_refits
from outfold.guest import as_guest
from outfold.members.member import Member, active_models, make_member, weight_problem
from outfold.stacking.base import StackClassifier, StackModel, StackRegressor, from_result
from outfold.stacking.diagram import Diagram, stack_diagram
from outfold.stacking.out_of_fold import planned_runs
from outfold.tables.containers import column_names
from outfold.tables.profile import Profile
from outfold.tables.schema import Schema


class _Stacker(TransformerMixin, StackModel):
    covered_ = from_result("covered")

    def __init__(
        self,
        models: Any,
        cv: Any = 5,
        blender: Any = None,
        random_state: Any = 0,
        *,
        passthrough: bool = False,
        refit: bool = True,
        scoring: Any = None,
        on_error: str = "raise",
        n_jobs: int | None = -1,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self.models = models
        self.cv = cv
        self.blender = blender
        self.random_state = random_state
        self.passthrough = passthrough
        self.refit = refit
        self.scoring = scoring
        self.on_error = on_error
        self.n_jobs = n_jobs
        self.cache = cache
        self.client = client
        self.verbose = verbose

    @as_guest
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Get OOF predictions, fit the blender on them, and refit the members on all rows."""
        started = time.perf_counter()
        data = Dataset.checked(X, y, self._role, sample_weight, groups)
        schema = Schema.of(data.X)
        runs, table = planned_runs(
            self.models, data, self.cv, self.scoring, self.random_state, not self.refit
        )
        blender = self._checked_blender([run.member for run in runs], data, table.seed)
        profile = Profile.as_stored(data.X, data.target, self._role == "classifier")

        with Pool.of(self, data.X) as pool:
            if blender:
                table, combiner, entry = self._fit_meta_model(blender, runs, table, pool)
                decision, own = None, None
            else:
                table, combiner, entry, decision, own = self._fit_blend(runs, table, pool)

        fitted = {run.name: run for run in runs if not run.failure}
        models = {name: fitted[name].models() for name in combiner.members}
        scores = {name: table.score(table.predictions(name)) for name in fitted}
        members, average = member_entries(runs, scores, combiner), table.score(table.average())
        entries = leaderboard_entries(
            replace(entry, time=time.perf_counter() - started), average, members
        )
        oof = prediction_frame(data.task, {name: run.oof() for name, run in fitted.items()}, X)
        self.stack_ = Stack(data.task, schema, models, combiner, decision, n_jobs=self.n_jobs)
        self.result_ = FitResult(
            profile, table.metric, entries, oof, list(fitted), cross_fitted=own
        )
        return self

    @as_guest
    def transform(self, X: Any) -> Any:
        """The blender's input for new rows."""
        X = self._conform(X)
        return self._input.table(X, self.stack_.member_blocks(X))

    def fit_transform(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Any:
        """Fit, and return the blender's input with OOF values: NaN where no fold covers a row."""
        self.fit(X, y, sample_weight, groups)
        return self._input.table(self._conform(X), self.result_.oof_blocks())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        names = self._input_names(input_features)
        features = names if self._input.passthrough else []
        return np.array([*features, *self._input.columns], dtype=object)

    @property
    def models_(self) -> dict[str, Any]:
        """The fitted members in use, by name. With `refit=False`, a list of fold models each."""
        members: Mapping[str, list[Any]] = self.stack_.members
        return {
            name: fitted[0].estimator if self.refit else [each.estimator for each in fitted]
            for name, fitted in members.items()
        }

    @property
    def blender_(self) -> Any:
        """The fitted blender. The default one has `weights`, a dict by member name."""
        combiner = self.stack_.combiner
        return combiner if combiner.estimator is None else combiner.estimator

    @property
    def _input(self) -> MetaInput:
        stack, combiner = self.stack_, self.stack_.combiner
        return MetaInput.of(combiner.members, stack.task, stack.schema.names, combiner.passthrough)

    def _fit_blend(
        self, runs: list[MemberRun], table: OOFTable, pool: Pool
    ) -> tuple[OOFTable, Combiner, Entry, Decision | None, CrossFitted]:
        """Fit the weights and any decision, and refit only the members that got any."""
        pool.run(folds_and_refits(pool.cores, self.on_error, folds=runs))
        while True:
            table = scorable(table, pool.survivors(runs))
            pool.survivors(runs)
            # Members are scored as they would predict alone, so only the blend gets a decision.
            choice = choose_weights(deciding := table.deciding())
            used = [run for run in runs if self.refit and run.name in choice.combiner.members]
            pool.run(folds_and_refits(pool.cores, self.on_error, refits=used))
            if not any(run.failure for run in used):  # Or else blend again without it.
                entry = Entry("blend", deciding.score(choice.predicted), weight=1.0)
                decision = deciding.decision(choice.predicted)
                return table, choice.combiner, entry, decision, table.of_all_rows(choice.predicted)

    def _fit_meta_model(
        self, blender: Member, runs: list[MemberRun], table: OOFTable, pool: Pool
    ) -> tuple[OOFTable, Combiner, Entry]:
        pool.run(folds_and_refits(pool.cores, self.on_error, runs, runs if self.refit else ()))
        table, covered = table.with_members(oof_of(pool.survivors(runs))), table.data
        meta_input = MetaInput.of(
            table.blocks, covered.task, column_names(covered.X), self.passthrough
        )
        blender = letting_predictions_through(blender, meta_input, covered)
        data = replace(covered, X=meta_input.table(covered.X, table.blocks))

        # Scoring on two halves costs about as much as one more fit.
        run = MemberRun(blender, data, table.inner_folds(2))
        pool.run(folds_and_refits(pool.cores, "skip", folds=[run], refits=[run]))
        entry = Entry("meta model", selection_score=_selection_score(run, table))
        if None not in run.outcomes:  # Half of the rows may have been too few for it.
            run = MemberRun(blender, data, [])
            pool.run(folds_and_refits(pool.cores, "raise", refits=[run]))
        return table, MetaModel.of(meta_input, run), entry

    def _diagram(self) -> Diagram:
        if self.__sklearn_is_fitted__():
            return super()._diagram()
        return stack_diagram(dict(active_models(self.models)), self.blender, self.passthrough)

    def _checked_blender(self, members: list[Member], data: Dataset, seed: int) -> Member | None:
        if self.blender is None:
            if self.passthrough:
                raise ValueError(
                    "passthrough=True needs a blender: the default weights cannot use features. "
                    "Set `blender` to an estimator."
                )
            return None
        blender = make_member("blender", self.blender, data, seed, "Blender")
        if problem := weight_problem(blender, data):
            raise ValueError(problem)
        if self.passthrough and Schema.of(data.X).width is None:
            raise ValueError("passthrough=True needs X to be a table with columns.")
        meta_input = MetaInput.of(
            [member.name for member in members], data.task, column_names(data.X), self.passthrough
        )
        widened = letting_predictions_through(blender, meta_input, data)
        check_predictions_arrive(widened, meta_input, data)
        return blender


class StackerRegressor(StackRegressor, _Stacker):
    """A stack of regressors: a blender trained on their out-of-fold (OOF) predictions.

    Args:
        models: A list of estimators, a list of `(name, estimator)` pairs, or a dict.
        cv: A number of folds (shuffled; whole groups if `groups` is given), a scikit-learn
            splitter, or `(train, test)` index pairs.
        blender: The meta model. By default, non-negative weights that sum to 1; a member
            without weight is then neither refitted nor called.
        random_state: Seeds the folds, and every member that has no seed of its own.
        passthrough: Give the blender the features too, ahead of the prediction columns.
        refit: Train the members again on all rows. If False, their fold models are averaged.
        scoring: The metric that the default blender is fitted to, and that the leaderboard shows:
            a short name such as "mae", or any scikit-learn scorer. Default: RMSE.
        on_error: "raise", or "skip" to go on without a member that fails.
        n_jobs: The cores to use for workers and threads together. -1 means all.
        cache: A folder that keeps each finished fit, so that none is ever repeated.
        client: A Dask client, or a scheduler's address, to fit the members on a cluster.
        verbose: Show progress.

    Attributes:
        oof_: A frame of the members' OOF predictions, in the order of the training rows.
        oof_prediction_: The default blender's own cross-fitted prediction for each of them.
        covered_: True for the training rows that some fold predicts.
        leaderboard_: The score, weight, time and status of the stack and of each member.

    Examples:
        >>> from sklearn.datasets import make_friedman1
        >>> from sklearn.linear_model import Ridge
        >>> from sklearn.neighbors import KNeighborsRegressor
        >>> from outfold import StackerRegressor
        >>> X, y = make_friedman1(500, random_state=0)
        >>> stack = StackerRegressor({"ridge": Ridge(), "knn": KNeighborsRegressor()}).fit(X, y)
        >>> stack.leaderboard_.index.tolist()
        ['stack', 'average', 'ridge', 'knn']
        >>> stack.predict(X[:3]).shape
        (3,)
    """


class StackerClassifier(StackClassifier, _Stacker):
    """A stack of classifiers. Its arguments and attributes are those of `StackerRegressor`.

    Folds are stratified, and the default metric is log loss. A member gives its probabilities
    or, lacking them, its margins: one column for two classes, and otherwise one for each class.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from sklearn.svm import SVC
        >>> from outfold import StackerClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> StackerClassifier([GaussianNB(), SVC()]).fit(X, y).predict(X[[0, 50, 100]])
        array([0, 1, 2])
    """

    def _offers(self, method: str) -> bool:
        return super()._offers(method) if self.blender is None else hasattr(self.blender, method)


def _selection_score(blender: MemberRun, members: OOFTable) -> float:
    if blender.failure or not blender.folds:
        return np.nan
    own = OOFTable(blender.data, members.metric, blender.folds, members.seed)
    own, average = own.with_members(oof_of([blender])), members.average()
    # In time order it skips the earliest rows, so place it by its distance from the average.
    lead = own.score(own.predictions(blender.name)) - own.score(average.take(own.rows))
    return members.score(average) + lead
