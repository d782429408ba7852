"""What a learner is given to train with: its rows, a rule for stopping, and a timer."""

import copy
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, max_folds, split
from outfold.core.objectives import Objective
from outfold.learners.encoding import EncodedTable

_MAX_ROWS = 10_000
_COLUMNS_AT_ONCE = 128
_INNER_FOLDS = 5
_PARTS = 8
# A smaller gain is not worth a larger model.
_MIN_GAIN = 2e-4


class Columns(Protocol):
    def apply(self, table: EncodedTable) -> EncodedTable:
        """The table with fewer columns, or more."""


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """The positions of a wide table's numbers and levels that each say most about the target."""

    numbers: np.ndarray
    levels: np.ndarray

    @classmethod
    def fit(cls, table: EncodedTable, truth: np.ndarray, weights: np.ndarray, count: int) -> Self:
        rows = slice(None, None, 1 + len(table) // _MAX_ROWS)
        numbers, truth, weights = table.numbers[rows], truth[rows], weights[rows]
        targets = (truth - np.average(truth, axis=0, weights=weights + 1e-9)) * weights[:, None]
        targets /= targets.std(axis=0) + 1e-12
        starts = range(0, numbers.shape[1], _COLUMNS_AT_ONCE)
        scores = [_of_numbers(numbers[:, at : at + _COLUMNS_AT_ONCE], targets) for at in starts]
        scores += [_of_levels(column, targets) for column in table.levels[rows].T]
        kept = np.sort(np.argsort(-np.hstack(scores), kind="stable")[:count])
        width = numbers.shape[1]
        return cls(kept[kept < width], kept[kept >= width] - width)

    def apply(self, table: EncodedTable) -> EncodedTable:
        numbers = table.numbers.take(self.numbers, axis=1)
        levels = table.levels.take(self.levels, axis=1)
        directions = None if table.directions is None else table.directions[self.numbers]
        return replace(table, numbers=numbers, levels=levels, directions=directions)


def _of_numbers(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The evidence of a slope, of a V shape, and of a difference where values are missing."""
    missing = np.isnan(values)
    filled = np.where(missing, 0, values.astype(float))
    centred = np.where(
        missing, 0, filled - filled.sum(axis=0) / np.maximum((~missing).sum(axis=0), 1)
    )
    evidence = np.zeros(values.shape[1])
    for shape in (centred, np.abs(centred), missing.astype(float))[: 2 + missing.any()]:
        shape = shape - shape.mean(axis=0)
        energy = np.einsum("ij,ij->j", shape, shape) + 1e-30
        explained = ((shape.T @ targets) ** 2).sum(axis=1) / energy
        evidence = np.maximum(evidence, _beyond_chance(explained, targets.shape[1]))
    return evidence


def _of_levels(codes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    sums = np.array([np.bincount(codes, target) for target in targets.T])
    freedom = max(1, np.count_nonzero(counts) - 1) * targets.shape[1]
    return _beyond_chance((sums**2 / np.maximum(counts, 1)).sum(), freedom)


def _beyond_chance(chi_squared: Any, freedom: int) -> np.ndarray:
    return (chi_squared - freedom) / np.sqrt(2 * freedom)


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to learn from or to stop on.

    A numeric `truth` is the target less `centre`, over `spread`. The `weights` average 1.
    """

    data: Dataset
    truth: np.ndarray
    weights: np.ndarray
    seed: int
    objective: Objective
    centre: float = 0.0
    spread: float = 1.0

    @property
    def table(self) -> EncodedTable:
        return self.data.X

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def linear_truth(self) -> np.ndarray:
        """The truth for what fits least squares, such as a target mean. A log link logs it."""
        return self.objective.linearised(self.truth)

    def constant(self) -> np.ndarray:
        """The best raw output for a model that sees no features."""
        return self.objective.constant(self.truth, self.weights)

    def take(self, rows: np.ndarray) -> "Sample":
        data = self.data.take(rows)
        return replace(self, data=data, truth=self.truth[rows], weights=self.weights[rows])

    def subsample(self, n_rows: int) -> "Sample":
        if len(self) <= n_rows:
            return self
        return self.take(np.sort(np.random.default_rng(self.seed).permutation(len(self))[:n_rows]))

    def with_columns(self, columns: Columns | None) -> "Sample":
        if columns is None:
            return self
        return replace(self, data=replace(self.data, X=columns.apply(self.table)))

    @cached_property
    def unit_codes(self) -> np.ndarray:
        """A number that each row shares with its copies or its group, or else has to itself."""
        units = self.data.together
        return np.arange(len(self)) if units is None else pd.factorize(units)[0]

    @cached_property
    def inner_folds(self) -> list[Fold]:
        """For features that read labels. They respect groups and time order."""
        n_folds = min(_INNER_FOLDS, max_folds(self.data))
        return split(self.data, n_folds, self.seed) if n_folds > 1 else []


class EarlyStopping:
    """Finds the best `position` for the `validation` rows or, with none, the nearest `stop_at`.

    `held_out` is the rows' raw output. So that the choice does not flatter them, the rows are cut
    into parts, and each is predicted from the position that was best for the other parts.
    """

    def __init__(self, validation: Sample | None, stop_at: float | None) -> None:
        self.validation, self.stop_at = validation, stop_at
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
            losses = self.validation.objective.row_losses(raw, self.validation.truth)
            by_part = np.bincount(self._part, losses * self.validation.weights, _PARTS)
            self.loss = by_part.sum()
            better = self.loss - by_part < self._best_without * (1 - _MIN_GAIN)
            self._best_without[better] = (self.loss - by_part)[better]
            np.copyto(self.held_out, raw, where=better[self._part, None])
        if improved := self.loss < self.best_loss * (1 - _MIN_GAIN):
            self.position, self.best_loss = position, self.loss
        return bool(improved)

    @property
    def has_arrived(self) -> bool:
        return self.stop_at is not None and self.latest >= self.stop_at


def _parts(validation: Sample) -> np.ndarray:
    if validation.data.together is not None and validation.unit_codes.any():
        return validation.unit_codes % _PARTS
    return np.arange(len(validation)) * _PARTS // len(validation)


class Timer:
    """Tells how many of a fit's seconds are left. Given None, time never runs out.

    `sizes` collects what time made a fit cut short, by name. Given those as `limits`, and no
    seconds, another fit does as much work on any machine.
    """

    def __init__(self, seconds: float | None, limits: Mapping[str, float] | None = None) -> None:
        self.end = np.inf if seconds is None else time.perf_counter() + seconds
        self.limits, self.sizes = limits or {}, dict[str, float]()

    def left(self) -> float:
        return self.end - time.perf_counter()

    def part(self, share: float) -> Self:
        """A timer for this share of the seconds that are left. It adds to the same `sizes`."""
        timer = copy.copy(self)
        timer.end = time.perf_counter() + share * self.left()
        return timer

    def size(self, name: str, affordable: float, wanted: float = np.inf) -> float:
        """As much of what is `wanted` as time and the limits allow."""
        size = float(min(wanted, affordable, self.limits.get(name, np.inf)))
        if size < wanted:
            self.sizes[name] = size
        return size

    def steps(self, name: str, n_steps: int, part: float = 1.0) -> Iterator[float]:
        """The share done at each step, up to 1: of `n_steps`, or of this `part` of the time."""
        started, seconds = time.perf_counter(), part * max(self.left(), 1e-3)
        n_steps = max(1, round(self.size(name, np.inf, n_steps)))
        for step in range(1, n_steps + 1):
            progress = max(step / n_steps, (time.perf_counter() - started) / seconds)
            if progress > step / n_steps:
                self.sizes[name] = step / min(progress, 1.0)
            yield min(progress, 1.0)
            if progress >= 1:
                return
