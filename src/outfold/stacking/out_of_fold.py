"""`out_of_fold`: members' predictions for rows that they were not trained on."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, covered_rows, draw_folds, with_time_order
from outfold.core.metrics import Metric
from outfold.ensemble.oof_table import OOFTable, prediction_frame
from outfold.execution.jobs import MemberRun, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import folds_and_refits
from outfold.guest import as_guest
from outfold.members.introspection import role_of
from outfold.members.member import active_models, as_seed, prepare_members
from outfold.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """What `out_of_fold` returns.

    Attributes:
        predictions: A row for each row of `X`, in order. NaN where no fold covers the row.
        test_predictions: The fold models' mean prediction for `X_test`, if it was given.
        covered: True for the rows that some fold predicts.
        folds: The `(train, test)` row positions of each fold.
        metric: The name of the metric in `scores`.
        scores: Each member's score on the covered rows, never negated. NaN if it has none.
        times: The seconds that each member's fits and predictions took in all.
        errors: Why each skipped member failed.

    Examples:
        >>> from sklearn.dummy import DummyRegressor
        >>> from sklearn.model_selection import TimeSeriesSplit
        >>> from outfold import out_of_fold
        >>> X, y = [[0], [1], [2]], [2.0, 4.0, 9.0]
        >>> result = out_of_fold({"mean": DummyRegressor()}, X, y, cv=TimeSeriesSplit(2))
        >>> result.covered.tolist()
        [False, True, True]
        >>> result.predictions["mean"].tolist()
        [nan, 2.0, 3.0]
    """

    predictions: pd.DataFrame
    test_predictions: pd.DataFrame | None
    covered: np.ndarray
    folds: list[Fold]
    metric: str
    scores: pd.Series
    times: pd.Series
    errors: dict[str, str]


@as_guest
def out_of_fold(
    models: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    X_test: Any = None,
    scoring: Any = None,
    on_error: str = "raise",
    n_jobs: int | None = -1,
    random_state: Any = 0,
    cache: Any = None,
    client: Any = None,
    verbose: int = 0,
) -> OutOfFold:
    """Predict each row with copies of `models` that were trained without it.

    The task is that of the first model that declares one. `X_test` is predicted by every fold
    model. The other arguments mean what they do for `StackerRegressor`.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Lasso, Ridge
        >>> from outfold import out_of_fold
        >>> X, y = load_diabetes(return_X_y=True)
        >>> result = out_of_fold([Ridge(), Lasso()], X[:400], y[:400], X_test=X[400:])
        >>> result.predictions.shape, result.test_predictions.shape
        ((400, 2), (42, 2))
        >>> result.scores.idxmin()
        'ridge'
    """
    roles = (role_of(model) for _, model in active_models(models))
    role = next((role for role in roles if role in ("classifier", "regressor")), "regressor")
    data = Dataset.checked(X, y, role, sample_weight, groups)
    schema = Schema.of(data.X)
    if X_test is not None:
        data = replace(data, X_test=schema.conform(X_test))
    runs, table = planned_runs(models, data, cv, scoring, random_state)
    folds, metric = table.folds, table.metric
    with Pool(n_jobs, verbose, cache, client, X=data.X) as pool:
        pool.run(folds_and_refits(pool.cores, on_error, folds=runs))
        fitted = {run.name: run for run in pool.survivors(runs)}

    table = table.with_members(oof_of(fitted.values()))
    scores = {name: table.score(table.predictions(name)) for name in fitted}
    tested = None
    if X_test is not None:
        blocks = {name: run.test_predictions() for name, run in fitted.items()}
        tested = prediction_frame(data.task, blocks, X_test)
    return OutOfFold(
        predictions=prediction_frame(data.task, {n: run.oof() for n, run in fitted.items()}, X),
        test_predictions=tested,
        covered=covered_rows(folds, len(data)),
        folds=folds,
        metric=metric.label,
        scores=pd.Series(scores, name=metric.label).where(np.isfinite).map(metric.shown),
        times=pd.Series({run.name: run.seconds for run in runs}, name="seconds"),
        errors={run.name: run.failure.message for run in runs if run.failure},
    )


def planned_runs(
    models: Any, data: Dataset, cv: Any, scoring: Any, random_state: Any, keep_models: bool = False
) -> tuple[list[MemberRun], OOFTable]:
    """Check a user's arguments, and give each member a run on the same folds. Nothing is fitted."""
    seed, metric = as_seed(random_state), Metric.of(scoring, data.task)
    metric.check(data.target, data.weights, data.X)
    members = prepare_members(models, data, seed)
    data = data.with_copies() if isinstance(cv, Integral) else data
    folds = draw_folds(cv, data, seed)
    data = with_time_order(data, folds)
    runs = [MemberRun(member, data, folds, keep_models) for member in members]
    return runs, OOFTable(data, metric, folds, seed)
