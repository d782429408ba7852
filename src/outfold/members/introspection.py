"""Looking inside other people's estimators: copies, threads, seeds and fit arguments."""

import inspect
from collections.abc import Iterator
from typing import Any

from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from outfold.core.dataset import Dataset
from outfold.members.boosters import booster_of

_ROW_WISE = (
    *("lightgbm.", "xgboost.", "catboost."),
    *(f"sklearn.{name}" for name in ("compose", "ensemble", "linear_model", "neighbors")),
    *(f"sklearn.{name}" for name in ("pipeline", "preprocessing", "svm", "tree")),
)


def nested_estimators(estimator: Any) -> Iterator[Any]:
    """The estimator, and every estimator inside it that a fit would train."""
    if isinstance(estimator, dict):
        estimator = list(estimator.values())
    if isinstance(estimator, list | tuple):
        for item in estimator:
            yield from nested_estimators(item)
    elif _has_parameters(estimator) and not isinstance(estimator, FrozenEstimator):
        yield estimator
        yield from nested_estimators(estimator.get_params(deep=False))


def clone_estimator(estimator: Any) -> Any:
    """scikit-learn's `clone`, which also copes with a CatBoost model that has list parameters."""
    if not any(
        type(part).__module__.startswith("catboost") for part in nested_estimators(estimator)
    ):
        return clone(estimator, safe=False)
    if isinstance(estimator, dict):
        return {key: clone_estimator(value) for key, value in estimator.items()}
    if isinstance(estimator, list | tuple):
        return type(estimator)(clone_estimator(item) for item in estimator)
    return type(estimator)(**clone_estimator(estimator.get_params(deep=False)))


def last_step(estimator: Any) -> Any:
    return last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def tags_of(estimator: Any) -> Tags | None:
    """An estimator's tags, if it is built on scikit-learn's base classes."""
    try:
        return get_tags(estimator)
    except AttributeError:
        return None


def seed_unseeded(estimator: Any, seed: int) -> None:
    for part in nested_estimators(estimator):
        parameters = part.get_params(deep=False)
        if booster := booster_of(part):
            booster.seed(part, seed)
        elif parameters.get("random_state", 0) is None:
            part.set_params(random_state=seed)


def uses_threads(estimator: Any) -> bool:
    model = last_step(estimator)
    by_openmp = booster_of(model) or type(model).__name__.startswith("HistGradientBoosting")
    return bool(by_openmp) or getattr(model, "n_jobs", None) not in (None, 1)


def limit_threads(estimator: Any, threads: int) -> None:
    """Cap every thread setting. A setting that is already lower stays."""
    for part in nested_estimators(estimator):
        if booster := booster_of(part):
            booster.limit_threads(part, threads)
            continue
        asked = part.get_params(deep=False).get("n_jobs")
        if isinstance(asked, int) and not 0 < asked <= threads:
            part.set_params(n_jobs=threads)


def fit_arguments(estimator: Any, data: Dataset) -> dict[str, Any]:
    """The weights, groups and times of `data`, as far as `estimator` takes them."""
    weights = None if data.weights is None or declines_weights(estimator) else data.weights
    offered = {"sample_weight": weights, "groups": data.groups, "times": data.times}
    return {
        keyword: values
        for argument, values in offered.items()
        if values is not None and (keyword := fit_keyword(estimator, argument))
    }


def fit_keyword(estimator: Any, argument: str) -> str | None:
    """The keyword under which `fit` hands `argument` to the model at its core, if there is one."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        keyword = fit_keyword(step, argument)
        return keyword and f"{name}__{keyword}"
    if has_fit_parameter(estimator, argument):
        return argument
    if inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw is None:
        return None
    if argument == "groups" and splits_by_group(estimator):
        return argument
    wrapped = getattr(estimator, "regressor", getattr(estimator, "estimator", None))
    if wrapped is not None:
        return fit_keyword(wrapped, argument)
    return argument if argument == "sample_weight" else None


def splits_by_group(estimator: Any) -> bool:
    return "Group" in type(getattr(estimator, "cv", None)).__name__


def declines_weights(estimator: Any) -> bool:
    """Whether the user has said `set_fit_request(sample_weight=False)`."""
    step = last_step(estimator)
    if not hasattr(step, "set_fit_request"):
        return False
    request = getattr(step.get_metadata_routing(), "fit", None)
    return request is not None and request.requests.get("sample_weight") is False


def _has_parameters(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def steps_of(estimator: Any) -> Iterator[Any]:
    """The steps that do the work, inside any of scikit-learn's three containers."""
    if type(estimator) is Pipeline:
        inner = [step for _, step in estimator.steps]
    elif type(estimator) is FeatureUnion:
        inner = [step for _, step in estimator.transformer_list]
    elif type(estimator) is ColumnTransformer:
        inner = [*(step for _, step, _ in estimator.transformers), estimator.remainder]
    else:
        yield estimator
        return
    for step in inner:
        if step is not None and not isinstance(step, str):
            yield from steps_of(step)


def role_of(estimator: Any) -> str | None:
    tags = tags_of(estimator)
    return tags.estimator_type if tags and tags.estimator_type else None


def is_frozen(estimator: Any) -> bool:
    return isinstance(estimator, FrozenEstimator)


def class_name(estimator: Any) -> str:
    """What to call an estimator in a picture. A pipeline goes by its last step."""
    return type(last_step(estimator)).__name__


def predicts_rows_independently(value: Any) -> bool:
    """Other code may read a row's neighbours, draw random numbers, or mind two calls at once."""
    if isinstance(value, list | tuple):
        return all(map(predicts_rows_independently, value))
    if isinstance(value, type) or not (callable(value) or hasattr(value, "fit")):
        return True
    if not hasattr(value, "get_params"):
        return False
    is_known = type(value) is SimpleImputer or type(value).__module__.startswith(_ROW_WISE)
    return is_known and predicts_rows_independently(list(value.get_params(deep=False).values()))
