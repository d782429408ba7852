"""Pickles that carry the user's code as it is in memory, and bring models back to that code."""

import io
import pickle
import sys
import threading
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from outfold.execution.fingerprint import is_users, patches_of
from outfold.members.introspection import nested_estimators

_ADDED_ON_USE = ("__slotnames__", "__annotations__")
_registry = threading.Lock()
_LOCKS = type(threading.Lock()), type(threading.RLock())


class CannotSend(Exception):
    """A job or its result cannot be passed between processes, so it must run in this one."""


def pickled_for_worker(value: Any) -> bytes:
    """A worker's own copy of a user's module may be older, or absent, so the code goes along."""
    with _registry:
        sender = _Sender(buffer := io.BytesIO())
        try:
            sender.dump(value)
            return buffer.getvalue()
        finally:
            for module in sender.registered:
                cloudpickle.unregister_pickle_by_value(module)


class _Sender(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.registered: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _LOCKS:  # A process needs its own.
            return _new_lock, (type(value) is _LOCKS[1],)
        if isinstance(value, type | FunctionType | ModuleType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if is_users(name) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                self.registered.append(sys.modules[name])
            if isinstance(value, type) and any(map(patches_of, value.__mro__)):
                raise CannotSend(f"{value.__name__} has been patched in this process")
        return super().reducer_override(value)


def _new_lock(is_reentrant: bool) -> Any:
    return threading.RLock() if is_reentrant else threading.Lock()


def pickled_result(result: Any, estimator: Any) -> bytes:
    """The classes and functions that `estimator` is made of are only referred to."""
    numbers = {id(code): number for number, code in enumerate(_code_in(estimator))}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return numbers.get(id(value))

    Pickler(buffer := io.BytesIO()).dump(result)
    return buffer.getvalue()


def unpickled(content: bytes, estimator: Any) -> Any:
    """Load what `pickled_result` wrote."""
    return Unpickler(content, _code_in(estimator).__getitem__).load()


def _code_in(estimator: Any) -> list[Any]:
    return [
        value
        for part in nested_estimators(estimator)
        for value in (type(part), *part.get_params(deep=False).values())
        if isinstance(value, type | FunctionType)
    ]


class Unpickler(pickle.Unpickler):
    """Changes no class that this process already has. `lookup` resolves persistent ids."""

    def __init__(self, content: bytes, lookup: Callable[[Any], Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._lookup = lookup

    def persistent_load(self, key: Any) -> Any:
        return self._lookup(key)

    def find_class(self, module: str, name: str) -> Any:
        """cloudpickle would swap a notebook class's methods for copies that miss later edits.

        It has no setting for that. The name below stands in every pickle that it has written.
        """
        found = super().find_class(module, name)
        if not (module.startswith("cloudpickle") and name == "_class_setstate"):
            return found

        def fill_if_new(cls: type, state: Any) -> None:
            if any(key not in vars(cls) for key in state[0] if key not in _ADDED_ON_USE):
                found(cls, state)

        return fill_if_new
