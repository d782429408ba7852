"""The members' out-of-fold predictions beside the labels, however they were made."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.decisions import Decision
from outfold.core.estimates import Estimate, estimate
from outfold.core.folds import Fold, covered_rows, max_folds, merged_folds, split
from outfold.core.metrics import Metric, OOFColumn, Predictions
from outfold.core.tasks import Regression, Task, classes_compete
from outfold.ensemble.combiners import (
    AVERAGE,
    NON_NEGATIVE,
    Blend,
    Blocks,
    Calibration,
    Combiner,
    CombinerMethod,
)
from outfold.ensemble.deciding import best_decision, cross_fitted_decisions, depends_on_decision
from outfold.ensemble.held_out import CrossFitted
from outfold.tables.containers import Rows, row_labels, unique_names

_CROSS_FITTING_FOLDS = 5
_RUN, _MIN_RUNS = 12, 1000


class OOFTable:
    """Scores predictions of its rows, and fits and cross-fits combiners on its members.

    `blocks` has each member's output for the table's rows, and `margins` names those that need
    calibrating. `rows` are the positions of the table's rows in the training table.

    Args:
        data: The training table.
        metric: What to score by, and through its objective, what to fit combiners to.
        folds: The folds that made the predictions, if known. The table then holds only the rows
            that they cover, and keeps each fold's rows together when it cross-fits.
        seed: Seeds any other split.
        tune_decision: If the metric is one on labels, cross-fit a decision for every score.
        max_cells: A combiner is fitted to a sample of at most so many cells of the target.
    """

    def __init__(
        self,
        data: Dataset,
        metric: Metric,
        folds: Sequence[Fold] = (),
        seed: int = 0,
        tune_decision: bool = False,
        max_cells: float = np.inf,
    ) -> None:
        self.metric, self.folds, self.seed, self.max_cells = metric, list(folds), seed, max_cells
        covered = covered_rows(self.folds, len(data)) if folds else np.ones(len(data), dtype=bool)
        self.rows: Rows = np.flatnonzero(covered)
        self._n_rows = len(data)
        self.data = data if covered.all() else data.take(self.rows)
        self.truth = data.task.encode(self.data.target)
        self.tunes_decision = tune_decision and depends_on_decision(metric, self.data)
        self.blocks: dict[str, np.ndarray] = {}
        self.margins: set[str] = set()
        self._probabilities: dict[str, np.ndarray] = {}
        self._inner_folds: dict[int, list[Fold]] = {}

    def with_members(self, columns: Mapping[str, OOFColumn]) -> Self:
        """The same rows with these members, whose blocks have every row of the training table."""
        margins = {name for name, column in columns.items() if column.is_margins}
        blocks = {
            name: block if len(block) == len(self.rows) else block[self.rows]
            for name, (block, _) in columns.items()
        }
        return self._with(blocks, margins)

    def only(self, names: Iterable[str]) -> Self:
        blocks = {name: self.blocks[name] for name in names}
        return self._with(blocks, self.margins & blocks.keys())

    def calibrated(self) -> Self:
        """This table with cross-fitted probabilities in place of margins."""
        return self._with({name: self.predictions(name).block for name in self.blocks}, set())

    def predictions(self, name: str) -> Predictions:
        """A member's values or probabilities, and any margins behind them."""
        if name not in self.margins:
            return Predictions(self.blocks[name])
        if name not in self._probabilities:
            self._probabilities[name] = self.only([name]).cross_fit(NON_NEGATIVE).block
        return Predictions(self._probabilities[name], margins=self.blocks[name])

    def average(self) -> Predictions:
        """The plain average, which a stack is shown beside."""
        total = np.zeros(self.truth.shape)
        for block in self.calibrated().blocks.values():
            total += block
        return Predictions(total / len(self.blocks))

    def fitting_at_most(self, max_cells: float) -> Self:
        table = copy.copy(self)
        table.max_cells = max_cells
        return table

    def deciding(self) -> Self:
        """This table, tuning the decision if the metric has one."""
        table = copy.copy(self)
        table.tunes_decision = depends_on_decision(self.metric, self.data)
        return table

    def unscorable(self) -> dict[str, str]:
        """The members whose score is not finite, and why."""
        metric, reasons = self.metric, dict[str, str]()
        if not metric.may_be_undefined:
            return reasons
        for name, block in self.blocks.items():
            data = self.data
            score = metric.score(data.target, self.predictions(name), data.weights, data.X)
            if not np.isfinite(score):
                reasons[name] = f"its {metric.label} is not a finite number."
                if (
                    isinstance(data.task, Regression)
                    and (low := data.task.decide(block).min()) <= 0
                ):
                    reasons[name] += (
                        f" It predicts as low as {low:.3g}. Use a model whose predictions are "
                        "positive, such as one with a log link."
                    )
        return reasons

    def fit(self, method: CombinerMethod, rows: Any = slice(None)) -> Combiner:
        """Calibrate any margins and fit a combiner, on these rows."""
        if self.truth[rows].size > self.max_cells:
            rows = _sample(np.arange(len(self.truth))[rows], self.max_cells / self.truth.shape[1])
        truth, weights = self.truth[rows], self.data.row_weights[rows]
        weights = weights if weights.any() else np.ones(len(truth))
        blocks, compete = dict(_RowsOf(self.blocks, rows)), classes_compete(self.data.task)
        calibrations = {
            name: Calibration.fit(block, truth, weights, compete)
            for name, block in blocks.items()
            if name in self.margins
        }
        objective, scale = self.metric.objective, self.metric.objective.scale
        values = {name: scale.invert(block) for name, block in blocks.items()}
        values |= {name: each.apply(blocks[name]) for name, each in calibrations.items()}
        combiner = method.fit(values, scale.invert(truth), weights, objective)
        labels = cache(lambda: self.labels_of(np.arange(len(self.truth))[rows]))

        def score(candidate: Combiner) -> float:
            data, block = labels(), candidate.predict(blocks)
            decision = best_decision(self.metric, data, block) if self.tunes_decision else None
            predicted = Predictions(block, decision=decision)
            return self.metric.score(data.target, predicted, data.weights, data.X)

        fitted = replace(combiner, calibrations=calibrations, scale=scale.name)
        return method.refine(fitted, blocks, score)

    def cross_fit(self, method: CombinerMethod) -> Predictions:
        """Predict each row by a combiner that was fitted on other rows."""
        if method is AVERAGE:  # It reads no label.
            return self.average()
        folds = self._covering_folds(_CROSS_FITTING_FOLDS)
        if not folds:  # With too few rows to split, only the plain average reads no label.
            task, weights = self.data.task, dict.fromkeys(self.blocks, 1 / len(self.blocks))
            unfitted = Calibration(1.0, np.zeros(task.width), classes_compete(task))
            return Predictions(
                Blend(weights, dict.fromkeys(self.margins, unfitted)).predict(self.blocks)
            )
        combined = np.empty(self.truth.shape)
        for train, test in folds:
            combined[test] = self.fit(method, train).predict(_RowsOf(self.blocks, test))
        return Predictions(combined)

    def score(self, predicted: Predictions, rows: Rows | None = None) -> float:
        """`predicted` has all the table's rows, of which only `rows` count if they are given."""
        data, predicted = self._scored(predicted, rows)
        return self.metric.score(data.target, predicted, data.weights, data.X)

    def estimate(self, predicted: Predictions, rows: Rows | None = None) -> Estimate:
        """The score with its sampling error."""
        return estimate(self.metric, *self._scored(predicted, rows))

    def decision(self, predicted: Predictions, rows: Rows | None = None) -> Decision | None:
        """The rule that scores best on these rows, by default all."""
        if not self.tunes_decision:
            return None
        rows = np.arange(len(self.truth)) if rows is None else rows
        return best_decision(self.metric, self.labels_of(rows), predicted.block[rows])

    def labels_of(self, rows: Rows) -> Dataset:
        """These rows, with their features only if the scorer may read them."""
        features = self.data.X if self.metric.may_read_features else None
        return replace(self.data, X=features).take(rows)

    def of_all_rows(self, predicted: Predictions) -> CrossFitted:
        """These predictions, in their places among the training rows."""
        return CrossFitted.of(self._n_rows, self.rows, predicted.block, self.folds)

    def inner_folds(self, n_folds: int) -> list[Fold]:
        """Split the table's rows again. There are no folds if they are too few."""
        if n_folds not in self._inner_folds:
            data = self.data
            folds = merged_folds(self.folds, n_folds) if self.folds and data.times is None else []
            if not folds and (count := min(n_folds, max_folds(data))) > 1:
                folds = split(data, count, self.seed)
            self._inner_folds[n_folds] = folds
        return self._inner_folds[n_folds]

    def _covering_folds(self, n_folds: int) -> list[Fold]:
        folds = self.inner_folds(n_folds)
        tested = covered_rows(folds, len(self.data))
        if not folds or tested.all():
            return folds
        # The earliest rows have no past, so they take the later rows' fit.
        return [*folds, Fold(np.flatnonzero(tested), np.flatnonzero(~tested))]

    def _scored(self, predicted: Predictions, rows: Rows | None) -> tuple[Dataset, Predictions]:
        if self.tunes_decision:
            labels, folds = self.labels_of(np.arange(len(self.truth))), self._covering_folds(2)
            predicted = cross_fitted_decisions(self.metric, labels, predicted, folds)
        return (
            (self.data, predicted) if rows is None else (self.labels_of(rows), predicted.take(rows))
        )

    def _with(self, blocks: dict[str, np.ndarray], margins: set[str]) -> Self:
        table = copy.copy(self)
        table.blocks, table.margins, table._probabilities = blocks, margins, {}
        return table


