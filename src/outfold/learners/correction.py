"""A second layer: small trees that start from a blend and learn what it gets wrong.

Its table's first number is the blend's raw output. The members' differences from that, and the
features, follow.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from outfold.learners.base import Clock, Learner
from outfold.learners.derived_boosting import rank_columns
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.neighbours import Neighbours, best_plane
from outfold.learners.objectives import constant, linked
from outfold.learners.sample import Sample
from outfold.learners.stopping import Stopping
from outfold.learners.trees import (
    boost,
    lightgbm_parameters,
    lightgbm_rows,
    new_booster,
    tree_output,
)

_RATE = 0.05
_PLANE_ROWS = 12_000
_SETTINGS: dict[str, Any] = {
    "num_leaves": 8,
    "extra_trees": True,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 40,
    "lambda_l2": 10.0,
    "max_bin": 63,
}


class Correction(Learner):
    """For one output: a number, or one of two classes.

    Neighbours are sought in `plane`, two columns of numbers. By default it is chosen in the fit.
    """

    most_columns = 10**6  # The blend must keep its place.

    def __init__(
        self,
        loss: str = "squared",
        n_members: int = 0,
        plane: tuple[int, ...] | None = None,
        stop_at: float | None = None,
        max_seconds: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.n_members = n_members
        self.plane = plane
        self.stop_at = stop_at
        self.max_seconds = max_seconds
        self.random_state = random_state

    def _learn(self, train: Sample, stopping: Stopping, clock: Clock) -> None:
        start = self._start(train.table)
        residuals = (train.truth - linked(self.objective_, start))[:, 0]
        plane = self._choose_plane(train, residuals) if self.plane is None else self.plane
        self.neighbours_, nearby = Neighbours.in_plane(train, plane, residuals)
        parameters = lightgbm_parameters(self.objective_, train, _RATE) | _SETTINGS
        rows = lightgbm_rows(_matrix(train.table, nearby), train, start, parameters)
        booster = new_booster(parameters, rows, stopping, self._inputs)
        self.booster_ = boost(booster, _RATE, clock, stopping)

    def _choose_plane(self, train: Sample, residuals: np.ndarray) -> tuple[int, ...]:
        table, first = train.table, 1 + self.n_members
        numbers = EncodedTable(table.numbers[:, first:], table.levels[:, :0])
        features = replace(train, data=replace(train.data, X=numbers))
        start = constant(self.objective_, train.truth, train.weights)
        ranked = [first + column for column in rank_columns(features, self.objective_, start)[:20]]
        chance = 1 / np.sqrt(min(len(train), _PLANE_ROWS))
        return best_plane(table.numbers, ranked, residuals, 3 * chance, _PLANE_ROWS)

    def _raw(self, table: EncodedTable) -> np.ndarray:
        matrix, start = self._inputs(table)
        return start + tree_output(self.booster_, matrix)

    def _inputs(self, table: EncodedTable) -> tuple[np.ndarray, np.ndarray]:
        return _matrix(table, self.neighbours_.transform(table)), self._start(table)

    def _start(self, table: EncodedTable) -> np.ndarray:
        return (table.numbers[:, :1] - self.centre_) / self.spread_


def _matrix(table: EncodedTable, nearby: np.ndarray) -> np.ndarray:
    return np.concatenate([table.numbers, table.levels, nearby], axis=1, dtype=np.float32)
