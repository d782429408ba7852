"""A digest of a value's content, the same in every process. If in doubt, two values differ.

A library's code is known by name and version. The user's own is known by its content, and by
everything that it refers to, so that an edit in a notebook shows.
"""

import dis
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import metadata
from operator import attrgetter
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from outfold.tables.containers import is_frame

_ATOMS = (type(None), type(Ellipsis), bool, int, float, complex, str)
Code = type | FunctionType | ModuleType | CodeType
# Too large to look through, and not edited without a change of version.
_KNOWN_BY_VERSION = {
    **{name: name for name in ("lightgbm", "numpy", "pandas", "pyarrow", "scipy")},
    "sklearn": "scikit-learn",
}
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__slotnames__", "__annotations__", "__doc__", "__module__"),
    *("__firstlineno__", "__abstractmethods__", "_abc_impl", "__annotate_func__"),
}
_IMMUTABLE_TYPE = 1 << 8  # The flag of a class that is written in C.
_MAX_PATHS = 10_000
_HIDDEN_LOOKUPS = {"globals", "eval", "exec", "__import__", "import_module"}


def fingerprint(value: Any, names: set[str | PurePath] | None = None) -> str:
    """Raises for a value whose content cannot be seen, such as an open connection.

    `names` collects the texts and paths in it, any of which may name a file.
    """
    return _Digest(names).of(value).hex()


class _Digest:
    """Pickle's bytes will not do: they depend on which equal objects happen to be shared."""

    def __init__(self, names: set[str | PurePath] | None) -> None:
        self._names = names
        # Each value is kept beside its digest, so that no other takes its id.
        self._known: dict[int, tuple[bytes, Any]] = {}
        self._depth = self._n_codes = 0

    def of(self, value: Any) -> bytes:
        kind = type(value)
        if self._names is not None:
            self._names.update(_possible_paths(value))
        if isinstance(value, PurePath):
            return _hashed(ascii(value).encode())
        if kind in _ATOMS:
            return _hashed(ascii(value).encode())
        if kind is bytes:
            return _hashed(b"bytes", value)
        if kind is np.ndarray and not value.dtype.hasobject:
            layout = repr((value.dtype, value.shape, value.flags.fnc)).encode()
            return _hashed(layout, value.ravel("A").view(np.uint8).data)
        if id(value) not in self._known:
            self._depth += 1
            self._n_codes += isinstance(value, Code)
            # This stands for the value wherever it is found inside itself.
            self._known[id(value)] = _hashed(b"%d %d" % (self._depth, self._n_codes)), value
            digests = [self.of(part) for part in _parts(value)]
            ordered = sorted(digests) if kind in (set, frozenset) else digests
            self._known[id(value)] = _hashed(kind.__name__.encode(), *ordered), value
            self._depth -= 1
        return self._known[id(value)][0]


def _possible_paths(value: Any) -> list[str | PurePath]:
    if isinstance(value, str | PurePath):
        return [value]
    if type(value) is dict:  # Other keys are the names of attributes.
        return [key for key in value if isinstance(key, str) and not key.isidentifier()]
    if isinstance(value, np.ndarray | pd.Series) and value.dtype.kind in "OU":
        return [each for each in np.ravel(value)[:_MAX_PATHS] if isinstance(each, str | PurePath)]
    return []


def _names(*names: Any) -> bytes:
    """Names of attributes and code, in a form that is never taken for a path."""
    return ascii(names).encode()


def _hashed(*pieces: Any) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(len(piece).to_bytes(8))
        digest.update(piece)
    return digest.digest()


