"""`save` and `load`: a fitted model in one zip file."""

import json
import os
import zipfile
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
from sklearn.utils.validation import check_is_fitted

from outfold.engine.estimators import parts
from outfold.storage.plain_data import Flattener, rebuild
from outfold.tables.writing import replacing

FORMAT = 0


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to `path`. An existing file is replaced only by a complete one."""
    check_is_fitted(model)
    flattener = Flattener()
    tree = flattener.flatten(model)
    pickled = [each for value in flattener.foreign for each in (value, *parts(value))]
    manifest = {
        "format": FORMAT,
        "versions": {name: version(name) for name in ("outfold", "scikit-learn", "lightgbm")},
        "pickled": sorted({f"{type(each).__module__}.{type(each).__name__}" for each in pickled}),
    }
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("manifest.json", json.dumps(manifest, indent=2))
        archive.writestr("model.json", json.dumps(tree))
        for number, content in enumerate(flattener.parts):
            archive.writestr(f"parts/{number}", content)
        if flattener.foreign:
            archive.writestr("estimators.pickle", cloudpickle.dumps(flattener.foreign))


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Any:
    """Read a model that `save` wrote.

    A model that holds your own estimators is stored with pickle, which can run code. It loads
    only with `trust=True`, which is for files whose origin you know.
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            _check_manifest(manifest, path, trust)
            pickled = archive.read("estimators.pickle") if manifest["pickled"] else None
            return rebuild(
                json.loads(archive.read("model.json")),
                lambda number: archive.read(f"parts/{number}"),
                cloudpickle.loads(pickled) if pickled else [],
            )
    except (zipfile.BadZipFile, zlib.error, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is not an Outfold model file, or it is damaged.") from error


def _check_manifest(manifest: dict[str, Any], path: Any, trust: bool) -> None:
    if manifest["format"] > FORMAT:
        raise ValueError(f"{path} was saved by a newer Outfold. Upgrade to load it.")
    if manifest["pickled"] and not trust:
        raise ValueError(
            f"{path} holds Python objects, and loading them can run code: "
            f"{', '.join(manifest['pickled'])}. If you know where the file came from, "
            "load it with trust=True (--trust)."
        )
