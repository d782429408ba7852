"""How tables and fitted models pass between processes."""

import io
import mmap
import os
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle

from outfold.engine.code_identity import is_library
from outfold.engine.dataset import Dataset

# A smaller table is quicker to send than to write and map.
_SHARED_BYTES = 4_000_000
_ALIGNMENT = 64
_ADDED_ON_USE = ("__slotnames__", "__annotations__")

Reply = TypeVar("Reply")

_parcels: weakref.WeakKeyDictionary[Dataset, "Parcel"] = weakref.WeakKeyDictionary()
_packing = threading.Lock()


class CannotTravel(Exception):
    """A job or its result cannot be passed between processes, so it must run in this one."""


@dataclass(frozen=True)
class Parcel:
    """A pickled dataset. Large arrays lie at `spans` in a file, which all workers map."""

    pickled: bytes
    path: str = ""
    spans: tuple[tuple[int, int], ...] = ()

    def open(self) -> Dataset:
        if not self.spans:
            return pickle.loads(self.pickled)
        # Windows lets others open a temporary file only if they too call it temporary.
        with os.fdopen(os.open(self.path, os.O_RDONLY | getattr(os, "O_TEMPORARY", 0))) as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self.pickled, buffers=[memory[a:b] for a, b in self.spans])


def parcel_of(data: Dataset) -> Parcel:
    """Pack a dataset once, for all workers. Its file goes when the dataset does."""
    with _packing:
        if data not in _parcels:
            _parcels[data] = _pack(data)
        return _parcels[data]


def _pack(data: Dataset) -> Parcel:
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    if sum(buffer.raw().nbytes for buffer in buffers) >= _SHARED_BYTES:
        try:
            return Parcel(pickled, *_write(buffers, data))
        except OSError:  # With no room for the file, each worker gets a copy.
            pass
    return Parcel(cloudpickle.dumps(data))


def _write(
    buffers: list[pickle.PickleBuffer], owner: Dataset
) -> tuple[str, tuple[tuple[int, int], ...]]:
    # On Linux the file needs no name, so not even a kill leaves the user's data behind.
    nameless = sys.platform == "linux"
    file = (tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile)(buffering=0)
    weakref.finalize(owner, file.close)
    spans = []
    with open(file.fileno(), "wb", closefd=False) as writer:
        for buffer in buffers:
            writer.write(bytes(-writer.tell() % _ALIGNMENT))
            spans.append((writer.tell(), writer.tell() + writer.write(buffer.raw())))
    return f"/proc/{os.getpid()}/fd/{file.fileno()}" if nameless else file.name, tuple(spans)


def sending_missing_code(exchange: Callable[[], Reply]) -> Reply:
    """Call `exchange`. Where workers cannot import a module of the user's, send its code along."""
    while True:
        sent = cloudpickle.list_registry_pickle_by_value()
        try:
            return exchange()
        except ModuleNotFoundError as error:
            if error.name in sent or error.name not in sys.modules or is_library(error.name):
                raise
            cloudpickle.register_pickle_by_value(sys.modules[error.name])


def unpickled(content: bytes) -> Any:
    """Load what cloudpickle wrote, and leave this process's own classes as they are."""
    return _Unpickler(io.BytesIO(content)).load()


class _Unpickler(pickle.Unpickler):
    """cloudpickle would swap a notebook class's methods for copies that miss later edits."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not (module.startswith("cloudpickle") and name == "_class_setstate"):
            return found

        def fill_if_new(cls: type, state: Any) -> None:
            if any(key not in vars(cls) for key in state[0] if key not in _ADDED_ON_USE):
                found(cls, state)

        return fill_if_new