def _parts(value: Any) -> Any:
    """The values that together decide `value`."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return value
    if kind is dict:
        return [p for k, v in value.items() for p in (_names(k) if type(k) is str else k, v)]
    if kind is np.ndarray:
        return value.shape, _cells(pd.Series(value.ravel(), dtype=object))
    if kind is pd.DataFrame:
        return value.index, value.columns, value.attrs, [_cells(c) for _, c in value.items()]
    if kind is pd.Series:
        return value.index, value.name, _cells(value)
    if isinstance(value, pd.Index):
        return list(value.names), _cells(value.to_flat_index().to_series())
    if kind.__module__.startswith("polars") and is_frame(value):
        return kind, str(value.schema), value.to_pandas(use_pyarrow_extension_array=True)
    if sparse.issparse(value) and value.format in ("csr", "csc"):
        return kind, value.shape, value.data, value.indices, value.indptr
    if isinstance(value, Code):
        return identity_of(value)
    if isinstance(value, cached_property):
        return [value.func]
    return _reduced(value)


def _cells(column: pd.Series) -> Any:
    """By content, since equal columns may be laid out differently."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories, dtype.ordered, column.cat.codes.to_numpy()
    if isinstance(dtype, pd.DatetimeTZDtype | pd.PeriodDtype):
        return repr(dtype), column.array.asi8
    missing = column.isna().to_numpy()
    if infer_dtype(column) == "string":
        codes, texts = pd.factorize(column)
        joined = "".join(texts.tolist()).encode(errors="surrogatepass")
        lengths = np.fromiter(map(len, texts.tolist()), int)
        kinds_of_missing = (
            column[missing].tolist() if dtype.kind == "O" and dtype.name == "object" else []
        )
        return repr(dtype), codes, joined, lengths, kinds_of_missing
    values = (column if isinstance(dtype, np.dtype) else column[~missing]).to_numpy()
    return repr(dtype), missing, values.tolist() if values.dtype.hasobject else values


def _reduced(value: Any) -> list[Any]:
    """What pickle would store."""
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduction = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduction, str):  # Known by name, as a ufunc or a memoised function is.
        if isinstance(value, np.ufunc) and not reduction.isidentifier():
            raise TypeError(f"{reduction} hides the function that it wraps")
        module = getattr(value, "__module__", None)
        owner = getattr(value, "__self__", None)
        inner = getattr(value, "__wrapped__", owner if type(owner) is ModuleType else None)
        return [type(value), module, reduction, inner]
    # The fourth and fifth are iterators over a container's items.
    return [*reduction[:3], *(items and list(items) for items in reduction[3:5])]


def identity_of(code: Code) -> list[Any]:
    if isinstance(code, CodeType):
        arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
        return [
            code.co_code,
            code.co_consts,
            code.co_exceptiontable,
            _names(code.co_names, arguments),
        ]
    if isinstance(code, ModuleType):
        content = {} if _is_library(code.__name__) else vars(code)
        named = [(key, value) for key, value in content.items() if not key.startswith("__")]
        return [_names(code.__name__), _stamp(code.__name__), dict(sorted(named))]
    name = [_names(code.__module__, code.__qualname__), _stamp(code.__module__)]
    if isinstance(code, FunctionType):
        return name if _is_published(code) else [*name, *_function(code)]
    if _is_published(code):
        return [*name, code.__bases__, patches_of(code)]
    members = sorted(item for item in vars(code).items() if item[0] not in _BOOKKEEPING)
    return [
        *name,
        type(code),
        code.__bases__,
        dict(members),
        _names(*vars(code).get("__annotations__", ())),
    ]


def environment() -> list[Any]:
    """What any fit depends on. That includes the user's additions to pandas."""
    frames = [pd.DataFrame, pd.Series]
    attributes = [getattr(k, name, None) for k in frames for name in sorted(vars(k))]
    accessors = [
        a for a in attributes if isinstance(a, type) and not a.__module__.startswith("pandas")
    ]
    return [sys.version, _known_versions(), _version("outfold"), frames, accessors]


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own, and may be edited at any time."""
    return module in sys.modules and not _is_library(module)


def patches_of(cls: type) -> list[tuple[str, FunctionType]]:
    """The methods that the user has put into a library's class."""
    if not _is_library(cls.__module__):
        return []
    patches = sorted(item for item in vars(cls).items() if _is_users_function(item[1]))
    return patches if patches and _is_published(cls) else []


