"""The files that a member names. A cached fit holds only while its inputs are the same."""

import hashlib
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

_MAX_FILES = 20_000
_this_thread = threading.local()


def paths_among(names: Iterable[str | PurePath]) -> list[Path]:
    """Those that exist, or are plainly meant as paths. "." and "/" alone are more often marks."""
    paths = []
    for name in names:
        with suppress(OSError, ValueError, RuntimeError):  # Too long, or no path at all.
            if isinstance(name, PurePath) or re.search(r"\w", name):
                path = Path(name).expanduser().absolute()
                paths += [path] * (path.exists() or isinstance(name, PurePath) or os.sep in name)
                if "*" in path.name and re.search(r"\w", path.name):
                    paths += path.parent.glob(path.name)
    return paths


def states_of(paths: Iterable[Path]) -> dict[str, Any]:
    """Each file's real path, its size, the times of its last changes and, if named, its digest."""
    states: dict[str, Any] = {}
    for path in paths:
        walk = os.walk(path, followlinks=True)
        inside = list(islice((Path(f, n) for f, _, names in walk for n in names), _MAX_FILES + 1))
        if len(inside) > _MAX_FILES:
            raise ValueError(f"the folder {path} holds too many files to check")
        for file in (each for each in [path, *inside] if each.is_file() and each.suffix != ".pyc"):
            found, digest = file.stat(), b""
            if file == path:
                with file.open("rb") as content:
                    digest = hashlib.file_digest(content, "sha256").digest()
            times = found.st_mtime_ns, found.st_ctime_ns
            states[str(file)] = str(file.resolve()), found.st_size, times, digest
    return states


@contextmanager
def noting_outputs() -> Iterator[set[str]]:
    """Afterwards, the set holds the logs: files that this thread added to, and never read."""
    _start_listening()
    outputs, sizes = set[str](), dict[str, float]()
    outer, _this_thread.sizes = getattr(_this_thread, "sizes", None), sizes
    try:
        yield outputs
    finally:
        _this_thread.sizes = outer
        outputs.update(name for name, size in sizes.items() if _size_of(name) > size)


def _size_of(name: str) -> int:
    with suppress(OSError):
        return Path(name).stat().st_size
    return 0


@cache
def _start_listening() -> None:
    """Python has no way to take the hook off again, so it is only set once it is needed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        sizes = getattr(_this_thread, "sizes", None) if event == "open" else None
        if sizes is None or isinstance(arguments[0], int):
            return
        with suppress(OSError, ValueError):
            name, appending = os.path.realpath(os.fsdecode(arguments[0])), os.O_WRONLY | os.O_APPEND
            if arguments[2] & appending == appending:
                sizes.setdefault(name, _size_of(name))
            else:
                sizes[name] = float("inf")

    sys.addaudithook(hook)
