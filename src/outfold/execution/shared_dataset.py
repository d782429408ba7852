"""One copy of a table, for all the workers on this machine."""

import mmap
import os
import pickle
import sys
import tempfile
import threading
import weakref
from dataclasses import dataclass

import cloudpickle

from outfold.core.dataset import Dataset

# A smaller table is quicker to send than to write and map.
_SHARED_BYTES = 4_000_000
_ALIGNMENT = 64
_shared: weakref.WeakKeyDictionary[Dataset, "SharedDataset"] = weakref.WeakKeyDictionary()
_packing = threading.Lock()


@dataclass(frozen=True)
class SharedDataset:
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


def shared_copy_of(data: Dataset) -> SharedDataset:
    """Pack a dataset once, for all workers. Its file goes when the dataset does."""
    with _packing:
        if data not in _shared:
            _shared[data] = _pack(data)
        return _shared[data]


def _pack(data: Dataset) -> SharedDataset:
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    if sum(buffer.raw().nbytes for buffer in buffers) >= _SHARED_BYTES:
        try:
            return SharedDataset(pickled, *_write(buffers, data))
        except OSError:  # With no room for the file, each worker gets a copy.
            pass
    return SharedDataset(cloudpickle.dumps(data))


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
