"""Gradient-boosted trees: LightGBM, stopped on validation rows and kept to its seconds."""

from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from outfold.core.links import LOG
from outfold.learners.base import Learner, scaled_at_random
from outfold.learners.boosting import boost, lightgbm_parameters, lightgbm_rows, rank_columns
from outfold.learners.encoding import EncodedTable
from outfold.learners.neighbours import Neighbours, best_plane
from outfold.learners.predictors import (
    Feature,
    PlainColumns,
    Ratios,
    ResidualTrees,
    Trees,
)
from outfold.learners.target_features import TargetMeans, TextScore
from outfold.learners.training import EarlyStopping, Sample, Timer

_TOP_CATEGORIES = 8
_TOP_FOR_TRIPLES = 5
_TOP_NUMBERS = 7
_CORRECTION_RATE = 0.05
_PLANE_ROWS = 12_000
_CORRECTION_SETTINGS: dict[str, Any] = {
    "num_leaves": 8,
    "extra_trees": True,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 40,
    "lambda_l2": 10.0,
    "max_bin": 63,
}
_TUNABLE_SETTINGS = {
    "num_leaves": (0.5, 3.0),
    "feature_fraction": (0.5, 1.4),
    "lambda_l2": (0.1, 4.0),
    "min_data_in_leaf": (0.6, 5.0),
}
_NUMBERS, _LEVELS = PlainColumns("numbers"), PlainColumns("levels")


