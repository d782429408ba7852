"""Gradient-boosted trees: LightGBM, stopped on validation rows and kept to its seconds."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from outfold.core.links import IDENTITY, LOG
from outfold.core.objectives import Pinball
from outfold.learners.base import Learner
from outfold.learners.encoding import EncodedTable
from outfold.learners.neighbours import Neighbours, best_plane
from outfold.learners.predictors import (
    Feature,
    PlainColumns,
    Ratios,
    ResidualTrees,
    Trees,
    lightgbm,
)
from outfold.learners.target_features import TargetMeans, TextScore
from outfold.learners.training import EarlyStopping, Sample, Timer

_TOP_CATEGORIES = 8
_TOP_FOR_TRIPLES = 5
_TOP_NUMBERS = 7
_RANKING_ROWS = 4000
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
_NUMBERS, _LEVELS = PlainColumns("numbers"), PlainColumns("levels")
_MAX_ROUNDS = 5000
_CHECK_EVERY = 5
# As sums of learning rates: the training that most tables need, and how long to wait for a gain.
_USUAL_PATH = 20.0
_PATIENCE = 1.5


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


def rank_columns(train: Sample) -> list[int]:
    """Numbers and then levels, by position, from most to least useful to a small booster."""
    sample = train.take(np.arange(0, len(train), 1 + len(train) // _RANKING_ROWS))
    table = sample.table
    matrix = np.concatenate([table.numbers, table.levels], axis=1, dtype=np.float32)
    if not matrix.shape[1]:
        return []
    parameters = lightgbm_parameters(sample, rate=0.3)
    parameters |= {"num_leaves": 12, "max_bin": 63, "feature_fraction": 0.6}
    categorical = list(range(table.numbers.shape[1], matrix.shape[1]))
    rows = lightgbm_rows(
        matrix, sample, train.constant(), parameters, categorical_feature=categorical
    )
    booster = lightgbm.Booster(parameters, rows)
    for _ in range(max(2, 20 // sample.truth.shape[1])):
        booster.update(fobj=_own_steps(sample))
    return np.argsort(-booster.feature_importance("gain"), kind="stable").tolist()


def lightgbm_parameters(train: Sample, rate: float) -> dict[str, Any]:
    return (_named_objective(train) or {"objective": "none"}) | {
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
    trees: Trees,
    rows: Sample,
    training: lightgbm.Dataset,
    parameters: dict[str, Any],
    start: Callable[[EncodedTable], np.ndarray],
    stopping: EarlyStopping,
    timer: Timer,
) -> Trees:
    """Add trees while they help, and return `trees` with those up to the best round.

    `start` gives the raw output to improve on. A position is the sum of the learning rates so
    far, so that it means the same after the rate was raised to save time.
    """
    booster, rate = lightgbm.Booster(parameters, training), parameters["learning_rate"]
    if validation := stopping.validation:
        matrix, offsets = trees.matrix(validation.table), start(validation.table)
        checks = lightgbm_rows(matrix, validation, offsets, parameters, reference=training)
        booster.add_valid(checks, "validation")
    started, path, best_round, steps = time.perf_counter(), 0.0, 0, _own_steps(rows)
    stopping.improves(path, _validation_output(booster, stopping))
    for rounds in range(1, _MAX_ROUNDS + 1):
        booster.update(fobj=steps)
        path += rate
        each = (time.perf_counter() - started) / rounds
        # A little is kept back, to store the trees.
        affordable = (timer.left() - 0.08 * each * rounds) / (1.08 * each)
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
        return trees
    kept = booster.model_to_string(num_iteration=best_round)
    return replace(trees, booster=lightgbm.Booster(model_str=kept))


def _named_objective(rows: Sample) -> dict[str, Any] | None:
    """LightGBM's own quantile loss refits each leaf, and so takes no monotone constraints."""
    is_barred = isinstance(rows.objective, Pinball) and rows.table.directions is not None
    return None if is_barred else rows.objective.lightgbm


def _own_steps(rows: Sample) -> Callable[..., tuple[np.ndarray, np.ndarray]] | None:
    """Gradients and curvatures, for an objective that LightGBM cannot do by name.

    A row's curvature is its gradient over its residual, so that a leaf steps about as far as its
    residuals reach, whether those are large or small.
    """
    if _named_objective(rows):
        return None
    truth, target, weights = rows.truth, rows.linear_truth, rows.weights[:, None]

    def steps(output: np.ndarray, _: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
        raw = output[:, None].astype(np.float32)
        gradient, reach = weights * rows.objective.gradient(raw, truth), np.abs(raw - target)
        curvature = np.abs(gradient) / (reach + 0.5 * reach.mean() + 1e-6)
        unit = curvature.mean() + 1e-12  # LightGBM's penalties count in rows.
        return (gradient / unit)[:, 0], (curvature / unit)[:, 0] + 1e-3 * rows.weights

    return steps


def _validation_output(booster: lightgbm.Booster, stopping: EarlyStopping) -> np.ndarray | None:
    """LightGBM keeps these rows' output up to date, and shows it only to a metric."""
    if stopping.validation is None:
        return None
    validation, outputs = stopping.validation, []
    link = validation.objective.link if _named_objective(validation) else IDENTITY

    def note(output: np.ndarray, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        outputs.append(link.invert(output.reshape(len(output), -1)))
        return "", 0.0, False

    booster.eval_valid(note)
    return outputs[0]
