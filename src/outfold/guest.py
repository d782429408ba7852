"""What Outfold borrows from the caller's process, and gives back whichever thread ends last.

Warning filters, BLAS's thread count and NumPy's global generator are each one for the process. To
save and restore them in every thread would leave whatever the last one had saved.
"""

import os
import random
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Caught = list[tuple[type[Warning], str]]
_this_thread = threading.local()


class _Shared:
    """`borrow` gets the requests of all who hold it. `give_back` is called when none is left."""

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        """In a forked child, the other threads are gone, and may have held the lock."""
        self._lock = threading.RLock()
        held = getattr(self, "_requests", {})
        self._requests: dict[object, Any] = {
            k: v for k, v in held.items() if v[0] == threading.get_ident()
        }
        if held and not self._requests:
            self.give_back()

    @contextmanager
    def held(self, request: Any = None) -> Iterator[None]:
        key = object()
        try:
            with self._lock:
                self._requests[key] = threading.get_ident(), request
                self.borrow(list(self._requests.values()))
            yield
        finally:
            with self._lock:
                self._requests.pop(key, None)
                self.borrow(list(self._requests.values())) if self._requests else self.give_back()

    def borrow(self, requests: list[tuple[int, Any]]) -> None:
        raise NotImplementedError

    def give_back(self) -> None:
        raise NotImplementedError


class _Filters(_Shared):
    """pandas and scikit-learn swap the filters for a moment, and two threads can mix that up."""

    _saved: Any = None
    _overlapped = False

    def borrow(self, requests: list[tuple[int, Any]]) -> None:
        self._saved = self._saved or (warnings.filters, warnings.showwarning)
        self._overlapped |= len({thread for thread, _ in requests}) > 1

    def give_back(self) -> None:
        if self._overlapped and self._saved and not _is_outer(warnings.filters, self._saved[0]):
            warnings.filters, warnings.showwarning = self._saved
        while _ALWAYS in warnings.filters:
            warnings.filters.remove(_ALWAYS)  # type: ignore[attr-defined]
        if isinstance(warnings.showwarning, _Router):
            warnings.showwarning = warnings.showwarning.otherwise
        self._saved, self._overlapped = None, False


def _is_outer(filters: Any, saved: Any) -> bool:
    """Whether `saved` only adds to these, so that the caller has since left the block of those."""
    now, then = ([each for each in one if each != _ALWAYS] for one in (filters, saved))
    return 0 < len(now) < len(then) and then[-len(now) :] == now


class _Blas(_Shared):
    def __init__(self) -> None:
        self._own_counts: dict[str, tuple[Any, int]] = {}
        super().__init__()

    def borrow(self, requests: list[tuple[int, Any]]) -> None:
        for library in _libraries("blas"):
            _, own = self._own_counts.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(min(own, *(threads for _, threads in requests)))

    def give_back(self) -> None:
        while self._own_counts:
            _, (library, threads) = self._own_counts.popitem()
            library.set_num_threads(threads)


class _Generator(_Shared):
    _state: Any = None
    clashes = 0

    def borrow(self, requests: list[tuple[int, Any]]) -> None:
        self._state = self._state or (np.random.get_state(legacy=False), random.getstate())
        self.clashes += len({thread for thread, _ in requests}) > 1

    def give_back(self) -> None:
        if self._state:
            np.random.set_state(self._state[0])
            random.setstate(self._state[1])
        self._state = None


_filters, _blas, _generator = _Filters(), _Blas(), _Generator()


def as_guest(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For what users call, and for what runs in a thread of ours."""

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with _filters.held():
            return function(*arguments, **keywords)

    return guarded


class _OfCatchingThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return category is cls or bool(getattr(_this_thread, "catchers", ()))


class _WhileCatching(Warning, metaclass=_OfCatchingThread):
    """A filter for this category applies to every warning, but only in a thread that catches."""


_ALWAYS = ("always", None, _WhileCatching, None, 0)


class _Router:
    """Stands in for `warnings.showwarning`."""

    def __init__(self, otherwise: Callable[..., None]) -> None:
        self.otherwise = otherwise

    def __call__(self, message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if catchers := getattr(_this_thread, "catchers", ()):
            catchers[-1].append((category, str(message)))
        else:
            self.otherwise(message, category, *place, **more)


@contextmanager
def caught_warnings(matching: str = "") -> Iterator[Caught]:
    """Collect this thread's warnings, and show only those that are not `matching`."""
    caught: Caught = []
    outer = getattr(_this_thread, "catchers", ())
    with _filters.held():
        warnings.simplefilter("always", _WhileCatching)
        if not isinstance(warnings.showwarning, _Router):
            warnings.showwarning = _Router(warnings.showwarning)
        _this_thread.catchers = (*outer, caught)
        try:
            yield caught
        finally:
            _this_thread.catchers = outer
    for category, message in caught:
        if not re.search(matching, message):
            warnings.warn(message, category, stacklevel=3)


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Cap the threads of BLAS, for the process, and those of OpenMP, for this thread."""
    with _blas.held(threads), ExitStack() as undo:
        for library in _libraries("openmp"):
            undo.callback(library.set_num_threads, library.num_threads)
            library.set_num_threads(min(threads, library.num_threads))
        yield


@contextmanager
def seeded_generator(seed: int) -> Iterator[None]:
    with _generator.held():
        np.random.seed(seed % 2**32)
        random.seed(seed)
        yield


def generator_clashes() -> int:
    """A count that grows whenever two threads hold the global generators at once."""
    return _generator.clashes


def _libraries(api: str) -> list[Any]:
    return [each for each in _native_libraries(len(sys.modules)) if each.user_api == api]


@lru_cache(maxsize=1)
def _native_libraries(n_modules: int) -> list[Any]:
    """Finding them takes milliseconds, so look again only after an import."""
    return list(ThreadpoolController().lib_controllers)


def _rest_openmp() -> None:
    """GNU's OpenMP would wait for ever, in a forked child, for threads that stayed behind."""
    for library in _libraries("openmp"):
        if library.prefix == "libgomp" and hasattr(library.dynlib, "omp_pause_resource_all"):
            library.dynlib.omp_pause_resource_all(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_rest_openmp)
