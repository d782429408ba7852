"""A user's `models`, named, copied and checked before any fitting."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from outfold.core.dataset import Dataset
from outfold.members.boosters import booster_of
from outfold.members.fitting import FittedMember, Stop, fit_estimator, for_refit, stop_of
from outfold.members.introspection import (
    clone_estimator,
    declines_weights,
    fit_keyword,
    is_frozen,
    last_step,
    nested_estimators,
    role_of,
    seed_unseeded,
)
from outfold.tables.containers import Rows, unique_names

# Rows of the leaderboard, and parameters of the estimators that hold members.
_RESERVED_NAMES = ("average", "stack", "blender", "models", "cv", "scoring", "passthrough", "refit")


class Fitted(NamedTuple):
    """What one fit of a member gives.

    `predictions` are those for the test rows, where the fit itself made them. `note` names any
    part of the table that it went without, and `sizes` what time made it cut short.
    """

    model: FittedMember
    stop: Stop | None = None
    predictions: np.ndarray | None = None
    note: str = ""
    sizes: dict[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Member:
    """An unfitted, seeded copy of an estimator, and the method that gives its predictions."""

    name: str
    estimator: Any
    method: str
    seed: int
    title: str = "Member"
    problem: str | None = None  # Why it cannot be fitted, where that is known beforehand.

    is_built_in: ClassVar[bool] = False

    def fit(
        self, data: Dataset, train: Rows, test: Rows | None, threads: int, seconds: float | None
    ) -> Fitted:
        """Fit on the `train` rows. Only a built-in learner uses `test` and `seconds`."""
        model = fit_estimator(self.estimator, self.method, data, train, threads, self.seed)
        return Fitted(model, stop_of(model.estimator))

    def for_fold(self, fold: int) -> Self:
        return self

    def stopping_at(self, stop: Stop) -> Self:
        """This member without early stopping: it trains for as long as a fold did."""
        return replace(self, estimator=for_refit(self.estimator, stop))

    def __str__(self) -> str:
        return f"{self.title} {self.name!r}" if self.title != "Blender" else "The blender"


def named_models(models: Any) -> list[tuple[str, Any]]:
    """Turn estimators, (name, estimator) pairs or a dict into pairs with unique names."""
    if isinstance(models, Mapping):
        models = list(models.items())
    if not isinstance(models, list | tuple):
        raise TypeError(
            "models must be a list of estimators, a list of (name, estimator) pairs or a dict, "
            f"not {type(models).__name__}."
        )
    pairs = [
        entry if isinstance(entry, list | tuple) and len(entry) == 2 else (_name_of(entry), entry)
        for entry in models
    ]
    names = unique_names((str(name) for name, _ in pairs), taken=_RESERVED_NAMES)
    return [(name, estimator) for name, (_, estimator) in zip(names, pairs, strict=True)]


def active_models(models: Any) -> list[tuple[str, Any]]:
    """`named_models` without those set to "drop", as in a grid search."""
    return [(name, model) for name, model in named_models(models) if model != "drop"]


def prepare_members(models: Any, data: Dataset, seed: int, title: str = "Member") -> list[Member]:
    pairs = active_models(models)
    if not pairs:
        raise ValueError("models is empty. Give at least one estimator.")
    seeds = _seeds(pairs, seed)
    members = [make_member(name, model, data, seeds[name], title) for name, model in pairs]
    _warn_of_frozen(members)
    return members


def make_member(name: str, estimator: Any, data: Dataset, seed: int, title: str) -> Member:
    method = data.task.method_of(estimator)
    label = Member(name, estimator, "", seed, title)
    if isinstance(estimator, type):
        raise TypeError(f"{label} is a class. Create an instance: {estimator.__name__}().")
    if method is None or not hasattr(estimator, "fit"):
        raise TypeError(f"{label} needs `fit` and `predict` methods, but it is {estimator!r}.")
    if "__" in name:
        raise ValueError(f"{label} has '__' in its name, which marks a parameter. Rename it.")
    role = role_of(estimator)
    if role not in (None, data.task.role):
        raise ValueError(
            f"{label} is a {role}, but this stack needs {data.task.role}s. "
            f"Replace it with a {data.task.role}."
        )
    estimator = clone_estimator(estimator)
    seed_unseeded(estimator, seed)
    for part in nested_estimators(estimator):
        if booster := booster_of(part):
            booster.quieten(part)
    return Member(name, estimator, method, seed, title)


def weight_problem(member: Member, data: Dataset) -> str | None:
    """Why `member` cannot be fitted to weighted `data`, if it cannot."""
    estimator = member.estimator
    if member.is_built_in or data.weights is None or is_frozen(estimator):
        return None
    if declines_weights(estimator) or fit_keyword(estimator, "sample_weight"):
        return None
    return f"{member} cannot take sample weights. Replace it, or fit without `sample_weight`."


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(
        check_random_state(clone_estimator(random_state)).randint(np.iinfo(np.int32).max // 2)
    )


def _name_of(estimator: Any) -> str:
    step = last_step(estimator)
    return type(step.estimator if is_frozen(step) else step).__name__.lower()


def _seeds(pairs: list[tuple[str, Any]], seed: int) -> dict[str, int]:
    """Every member gets `seed`, whatever its place, but twins must differ to be worth having."""
    kinds = Counter(type(model) for _, model in pairs)
    twins: Counter[Any] = Counter()
    seeds = {}
    for name, model in sorted(pairs, key=lambda pair: pair[0]):
        identity = repr(model) if kinds[type(model)] > 1 else type(model)
        seeds[name] = seed + twins[identity]
        twins[identity] += 1
    return seeds


def _warn_of_frozen(members: Iterable[Member]) -> None:
    if frozen := [member.name for member in members if is_frozen(last_step(member.estimator))]:
        warnings.warn(
            f"Frozen members are not fitted again: {', '.join(map(repr, frozen))}. Their training "
            "rows must differ from these rows, or their predictions leak the labels.",
            UserWarning,
            stacklevel=2,
        )
