"""LightGBM, stopped on validation rows and paced to its time allowance."""

import time
from typing import Any

import numpy as np

from outfold.learners.base import Clock, Learner
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.text_score import TextScore
from outfold.learners.objectives import constant, unlinked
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


class BoostedTrees(Learner):
    """`settings` are LightGBM's own parameters. `pace` multiplies the learning rate."""

    refits = 3
    most_columns = 600

    def __init__(
        self,
        loss: str = "squared",
        settings: dict[str, Any] | None = None,
        pace: float = 1.0,
        stop_at: float | None = None,
        max_seconds: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.settings = settings
        self.pace = pace
        self.stop_at = stop_at
        self.max_seconds = max_seconds
        self.random_state = random_state

    def _fit_features(self, train: Sample) -> tuple[np.ndarray, list[int]]:
        """The training matrix, and the positions of its categorical columns."""
        self.text_, scores = TextScore.fit(train)
        table = train.table
        matrix = np.concatenate([table.levels, table.numbers, scores], axis=1, dtype=np.float32)
        return matrix, list(range(table.levels.shape[1]))

    def _features(self, table: EncodedTable) -> np.ndarray:
        blocks = [table.levels, table.numbers, self.text_.transform(table)]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def _learn(self, train: Sample, stopping: Stopping, clock: Clock) -> None:
        self.start_ = constant(self.objective_, train.truth, train.weights)
        matrix, categorical = self._fit_features(train)
        rate = self.pace * np.clip(0.025 * np.sqrt(train.truth.size / 3000), 0.035, 0.12)
        rate *= 1.5 if self.objective_ == "absolute" else 1  # Its gradients are clipped.
        parameters = lightgbm_parameters(self.objective_, train, rate) | (self.settings or {})
        rows = lightgbm_rows(
            matrix, train, self.start_, parameters, categorical_feature=categorical
        )
        booster = lightgbm.Booster(parameters, rows)
        if validation := stopping.validation:
            held_out = self._features(validation.table)
            checks = lightgbm_rows(held_out, validation, self.start_, parameters, reference=rows)
            booster.add_valid(checks, "validation")
        self.booster_ = boost(booster, rate, clock, stopping)

    def _raw(self, table: EncodedTable) -> np.ndarray:
        return self.start_ + tree_output(self.booster_, self._features(table))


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
