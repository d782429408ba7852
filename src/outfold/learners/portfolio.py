"""The built-in members, as data. To add one, write its file and give it a line in each table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.objectives import Objective
from outfold.learners.base import Learner
from outfold.learners.gaussian_process import GaussianProcess
from outfold.learners.kernel_ridge import KernelRidge
from outfold.learners.linear import CrossedLinear, LinearModel, TrendLinear
from outfold.learners.nets import NeighbourNet, NeuralNet
from outfold.learners.trees import BoostedTrees, DerivedTrees

_VARIATIONS = 8
_SEED_STEP = 100
_ONE, _MANY, _ALL = ("single",), ("multiclass",), ("single", "multiclass")

_BAGGED = {"num_leaves": 24, "feature_fraction": 0.5, "bagging_fraction": 0.85, "bagging_freq": 1}
_SHALLOW = {"num_leaves": 6, "feature_fraction": 0.5, "max_bin": 1023}
_DEEP = {"num_leaves": 64, "feature_fraction": 0.35, "min_data_in_leaf": 4, "max_bin": 511}
_GREEDY = _BAGGED | {"num_leaves": 16, "feature_fraction": 0.15, "lambda_l2": 10.0}
_RANDOM = {"num_leaves": 16, "feature_fraction": 0.5, "extra_trees": True, "lambda_l2": 5.0}
_LARGE = _RANDOM | {"num_leaves": 32, "feature_fraction": 0.3, "lambda_l2": 1.0}
_SMALL = _RANDOM | {"num_leaves": 10, "feature_fraction": 0.4, "lambda_l2": 10.0}
_THOROUGH = _RANDOM | {"num_leaves": 56, "feature_fraction": 0.2}
_POISSON = _RANDOM | {"num_leaves": 24, "poisson_max_delta_step": 0.1}
_EXTRA = _RANDOM | {"num_leaves": 100, "feature_fraction": 0.7, "min_data_in_leaf": 2}
_EXTRA |= {"lambda_l2": 20.0, "max_cat_to_onehot": 32}
_MUON: dict[str, Any] = {"epochs": 80, "batch": 512, "min_batches": 8, "decay": 40.0}

LEARNERS: dict[str, Learner] = {
    "linear": LinearModel(),
    "linear_trend": TrendLinear(),
    "linear_crossed": CrossedLinear(penalty=1.0),
    "lightgbm": BoostedTrees(settings=_BAGGED, rate_scale=1.3),
    "lightgbm_formulas": BoostedTrees(
        formulas=3, settings=_BAGGED | {"num_leaves": 12}, rate_scale=1.5
    ),
    "lightgbm_shallow": BoostedTrees(settings=_SHALLOW, rate_scale=2.5),
    "lightgbm_deep": BoostedTrees(settings=_DEEP, rate_scale=0.7),
    "lightgbm_random": BoostedTrees(formulas=2, settings=_RANDOM, rate_scale=2.0),
    "lightgbm_additive": BoostedTrees(settings=_RANDOM | {"num_leaves": 3}, rate_scale=5.0),
    "lightgbm_extra": BoostedTrees(settings=_EXTRA, rate_scale=2.5),
    "lightgbm_derived": DerivedTrees(settings=_LARGE, rate_scale=1.2),
    "lightgbm_derived_formulas": DerivedTrees(formulas=1, settings=_SMALL, rate_scale=1.5),
    "lightgbm_derived_greedy": DerivedTrees(settings=_GREEDY, rate_scale=0.7),
    "lightgbm_derived_full": DerivedTrees(settings=_THOROUGH, rate_scale=0.7),
    "lightgbm_log": DerivedTrees(log_link=True, settings=_POISSON, rate_scale=1.5),
    "gaussian_process": GaussianProcess(),
    "gaussian_process_formulas": GaussianProcess(formulas=2),
    "gaussian_process_free": GaussianProcess(freedom=1.6, n_bins=12, rate=0.3),
    "gaussian_process_mixed": GaussianProcess(mixing=1.0, n_bins=3, freedom=0.6),
    "gaussian_process_smooth": GaussianProcess(mixing=2.0, n_bins=1, freedom=0.4),
    "gaussian_process_log": GaussianProcess(log_link=True),
    "kernel_ridge": KernelRidge(),
    "kernel_ridge_smooth": KernelRidge(n_bins=1, rounds=2, diagonal=0.2),
    "kernel_ridge_white": KernelRidge(n_bins=1, rounds=2, diagonal=0.2, whiten=True),
    "neighbour_net": NeighbourNet(batch=768, n_bins=24),
    "neighbour_net_formulas": NeighbourNet(formulas=2, n_bins=14),
    "neighbour_net_gentle": NeighbourNet(
        muon=0.0, rate=0.1, depth=1, epochs=50, decay=5.0, dropout=0.2, n_bins=4
    ),
    "neighbour_net_short": NeighbourNet(
        formulas=2, muon=0.03, rate=0.15, n_bins=24, epochs=30, batch=768
    ),
    "neighbour_net_smooth": NeighbourNet(muon=0.06, rate=0.3, width=128, n_bins=1, batch=1024),
    "neural_net": NeuralNet(),
    "neural_net_sparse": NeuralNet(
        width=96, depth=2, rate=0.3, sparsity=0.4, dropout=0.15, n_bins=24
    ),
    "neural_net_formulas": NeuralNet(
        formulas=2, width=96, sparsity=0.15, n_bins=6, rate=0.25, decay=25.0
    ),
    "neural_net_short": NeuralNet(
        width=256, depth=2, epochs=30, rate=0.05, decay=5.0, dropout=0.5, n_bins=3
    ),
    "neural_net_smooth": NeuralNet(width=192, epochs=150, noise=0.18, n_bins=1),
    "neural_net_narrow": NeuralNet(max_columns=48, n_bins=1, decay=25.0),
    "neural_net_muon": NeuralNet(**_MUON, muon=0.08, n_bins=10),
    "neural_net_muon_smooth": NeuralNet(**_MUON, muon=0.09, n_bins=1, noise=0.12),
    "neural_net_log": NeuralNet(log_link=True),
    "neural_net_long": NeuralNet(width=192, epochs=400, decay=25.0, dropout=0.05, n_bins=8),
    "neural_net_deep": NeuralNet(width=96, depth=5, epochs=300, decay=30.0),
    "neural_net_large": NeuralNet(
        width=256, epochs=400, decay=25.0, dropout=0.08, noise=0.22, n_bins=1
    ),
}


@dataclass(frozen=True)
class Recipe:
    """A learner, and its place in AutoStack's use of time. See `Priority`.

    `first_wave` names the tasks for which it is among the first to run: "single" for one output,
    "multiclass" for more, where trees cost more and help less. `seed` is added to the fit's.
    """

    name: str
    learner: Learner
    share: float = 1.0
    first_wave: tuple[str, ...] = ()
    variant_of: str | None = None
    promise: float = 0.05
    seed: int = 0

    def variation(self, number: int) -> "Recipe":
        """Its name alone fixes a variation's settings, so that `learners` can ask for it again."""
        name = f"{self.name}_{number}"
        learner = self.learner.varied(np.random.default_rng(list(name.encode())))
        return Recipe(name, learner, self.share, (), self.name, 0.0, _SEED_STEP * number)


