"""The built-in members, as data. To add one, write its file and give it a line here."""

from dataclasses import dataclass

from outfold.learners.base import Learner
from outfold.learners.boosting import BoostedTrees
from outfold.learners.derived_boosting import DerivedTrees
from outfold.learners.kernel_ridge import KernelRidge
from outfold.learners.linear import LinearModel
from outfold.learners.neural_net import NeuralNet


@dataclass(frozen=True)
class Recipe:
    """`share` is the learner's claim on time, relative to the others in its wave.

    A later wave runs only if time is left. With three or more classes, trees cost more and
    help less, so the order differs.
    """

    name: str
    learner: Learner
    share: float
    wave: int
    multiclass_wave: int


_BAGGED = {"num_leaves": 24, "feature_fraction": 0.5, "bagging_fraction": 0.85, "bagging_freq": 1}
_SHALLOW = {"num_leaves": 6, "feature_fraction": 0.5, "max_bin": 1023}
_RANDOM = {"num_leaves": 32, "feature_fraction": 0.3, "extra_trees": True}

# Learners that tend to stop by themselves come first, so that the time they leave goes to those
# that can use any amount.
PORTFOLIO = (
    Recipe("linear", LinearModel(), 0.3, 0, 0),
    Recipe("lightgbm", BoostedTrees(settings=_BAGGED, pace=1.3), 1.0, 0, 0),
    Recipe("lightgbm_derived", DerivedTrees(settings=_RANDOM, pace=1.2), 1.4, 0, 1),
    Recipe("lightgbm_shallow", BoostedTrees(settings=_SHALLOW, pace=2.5), 0.6, 1, 1),
    Recipe("kernel_ridge", KernelRidge(), 1.2, 1, 1),
    Recipe("kernel_ridge_smooth", KernelRidge(n_bins=1, rounds=2, diagonal=0.2), 1.0, 2, 0),
    Recipe("neural_net", NeuralNet(), 1.2, 0, 0),
    Recipe(
        "neural_net_wide", NeuralNet(width=256, depth=2, dropout=0.2, n_bins=4, decay=25), 1.0, 2, 2
    ),
)

LEARNER_NAMES = [recipe.name for recipe in PORTFOLIO]
