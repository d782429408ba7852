"""`outfold fit --models`: a search over the candidates in a user's file."""

import runpy
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outfold import StackSearchClassifier, StackSearchRegressor
from outfold.cli.text import describe_columns
from outfold.engine.dataset import Dataset
from outfold.engine.pool import Pool
from outfold.learners.encoding.encoder import TableEncoder
from outfold.search.encoding import encoded_where_needed
from outfold.search.trainer import Trainer


def search_for(
    path: Path,
    task: str,
    settings: dict[str, Any],
    features: pd.DataFrame,
    target: pd.Series,
    kinds: dict[str, str],
) -> tuple[Any, pd.DataFrame]:
    """An unfitted search, and the columns to fit it on."""
    models, budget = _read_models(path), settings["time_budget"]
    deadline = time.perf_counter() + (budget or np.inf)
    encoder, _ = TableEncoder.fit(features, kinds)
    features = features.drop(columns=list(encoder.left_out))
    print(describe_columns(encoder.kinds, encoder.left_out))

    regression = task == "regression"
    data = Dataset.checked(features, target, "regressor" if regression else "classifier")
    if features.isna().any(axis=None) or set(encoder.kinds.values()) - {"number", "boolean"}:
        with Pool(settings["n_jobs"]) as pool:
            trainer = Trainer(pool, "skip", deadline)
            models, encoded = encoded_where_needed(models, data, encoder.kinds, trainer)
        if encoded:
            print(f"Categories, dates and gaps are encoded as numbers for: {', '.join(encoded)}.")
    if budget and budget > 0:
        settings = settings | {"time_budget": max(deadline - time.perf_counter(), budget / 2)}
    search = StackSearchRegressor if regression else StackSearchClassifier
    return search(models, **settings), features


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
