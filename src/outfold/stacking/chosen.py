"""What search and auto share: they chose the stack, so they owe an honest account of it."""

from typing import Any

import numpy as np

from outfold.engine.dataset import Dataset
from outfold.engine.estimates import Estimate
from outfold.metrics import Metric
from outfold.stacking.base import StackModel, StackRegressor
from outfold.stacking.held_out import HeldOut
from outfold.stacking.stack import Stack
from outfold.tasks import is_binary


class ChosenStack(StackModel):
    """Regressors have `target_transform`, and classifiers have `pos_label`."""

    scoring: Any
    time_column: Any
    time_budget: float | None

    def _checked_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Dataset, Metric]:
        budget = self.time_budget
        if budget is not None and not (isinstance(budget, int | float | np.number) and budget > 0):
            raise ValueError(f"time_budget must be a positive number of seconds, not {budget!r}.")
        transform = getattr(self, "target_transform", None)
        data = Dataset.checked(X, y, self._role, sample_weight, groups, transform, self.time_column)
        if data.target.ndim > 1:
            raise ValueError(
                f"{type(self).__name__} takes one target column, but y has {data.target.shape[1]}. "
                "Fit one model for each, or use a Stacker."
            )
        metric = Metric.of(self.scoring, data.task)
        metric.check(data.target, data.weights, data.X)
        return data, metric.about(getattr(self, "pos_label", None), data.target)

    def _adopt(
        self, stack: Stack, metric: Metric, score: Estimate | None, held_out: HeldOut | None
    ) -> None:
        self.stack_, self._held_out = stack, held_out
        self.score_ = np.nan if score is None else score.score
        self.score_se_ = np.nan if score is None else score.se
        if is_binary(stack.task):
            self.pos_label_ = stack.task.classes[metric.positive]
            self.threshold_ = stack.threshold if metric.positive else 1 - stack.threshold


class ChosenRegressor(StackRegressor, ChosenStack):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Two columns, a lower and an upper bound, which hold `coverage` of the true values.

        They are conformal: they come from the stack's errors on rows that it was not trained on.
        """
        block = self._block(X, "predict")
        if self._held_out is None:
            raise ValueError("Intervals need clean rows. Fit again with `holdout` above 0.")
        return self._held_out.interval(self.stack_.task, block, coverage)
