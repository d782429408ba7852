"""LightGBM on what trees find hard to build: target means, neighbours, ratios and differences."""

from itertools import combinations

import numpy as np

from outfold.learners.boosting import BoostedTrees
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.neighbours import Neighbours
from outfold.learners.features.target_means import TargetMeans
from outfold.learners.features.text_score import TextScore
from outfold.learners.sample import Sample
from outfold.learners.trees import lightgbm, lightgbm_parameters, lightgbm_rows

_TOP_CATEGORIES = 8
_TOP_FOR_TRIPLES = 5
_TOP_NUMBERS = 7
_RANKING_ROWS = 4000


class DerivedTrees(BoostedTrees):
    most_columns = 150
    most_cells = 10e6
    cells_per_second = 1.2e6

    def _fit_features(self, train: Sample) -> tuple[np.ndarray, list[int]]:
        table, n_numbers = train.table, train.table.numbers.shape[1]
        ranked = rank_columns(train, self.objective_, self.start_)
        distinct = {c: len(np.unique(table.numbers[:, c])) for c in ranked[:40] if c < n_numbers}
        categories = [column for column in ranked if column >= n_numbers]
        few_valued = [c for c, count in distinct.items() if 2 < count < min(500, len(train) / 20)]
        if train.truth.shape[1] > 4:
            few_valued = []
        keys = [[column] for column in categories + few_valued]
        discrete = [c for c in ranked if c in categories or (c in few_valued and distinct[c] <= 32)]
        keys += map(list, combinations(discrete[:_TOP_CATEGORIES], 2))
        many_levels = [c for c in categories if table.levels[:, c - n_numbers].max() > 50]
        keys += map(list, combinations(many_levels[:_TOP_FOR_TRIPLES], 3))
        top_numbers = [column for column, count in distinct.items() if count > 2][:_TOP_NUMBERS]
        self.pairs_ = np.array(list(combinations(top_numbers, 2)), dtype=int).reshape(-1, 2)
        spread = np.nan_to_num(table.numbers[:, top_numbers]).std(axis=0, dtype=float)
        self.units_ = np.ones(n_numbers, dtype=np.float32)
        self.units_[top_numbers] = np.maximum(spread, 1e-12)
        self.means_, means = TargetMeans.fit(train, keys)
        self.text_, scores = TextScore.fit(train)
        self.neighbours_, nearby = Neighbours.fit(train, ranked)
        return self._assemble(table, [means, scores, nearby]), []

    def _features(self, table: EncodedTable) -> np.ndarray:
        derivers = self.means_, self.text_, self.neighbours_
        return self._assemble(table, [deriver.transform(table) for deriver in derivers])

    def _assemble(self, table: EncodedTable, derived: list[np.ndarray]) -> np.ndarray:
        with np.errstate(all="ignore"):
            first, second = ((table.numbers / self.units_)[:, side] for side in self.pairs_.T)
            combined = np.hstack([first / second, first + second, first - second])
        combined[~np.isfinite(combined)] = np.nan
        blocks = [table.numbers, table.levels, *derived, combined]
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def rank_columns(train: Sample, objective: str, start: np.ndarray) -> list[int]:
    """Numbers and then levels, by position, from most to least useful to a small booster."""
    sample = train.take(np.arange(0, len(train), 1 + len(train) // _RANKING_ROWS))
    table = sample.table
    matrix = np.concatenate([table.numbers, table.levels], axis=1, dtype=np.float32)
    if not matrix.shape[1]:
        return []
    parameters = lightgbm_parameters(objective, sample, rate=0.3)
    parameters |= {"num_leaves": 12, "max_bin": 63, "feature_fraction": 0.6}
    categorical = list(range(table.numbers.shape[1], matrix.shape[1]))
    rows = lightgbm_rows(matrix, sample, start, parameters, categorical_feature=categorical)
    booster = lightgbm.train(parameters, rows, max(2, 20 // sample.truth.shape[1]))
    return np.argsort(-booster.feature_importance("gain"), kind="stable").tolist()
