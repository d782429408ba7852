"""`out_of_fold`: members' predictions for rows that they were not trained on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outfold.engine.batch import run_jobs
from outfold.engine.dataset import Dataset
from outfold.engine.folds import Fold, covered_rows
from outfold.engine.judging import prediction_frame
from outfold.engine.members import active_models, role_of
from outfold.engine.planning import planned_runs
from outfold.engine.pool import Pool
from outfold.engine.runs import survivors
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
        scores: Each member's score on the covered rows, never negated.
        times: The seconds that each member's fits and predictions took in all.
        errors: Why each skipped member failed.
    """

    predictions: pd.DataFrame
    test_predictions: pd.DataFrame | None
    covered: np.ndarray
    folds: list[Fold]
    metric: str
    scores: pd.Series
    times: pd.Series
    errors: dict[str, str]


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
    """
    roles = (role_of(model) for _, model in active_models(models))
    role = next((role for role in roles if role in ("classifier", "regressor")), "regressor")
    data = Dataset.checked(X, y, role, sample_weight, groups)
    schema = Schema.of(data.X)
    if X_test is not None:
        data = replace(data, X_test=schema.conform(X_test))
    runs, judge = planned_runs(models, data, cv, scoring, random_state)
    folds, metric = judge.folds, judge.metric
    with Pool(n_jobs, verbose, cache, client) as pool:
        run_jobs(pool, on_error, folds=runs)
        fitted = {run.member.name: run for run in survivors(runs, pool)}

    scores = {name: judge.score(judge.predictions(run)) for name, run in fitted.items()}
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
        scores=pd.Series(scores, name=metric.label).map(metric.shown),
        times=pd.Series({run.member.name: run.seconds for run in runs}, name="seconds"),
        errors={run.member.name: run.failure.message for run in runs if run.failure},
    )
