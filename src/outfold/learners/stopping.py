"""Choosing where to stop training, without flattering the rows that the choice rests on."""

import numpy as np
import pandas as pd

from outfold.learners.objectives import row_losses
from outfold.learners.sample import Sample

_PARTS = 8
# A smaller gain is not worth a larger model.
_LEAST_GAIN = 2e-4


class Stopping:
    """Finds the best `position` for the `validation` rows or, with none, the nearest `stop_at`.

    `held_out` is the rows' raw output, each part's from where the other parts would have stopped.
    """

    def __init__(self, objective: str, validation: Sample | None, stop_at: float | None) -> None:
        self.objective, self.validation, self.stop_at = objective, validation, stop_at
        self.position, self.best_loss = 0.0, np.inf
        self.latest, self.loss = 0.0, np.inf
        if validation:
            self.held_out = np.zeros(validation.truth.shape)
            self._part = _parts(validation)
            self._best_without = np.full(_PARTS, np.inf)

    def improves(self, position: float, raw: np.ndarray | None) -> bool:
        """Whether this position, where the validation rows get `raw`, is the best so far."""
        self.latest = position
        if self.validation is None or raw is None:
            self.loss = abs((self.stop_at or 0) - position)
        else:
            losses = row_losses(self.objective, raw, self.validation.truth)
            by_part = np.bincount(self._part, losses * self.validation.weights, _PARTS)
            self.loss = by_part.sum()
            better = self.loss - by_part < self._best_without * (1 - _LEAST_GAIN)
            self._best_without[better] = (self.loss - by_part)[better]
            np.copyto(self.held_out, raw, where=better[self._part, None])
        if improved := self.loss < self.best_loss * (1 - _LEAST_GAIN):
            self.position, self.best_loss = position, self.loss
        return bool(improved)

    @property
    def has_arrived(self) -> bool:
        return self.stop_at is not None and self.latest >= self.stop_at


def _parts(validation: Sample) -> np.ndarray:
    groups = validation.data.groups
    if groups is not None and (codes := pd.factorize(groups)[0]).any():
        return codes % _PARTS
    return np.arange(len(validation)) * _PARTS // len(validation)