@dataclass(frozen=True, eq=False)
class _RowsOf(Mapping[str, np.ndarray]):
    """Some rows of each block, taken when it is asked for, so that they are never all held."""

    blocks: Blocks
    rows: Any

    def __getitem__(self, name: str) -> np.ndarray:
        block = self.blocks[name]
        # One column is gathered several times as fast without its second axis.
        return block[:, 0][self.rows][:, None] if block.shape[1] == 1 else block[self.rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self.blocks)

    def __len__(self) -> int:
        return len(self.blocks)


def _sample(rows: Rows, count: float) -> Rows:
    """In short runs, which memory gives up several times as fast as single rows."""
    length = min(_RUN, 1 + int(count) // _MIN_RUNS)
    runs = rows[: len(rows) // length * length].reshape(-1, length)
    chosen = np.random.default_rng(0).choice(len(runs), max(1, int(count) // length), replace=False)
    return runs[np.sort(chosen)].ravel()


def column_names_for(task: Task, names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    return unique_names((column for name in names for column in task.columns(name)), taken)


def in_users_units(task: Task, block: np.ndarray) -> np.ndarray:
    """A block of logs as the numbers themselves."""
    return task.decide(block).reshape(block.shape) if isinstance(task, Regression) else block


def prediction_frame(task: Task, blocks: Blocks, X: Any) -> pd.DataFrame:
    """Blocks side by side, in the target's units, labelled like the rows of `X`."""
    shown = [in_users_units(task, block) for block in blocks.values()]
    columns = column_names_for(task, blocks)
    return pd.DataFrame(np.vstack([each.T for each in shown]).T, row_labels(X), columns, copy=False)
