"""`StackerRegressor` and `StackerClassifier`: exactly the stack that the user names."""

import time
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from outfold.blending.blend import Blend
from outfold.engine.dataset import Dataset
from outfold.engine.folds import covered_rows
from outfold.engine.judging import prediction_frame
from outfold.engine.members import (
    Member,
    active_models,
    make_member,
    weight_problem,
)
from outfold.engine.planning import planned_runs
from outfold.engine.pool import Pool
from outfold.stacking.assembly import Assembly
from outfold.stacking.base import StackClassifier, StackModel, StackRegressor
from outfold.stacking.diagram import Diagram, stack_diagram
from outfold.stacking.leaderboard import (
    make_leaderboard,
    member_entries,
    member_predictions,
    plain_average,
)
from outfold.stacking.meta_model import (
    MetaInput,
    check_predictions_arrive,
    letting_predictions_through,
)
from outfold.stacking.stack import Stack
from outfold.tables.schema import Schema


class _Stacker(TransformerMixin, StackModel):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Get OOF predictions, fit the blender on them, and refit the members on all rows."""
        started = time.perf_counter()
        data = Dataset.checked(X, y, self._role, sample_weight, groups)
        schema = Schema.of(data.X)
        runs, judge = planned_runs(
            self.models, data, self.cv, self.scoring, self.random_state, not self.refit
        )
        blender = self._checked_blender([run.member for run in runs], data, judge.seed)
        with Pool.of(self) as pool:
            assembly = Assembly(runs, judge, pool, self.on_error, self.refit)
            top, entry = (
                assembly.meta_model(blender, self.passthrough) if blender else assembly.blend()
            )

        fitted = {run.member.name: run for run in runs if not run.failure}
        used = list(top.weights) if isinstance(top, Blend) else top.input.members
        predictions = member_predictions(judge, runs)
        scores = {name: judge.score(each) for name, each in predictions.items()}
        entries = member_entries(runs, scores, top if isinstance(top, Blend) else used)
        average = judge.score(plain_average(predictions))
        entry.time = time.perf_counter() - started

        models = {name: fitted[name].models() for name in used}
        self.stack_ = Stack(data.task, schema, models, top, n_jobs=self.n_jobs)
        self._input = MetaInput.of(used, data, self.passthrough)
        self._fitted = list(fitted)
        self.leaderboard_ = make_leaderboard(judge.metric, entry, average, entries)
        self.oof_ = prediction_frame(data.task, {n: run.oof() for n, run in fitted.items()}, X)
        self.covered_ = covered_rows(judge.folds, len(data))
        return self

    def transform(self, X: Any) -> Any:
        """The blender's input for new rows."""
        X = self._conform(X)
        return self._input.table(X, self.stack_.member_blocks(X))

    def fit_transform(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Any:
        """Fit, and return the blender's input with OOF values: NaN where no fold covers a row."""
        self.fit(X, y, sample_weight, groups)
        blocks = np.hsplit(self.oof_.to_numpy(), self.oof_.shape[1] // self.stack_.task.width)
        return self._input.table(self._conform(X), dict(zip(self._fitted, blocks, strict=True)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        names = self._input_names(input_features)
        features = names if self._input.passthrough else []
        return np.array([*features, *self._input.columns], dtype=object)

    @property
    def models_(self) -> dict[str, Any]:
        """The fitted members in use, by name. With `refit=False`, a list of fold models each."""
        return {
            name: models[0].estimator if self.refit else [model.estimator for model in models]
            for name, models in self.stack_.members.items()
        }

    @property
    def blender_(self) -> Any:
        """The fitted blender. The default one has `weights`, a dict by member name."""
        top = self.stack_.top
        return top if isinstance(top, Blend) else top.model.estimator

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
        meta_input = MetaInput.of((member.name for member in members), data, self.passthrough)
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
        scoring: The leaderboard's metric, as a scikit-learn scorer or its name. Default: RMSE.
        on_error: "raise", or "skip" to go on without a member that fails.
        n_jobs: The cores to use for workers and threads together. -1 means all.
        cache: A folder that keeps each finished fit, so that none is ever repeated.
        client: A Dask client, or a scheduler's address, to fit the members on a cluster.
        verbose: Show progress.

    Attributes:
        oof_: A frame of the members' OOF predictions, in the order of the training rows.
        covered_: True for the training rows that some fold predicts.
        leaderboard_: The score, weight, time and status of the stack and of each member.
    """


class StackerClassifier(StackClassifier, _Stacker):
    """A stack of classifiers. Its arguments and attributes are those of `StackerRegressor`.

    Folds are stratified, and the default metric is log loss. A member gives its probabilities
    or, lacking them, its margins: one column for two classes, and otherwise one for each class.
    """

    def _offers(self, method: str) -> bool:
        return super()._offers(method) if self.blender is None else hasattr(self.blender, method)
