"""LightGBM, stopped on validation rows and paced to its time allowance."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from outfold.learners.base import Clock
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.objectives import unlinked
from outfold.learners.sample import Sample
from outfold.learners.stopping import Stopping

try:
    import lightgbm
except OSError as error:
    raise ImportError(
        "LightGBM could not be loaded. It needs OpenMP: `brew install libomp` on macOS, "
        "`apt-get install libgomp1` on slim Linux images."
    ) from error

_OBJECTIVES: dict[str, dict[str, Any]] = {
    "squared": {"objective": "l2"},
    "absolute": {"objective": "huber", "alpha": 0.25},
    "binary": {"objective": "binary"},
    "multiclass": {"objective": "multiclass"},
}

_MAX_ROUNDS = 5000
_CHECK_EVERY = 5
# In rounds times learning rate: what most tables need, and how long to wait for a gain.
_USUAL_PATH = 20.0
_PATIENCE = 1.5


def lightgbm_parameters(objective: str, train: Sample, rate: float) -> dict[str, Any]:
    return _OBJECTIVES[objective] | {
        "metric": "None",
        "num_class": train.truth.shape[1],
        "learning_rate": rate,
        "min_data_in_leaf": int(np.clip(len(train) // 100, 2, 10)),
        "min_data_in_bin": 1 if len(train) < 300 else 3,
        "min_data_per_group": int(np.clip(len(train) // 100, 2, 30)),
        "max_cat_to_onehot": 8,
        "cat_smooth": 20,
        "lambda_l2": 1.0,
        "bin_construct_sample_cnt": 50_000,
        "force_col_wise": True,  # Left open, LightGBM chooses by timing both ways.
        "num_threads": 1,
        "seed": train.seed,
        "verbose": -1,
    }


def lightgbm_rows(
    matrix: np.ndarray, sample: Sample, start: np.ndarray, parameters: dict[str, Any], **more: Any
) -> lightgbm.Dataset:
    """`start` is the raw output to improve on: one for all rows, or one for each."""
    truth = sample.truth
    return lightgbm.Dataset(
        matrix,
        label=truth[:, 0] if truth.shape[1] == 1 else truth.argmax(axis=1),
        weight=None if sample.data.weights is None else sample.weights,
        init_score=np.broadcast_to(start, truth.shape).ravel(order="F").astype(float),
        params=parameters,
        **more,
    )


def new_booster(
    parameters: dict[str, Any],
    rows: lightgbm.Dataset,
    stopping: Stopping,
    inputs: Callable[[EncodedTable], tuple[np.ndarray, np.ndarray]],
) -> lightgbm.Booster:
    """`inputs` gives the matrix and the start of the validation rows, if there are any."""
    booster = lightgbm.Booster(parameters, rows)
    if validation := stopping.validation:
        matrix, start = inputs(validation.table)
        checks = lightgbm_rows(matrix, validation, start, parameters, reference=rows)
        booster.add_valid(checks, "validation")
    return booster


def boost(
    booster: lightgbm.Booster, rate: float, clock: Clock, stopping: Stopping
) -> lightgbm.Booster | None:
    """Add trees while they help, and return those up to the best round, if any helped.

    A position is the path so far: the sum of the learning rates.
    """
    started, path, best_round = time.perf_counter(), 0.0, 0
    stopping.improves(path, _validation_output(booster, stopping))
    for rounds in range(1, _MAX_ROUNDS + 1):
        booster.update()
        path += rate
        each = (time.perf_counter() - started) / rounds
        # A little is kept back, to store the trees.
        affordable = (clock.left() - 0.08 * each * rounds) / (1.08 * each)
        if rounds % _CHECK_EVERY and affordable > 1:
            continue
        if stopping.improves(path, _validation_output(booster, stopping)):
            best_round = rounds
        stalled = path - stopping.position > _PATIENCE + 0.1 * stopping.position
        if affordable <= 1 or stalled or stopping.has_arrived:
            break
        wanted = stopping.stop_at or _USUAL_PATH
        if rounds == _CHECK_EVERY and rate * affordable < wanted:
            rate = max(rate, min(0.3, wanted / affordable))
            booster.reset_parameter({"learning_rate": rate})
    if not best_round:
        return None
    return lightgbm.Booster(model_str=booster.model_to_string(num_iteration=best_round))


def _validation_output(booster: lightgbm.Booster, stopping: Stopping) -> np.ndarray | None:
    """LightGBM keeps these rows' output up to date, and shows it only to a metric."""
    outputs = []

    def note(output: np.ndarray, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        outputs.append(unlinked(stopping.objective, output.reshape(len(output), -1)))
        return "", 0.0, False

    booster.eval_valid(note)
    return outputs[0] if outputs else None


def tree_output(booster: lightgbm.Booster | None, matrix: np.ndarray) -> np.ndarray:
    if booster is None:
        return np.zeros((len(matrix), 1))
    return np.reshape(booster.predict(matrix, raw_score=True, num_threads=1), (len(matrix), -1))
