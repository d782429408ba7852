"""The small learners that a stack is distilled into. They use only what ONNX can compute."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from outfold.core.links import LOG, LOGIT, SOFTMAX
from outfold.core.objectives import (
    BinaryLogLoss,
    Objective,
    PoissonDeviance,
    SquaredError,
    SquaredLogError,
)
from outfold.learners.base import Learner
from outfold.learners.nets import NeuralNet
from outfold.learners.predictors import Feature, PlainColumns
from outfold.learners.target_features import TargetMeans, TextScore
from outfold.learners.training import Sample
from outfold.learners.trees import BoostedTrees

STUDENT_NAMES = ("compact_trees", "compact_net")
# More would not be quick to run. See `Timer`.
LIMITS = {"rounds": 250.0}


class SoftLogLoss(BinaryLogLoss):
    """For a target that is itself a probability."""

    lightgbm: ClassVar = {"objective": "cross_entropy"}


def imitation_of(objective: Objective) -> Objective:
    """The loss for copying a model's output. A quantile is copied as any other number is."""
    if objective.link is LOGIT:
        return SoftLogLoss()
    if objective.link is SOFTMAX or isinstance(objective, SquaredLogError):
        return objective
    return PoissonDeviance() if objective.link is LOG else SquaredError()


@dataclass(frozen=True, kw_only=True)
class StudentNet(NeuralNet):
    width: int = 96
    depth: int = 2
    epochs: int = 400
    muon: float = 0.06
    decay: float = 10.0
    n_bins: int = 24
    batch: int = 512

    max_levels = 100
    crosses = False
    checks = 10


@dataclass(frozen=True, kw_only=True)
class StudentTrees(BoostedTrees):
    """Levels enter by their codes and their target means, so every split is on a number."""

    def features(self, rows: Sample) -> tuple[list[Feature], list[np.ndarray], list[int]]:
        table = rows.table
        keys = [[table.numbers.shape[1] + column] for column in range(table.levels.shape[1])]
        (means, mean_values), (text, scores) = TargetMeans.fit(rows, keys), TextScore.fit(rows)
        features: list[Feature] = [PlainColumns("numbers"), PlainColumns("levels"), means, text]
        return features, [table.numbers, table.levels, mean_values, scores], []


def students_for(rows: Sample) -> dict[str, Learner]:
    """Only trees can be monotone, and LightGBM takes no probabilities of several classes."""
    trees = StudentTrees(settings={"num_leaves": 48, "feature_fraction": 0.7}, rate_scale=1.0)
    students: dict[str, Learner] = {} if rows.truth.shape[1] > 1 else {"compact_trees": trees}
    return students | ({"compact_net": StudentNet()} if rows.table.directions is None else {})
