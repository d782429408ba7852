"""`save` and `load`: a fitted model in one zip file. docs/model-file.md gives the format."""

import copy
import json
import os
import platform
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from outfold.guest import as_guest, limited_threads
from outfold.members.introspection import nested_estimators
from outfold.stacking.base import result_of
from outfold.storage.format_1 import Format1Reader
from outfold.storage.kinds import STORED
from outfold.storage.plain_data import Flattener, Rebuilder
from outfold.tables.schema import SchemaMixin
from outfold.tables.writing import replacing

FORMAT = 2
_LIBRARIES = ("outfold", "numpy", "pandas", "scikit-learn", "lightgbm")
PathLike = str | os.PathLike[str]
MAX_MEMBER_BYTES = 4 * 2**30
MAX_TOTAL_BYTES = 16 * 2**30


@as_guest
def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to `path`. An existing file is replaced only by a complete one.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor, load, save
        >>> X, y = load_diabetes(return_X_y=True)
        >>> save(AutoStackRegressor(None, learners=["linear"]).fit(X, y), "model.outfold")
        >>> load("model.outfold").predict(X[:3]).shape
        (3,)
    """
    check_is_fitted(model)
    flattener = Flattener()
    root = flattener.flatten(_portable(model))
    pickled = flattener.pickled()
    tree = {"model": root, "objects": flattener.objects, "foreign": len(flattener.foreign)}
    members = {
        "manifest.json": json.dumps(_manifest(model, flattener.foreign), indent=2).encode(),
        "model.json": json.dumps(tree).encode(),
        **{f"parts/{number}": content for number, content in enumerate(flattener.parts)},
        **({"estimators.pickle": pickled} if pickled else {}),
    }
    _check_sizes({name: len(content) for name, content in members.items()}, path)
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, content in members.items():
            archive.writestr(name, content)


@as_guest
def load(path: PathLike, *, trust: bool = False) -> Any:
    """Read a model that `save` wrote.

    A model that holds your own estimators is stored with pickle, which can run code. It loads
    only with `trust=True`, which is for files whose origin you know.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from outfold import StackerRegressor, load, save
        >>> save(StackerRegressor([Ridge()]).fit(*load_diabetes(return_X_y=True)), "own.outfold")
        >>> load("own.outfold", trust=True).models_
        {'ridge': Ridge(random_state=0)}
    """
    manifest = read_manifest(path)
    if manifest["pickled"] and not trust:
        raise ValueError(
            f"{path} holds Python objects, and loading them can run code: "
            f"{', '.join(manifest['pickled'])}. If you know where the file came from, "
            "load it with trust=True (--trust)."
        )
    # LightGBM would start threads to read its trees, which a forked child cannot always do.
    with _reporting_damage(path), zipfile.ZipFile(path) as archive, limited_threads(1):
        tree = json.loads(archive.read("model.json"))

        def part(number: int) -> bytes:
            return archive.read(f"parts/{number}")

        reader = (Format1Reader if manifest["format"] == 1 else Rebuilder)(tree, part)
        if manifest["pickled"]:
            content = archive.read("estimators.pickle")
            with _needing_their_libraries(path, manifest):
                reader.unpickle(content)
        return reader.model()


def read_manifest(path: PathLike) -> dict[str, Any]:
    """What a model file says of itself. Nothing is built, so this is safe for any file."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    with Path(path).open("rb") as file:
        with _reporting_damage(path):
            archive = zipfile.ZipFile(file)
        _check_sizes({each.filename: each.file_size for each in archive.infolist()}, path)
        with _reporting_damage(path):
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format"] <= FORMAT:
                return manifest | {"pickled": [str(name) for name in manifest["pickled"]]}
    raise ValueError(
        f"{path} has format {manifest['format']}, and this Outfold reads up to {FORMAT}. "
        "It was saved by a newer Outfold: upgrade to load it."
    )


@contextmanager
def _reporting_damage(path: PathLike) -> Iterator[None]:
    """A changed byte can make an entry look encrypted, or of any method, so any error may come."""
    try:
        yield
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise damaged(path) from error


def _check_sizes(sizes: dict[str, int], path: PathLike) -> None:
    """A zip member is never read past its stated size, so these bound the memory used."""
    largest = max(sizes, key=sizes.__getitem__, default="")
    if sizes.get(largest, 0) > MAX_MEMBER_BYTES or sum(sizes.values()) > MAX_TOTAL_BYTES:
        raise ValueError(
            f"{path} is too large: it unpacks to {sum(sizes.values()):,} bytes, of which "
            f"{largest} takes {sizes[largest]:,}. The limits are {MAX_TOTAL_BYTES // 2**30} GiB "
            f"in all and {MAX_MEMBER_BYTES // 2**30} GiB for one member."
        )


def damaged(path: PathLike) -> ValueError:
    return ValueError(f"{path} is not an Outfold model file, or it is damaged.")


def _manifest(model: Any, foreign: list[Any]) -> dict[str, Any]:
    """`foreign` lists the objects that are stored with pickle."""
    pickled = {type(each) for value in foreign for each in (value, *nested_estimators(value))} - {
        *STORED.values()
    }
    packages = sorted({kind.__module__.partition(".")[0] for kind in pickled} - {"sklearn"})
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    result = result_of(model)
    return {
        "format": FORMAT,
        "model": type(model).__name__,
        "versions": {
            "python": platform.python_version(),
            **{name: str(number) for name, number in versions.items() if number},
            **{name: version(name) for name in _LIBRARIES},
        },
        "columns": model.schema_.feature_names() if isinstance(model, SchemaMixin) else [],
        "verdict": result.verdict,
        "scores": json.loads(result.leaderboard.to_json(orient="index")),
        "pickled": sorted(f"{kind.__module__}.{kind.__name__}" for kind in pickled),
    }


def _portable(model: Any) -> Any:
    """A copy that names no folder or cluster, even if it is of a user's own subclass."""
    portable = copy.copy(model)
    vars(portable).update(dict.fromkeys({"cache", "client"} & set(vars(model))))
    return portable


@contextmanager
def _needing_their_libraries(path: PathLike, manifest: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        saved_with = ", ".join(f"{name} {number}" for name, number in manifest["versions"].items())
        raise ImportError(
            f"The estimators in {path} could not be loaded: {error}. They need their own code, "
            f"and the libraries that they were saved with: {saved_with}."
        ) from error