def _recipe(
    name: str,
    promise: float,
    share: float = 1.0,
    of: str | None = None,
    first: tuple[str, ...] = (),
) -> Recipe:
    return Recipe(name, LEARNERS[name], share, first, of, promise)


# `benchmarks/portfolio/choose.py` measures the promises. Those of 0, and those of the learners for
# trends and for wide tables, are not measured. The first wave has one learner of each kind. Those
# that tend to stop by themselves come first, so that the time they leave goes to the others.
PORTFOLIO = (
    _recipe("linear", 0.03, 0.3, first=_ALL),
    _recipe("linear_trend", 0.1, 0.3, first=_ONE),
    _recipe("linear_crossed", 0.07, 0.4, first=_ONE),
    _recipe("lightgbm_formulas", 0.05, 0.9, first=_ONE),
    _recipe("lightgbm_derived", 0.03, 1.2, first=_ALL),
    _recipe("lightgbm_random", 0.05, 0.9, "lightgbm_formulas", _MANY),
    _recipe("gaussian_process_formulas", 0.07, 1.3, first=_ONE),
    _recipe("kernel_ridge_smooth", 0.02, first=_MANY),
    _recipe("neural_net_sparse", 0.04, first=_ALL),
    _recipe("neural_net_muon_smooth", 0.01, 1.3, first=_MANY),
    _recipe("neural_net_narrow", 0.05, first=_ALL),
    _recipe("neighbour_net_formulas", 0.04, 1.2, first=_ALL),
    _recipe("lightgbm_derived_formulas", 0.06, 1.2, "lightgbm_derived"),
    _recipe("lightgbm_log", 0.04, 1.2, "lightgbm_derived"),
    _recipe("lightgbm_derived_greedy", 0.02, 1.0, "lightgbm_derived"),
    _recipe("lightgbm_derived_full", 0.0, 1.5, "lightgbm_derived"),
    _recipe("lightgbm_shallow", 0.04, 0.6, "lightgbm_formulas"),
    _recipe("lightgbm", 0.03, 0.9, "lightgbm_formulas"),
    _recipe("lightgbm_deep", 0.0, 1.0, "lightgbm"),
    _recipe("lightgbm_extra", 0.02, 1.0, "lightgbm_random"),
    _recipe("lightgbm_additive", 0.02, 0.5, "linear"),
    _recipe("gaussian_process_log", 0.15, 1.2, "gaussian_process_formulas"),
    _recipe("gaussian_process_free", 0.07, 1.2, "gaussian_process_formulas"),
    _recipe("gaussian_process_mixed", 0.03, 1.2, "gaussian_process_formulas"),
    _recipe("gaussian_process", 0.02, 1.2, "gaussian_process_formulas"),
    _recipe("gaussian_process_smooth", 0.04, 1.2, "kernel_ridge_smooth"),
    _recipe("kernel_ridge_white", 0.04, 1.0, "kernel_ridge_smooth"),
    _recipe("kernel_ridge", 0.01, 1.0, "kernel_ridge_smooth"),
    _recipe("neighbour_net", 0.05, 1.2, "neighbour_net_formulas"),
    _recipe("neighbour_net_smooth", 0.01, 1.2, "neural_net_muon_smooth"),
    _recipe("neighbour_net_short", 0.02, 1.0, "neighbour_net_formulas"),
    _recipe("neighbour_net_gentle", 0.02, 1.0, "neighbour_net_formulas"),
    _recipe("neural_net", 0.05, 1.0, "neural_net_sparse"),
    _recipe("neural_net_formulas", 0.02, 1.0, "neural_net_sparse"),
    _recipe("neural_net_short", 0.02, 1.0, "neural_net_sparse"),
    _recipe("neural_net_muon", 0.03, 1.3, "neural_net"),
    _recipe("neural_net_log", 0.01, 1.3, "neural_net"),
    _recipe("neural_net_long", 0.0, 2.0, "neural_net"),
    _recipe("neural_net_deep", 0.0, 2.0, "neural_net"),
    _recipe("neural_net_smooth", 0.02, 1.5, "neural_net_muon_smooth"),
    _recipe("neural_net_large", 0.0, 3.0, "neural_net_smooth"),
)

LEARNER_NAMES = [recipe.name for recipe in PORTFOLIO]


def variations_of(recipes: Sequence[Recipe]) -> list[Recipe]:
    return [each.variation(number) for number in range(2, 2 + _VARIATIONS) for each in recipes]


RECIPES = {recipe.name: recipe for recipe in (*PORTFOLIO, *variations_of(PORTFOLIO))}


def suitable_recipes(data: Dataset, objective: Objective) -> list[Recipe]:
    is_free = data.X.directions is None
    allowed = (each for each in PORTFOLIO if is_free or each.learner.can_be_monotone)
    return [each for each in allowed if each.learner.suits(data, objective)]


def named_recipes(names: Sequence[str]) -> list[Recipe]:
    if unknown := [name for name in names if name not in RECIPES]:
        raise ValueError(f"There is no learner {unknown[0]!r}. Choose from {LEARNER_NAMES}.")
    return [recipe for name, recipe in RECIPES.items() if name in names]