def _function(function: FunctionType) -> list[Any]:
    """Only the instructions tell a global `model` from an attribute `.model`, or from an import."""
    codes = list(_nested(function.__code__))
    steps = [(step.opname, step.argval) for code in codes for step in dis.get_instructions(code)]
    names = _global_names(steps)
    calls = {*names, *(name for _, name in steps if name == "import_module")}
    if hidden := _HIDDEN_LOOKUPS & calls:
        raise TypeError(f"{function.__qualname__} looks names up with {hidden.pop()}")
    texts = [each for code in codes for each in code.co_consts if isinstance(each, str)]
    names += re.findall(r"@(\w+)", " ".join(texts))  # As in pandas' `query` and `eval`.
    known = function.__globals__
    used = [known[name] for name in names if name in known]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += _imported(steps, known.get("__package__"))
    return [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), used]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _global_names(steps: list[tuple[str, Any]]) -> list[str]:
    return sorted({name for step, name in steps if step in ("LOAD_GLOBAL", "LOAD_NAME")})


def _imported(steps: list[tuple[str, Any]], package: str | None) -> list[ModuleType]:
    """The modules that a function imports as it runs, and the packages above them."""
    modules = []
    steps = [step for step in steps if step[0] != "EXTENDED_ARG"]
    for (_, level), (_, wanted), (step, name) in zip(steps, steps[1:], steps[2:], strict=False):
        if step == "IMPORT_NAME":
            with suppress(ImportError):
                full_name = importlib.util.resolve_name("." * level + name, package)
                modules += [__import__(full_name, fromlist=wanted), sys.modules[full_name]]
    return modules


def _is_users_function(value: Any) -> bool:
    # A decorator may have given it the name of the library's function.
    return isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__"))


def _is_published(code: type | FunctionType) -> bool:
    """Whether a library has it under its own name."""
    if not _is_library(code.__module__) or _is_users_function(code):
        return False
    if isinstance(code, type) and code.__flags__ & _IMMUTABLE_TYPE:
        return True
    with suppress(AttributeError):
        return attrgetter(code.__qualname__)(sys.modules[code.__module__]) is code
    return False


def _is_library(name: str | None) -> bool:
    if name is None or name == "__main__" or name not in sys.modules:
        return False
    package = name.partition(".")[0]
    if package == "outfold" or package in _KNOWN_BY_VERSION:
        return True
    if not isinstance(file := getattr(sys.modules[name], "__dict__", {}).get("__file__"), str):
        return package in sys.stdlib_module_names or (package != name and _is_library(package))
    if package in sys.stdlib_module_names and file.startswith(sys.base_prefix):
        return True
    return "site-packages" in file or "dist-packages" in file


def _stamp(name: str) -> Any:
    """A library's version. For the user's module, its file, since workers import that."""
    if _is_library(name):
        return _version(name.partition(".")[0])
    file = None if name == "__main__" else getattr(sys.modules.get(name), "__file__", None)
    return file and Path(file).read_bytes()


@cache
def _known_versions() -> list[str]:
    return [metadata.version(name) for name in _KNOWN_BY_VERSION.values()]


@cache
def _version(package: str) -> str:
    """Its source counts too: a private package is often installed again as it changes."""
    if package in sys.stdlib_module_names or package in _KNOWN_BY_VERSION:
        return ""
    module, digest = sys.modules[package], hashlib.sha256()
    folders = map(Path, getattr(module, "__path__", ()))
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix != ".pyc"]
    for file in filter(Path.is_file, sorted(files or [Path(str(module.__file__))])):
        digest.update(file.read_bytes() if file.suffix == ".py" else b"%d" % file.stat().st_size)
    return digest.hexdigest()
