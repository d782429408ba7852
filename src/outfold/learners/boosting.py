"""LightGBM for any objective: its parameters, and boosting that stops early and keeps its time."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from outfold.core.links import IDENTITY
from outfold.core.objectives import Pinball
from outfold.learners.encoding import EncodedTable
from outfold.learners.predictors import Trees, lightgbm
from outfold.learners.training import EarlyStopping, Sample, Timer

_RANKING_ROWS = 4000
_MAX_ROUNDS = 5000
_CHECK_EVERY = 5
# As sums of learning rates: the training that most tables need, and how long to wait for a gain.
_USUAL_PATH = 20.0
_PATIENCE = 1.5


def rank_columns(train: Sample) -> list[int]:
    """Numbers and then levels, by position, from most to least useful to a small booster."""
    sample = train.take(np.arange(0, len(train), 1 + len(train) // _RANKING_ROWS))
    table = sample.table
    matrix = np.concatenate([table.numbers, table.levels], axis=1, dtype=np.float32)
    if not matrix.shape[1]:
        return []
    categorical = list(range(table.numbers.shape[1], matrix.shape[1]))
    return by_gain(small_booster(matrix, sample, categorical))


def small_booster(matrix: np.ndarray, sample: Sample, categorical: list[int]) -> lightgbm.Booster:
    """A rough fit in a moment. Its output adds to the sample's `constant`."""
    parameters = lightgbm_parameters(sample, rate=0.25)
    parameters |= {"num_leaves": 10, "max_bin": 63, "feature_fraction": 0.6, "lambda_l2": 10.0}
    rows = lightgbm_rows(
        matrix, sample, sample.constant(), parameters, categorical_feature=categorical
    )
    booster = lightgbm.Booster(parameters, rows)
    for _ in range(max(3, 20 // sample.truth.shape[1])):
        booster.update(fobj=_own_steps(sample))
    return booster


def by_gain(booster: lightgbm.Booster) -> list[int]:
    return np.argsort(-booster.feature_importance("gain"), kind="stable").tolist()


def lightgbm_parameters(train: Sample, rate: float) -> dict[str, Any]:
    return (_named_objective(train) or {"objective": "none"}) | {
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


def boost(
    trees: Trees,
    rows: Sample,
    training: lightgbm.Dataset,
    parameters: dict[str, Any],
    start: Callable[[EncodedTable], np.ndarray],
    stopping: EarlyStopping,
    timer: Timer,
) -> Trees:
    """Add trees while they help, and return `trees` with those up to the best round.

    `start` gives the raw output to improve on. A position is the sum of the learning rates so
    far, so that it means the same after the rate was raised to save time.
    """
    booster, rate = lightgbm.Booster(parameters, training), parameters["learning_rate"]
    if validation := stopping.validation:
        matrix, offsets = trees.matrix(validation.table), start(validation.table)
        checks = lightgbm_rows(matrix, validation, offsets, parameters, reference=training)
        booster.add_valid(checks, "validation")
    started, path, best_round, steps = time.perf_counter(), 0.0, 0, _own_steps(rows)
    stopping.improves(path, _validation_output(booster, stopping))
    for rounds in range(1, _MAX_ROUNDS + 1):
        booster.update(fobj=steps)
        path += rate
        each = (time.perf_counter() - started) / rounds
        # A little is kept back, to store the trees.
        affordable = (timer.left() - 0.08 * each * rounds) / (1.08 * each)
        affordable = timer.size("rounds", rounds + affordable) - rounds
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
        return trees
    kept = booster.model_to_string(num_iteration=best_round)
    return replace(trees, booster=lightgbm.Booster(model_str=kept))


def _named_objective(rows: Sample) -> dict[str, Any] | None:
    """LightGBM's own quantile loss refits each leaf, and so takes no monotone constraints."""
    is_barred = isinstance(rows.objective, Pinball) and rows.table.directions is not None
    return None if is_barred else rows.objective.lightgbm


def _own_steps(rows: Sample) -> Callable[..., tuple[np.ndarray, np.ndarray]] | None:
    """Gradients and curvatures, for an objective that LightGBM cannot do by name.

    A row's curvature is its gradient over its residual, so that a leaf steps about as far as its
    residuals reach, whether those are large or small.
    """
    if _named_objective(rows):
        return None
    truth, target, weights = rows.truth, rows.linear_truth, rows.weights[:, None]

    def steps(output: np.ndarray, _: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
        raw = output[:, None].astype(np.float32)
        gradient, reach = weights * rows.objective.gradient(raw, truth), np.abs(raw - target)
        curvature = np.abs(gradient) / (reach + 0.5 * reach.mean() + 1e-6)
        unit = curvature.mean() + 1e-12  # LightGBM's penalties count in rows.
        return (gradient / unit)[:, 0], (curvature / unit)[:, 0] + 1e-3 * rows.weights

    return steps


def _validation_output(booster: lightgbm.Booster, stopping: EarlyStopping) -> np.ndarray | None:
    """LightGBM keeps these rows' output up to date, and shows it only to a metric."""
    if stopping.validation is None:
        return None
    validation, outputs = stopping.validation, []
    link = validation.objective.link if _named_objective(validation) else IDENTITY

    def note(output: np.ndarray, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        outputs.append(link.invert(output.reshape(len(output), -1)))
        return "", 0.0, False

    booster.eval_valid(note)
    return outputs[0]