@dataclass(frozen=True, kw_only=True)
class BoostedTrees(Learner):
    """On the columns as they are, with a score for any text.

    `settings` are LightGBM's own parameters. `rate_scale` multiplies the learning rate.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    rate_scale: float = 1.0
    max_columns: int = 600

    refits = 3
    can_be_monotone = True
    tunable: ClassVar = {"rate_scale": (0.45, 0.9)}

    def varied(self, rng: np.random.Generator) -> Self:
        settings = self.settings | scaled_at_random(self.settings, _TUNABLE_SETTINGS, rng)
        return replace(super().varied(rng), settings=settings)

    def features(self, rows: Sample) -> tuple[list[Feature], list[np.ndarray], list[int]]:
        """The features, their values for these rows, and the positions of categorical ones."""
        text, scores = TextScore.fit(rows)
        values = [rows.table.levels, rows.table.numbers, scores]
        return [_LEVELS, _NUMBERS, text], values, list(range(rows.table.levels.shape[1]))

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Trees:
        features, values, categorical = self.features(rows)
        trees = Trees(features, rows.constant())
        matrix = np.concatenate(values, axis=1, dtype=np.float32)
        first_number = sum(each.shape[1] for each in values[: features.index(_NUMBERS)])
        del values  # A large table would be held twice.
        rate = self.rate_scale * np.clip(0.025 * np.sqrt(rows.truth.size / 3000), 0.035, 0.12)
        rate *= rows.objective.learning_rate_scale
        parameters = lightgbm_parameters(rows, rate) | self.settings
        if (directions := rows.table.directions) is not None:
            signs = np.zeros(matrix.shape[1], dtype=int)
            signs[first_number : first_number + len(directions)] = directions
            parameters["monotone_constraints"] = signs.tolist()
        training = lightgbm_rows(
            matrix, rows, trees.start, parameters, categorical_feature=categorical
        )
        return boost(trees, rows, training, parameters, lambda _: trees.start, stopping, timer)


@dataclass(frozen=True, kw_only=True)
class DerivedTrees(BoostedTrees):
    """On what trees find hard to build: target means, neighbours, ratios and differences."""

    max_columns: int = 150

    max_cells = 10e6
    cells_per_second = 1.2e6

    def features(self, rows: Sample) -> tuple[list[Feature], list[np.ndarray], list[int]]:
        table, n_numbers = rows.table, rows.table.numbers.shape[1]
        ranked = rank_columns(rows)
        if table.directions is not None:  # What is derived from a number is not monotone in it.
            ranked = [c for c in ranked if c >= n_numbers or not table.directions[c]]
        distinct = {c: len(np.unique(table.numbers[:, c])) for c in ranked[:40] if c < n_numbers}
        categories = [column for column in ranked if column >= n_numbers]
        few_valued = [c for c, count in distinct.items() if 2 < count < min(500, len(rows) / 20)]
        if rows.truth.shape[1] > 4:
            few_valued = []
        keys = [[column] for column in categories + few_valued]
        discrete = [c for c in ranked if c in categories or (c in few_valued and distinct[c] <= 32)]
        keys += map(list, combinations(discrete[:_TOP_CATEGORIES], 2))
        many_levels = [c for c in categories if table.levels[:, c - n_numbers].max() > 50]
        keys += map(list, combinations(many_levels[:_TOP_FOR_TRIPLES], 3))
        top_numbers = [column for column, count in distinct.items() if count > 2][:_TOP_NUMBERS]
        pairs = np.array(list(combinations(top_numbers, 2)), dtype=int).reshape(-1, 2)
        spread = np.nan_to_num(table.numbers[:, top_numbers]).std(axis=0, dtype=float)
        units = np.ones(n_numbers, dtype=np.float32)
        units[top_numbers] = np.maximum(spread, 1e-12)

        ratios = Ratios(pairs, units)
        means, mean_values = TargetMeans.fit(rows, keys)
        text, scores = TextScore.fit(rows)
        neighbours, nearby = Neighbours.fit(rows, ranked)
        values = [table.numbers, table.levels, mean_values, scores, nearby, ratios.transform(table)]
        return [_NUMBERS, _LEVELS, means, text, neighbours, ratios], values, []


@dataclass(frozen=True, kw_only=True)
class Correction(Learner):
    """The second layer: small trees that start from a blend and learn what it gets wrong.

    Its table's first number is the blend's raw output. The differences of `n_members` members
    from that follow, and then the features. Neighbours are sought in `plane`, two columns of
    numbers, which by default the fit chooses.
    """

    n_members: int = 0
    plane: tuple[int, ...] | None = None
    max_columns: int = 10**6  # Screening would move the blend from the first column.

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> ResidualTrees:
        # Under a log link, to divide the target is to subtract from the output.
        is_log, table = rows.objective.link is LOG, rows.table
        centre, spread = (float(np.log(rows.spread)), 1.0) if is_log else (rows.centre, rows.spread)
        model = ResidualTrees(Trees([], np.zeros(1)), centre, spread)
        start = model.start(table)
        predicted = start if is_log else rows.objective.link.apply(start)
        residuals = (rows.linear_truth - predicted)[:, 0]
        plane = self._choose_plane(rows, residuals) if self.plane is None else self.plane
        neighbours, nearby = Neighbours.in_plane(rows, plane, residuals)
        trees = replace(model.trees, features=[_NUMBERS, _LEVELS, neighbours])
        matrix = np.concatenate([table.numbers, table.levels, nearby], axis=1, dtype=np.float32)
        parameters = lightgbm_parameters(rows, _CORRECTION_RATE) | _CORRECTION_SETTINGS
        training = lightgbm_rows(matrix, rows, start, parameters)
        return replace(
            model, trees=boost(trees, rows, training, parameters, model.start, stopping, timer)
        )

    def in_plane_of(self, fitted: Any) -> Self:
        """This learner, with the plane that one of its fits chose."""
        neighbours = fitted.predictor.trees.features[-1]
        return replace(self, plane=tuple(neighbours.plane.tolist()))

    def _choose_plane(self, rows: Sample, residuals: np.ndarray) -> tuple[int, ...]:
        table, first = rows.table, 1 + self.n_members
        numbers = EncodedTable(table.numbers[:, first:], table.levels[:, :0])
        features = replace(rows, data=replace(rows.data, X=numbers))
        ranked = [first + column for column in rank_columns(features)[:20]]
        chance = 1 / np.sqrt(min(len(rows), _PLANE_ROWS))
        return best_plane(table.numbers, ranked, residuals, 3 * chance, _PLANE_ROWS)
