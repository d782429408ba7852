"""Gradient-boosted trees on the columns as they are, with a score for any text."""

from typing import Any

import numpy as np

from outfold.learners.base import Clock, Learner
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.text_score import TextScore
from outfold.learners.objectives import constant
from outfold.learners.sample import Sample
from outfold.learners.stopping import Stopping
from outfold.learners.trees import (
    boost,
    lightgbm_parameters,
    lightgbm_rows,
    new_booster,
    tree_output,
)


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
        booster = new_booster(
            parameters, rows, stopping, lambda table: (self._features(table), self.start_)
        )
        self.booster_ = boost(booster, rate, clock, stopping)

    def _raw(self, table: EncodedTable) -> np.ndarray:
        return self.start_ + tree_output(self.booster_, self._features(table))
