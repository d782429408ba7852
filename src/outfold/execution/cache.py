"""Finished fits in a folder, a file each, named by a digest of all that went into them."""

import errno
import hashlib
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from outfold.core.dataset import Dataset
from outfold.execution.fingerprint import environment, fingerprint
from outfold.execution.jobs import Job, Outcome
from outfold.execution.named_files import paths_among, states_of
from outfold.execution.pickling import pickled_result, unpickled
from outfold.tables.writing import replacing

Folder = str | os.PathLike[str]
FileStates = dict[str, Any] | None
_CHECKSUM_BYTES = 32


class Cache:
    """One fit's use of a folder. Trouble with the cache goes to `warn`, and never stops the fit.

    A built-in learner's seconds vary from run to run, so the fit's `budget` stands for them.
    """

    def __init__(self, folder: Folder, budget: Any, warn: Callable[[str], None]) -> None:
        self._entries, self._budget, self._warn = _private_entries(folder), budget, warn
        self._environment = fingerprint(environment())
        self._digests: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def outcome(self, job: Job, data: Dataset, run: Callable[[Job], Outcome]) -> Outcome:
        """The stored outcome of `job`, or else that of `run`, which is then stored."""
        if self._entries is None:
            self._warn("No fit was cached: there is no space left for the folder.")
            return run(job)
        try:
            key, files = self._key(job, data)
        except Exception as error:
            self._warn(f"{job.member} is not cached, since an edit to it could go unseen: {error}.")
            return run(job)
        stored = _read(self._entries / key, job)
        if stored and _inputs(files, stored) == stored.inputs:
            return stored
        outcome = run(replace(job, notes_outputs=files is not None))
        if outcome.is_repeatable and not outcome.failure:
            self._write(self._entries / key, replace(outcome, inputs=_inputs(files, outcome)), job)
        return outcome

    def _key(self, job: Job, data: Dataset) -> tuple[str, FileStates]:
        member = job.member
        with self._lock:
            if data not in self._digests:
                self._digests[data] = fingerprint(data)
            if member not in self._digests:
                names: set[str | PurePath] = set()
                digest = fingerprint((replace(member, name="", title=""), job.view), names)
                paths = [] if member.is_built_in else paths_among(names)
                self._digests[member] = digest, states_of(paths) if paths else None
        (digest, files), budget = (
            self._digests[member],
            None if job.allowance is None else self._budget,
        )
        work = job.train, job.test, job.view, job.keep_model, job.config, budget
        return fingerprint((self._environment, self._digests[data], digest, work)), files

    def _write(self, path: Path, outcome: Outcome, job: Job) -> None:
        try:
            content = pickled_result(outcome, job.member.estimator)
            with replacing(path) as draft, draft.open("wb") as file:
                file.writelines([hashlib.sha256(content).digest(), content])
        except OSError as error:
            self._warn(f"Some fits were not cached: {error.strerror or error}.")
        except Exception as error:
            self._warn(f"{job.member} is not cached, since it cannot be pickled: {error}.")


def cache_size(folder: Folder) -> int:
    """The bytes that the fits in a `cache` folder take.

    Examples:
        >>> from sklearn.linear_model import Ridge
        >>> from outfold import cache_size, out_of_fold
        >>> _ = out_of_fold([Ridge()], [[1], [2], [3], [4]], [1, 2, 3, 5], cv=2, cache="fits")
        >>> cache_size("fits") > 0
        True
    """
    return sum(file.stat().st_size for file in _entries(folder).glob("[!.]*"))


def clear_cache(folder: Folder) -> None:
    """Delete the fits in a `cache` folder, and nothing else that it holds.

    Examples:
        >>> from outfold import cache_size, clear_cache
        >>> clear_cache("fits")
        >>> cache_size("fits")
        0
    """
    for path in sorted(_entries(folder).rglob("*"), reverse=True):
        with suppress(FileNotFoundError):
            path.rmdir() if path.is_dir() else path.unlink()


def _entries(folder: Folder) -> Path:
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"cache must be the path of a folder, not {folder!r}.")
    return Path(folder).expanduser().absolute() / "outfold-fits"


def _private_entries(folder: Folder) -> Path | None:
    """None if the disk has no room for the folder."""
    entries = _entries(folder)
    try:
        for each in (entries.parent, entries):
            each.mkdir(0o700, parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise NotADirectoryError(f"cache must be a folder, but {folder} is a file.") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return None
    status = entries.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        raise PermissionError(
            f"The cache {entries} is open to other users, and loading a fit can run code. "
            "Use a folder of your own, or make this one private with `chmod 700`."
        )
    return entries


def _inputs(files: FileStates, outcome: Outcome) -> dict[str, Any]:
    return {name: state for name, state in (files or {}).items() if state[0] not in outcome.outputs}


def _read(path: Path, job: Job) -> Outcome | None:
    with suppress(Exception):  # It is absent, or will be done again.
        with path.open("rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        if hashlib.sha256(content).digest() == checksum:
            return unpickled(content, job.member.estimator)
    return None
