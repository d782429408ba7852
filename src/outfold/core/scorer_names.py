"""One name for each metric, however the user gave it: short, scikit-learn's, or by `make_scorer`.

The name is scikit-learn's own where it has one. The others are "kappa", and the names of
objectives, such as "quantile:0.9".
"""

import difflib
import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from sklearn import metrics
from sklearn.metrics import get_scorer, get_scorer_names

from outfold.core import objectives

_SCORER_CLASS: Any = type(get_scorer("r2"))
_SHORT_NAMES = {
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "rmsle": "neg_root_mean_squared_log_error",
    "mape": "neg_mean_absolute_percentage_error",
    "poisson": "neg_mean_poisson_deviance",
    "gamma": "neg_mean_gamma_deviance",
    "tweedie": "tweedie:1.5",
    "logloss": "neg_log_loss",
    "log_loss": "neg_log_loss",
    "auc": "roc_auc",
    "mcc": "matthews_corrcoef",
    "kappa": "kappa",
}
_TWEEDIE_ENDS = {0.0: "mse", 1.0: "poisson", 2.0: "gamma"}
_LABELS = {
    "neg_root_mean_squared_error": "RMSE",
    "neg_mean_squared_error": "MSE",
    "neg_mean_absolute_error": "MAE",
    "neg_root_mean_squared_log_error": "RMSLE",
    "neg_mean_squared_log_error": "MSLE",
    "neg_mean_absolute_percentage_error": "MAPE",
    "neg_mean_poisson_deviance": "Poisson deviance",
    "neg_mean_gamma_deviance": "gamma deviance",
    "tweedie": "Tweedie deviance (power {})",
    "quantile": "pinball loss (quantile {})",
    "r2": "R²",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "matthews_corrcoef": "MCC",
    "kappa": "quadratic kappa",
}
_COMMON_NAMES = (
    "rmse, mae, r2, rmsle, mape, poisson, gamma, tweedie, quantile:0.9, logloss, auc, "
    "average_precision, accuracy, balanced_accuracy, f1, mcc, kappa"
)


class ScorerParts(NamedTuple):
    """What was given to `make_scorer`. `keywords` has those that differ from their defaults."""

    function: Callable[..., float]
    lower_is_better: bool
    keywords: dict[str, Any]
    reads_labels: bool


def name_of(scoring: Any) -> str | None:
    """None for a callable that is none of the named metrics."""
    if isinstance(scoring, str):
        return _name_of_text(scoring)
    if not callable(scoring):
        raise ValueError(f"scoring={scoring!r} is not a scikit-learn scorer, nor a metric's name.")
    parts = scorer_parts(scoring)
    if not (parts and (name := _name_of_parts(parts))):
        return None
    if parts.lower_is_better != is_an_error(name):
        raise ValueError(
            f"The scorer has {label_of(name)} the wrong way round, so the worst model would win. "
            f"Give make_scorer greater_is_better={parts.lower_is_better}."
        )
    return name


def label_of(name: str) -> str:
    stem, _, number = name.partition(":")
    return _LABELS.get(stem, name.removeprefix("neg_").replace("_", " ")).format(number)


def is_an_error(name: str) -> bool:
    """Whether the scorer is a figure that people read with its sign turned."""
    return name.startswith("neg_") or (name != "kappa" and name not in _named_parts())


def is_for_classes(name: str) -> bool:
    if name not in _named_parts():
        return name == "kappa"
    return not _named_parts()[name].function.__module__.endswith("regression")


def scorer_parts(scoring: Any) -> ScorerParts | None:
    """None unless `make_scorer` made it. Its parts are private, so they are told by their types."""
    if not isinstance(scoring, _SCORER_CLASS):
        return None
    values = list(vars(scoring).values())
    function: Any = next(filter(callable, values))
    keywords = next(value for value in values if isinstance(value, dict))
    if isinstance(function, partial) and not function.args:
        keywords, function = function.keywords | keywords, function.func
    if str(getattr(function, "__module__", "")).startswith("sklearn."):
        defaults = {k: each.default for k, each in inspect.signature(function).parameters.items()}
        keywords = {k: each for k, each in keywords.items() if not _same(each, defaults.get(k))}
    lower_is_better = any(isinstance(value, int) and value == -1 for value in values)
    return ScorerParts(
        function, lower_is_better, keywords, any(_same(v, "predict") for v in values)
    )


def takes_pos_label(scoring: Any) -> bool:
    parts = scorer_parts(scoring)
    return bool(parts and "pos_label" in inspect.signature(parts.function).parameters)


def with_pos_label(scoring: Any, label: Any) -> Any:
    """A scorer of labels from `make_scorer`, about this class. Any other stays as it is."""
    parts = scorer_parts(scoring) if takes_pos_label(scoring) else None
    if not (parts and parts.reads_labels) or parts.keywords.get("pos_label", 1) == label:
        return scoring
    keywords = parts.keywords | {"pos_label": label}
    return metrics.make_scorer(
        parts.function, greater_is_better=not parts.lower_is_better, **keywords
    )


def _name_of_text(text: str) -> str:
    name = text.strip().lower()
    stem, colon, number = (part.strip() for part in name.partition(":"))
    if stem == "quantile" or (colon and stem == "tweedie"):
        if with_number := _with_number(stem, number):
            return with_number
        wanted = "a level between 0 and 1, as in 'quantile:0.9'"
        if stem == "tweedie":
            wanted = "a power from 1 to 2, as in 'tweedie:1.3'"
        raise ValueError(f"The metric {text!r} needs {wanted}.")
    known = [*get_scorer_names(), *(each.name for each in objectives.OBJECTIVES)]
    if name in _SHORT_NAMES or name in known:
        return _SHORT_NAMES.get(name, name)
    close = difflib.get_close_matches(name, [*_SHORT_NAMES, *known], n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {_COMMON_NAMES}."
    raise ValueError(f"scoring={text!r} is not a scikit-learn scorer, nor a short name. {hint}")


def _with_number(stem: str, number: Any) -> str | None:
    try:
        value = float(number)
    except ValueError:
        return None
    if stem == "tweedie" and value in _TWEEDIE_ENDS:
        return _SHORT_NAMES[_TWEEDIE_ENDS[value]]
    return f"{stem}:{value!r}" if 0 < value - (stem == "tweedie") < 1 else None


def _name_of_parts(parts: ScorerParts) -> str | None:
    function, keywords = parts.function, dict(parts.keywords)
    if function is metrics.mean_pinball_loss and keywords.keys() <= {"alpha"}:
        return _with_number("quantile", keywords.get("alpha", 0.5))
    if function is metrics.mean_tweedie_deviance and keywords.keys() <= {"power"}:
        return _with_number("tweedie", keywords.get("power", 0))
    if function is metrics.cohen_kappa_score:
        return "kappa" if _same(keywords, {"weights": "quadratic"}) else None
    keywords.pop("pos_label", None)  # `Metric` keeps that.
    for name, known in _named_parts().items():
        own = {key: value for key, value in known.keywords.items() if key != "pos_label"}
        is_alike = function is known.function and parts.reads_labels == known.reads_labels
        if is_alike and _same(keywords, own):
            return name
    return None


@cache
def _named_parts() -> dict[str, ScorerParts]:
    return {name: parts for name in get_scorer_names() if (parts := scorer_parts(get_scorer(name)))}


def _same(first: Any, second: Any) -> bool:
    """Equality that is False for an array, rather than an array itself."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    return (first == second) is True
