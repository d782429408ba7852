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
                path = Path(name).expanduser().resolve()
                paths += [path] * (path.exists() or isinstance(name, PurePath) or os.sep in name)
    return paths


def states_of(paths: Iterable[Path]) -> dict[str, Any]:
    """A file's digest. For each file in a folder, its size and the times of its last changes."""
    states: dict[str, Any] = {}
    for path in paths:
        if path.is_file():
            with path.open("rb") as file:
                states[str(path)] = hashlib.file_digest(file, "sha256").digest()
        elif len(inside := list(islice(path.rglob("*"), _MAX_FILES + 1))) > _MAX_FILES:
            raise ValueError(f"the folder {path} holds too many files to check")
        else:
            found = {str(f): f.stat() for f in inside if f.is_file() and f.suffix != ".pyc"}
            states |= {f: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f, s in found.items()}
    return states


@contextmanager
def noting_outputs() -> Iterator[set[str]]:
    """Afterwards, the set holds the files that this thread wrote and never read, such as a log."""
    _start_listening()
    outputs, opened = set[str](), dict[bool, set[str]]({True: set(), False: set()})
    outer, _this_thread.opened = getattr(_this_thread, "opened", None), opened
    try:
        yield outputs
    finally:
        _this_thread.opened = outer
        written, read = ({os.path.realpath(name) for name in opened[way]} for way in (True, False))
        outputs.update(written - read)


@cache
def _start_listening() -> None:
    """Python has no way to take the hook off again, so it is only set once it is needed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        opened = event == "open" and getattr(_this_thread, "opened", None)
        if opened and not isinstance(arguments[0], int):
            opened[bool(arguments[2] & os.O_WRONLY)].add(os.fsdecode(arguments[0]))

    sys.addaudithook(hook)
