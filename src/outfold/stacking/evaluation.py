"""`evaluate`: a fitted stack beside the simpler models that it has to beat, on test rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from outfold.blending.blend import Blend
from outfold.metrics import Metric, Predictions
from outfold.stacking.base import StackModel
from outfold.stacking.diagram import class_name
from outfold.stacking.stack import Stack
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


def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> pd.DataFrame:
    """Score a fitted model on rows that it was not trained on.

    Returns:
        A row for "stack", one for its best member and, if it has a meta model, one for that model
        trained on the features alone. A graph gets only the first. The columns are MAE, RMSE and
        R², or log loss, ROC AUC (the mean over the classes, each against the rest) and accuracy.
        A figure that cannot be had is NaN, and the sentences in `.attrs["notes"]` say why.
    """
    check_is_fitted(model)
    check_consistent_length(X, y, sample_weight)
    target = np.asarray(y)
    target = target.ravel() if target.shape[1:] == (1,) else target
    if pd.isna(target).any():
        raise ValueError("The target y has gaps. Leave those rows out.")
    weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
    task = _task_of(model, target)

    outputs, notes, labels = {"stack": _model_output(model, task, X)}, [], ["stack"]
    for rival in _rivals_of(model) if isinstance(model, StackModel) else ():
        labels.append(rival.label)
        if rival.stack:
            outputs[rival.label] = _stack_output(rival.stack, model._conform(X), rival.calibrated)
        else:
            notes.append(f"The {rival.role}, {rival.name}, is not available: {rival.absence}")
    rows = {label: _scores(task, target, output, weights) for label, output in outputs.items()}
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
    return table


def _task_of(model: Any, target: np.ndarray) -> Task:
    if isinstance(model, StackModel):
        return model.stack_.task
    if not is_classifier(model):
        return Regression(target[0].size)
    if target.ndim == 2:
        return Multilabel(target.shape[1], target.dtype.str)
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
    return _Output(predictions, block, not task.gives_margins(method))


def _stack_output(stack: Stack, X: Any, calibrated: bool) -> _Output:
    block = stack.block(X, "predict")
    return _Output(
        stack.task.decide(block, stack.threshold if calibrated else 0), block, calibrated
    )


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
