"""`evaluate`: a fitted stack beside the simpler models that it has to beat, on test rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from outfold.core.dataset import check_aligned, checked_weights, columns_for, read_test_target
from outfold.core.decisions import Decision
from outfold.core.metrics import Metric, Predictions
from outfold.core.objectives import Pinball
from outfold.core.scorer_names import label_of
from outfold.core.tasks import Classification, Multilabel, Regression, Task
from outfold.ensemble.combiners import Blend
from outfold.ensemble.stack import BEST_MEMBER, UNSTACKED, Rival, Stack, for_one_table
from outfold.guest import as_guest, caught_warnings
from outfold.members.introspection import class_name
from outfold.stacking.base import StackModel, parts_of, result_of
from outfold.tables.containers import count_rows


@dataclass(frozen=True)
class _Output:
    """Predictions, and for classes a block of probabilities or, if not `calibrated`, margins."""

    predictions: np.ndarray
    block: np.ndarray
    calibrated: bool = True
    decision: Decision | None = None


@as_guest
def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> pd.DataFrame:
    """Score a fitted model on rows that it was not trained on.

    Returns:
        A row for "stack", one for its best member and, if it has a meta model, one for that model
        trained on the features alone. A graph gets only the first. The columns are MAE, RMSE and
        R², or log loss, ROC AUC (the mean over the classes, each against the rest) and accuracy,
        and then the model's own `scoring` if it is none of these. A quantile, as the metric or in
        `quantiles`, has its pinball loss and the share of rows under it. With several targets,
        "stack" is their mean, and each target's own rows follow.
        A figure that cannot be had is NaN, and the sentences in `.attrs["notes"]` say why.
        `.attrs["cautions"]` tells if these are training rows.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Lasso, Ridge
        >>> from outfold import StackerRegressor, evaluate
        >>> X, y = load_diabetes(return_X_y=True)
        >>> stack = StackerRegressor([Ridge(), Lasso()]).fit(X[:300], y[:300])
        >>> evaluate(stack, X[300:], y[300:]).index.tolist()
        ['stack', 'best member (ridge)']
        >>> evaluate(stack, X[:300], y[:300]).attrs["cautions"]
        ['About 100% of the test rows are also training rows, ...']
    """
    check_is_fitted(model)
    X = model._conform(X) if isinstance(X, Mapping) and isinstance(model, StackModel) else X
    check_aligned(X, y=y, sample_weight=sample_weight)
    result = result_of(model)
    if result.targets:
        table, target = _of_each_target(model, X, y, sample_weight)
    else:
        table, target = _of_one_target(model := for_one_table(model), X, y, sample_weight)
    profile = result.profile
    caution = profile.row_hashes and profile.overlap_caution(model._conform(X), target)
    table.attrs["cautions"] = [caution] if caution else []
    return table


def _of_each_target(model: Any, X: Any, y: Any, weights: Any) -> tuple[pd.DataFrame, np.ndarray]:
    parts = parts_of(model)
    found = {
        name: _of_one_target(for_one_table(parts[name]), X, column, weights)
        for name, column in columns_for(list(parts), y).items()
    }
    tables = [each.set_axis(f"{name}: " + each.index) for name, (each, _) in found.items()]
    mean = pd.DataFrame([each.iloc[0] for each in tables]).mean(skipna=False).to_frame("stack").T
    table = pd.concat([mean, *tables]).rename_axis("model")
    table.attrs["notes"] = [
        f"{n}: {note}" for n, (t, _) in found.items() for note in t.attrs["notes"]
    ]
    return table, np.column_stack([target for _, target in found.values()])


def _of_one_target(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[pd.DataFrame, np.ndarray]:
    """The scores, and the target as it was read."""
    result = result_of(model)
    metric = (result.metric or _metric_of(model, y)).in_users_units()
    task = metric.task
    target = read_test_target(y, count_rows(X), task)
    weights = checked_weights(sample_weight, len(target))

    outputs, notes, labels = {"stack": _model_output(model, task, X)}, [], ["stack"]
    for rival in _rivals_of(model) if isinstance(model, StackModel) else ():
        labels.append(rival.label)
        if rival.combiner:
            outputs[rival.label] = _rival_output(model.stack_, rival, model._conform(X))
        else:
            notes.append(f"The {rival.role}, {rival.name}, is not available: {rival.absence}")
    rows = {label: _scores(task, target, output, weights) for label, output in outputs.items()}
    if metric.label not in rows["stack"] and metric.scoring != "roc_auc_ovr":
        for label, output in outputs.items():
            rows[label][metric.label] = _own_score(metric, X, target, output, weights)
        if np.isnan(rows["stack"][metric.label]) and isinstance(task, Regression):
            refusal = metric.refusal(target, "at position {}".format)
            notes.append(refusal or f"These predictions have no finite {metric.label}.")
    if isinstance(objective := metric.own_objective, Pinball):
        for label, output in outputs.items():
            rows[label] |= _of_quantile(objective.level, target, output.predictions, weights)
    if result.quantiles:
        for level, values in model.predict_quantiles(X).items():
            rows["stack"] |= _of_quantile(level, target, values.to_numpy(), weights)
    table = pd.DataFrame(list(rows.values()), index=list(rows)).reindex(labels).rename_axis("model")
    notes += [
        f"The {label} gives no probabilities, so it has no log loss."
        for label, output in outputs.items()
        if not output.calibrated
    ]
    if np.isnan(rows["stack"].get("ROC AUC", 0.0)):
        notes.append("ROC AUC needs test rows of at least two classes.")
    if np.isnan(rows["stack"].get("R²", 0.0)):
        notes.append("R² needs test rows with different targets.")
    table.attrs["notes"] = notes
    return table, target


def _metric_of(model: Any, y: Any) -> Metric:
    """For an estimator that is not ours. A grid search, for one, has a `scoring` too."""
    return Metric.of(getattr(model, "scoring", None), _task_of(model, y))


def _task_of(model: Any, y: Any) -> Task:
    width = np.shape(y)[1] if np.ndim(y) == 2 else 1
    if not is_classifier(model):
        return Regression(width)
    if width > 1:
        return Multilabel(width, np.asarray(y).dtype.str)
    return Classification(np.asarray(model.classes_))


def _model_output(model: Any, task: Task, X: Any) -> _Output:
    method = task.method_of(model)
    if method is None:
        raise TypeError(f"{type(model).__name__} makes no predictions. End it with a model.")
    predictions = np.asarray(model.predict(X))
    output = predictions if method == "predict" else getattr(model, method)(X)
    block = task.to_block(output, method, getattr(model, "classes_", None))
    decision = model.stack_.decision if isinstance(model, StackModel) else None
    return _Output(predictions, block, not task.gives_margins(method), decision)


def _rival_output(stack: Stack, rival: Rival, X: Any) -> _Output:
    block = stack.rival_block(rival, X)
    predictions = stack.decide(block) if rival.calibrated else stack.task.decide(block, 0)
    return _Output(predictions, block, rival.calibrated, stack.decision)


def _own_score(
    metric: Metric, X: Any, target: np.ndarray, output: _Output, weights: np.ndarray | None
) -> float:
    if isinstance(metric.task, Regression):
        predicted = Predictions(metric.task.encode(output.predictions))
    elif not output.calibrated:
        predicted = Predictions(output.block, margins=output.block)
    else:
        predicted = Predictions(output.block, decision=output.decision)
    if metric.refusal(target, str):
        return np.nan
    with caught_warnings():  # Few rows may leave precision undefined.
        try:
            score = metric.score(target, predicted, weights, X)
        except ValueError:
            return np.nan
    return metric.shown(score) if np.isfinite(score) else np.nan


def _of_quantile(
    level: float, target: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
) -> dict[str, float]:
    objective = Pinball(level)
    loss, under = objective.losses(predicted, target), target <= predicted
    return {
        label_of(objective.name): float(np.average(loss, weights=weights)),
        f"share under quantile {level}": float(np.average(under, weights=weights)),
    }


def _scores(
    task: Task, target: np.ndarray, output: _Output, weights: np.ndarray | None
) -> dict[str, float]:
    pair = target, output.predictions
    if isinstance(task, Regression):
        varies = (target != target[0]).any()
        return {
            "MAE": metrics.mean_absolute_error(*pair, sample_weight=weights),
            "RMSE": metrics.root_mean_squared_error(*pair, sample_weight=weights),
            "R²": metrics.r2_score(*pair, sample_weight=weights) if varies else np.nan,
        }
    truth = task.encode(target)
    counted = truth if weights is None else truth[weights > 0]
    areas = [
        metrics.roc_auc_score(truth[:, column], output.block[:, column], sample_weight=weights)
        for column in np.flatnonzero(np.ptp(counted, axis=0))
    ]
    loss = np.nan
    if output.calibrated:
        loss = -Metric(task, "neg_log_loss").score(target, Predictions(output.block), weights)
    right = (task.encode(output.predictions) == truth).all(axis=1)
    return {
        "log loss": loss,
        "ROC AUC": float(np.mean(areas)) if areas else np.nan,
        "accuracy": float(np.average(right, weights=weights)),
    }


def _rivals_of(model: StackModel) -> list[Rival]:
    """Those that a search has kept, or else what the stack itself holds."""
    stack, search = model.stack_, model.result_.search
    if stack.rivals:
        return stack.rivals
    remedy = " Fit with keep_rivals=True." if search else ""
    best, known = next(iter(model.result_.scored_members)), stack.combiner.calibrations
    if models := stack.members.get(best):
        calibrated = best in known or not models[0].gives_margins
        alone = Blend({best: 1.0}, known, scale=stack.combiner.scale)
        rivals = [Rival(BEST_MEMBER, best, {best: models}, alone, "", calibrated)]
    else:
        rivals = [Rival(BEST_MEMBER, best, absence=f"the stack does not use it.{remedy}")]
    if stack.combiner.estimator is not None:
        name = (search and search.meta_model) or class_name(stack.combiner.estimator)
        absence = f"it was not fitted on the features alone.{remedy}"
        rivals.append(Rival(UNSTACKED, name, absence=absence))
    return rivals
