"""`outfold fit --models`: a search over the candidates in a user's file."""

import runpy
import time
from pathlib import Path
from typing import Any

import numpy as np

from outfold import StackSearchClassifier, StackSearchRegressor
from outfold.cli.encoding import encoded_where_needed
from outfold.cli.preparing import Prepared
from outfold.cli.text import tell
from outfold.engine.dataset import Dataset
from outfold.engine.pool import Pool
from outfold.search.trainer import Trainer


def search_for(path: Path, data: Prepared, settings: dict[str, Any]) -> Any:
    """An unfitted search, for the columns that are used."""
    models, budget = _read_models(path), settings["time_budget"]
    deadline = time.perf_counter() + (budget or np.inf)
    kinds = {name: feature["kind"] for name, feature in data.record["features"].items()}
    features, regression = data.features[list(kinds)], data.task == "regression"
    if features.isna().any(axis=None) or set(kinds.values()) - {"number", "boolean"}:
        rows = Dataset.checked(features, data.target, "regressor" if regression else "classifier")
        with Pool(settings["n_jobs"]) as pool:
            trainer = Trainer(pool, "skip", deadline)
            models, encoded = encoded_where_needed(models, rows, kinds, trainer)
        if encoded:
            tell(f"Categories, dates and gaps are encoded as numbers for: {', '.join(encoded)}.")
    if budget and budget > 0:
        settings = settings | {"time_budget": max(deadline - time.perf_counter(), budget / 2)}
    search = StackSearchRegressor if regression else StackSearchClassifier
    return search(models, **settings, keep_rivals=True)


def _read_models(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path} for --models.")
    try:
        # Under a name that cannot be imported, classes in the file are saved with the model.
        models = runpy.run_path(str(path), run_name="outfold_user_models").get("models")
    except Exception as error:
        raise ValueError(f"{path} could not be run: {type(error).__name__}: {error}") from error
    if not isinstance(models, dict):
        raise ValueError(f'{path} must define a dict, such as models = {{"ridge": Ridge()}}.')
    return models
