"""What a model file says of itself, in JSON that any program can read."""

import json
import platform
import sys
from importlib.metadata import version
from typing import Any

import pandas as pd

from outfold.engine.estimators import parts

FORMAT = 1

_LIBRARIES = ("outfold", "numpy", "pandas", "scikit-learn", "lightgbm")


def manifest_of(model: Any, foreign: list[Any]) -> dict[str, Any]:
    """`foreign` lists the objects that are stored with pickle."""
    pickled = {type(each) for value in foreign for each in (value, *parts(value))}
    packages = sorted({kind.__module__.partition(".")[0] for kind in pickled} - {"sklearn"})
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    schema = model.stack_.schema if hasattr(model, "stack_") else getattr(model, "schema_", None)
    leaderboard = getattr(model, "leaderboard_", pd.DataFrame())
    return {
        "format": FORMAT,
        "model": type(model).__name__,
        "versions": {
            "python": platform.python_version(),
            **{name: str(number) for name, number in versions.items() if number},
            **{name: version(name) for name in _LIBRARIES},
        },
        "columns": schema.feature_names() if schema else [],
        "verdict": getattr(model, "verdict_", None),
        "scores": json.loads(leaderboard.to_json(orient="index")),
        "pickled": sorted(f"{kind.__module__}.{kind.__name__}" for kind in pickled),
    }
