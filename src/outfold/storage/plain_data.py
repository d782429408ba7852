"""A model as JSON and arrays, and back. Only listed classes are built, so no stored code runs.

A user's own objects go into one pickle. Where such an object holds one of ours, the pickle only
points at it, so that it never names a module of Outfold.
"""

import io
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa

import outfold
from outfold.core.folds import Fold
from outfold.execution.pickling import Unpickler
from outfold.learners.predictors import lightgbm
from outfold.storage.kinds import STORED

_NAMES: dict[Any, str] = {cls: name for name, cls in STORED.items()}
# A saved model names no folder or cluster.
_NOT_SAVED = ("cache", "client")


class Flattener:
    """Collects our `objects`, binary `parts`, and the `foreign` objects that need pickle."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.parts: list[bytes] = []
        self.foreign: list[Any] = []
        # Each value is stored once. It is kept beside its node, so that no other takes its id.
        self._nodes: dict[int, tuple[Any, Any]] = {}

    def flatten(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [self.flatten(item) for item in value]
        if kind in (tuple, Fold):
            return {"tuple": self.flatten(list(value))}
        if kind is dict:
            return {"dict": [self.flatten(list(pair)) for pair in value.items()]}
        if id(value) not in self._nodes:
            if kind in _NAMES:
                self._add_object(value)
            else:
                self._nodes[id(value)] = dict([self._tagged(value)]), value
        return self._nodes[id(value)][0]

    def pickled(self) -> bytes:
        """The foreign objects, one after another. Pickling one may bring more to light."""
        pickler = _Pickler(buffer := io.BytesIO(), self)
        for value in self.foreign:
            pickler.dump(value)
        return buffer.getvalue()

    def _add_object(self, value: Any) -> None:
        entry: list[Any] = [_NAMES[type(value)]]
        self._nodes[id(value)] = {"object": len(self.objects)}, value
        self.objects.append(entry)
        for state in _state(value):
            entry.append({name: self.flatten(each) for name, each in state.items()})

    def _tagged(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if kind is np.float64 and math.isfinite(value):
            return "float64", float(value)
        if kind is np.ndarray and value.dtype == object:
            return "objects", self.flatten([list(value.flat), value.shape])
        if kind is np.ndarray or isinstance(value, np.generic):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return "array" if kind is np.ndarray else "scalar", self._part(buffer.getvalue())
        if kind is pd.DataFrame and (table := _as_parquet(value)):
            return "frame", self._part(table)
        if kind is pd.CategoricalDtype:
            levels = value.categories.to_frame(False, "level")
            mixed = value.categories.dtype == object
            stored = {"level": value.categories.to_numpy()} if mixed else levels
            return "levels", self.flatten([stored, value.ordered])
        if kind is lightgbm.Booster:
            return "trees", self._part(value.model_to_string().encode())
        self.foreign.append(value)
        return "foreign", len(self.foreign) - 1

    def _part(self, content: bytes) -> int:
        self.parts.append(content)
        return len(self.parts) - 1


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, flattener: Flattener) -> None:
        super().__init__(file)
        self._flattener = flattener

    def persistent_id(self, value: Any) -> int | str | None:
        """Our objects go by their number, and our public classes and functions by their name."""
        if type(value) in _NAMES:
            return int(self._flattener.flatten(value)["object"])
        if isinstance(value, type | FunctionType) and _is_ours(value):
            return value.__name__ if value.__name__ in outfold.__all__ else _NAMES.get(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Fold:
            return tuple, (list(value),)
        if _is_ours(type(value)):
            raise TypeError(f"A model file cannot hold an Outfold {type(value).__name__}.")
        return super().reducer_override(value)


class Rebuilder:
    """The inverse of `Flattener`.

    Our objects are first made empty, so that the pickle and they may refer to each other.
    """

    def __init__(self, tree: dict[str, Any], part: Callable[[int], bytes]) -> None:
        self._tree = tree
        self._objects: list[Any] = [object.__new__(STORED[name]) for name, *_ in tree["objects"]]
        self._foreign: list[Any] = []
        self._builders: dict[str, Callable[[Any], Any]] = {
            **value_builders(part),
            "object": self._objects.__getitem__,
            "foreign": self._foreign.__getitem__,
        }

    def unpickle(self, content: bytes) -> None:
        unpickler = Unpickler(content, self._named_by_pickle)
        self._foreign += [unpickler.load() for _ in range(self._tree["foreign"])]

    def model(self) -> Any:
        for instance, (_, *states) in zip(self._objects, self._tree["objects"], strict=True):
            arguments, *attributes = (
                {name: rebuild(each, self._builders) for name, each in state.items()}
                for state in states
            )
            instance.__init__(**arguments)  # Which gives any newer field its default.
            vars(instance).update(*attributes)
        return rebuild(self._tree["model"], self._builders)

    def _named_by_pickle(self, key: int | str) -> Any:
        if isinstance(key, int):
            return self._objects[key]
        return STORED.get(key) or getattr(outfold, key)


def rebuild(node: Any, builders: Mapping[str, Callable[[Any], Any]]) -> Any:
    if isinstance(node, list):
        return [rebuild(item, builders) for item in node]
    if not isinstance(node, dict):
        return node
    [(tag, content)] = node.items()
    return builders[tag](rebuild(content, builders))


def value_builders(part: Callable[[int], bytes]) -> dict[str, Callable[[Any], Any]]:
    """For each tag, what builds the value from its content."""

    @cache
    def array(number: int) -> np.ndarray:
        return np.load(io.BytesIO(part(number)), allow_pickle=False)

    return {
        "float": float,
        "float64": np.float64,
        "tuple": tuple,
        "dict": dict,
        "objects": lambda pair: np.fromiter(pair[0], object).reshape(pair[1]),
        "array": array,
        "scalar": lambda number: array(number)[()],
        "frame": lambda number: pd.read_parquet(io.BytesIO(part(number))),
        "levels": lambda pair: pd.CategoricalDtype(
            pd.Index(pair[0]["level"]).rename(None), pair[1]
        ),
        "trees": lambda number: lightgbm.Booster(model_str=part(number).decode()),
    }


def _state(value: Any) -> list[dict[str, Any]]:
    """The arguments that build it and, for an estimator, its other attributes."""
    if is_dataclass(value):  # Fields only: the rest are caches.
        return [{each.name: getattr(value, each.name) for each in fields(value)}]
    parameters = value.get_params(deep=False)
    attributes = {name: each for name, each in vars(value).items() if name not in parameters}
    return [parameters | dict.fromkeys(parameters.keys() & _NOT_SAVED), attributes]


def _is_ours(code: Any) -> bool:
    return str(code.__module__).startswith("outfold.")


def _as_parquet(frame: pd.DataFrame) -> bytes | None:
    """None for a user's frame that Parquet cannot hold."""
    with suppress(pa.ArrowException, ValueError, TypeError):
        return frame.to_parquet()
    with suppress(pa.ArrowException, ValueError, TypeError):  # Row labels of mixed types.
        return frame.set_axis(frame.index.map(str)).to_parquet()
    return None
