"""`save` and `load`: a fitted model in one zip file. docs/model-file.md gives the format."""

import copy
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import cloudpickle
from sklearn.utils.validation import check_is_fitted

from outfold.engine.pickling import unpickled
from outfold.storage.manifest import FORMAT, manifest_of
from outfold.storage.plain_data import Flattener, rebuild
from outfold.tables.writing import replacing

PathLike = str | os.PathLike[str]

MAX_MEMBER_BYTES = 4 * 2**30
MAX_TOTAL_BYTES = 16 * 2**30

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, RecursionError)


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to `path`. An existing file is replaced only by a complete one."""
    check_is_fitted(model)
    flattener = Flattener()
    tree = flattener.flatten(_portable(model))
    members = {
        "manifest.json": json.dumps(manifest_of(model, flattener.foreign), indent=2).encode(),
        "model.json": json.dumps(tree).encode(),
        **{f"parts/{number}": content for number, content in enumerate(flattener.parts)},
    }
    if flattener.foreign:
        members["estimators.pickle"] = cloudpickle.dumps(flattener.foreign)
    _check_sizes({name: len(content) for name, content in members.items()}, path)
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, content in members.items():
            archive.writestr(name, content)


def load(path: PathLike, *, trust: bool = False) -> Any:
    """Read a model that `save` wrote.

    A model that holds your own estimators is stored with pickle, which can run code. It loads
    only with `trust=True`, which is for files whose origin you know.
    """
    manifest = read_manifest(path)
    if manifest["pickled"] and not trust:
        raise ValueError(
            f"{path} holds Python objects, and loading them can run code: "
            f"{', '.join(manifest['pickled'])}. If you know where the file came from, "
            "load it with trust=True (--trust)."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            pickled = archive.read("estimators.pickle") if manifest["pickled"] else None
            return rebuild(
                json.loads(archive.read("model.json")),
                lambda number: archive.read(f"parts/{number}"),
                _foreign(pickled, manifest, path) if pickled else [],
            )
    except (*_DAMAGE, ValueError) as error:
        raise damaged(path) from error


def read_manifest(path: PathLike) -> dict[str, Any]:
    """What a model file says of itself. Nothing is built, so this is safe for any file."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes({each.filename: each.file_size for each in archive.infolist()}, path)
            manifest = json.loads(archive.read("manifest.json"))
        if manifest["format"] > FORMAT:
            raise ValueError(
                f"{path} has format {manifest['format']}, and this Outfold reads up to {FORMAT}. "
                "It was saved by a newer Outfold: upgrade to load it."
            )
        return manifest | {"pickled": [str(name) for name in manifest["pickled"]]}
    except (*_DAMAGE, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise damaged(path) from error


def _portable(model: Any) -> Any:
    """A copy that names no folder or cluster."""
    portable = copy.copy(model)
    vars(portable).update(dict.fromkeys({"cache", "client"} & set(vars(model))))
    return portable


def _foreign(pickled: bytes, manifest: dict[str, Any], path: PathLike) -> list[Any]:
    try:
        return unpickled(pickled)
    except Exception as error:
        saved_with = ", ".join(f"{name} {number}" for name, number in manifest["versions"].items())
        raise ImportError(
            f"The estimators in {path} could not be loaded: {error}. They need their own code, "
            f"and the libraries that they were saved with: {saved_with}."
        ) from error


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
