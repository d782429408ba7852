"""Scores from OOF predictions, with whatever is fitted on top of them cross-fitted too."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outfold.blending.blend import Blend, Blocks, Style
from outfold.engine.dataset import Dataset
from outfold.engine.estimates import Estimate, estimate
from outfold.engine.folds import Fold, covered_rows, merged_folds, most_folds, split
from outfold.engine.runs import MemberRun
from outfold.engine.thresholds import best_threshold, cross_fitted_thresholds, depends_on_threshold
from outfold.metrics import Metric
from outfold.predictions import Predictions
from outfold.tables.containers import Rows, row_labels, unique_names
from outfold.tasks import Regression, Task

_BLEND_FOLDS = 5


class Judge:
    """Everything here is about the covered rows: those that some fold predicts."""

    def __init__(
        self,
        data: Dataset,
        folds: list[Fold],
        metric: Metric,
        seed: int,
        tune_threshold: bool = False,
        blend_cells: float = np.inf,
    ) -> None:
        self.source, self.folds, self.metric, self.seed = data, folds, metric, seed
        self.blend_cells = blend_cells
        self.rows: Rows = np.flatnonzero(covered_rows(folds, len(data)))
        self.data = data if len(self.rows) == len(data) else data.take(self.rows)
        self.truth = data.task.encode(self.data.target)
        self.tunes_threshold = tune_threshold and depends_on_threshold(metric, self.data)

    def blocks(self, runs: Iterable[MemberRun]) -> dict[str, np.ndarray]:
        return {run.member.name: run.oof()[self.rows] for run in runs}

    def score(self, predicted: Predictions) -> float:
        data = self.data
        return self.metric.score(data.target, self._decided(predicted), data.weights, data.X)

    def estimate(self, predicted: Predictions) -> Estimate:
        return estimate(self.metric, self.data, self._decided(predicted))

    def threshold(self, predicted: Predictions) -> float:
        return best_threshold(self.metric, self.data, predicted) if self.tunes_threshold else 0.5

    def predictions(self, run: MemberRun) -> Predictions:
        """A member's OOF values, with margins turned into probabilities."""
        block = run.oof()[self.rows]
        if not margin_members([run]):
            return Predictions(block)
        return Predictions(self.cross_fitted_blend({"": block}, margins=[""]), margins=block)

    def fit_blend(
        self,
        blocks: Blocks,
        margins: Collection[str],
        rows: Any = slice(None),
        style: Style = "plain",
    ) -> Blend:
        if self.truth[rows].size > self.blend_cells:
            positions = np.random.default_rng(0).permutation(np.arange(len(self.truth))[rows])
            rows = np.sort(positions[: int(self.blend_cells / self.truth.shape[1])])
        weights = None if self.data.weights is None else self.data.weights[rows]
        return Blend.fit(
            _take(blocks, rows), self.truth[rows], weights, self.metric, margins, style
        )

    def cross_fitted_blend(
        self, blocks: Blocks, margins: Collection[str], style: Style = "plain"
    ) -> np.ndarray:
        """Blend each row by weights that were fitted on other rows, or else by equal weights."""
        blended = Blend.equal(blocks, self.metric.task, margins).apply(blocks)
        for train, test in self._blend_folds:
            blended[test] = self.fit_blend(blocks, margins, train, style).apply(_take(blocks, test))
        return blended

    def inner_folds(self, n_folds: int) -> list[Fold]:
        """Split the covered rows again."""
        data = self.data
        if data.times is None and (merged := merged_folds(self.folds, n_folds)):
            return merged
        n_folds = min(n_folds, most_folds(data))
        return split(data, n_folds, self.seed) if n_folds > 1 else []

    def _decided(self, predicted: Predictions) -> Predictions:
        if not self.tunes_threshold:
            return predicted
        return cross_fitted_thresholds(self.metric, self.data, predicted, self.inner_folds(2))

    @cached_property
    def _blend_folds(self) -> list[Fold]:
        folds = self.inner_folds(_BLEND_FOLDS)
        tested = covered_rows(folds, len(self.data))
        if folds and not tested.all():
            # The earliest rows have no past. Equal weights there would score another model.
            folds.append(Fold(np.flatnonzero(tested), np.flatnonzero(~tested)))
        return folds


def margin_members(runs: Iterable[MemberRun]) -> list[str]:
    return [run.member.name for run in runs if run.data.task.gives_margins(run.member.method)]


def column_names_for(task: Task, names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    return unique_names((column for name in names for column in task.columns(name)), taken)


def prediction_frame(task: Task, blocks: Blocks, X: Any) -> pd.DataFrame:
    """Blocks side by side, in the target's units, labelled like the rows of `X`."""
    shown = [task.decide(b) if isinstance(task, Regression) else b for b in blocks.values()]
    columns = column_names_for(task, blocks)
    return pd.DataFrame(np.column_stack(shown), columns=columns, index=row_labels(X))


def _take(blocks: Blocks, rows: Any) -> dict[str, np.ndarray]:
    return {name: block[rows] for name, block in blocks.items()}
