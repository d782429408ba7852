"""What decides how a function, class or module behaves.

A library's code is known by name and version. The user's own is known by its content, and by
everything that it refers to, so that an edit in a notebook shows.
"""

import dis
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

Code = type | FunctionType | ModuleType | CodeType

# Too large to look through, and not edited without a change of version.
_KNOWN_BY_VERSION = ("numpy", "pandas", "pyarrow", "scipy", "sklearn")
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__slotnames__", "__annotations__", "__doc__", "__module__"),
    *("__firstlineno__", "__abstractmethods__", "_abc_impl", "__annotate_func__"),
}
_IMMUTABLE_TYPE = 1 << 8  # The flag of a class that is written in C.
_HIDDEN_LOOKUPS = {"globals", "eval", "exec", "__import__", "import_module"}


def identity_of(code: Code) -> list[Any]:
    if isinstance(code, CodeType):
        arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
        return [code.co_code, code.co_consts, code.co_names, code.co_exceptiontable, arguments]
    if isinstance(code, ModuleType):
        return [code.__name__, _stamp(code.__name__)]
    name = [code.__module__, code.__qualname__, _stamp(code.__module__)]
    if isinstance(code, FunctionType):
        return name if _is_published(code) else [*name, *_function(code)]
    members = {key: value for key, value in vars(code).items() if key not in _BOOKKEEPING}
    if _is_published(code):  # The user may have patched it.
        members = {key: value for key, value in members.items() if _is_users_function(value)}
    return [*name, code.__bases__, sorted(members.items())]


def environment() -> list[Any]:
    """What any fit depends on."""
    libraries = (*_KNOWN_BY_VERSION, "outfold")
    return [sys.version, [identity_of(importlib.import_module(name)) for name in libraries]]


def _function(function: FunctionType) -> list[Any]:
    codes = list(_nested(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    steps = [(step.opname, step.argval) for code in codes for step in dis.get_instructions(code)]
    if hidden := _HIDDEN_LOOKUPS.intersection(names) & {*_global_names(steps), "import_module"}:
        raise TypeError(f"{function.__qualname__} looks names up with {hidden.pop()}")
    known = function.__globals__
    used = [known[name] for name in _global_names(steps) if name in known]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += _imported(steps, known.get("__package__"))
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, vars(function), used, _attributes(used, names, set())]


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


def _attributes(values: list[Any], names: list[str], seen: set[int]) -> list[Any]:
    """Whatever these names could reach in the user's own modules among `values`."""
    found = []
    for module in values:
        if isinstance(module, ModuleType) and id(module) not in seen:
            seen.add(id(module))
            if not is_library(module.__name__):
                reached = [vars(module)[name] for name in names if name in vars(module)]
                found += [reached, _attributes(reached, names, seen)]
    return found


def _is_users_function(value: Any) -> bool:
    # A decorator may have given it the name of the library's function.
    return isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__"))


def _is_published(code: type | FunctionType) -> bool:
    """Whether a library has it under its own name."""
    if not is_library(code.__module__) or _is_users_function(code):
        return False
    if isinstance(code, type) and code.__flags__ & _IMMUTABLE_TYPE:
        return True
    with suppress(AttributeError):
        return attrgetter(code.__qualname__)(sys.modules[code.__module__]) is code
    return False


def is_library(name: str | None) -> bool:
    if name is None or name == "__main__" or name not in sys.modules:
        return False
    package = name.partition(".")[0]
    if (file := getattr(sys.modules[name], "__file__", None)) is None:
        return package in sys.stdlib_module_names or (package != name and is_library(package))
    if package in sys.stdlib_module_names and file.startswith(sys.base_prefix):
        return True
    return package == "outfold" or bool({"site-packages", "dist-packages"} & {*Path(file).parts})


def _stamp(name: str) -> Any:
    """A library's version. For the user's module, its file, since workers import that."""
    if is_library(name):
        return _version(name.partition(".")[0])
    file = None if name == "__main__" else getattr(sys.modules.get(name), "__file__", None)
    return file and Path(file).read_bytes()


@cache
def _version(package: str) -> str:
    """The files' dates count too: a private package is often installed again as it changes."""
    module = sys.modules[package]
    if package in sys.stdlib_module_names or package in _KNOWN_BY_VERSION:
        return str(getattr(module, "__version__", ""))
    folders = map(Path, getattr(module, "__path__", ()))
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix != ".pyc"]
    found = [
        file.stat() for file in sorted(files or [Path(str(module.__file__))]) if file.is_file()
    ]
    return str([(each.st_size, each.st_mtime_ns) for each in found])
