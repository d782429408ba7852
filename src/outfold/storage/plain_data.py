"""A model as JSON and arrays, and back. Only listed classes are built, so no stored code runs.

A user's own objects go into one pickle. Where such an object holds one of ours, the pickle only
points at it, so that it never names a module of Outfold.
"""

import datetime
import io
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from types import FunctionType, MethodType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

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
        """The foreign objects, one after another, each with its number.

        One that holds an object of ours may use it as it loads, so it must come after the foreign
        objects inside that. Those may only come to light as it is pickled.
        """
        pickler, holders = _Pickler(buffer := io.BytesIO(), self), []
        for number, value in enumerate(self.foreign):
            pickler.met_ours = False
            pickler.dump((number, value))
            holders += [number] * pickler.met_ours
        if holders:
            pickler = _Pickler(buffer := io.BytesIO(), self)
            for number in [*sorted(set(range(len(self.foreign))) - set(holders)), *holders[::-1]]:
                pickler.dump((number, self.foreign[number]))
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
            return "object array", self.flatten([list(value.flat), value.shape])
        if kind is np.ndarray or isinstance(value, np.generic):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return "array" if kind is np.ndarray else "scalar", self._part(buffer.getvalue())
        if kind is sparse.csr_array:
            return "sparse", self.flatten([value.data, value.indices, value.indptr, value.shape])
        if kind is pd.DataFrame and (table := _as_parquet(value)):
            return "frame", self._part(table)
        if kind is pd.CategoricalDtype:
            levels = value.categories.to_frame(False, "level")
            mixed = value.categories.dtype == object
            stored = {"level": value.categories.to_numpy()} if mixed else levels
            return "levels", self.flatten([stored, value.ordered])
        if kind is pd.Interval:
            return "interval", self.flatten([value.left, value.right, value.closed])
        if kind in (datetime.timedelta, pd.Timedelta):
            return "duration", str(pd.Timedelta(value))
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
        self._flattener, self.met_ours = flattener, False

    def persistent_id(self, value: Any) -> int | str | None:
        """Our objects go by their number, and our public classes and functions by their name."""
        if type(value) in _NAMES:
            self.met_ours = True
            return int(self._flattener.flatten(value)["object"])
        if isinstance(value, type | FunctionType) and _is_ours(value):
            return value.__name__ if value.__name__ in outfold.__all__ else _NAMES.get(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Fold:
            return tuple, (list(value),)
        if type(value) is MethodType and _is_ours(value.__func__):
            return getattr, (value.__self__, value.__name__)
        if _is_ours(type(value)):
            raise TypeError(f"A model file cannot hold an Outfold {type(value).__name__}.")
        return super().reducer_override(value)


class _NotYetUnpickled(Exception):
    pass


class Rebuilder:
    """The inverse of `Flattener`.

    Our objects are first made empty, so that the pickle and they may refer to each other. Each is
    filled in when it is first needed.
    """

    def __init__(self, tree: dict[str, Any], part: Callable[[int], bytes]) -> None:
        self._tree = tree
        self._objects: list[Any] = [object.__new__(STORED[name]) for name, *_ in tree["objects"]]
        self._begun: set[int] = set()
        self._foreign: dict[int, Any] = {}
        self._builders = value_builders(part) | {"object": self._filled, "foreign": self._unpickled}

    def unpickle(self, content: bytes) -> None:
        unpickler = Unpickler(content, self._named_by_pickle)
        self._foreign.update(unpickler.load() for _ in range(self._tree["foreign"]))

    def model(self) -> Any:
        try:
            for number in range(len(self._objects)):
                self._filled(number)
            return rebuild(self._tree["model"], self._builders)
        except _NotYetUnpickled:
            raise LookupError("A pickled object is absent.") from None

    def _filled(self, number: int) -> Any:
        instance, (_, *states) = self._objects[number], self._tree["objects"][number]
        if number not in self._begun:
            self._begun.add(number)
            try:
                arguments, *attributes = (
                    {name: rebuild(each, self._builders) for name, each in state.items()}
                    for state in states
                )
            except _NotYetUnpickled:
                self._begun.remove(number)
                raise
            instance.__init__(**arguments)  # Which gives any newer field its default.
            vars(instance).update(*attributes)
        return instance

    def _unpickled(self, number: int) -> Any:
        if number not in self._foreign:
            raise _NotYetUnpickled
        return self._foreign[number]

    def _named_by_pickle(self, key: int | str) -> Any:
        if isinstance(key, str):
            return STORED.get(key) or getattr(outfold, key)
        with suppress(_NotYetUnpickled):  # It holds what holds it.
            self._filled(key)
        return self._objects[key]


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
        "object array": lambda pair: np.fromiter(pair[0], object).reshape(pair[1]),
        "array": array,
        "scalar": lambda number: array(number)[()],
        "sparse": lambda parts: sparse.csr_array(tuple(parts[:3]), parts[3]),
        "frame": lambda number: pd.read_parquet(io.BytesIO(part(number))),
        "levels": lambda pair: pd.CategoricalDtype(
            pd.Index(pair[0]["level"]).rename(None), pair[1]
        ),
        "interval": lambda parts: pd.Interval(*parts),
        "duration": pd.Timedelta,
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
    """None for a user's frame that Parquet cannot hold as it is."""
    if any(dtype == np.dtype(object) for dtype in frame.dtypes):
        return None
    with suppress(pa.ArrowException, ValueError, TypeError):
        return frame.to_parquet()
    with suppress(pa.ArrowException, ValueError, TypeError):  # Row labels of mixed types.
        return frame.set_axis(frame.index.map(str)).to_parquet()
    return None
