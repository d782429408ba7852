"""`evaluate`: a fitted stack beside the simpler models that it has to beat, on test rows."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from outfold.blending.blend import Blend
from outfold.metrics import Metric, Predictions, is_binary
from outfold.stacking.base import StackModel
from outfold.stacking.diagram import class_name
from outfold.stacking.stack import Stack
from outfold.tables.containers import count_rows, sliceable
from outfold.tables.overlap import overlap_caution
from outfold.tasks import Classification, Multilabel, Regression, Task

BEST_MEMBER = "best member"
UNSTACKED = "unstacked meta model"


@dataclass(frozen=True, eq=False)
class Rival:
    """A simpler model, as a `stack` of its own. Without one, `absence` says why.

    One that is not `calibrated` gives margins where a classifier should give probabilities.
    """

    role: str
    name: str
    stack: Stack | None = None
    absence: str = ""
    calibrated: bool = True

    @property
    def label(self) -> str:
        return f"{self.role} ({self.name})" + ("" if self.stack else ": not available")


@dataclass(frozen=True)
class _Output:
    """Predictions, and for classes a block of probabilities or, if not `calibrated`, margins."""

    predictions: np.ndarray
    block: np.ndarray
    calibrated: bool = True
    threshold: float = 0.5


def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> pd.DataFrame:
    """Score a fitted model on rows that it was not trained on.

    Returns:
        A row for "stack", one for its best member and, if it has a meta model, one for that model
        trained on the features alone. A graph gets only the first. The columns are MAE, RMSE and
        R², or log loss, ROC AUC (the mean over the classes, each against the rest) and accuracy,
        and then the model's own `scoring` if it is none of these.
        A figure that cannot be had is NaN, and the sentences in `.attrs["notes"]` say why.
        For a model from `outfold fit`, `.attrs["cautions"]` tells if these are training rows.
    """
    check_is_fitted(model)
    task = _task_of(model, y)
    target = checked_target(y, count_rows(X), task)
    weights = checked_weights(sample_weight, len(target))

    outputs, notes, labels = {"stack": _model_output(model, task, X)}, [], ["stack"]
    for rival in _rivals_of(model) if isinstance(model, StackModel) else ():
        labels.append(rival.label)
        if rival.stack:
            outputs[rival.label] = _stack_output(rival.stack, model._conform(X), rival.calibrated)
        else:
            notes.append(f"The {rival.role}, {rival.name}, is not available: {rival.absence}")
    rows = {label: _scores(task, target, output, weights) for label, output in outputs.items()}
    metric = _own_metric(model, task, target)
    if metric.label not in rows["stack"] and metric.scoring != "roc_auc_ovr":
        for label, output in outputs.items():
            rows[label][metric.label] = _own_score(metric, X, target, output, weights)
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
    table.attrs["cautions"] = []
    if seen := getattr(model, "training_table_", {}).get("seen"):
        caution = overlap_caution(seen, model._conform(X), target)
        table.attrs["cautions"] = [caution] if caution else []
    return table


def checked_target(y: Any, n_rows: int, task: Task) -> np.ndarray:
    values = y.toarray() if hasattr(y, "toarray") else np.asarray(sliceable(y))
    if not n_rows:
        raise ValueError("The test table is empty. Give it rows.")
    if values.shape[:1] != (n_rows,):
        length = len(values) if values.ndim else "a single value"
        raise ValueError(f"The test table has {n_rows} rows but its target has {length}.")
    values = values.reshape(n_rows, -1)
    width = 1 if isinstance(task, Classification) else task.width
    if values.shape[1] != width:
        raise ValueError(
            f"The test target has {values.shape[1]} columns, but the model predicts {width}."
        )
    if isinstance(task, Regression):
        try:
            values = np.where(pd.isna(values), np.nan, values).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The test target must hold numbers for a regressor: {error}"
            ) from None
    gaps = (~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)).any(axis=1)
    if gaps.any():
        raise ValueError(
            f"The test target is missing or infinite in {gaps.sum()} of {n_rows} rows, first "
            f"at position {gaps.argmax()}. Leave those rows out."
        )
    if isinstance(task, Classification):
        return task.classes[task.codes(values)]
    return values[:, 0] if width == 1 else values


def checked_weights(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    weights = np.asarray(given, dtype=float)
    if weights.shape != (n_rows,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError(
            f"sample_weight must be a finite, non-negative number for each of the {n_rows} test "
            "rows, and not all zero."
        )
    return weights


def _task_of(model: Any, y: Any) -> Task:
    if isinstance(model, StackModel):
        return model.stack_.task
    width = np.shape(y)[1] if np.ndim(y) == 2 else 1
    if not is_classifier(model):
        return Regression(width)
    if width > 1:
        return Multilabel(width, np.asarray(y).dtype.str)
    return Classification(np.asarray(model.classes_))


def _rivals_of(model: Any) -> list[Rival]:
    """Those that a search has kept, or else what the stack itself holds."""
    if kept := getattr(model, "rivals_", None):
        return kept
    stack = model.stack_
    remedy = " Fit with keep_rivals=True." if hasattr(model, "keep_rivals") else ""
    best = model.leaderboard_["score"].drop(["stack", "average"]).index[0]
    if best in stack.members:
        rivals = [_member_alone(stack, best)]
    else:
        rivals = [Rival(BEST_MEMBER, best, absence=f"the stack does not use it.{remedy}")]
    if not isinstance(stack.top, Blend):
        name = getattr(model, "best_meta_model_", None) or class_name(stack.top.model.estimator)
        absence = f"it was not fitted on the features alone.{remedy}"
        rivals.append(Rival(UNSTACKED, name, absence=absence))
    return rivals


def _member_alone(stack: Stack, name: str) -> Rival:
    known = stack.top.calibrations if isinstance(stack.top, Blend) else {}
    alone = replace(
        stack,
        members={name: stack.members[name]},
        top=Blend({name: 1.0}, known),
        encoded=[name] if name in stack.encoded else [],
    )
    calibrated = name in known or not stack.task.gives_margins(stack.members[name][0].method)
    return Rival(BEST_MEMBER, name, alone, calibrated=calibrated)


def _model_output(model: Any, task: Task, X: Any) -> _Output:
    if isinstance(model, StackModel) and isinstance(model.stack_.top, Blend):
        return _stack_output(model.stack_, model._conform(X), calibrated=True)
    method = task.method_of(model)
    if method is None:
        raise TypeError(f"{type(model).__name__} makes no predictions. End it with a model.")
    predictions = np.asarray(model.predict(X))
    output = predictions if method == "predict" else getattr(model, method)(X)
    block = task.to_block(output, method, getattr(model, "classes_", None))
    threshold = model.stack_.threshold if isinstance(model, StackModel) else 0.5
    return _Output(predictions, block, not task.gives_margins(method), threshold)


def _stack_output(stack: Stack, X: Any, calibrated: bool) -> _Output:
    block = stack.block(X, "predict")
    predictions = stack.task.decide(block, stack.threshold if calibrated else 0)
    return _Output(predictions, block, calibrated, stack.threshold)


def _own_metric(model: Any, task: Task, target: np.ndarray) -> Metric:
    """In the user's units, even where the model learnt the log."""
    task = Regression(task.width) if isinstance(task, Regression) else task
    metric = Metric.of(getattr(model, "scoring", None), task)
    return metric.about(model.pos_label_, target) if hasattr(model, "pos_label_") else metric


def _own_score(
    metric: Metric, X: Any, target: np.ndarray, output: _Output, weights: np.ndarray | None
) -> float:
    if isinstance(metric.task, Regression):
        predicted = Predictions(metric.task.encode(output.predictions))
    elif not output.calibrated:
        predicted = Predictions(output.block, margins=output.block)
    else:
        cuts = np.full(len(target), output.threshold) if is_binary(metric.task) else None
        predicted = Predictions(output.block, thresholds=cuts)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Few rows may leave precision undefined.
        try:
            return metric.shown(metric.score(target, predicted, weights, X))
        except ValueError:
            return np.nan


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
