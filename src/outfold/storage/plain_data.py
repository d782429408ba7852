"""A model as JSON and arrays, and back. Only listed classes are built, so no stored code runs."""

import dataclasses
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from outfold.learners.trees import lightgbm
from outfold.storage.classes import CLASSES

_NAMES = {cls: name for name, cls in CLASSES.items()}


class Flattener:
    """Collects binary `parts`, and the `foreign` objects that only pickle can store."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.foreign: list[Any] = []

    def flatten(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.flatten(item) for item in value]
        return dict([self._tagged(value)])

    def _tagged(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if kind is float:
            return "float", repr(value)
        if kind is tuple:
            return "tuple", self.flatten(list(value))
        if kind is dict:
            return "dict", [self.flatten(list(pair)) for pair in value.items()]
        if kind is np.ndarray and value.dtype == object:
            return "objects", self.flatten(value.tolist())
        if kind is np.ndarray or isinstance(value, np.generic):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return "array" if kind is np.ndarray else "scalar", self._part(buffer.getvalue())
        if kind is pd.DataFrame:
            return "frame", self._part(_as_parquet(value))
        if kind is pd.CategoricalDtype:
            levels = value.categories.to_frame(False, "level")
            mixed = value.categories.dtype == object
            stored = {"level": value.categories.to_numpy()} if mixed else levels
            return "levels", self.flatten([stored, value.ordered])
        if kind is lightgbm.Booster:
            return "trees", self._part(value.model_to_string().encode())
        if kind in _NAMES:
            return "instance", [_NAMES[kind], self.flatten(_state(value))]
        self.foreign.append(value)
        return "foreign", len(self.foreign) - 1

    def _part(self, content: bytes) -> int:
        self.parts.append(content)
        return len(self.parts) - 1


def rebuild(node: Any, part: Callable[[int], bytes], foreign: list[Any]) -> Any:
    """The inverse of `Flattener.flatten`."""
    if isinstance(node, list):
        return [rebuild(item, part, foreign) for item in node]
    if not isinstance(node, dict):
        return node
    [(tag, content)] = node.items()
    return _BUILDERS[tag](rebuild(content, part, foreign), part, foreign)


def _state(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):  # Fields only: the rest are caches.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value.__getstate__())


def _instance(name: str, state: dict[str, Any]) -> Any:
    cls = CLASSES[name]
    if dataclasses.is_dataclass(cls):
        return cls(**state)
    instance: Any = object.__new__(cls)
    instance.__setstate__(state)
    return instance


def _as_parquet(frame: pd.DataFrame) -> bytes:
    try:
        return frame.to_parquet()
    except pa.ArrowException:  # Row labels of mixed types.
        return frame.set_axis(frame.index.map(str)).to_parquet()


def _array(content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content), allow_pickle=False)


_BUILDERS: dict[str, Callable[[Any, Callable[[int], bytes], list[Any]], Any]] = {
    "float": lambda text, *_: float(text),
    "tuple": lambda items, *_: tuple(items),
    "dict": lambda pairs, *_: dict(pairs),
    "objects": lambda items, *_: np.array(items, dtype=object),
    "array": lambda number, part, _: _array(part(number)),
    "scalar": lambda number, part, _: _array(part(number))[()],
    "frame": lambda number, part, _: pd.read_parquet(io.BytesIO(part(number))),
    "levels": lambda pair, *_: pd.CategoricalDtype(
        pd.Index(pair[0]["level"]).rename(None), pair[1]
    ),
    "trees": lambda number, part, _: lightgbm.Booster(model_str=part(number).decode()),
    "instance": lambda pair, *_: _instance(*pair),
    "foreign": lambda number, _, foreign: foreign[number],
}
