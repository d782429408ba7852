"""`AutoStackRegressor` and `AutoStackClassifier`: a raw table and some seconds in, a model out."""

from typing import Any

import pandas as pd

from outfold.ensemble.result import StackRecipe
from outfold.ensemble.stack import Stack
from outfold.stacking.auto.base import AutoStack
from outfold.stacking.base import ChosenRegressor, StackClassifier, from_result
from outfold.tables.containers import row_labels


class AutoStackRegressor(ChosenRegressor, AutoStack):
    """The most accurate regressor that `time_budget` seconds can buy, from a raw table.

    Args:
        time_budget: Seconds for the whole of `fit`. None runs a fixed plan, reproducibly.
        scoring: The metric that members and the blend are trained for: a short name such as
            "mae", "rmsle" or "quantile:0.9", or any scikit-learn scorer. Default: RMSE.
        quantiles: Levels such as `[0.1, 0.9]`, for `predict_quantiles`.
        exposure_column: The column, such as years insured, that predictions are proportional to.
        monotone: Maps a column to 1 or -1: as it grows, no prediction falls, or none rises.
        cv: As for `StackerRegressor`. By default, as many folds as the budget affords.
        extra_models: Your own estimators, to join the built-in ones. They get `X` as it is.
        prediction_columns: Columns of `X` that hold the OOF predictions of models trained
            elsewhere. They are members, not features. Give those models' folds as `cv`.
        column_kinds: Maps a column to "number", "category", "boolean", "date" or "text".
        time_column: The column that orders the rows. Splits then only look forward.
        time_gap: The time, such as "14D", to keep between training and validation rows.
        target_transform: "log" trains on the log of the target, and scores and predicts in
            its own units.
        learners: The names of the built-in learners to use. Default: all.
        recipe: The sizes and choices of an earlier fit. `best_stack_` sets it.
        text_model: A sentence-embedding model for text columns: a folder, or a name on the Hugging
            Face Hub such as "Xenova/all-MiniLM-L6-v2". It needs the `text` extra.
        on_error: "skip" a member that fails, or "raise".
        n_jobs: The cores to use. -1 means all.
        random_state: Seeds the folds and the members.
        cache, client: As for `StackerRegressor`.
        verbose: Show progress.

    Attributes:
        score_, score_se_: The honest score, in the scorer's sign, and its standard error.
        score_on_new_: The score for new entities or later dates, by the column that holds them.
        verdict_: A sentence on how the stack compares with its best member.
        leaderboard_, oof_, oof_prediction_: As for `StackerRegressor`.
        column_kinds_: How each column that is used was read.
        left_out_: The columns that are not used, each with the reason.
        notes_: Any copies among the rows, and any corner that was cut to keep the budget.
        quantile_scores_: For each of `quantiles`, the honest pinball loss and share of rows under.
        by_target_: If `y` has several columns, a fitted model for each. `score_` is their mean.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = AutoStackRegressor(time_budget=1).fit(X, y)
        >>> 50 < -model.score_ < 65  # The honest RMSE.
        True
        >>> model.predict_interval(X[:3], coverage=0.9).shape
        (3, 2)
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        scoring: Any = None,
        cv: Any = None,
        extra_models: Any = None,
        prediction_columns: Any = None,
        column_kinds: dict[Any, str] | None = None,
        time_column: Any = None,
        time_gap: Any = None,
        quantiles: Any = None,
        exposure_column: Any = None,
        monotone: dict[Any, int] | None = None,
        target_transform: str | None = None,
        learners: list[str] | None = None,
        recipe: list[StackRecipe] | None = None,
        text_model: Any = None,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def predict_quantiles(self, X: Any) -> pd.DataFrame:
        """A column for each level in `quantiles`, from the lowest. No two ever cross.

        Examples:
            >>> from sklearn.datasets import load_diabetes
            >>> from outfold import AutoStackRegressor
            >>> X, y = load_diabetes(return_X_y=True)
            >>> model = AutoStackRegressor(None, quantiles=[0.1, 0.9], learners=["linear"])
            >>> model.fit(X, y).predict_quantiles(X[:3]).columns.tolist()
            [0.1, 0.9]
        """
        self._check_fitted()
        if not self.result_.quantiles:
            raise ValueError("This model has no quantiles. Fit it with quantiles=[0.1, 0.9], say.")
        values = self._output(X, Stack.predict_quantiles)
        return pd.DataFrame(values, index=row_labels(X), columns=list(self.result_.quantiles))

    quantile_scores_ = from_result("quantile_scores")


class AutoStackClassifier(StackClassifier, AutoStack):
    """The most accurate classifier that `time_budget` seconds can buy, from a raw table.

    It is used as `AutoStackRegressor` is. The default metric is log loss.

    Args:
        pos_label: Of two classes, the one that a metric such as "f1" is about. Default: the rarer
            or, with `monotone` or several targets, the one that means yes.

    Attributes:
        threshold_: For two classes, the probability of `pos_label_` above which it is predicted.
            It is tuned where the metric depends on it, and is otherwise 0.5. You may set it.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from outfold import AutoStackClassifier
        >>> iris = load_iris(as_frame=True)
        >>> species = iris.target_names[iris.target]
        >>> model = AutoStackClassifier(time_budget=1).fit(iris.data, species)
        >>> model.predict(iris.data[::50]).tolist()
        ['setosa', 'versicolor', 'virginica']
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        scoring: Any = None,
        cv: Any = None,
        extra_models: Any = None,
        prediction_columns: Any = None,
        column_kinds: dict[Any, str] | None = None,
        time_column: Any = None,
        time_gap: Any = None,
        monotone: dict[Any, int] | None = None,
        pos_label: Any = None,
        learners: list[str] | None = None,
        recipe: list[StackRecipe] | None = None,
        text_model: Any = None,
        on_error: str = "skip",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())
