"""A search's winner as an unfitted estimator, to train again on new data."""

from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, PredefinedSplit

from outfold.core.folds import ForwardSplit
from outfold.members.introspection import clone_estimator
from outfold.members.member import active_models
from outfold.stacking.search.rows import DEFAULT_FOLDS
from outfold.stacking.search.selection import Selection
from outfold.stacking.stackers import StackerClassifier, StackerRegressor


def best_stack(search: Any, selection: Selection) -> Any:
    """With the tuned threshold or the log transform around it, if the search used one."""
    scoring, log_offset = search.scoring, getattr(search.stack_.task, "log_offset", None)
    if log_offset is not None:  # The stacker will see logs.
        scoring = next(iter(selection.finalists.table.metric.objective.exact_scorers), None)
    best = _structure(search, selection, scoring)
    if selection.winner.threshold != 0.5 and hasattr(best, "predict_proba"):
        return FixedThresholdClassifier(
            best,
            threshold=search.threshold_,
            pos_label=np.asarray(search.pos_label_).item(),
            response_method="predict_proba",
        )
    if log_offset is None:
        return best
    log, exp = (np.log1p, np.expm1) if log_offset else (np.log, np.exp)
    return TransformedTargetRegressor(best, func=log, inverse_func=exp)


def _structure(search: Any, selection: Selection, scoring: Any) -> Any:
    winner, given = selection.winner, dict(active_models(search.models))
    metas = given if search.meta_models is None else dict(active_models(search.meta_models))
    blender = clone_estimator(metas[winner.trial.meta.name]) if winner.trial else None
    if not winner.members:
        return blender
    stacker = StackerRegressor if search.stack_.task.role == "regressor" else StackerClassifier
    return stacker(
        {name: clone_estimator(given[name]) for name in winner.members},
        _reusable_cv(search.cv, search.time_column),
        blender,
        search.random_state,
        passthrough=search.passthrough and blender is not None,
        scoring=scoring,
        n_jobs=search.n_jobs,
    )


def _reusable_cv(cv: Any, time_column: Any) -> Any:
    """Splits that name rows would not fit next month's."""
    is_splitter = hasattr(cv, "split") and not isinstance(cv, PredefinedSplit)
    cv = cv if is_splitter or isinstance(cv, int) else DEFAULT_FOLDS
    return cv if time_column is None else ForwardSplit(time_column, cv)
