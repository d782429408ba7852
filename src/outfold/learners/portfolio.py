"""The built-in members, as data. To add one, write its file and give it a line here."""

from dataclasses import dataclass

from outfold.learners.base import Learner
from outfold.learners.kernel_ridge import KernelRidge
from outfold.learners.linear import CrossedLinear, LinearModel, TrendLinear
from outfold.learners.nets import NeuralNet
from outfold.learners.trees import BoostedTrees, DerivedTrees

_ALL = ("single", "multiclass")
_BAGGED = {"num_leaves": 24, "feature_fraction": 0.5, "bagging_fraction": 0.85, "bagging_freq": 1}
_SHALLOW = {"num_leaves": 6, "feature_fraction": 0.5, "max_bin": 1023}
_DEEP = {"num_leaves": 64, "feature_fraction": 0.35, "min_data_in_leaf": 4, "max_bin": 511}
_RANDOM = {"num_leaves": 32, "feature_fraction": 0.3, "extra_trees": True}
_THOROUGH = {"num_leaves": 56, "feature_fraction": 0.2, "extra_trees": True, "lambda_l2": 5.0}
_GREEDY = _BAGGED | {"num_leaves": 16, "feature_fraction": 0.15, "lambda_l2": 10.0}
_SMOOTH_KERNEL = KernelRidge(n_bins=1, rounds=2, diagonal=0.2)
_SMOOTH_NET = NeuralNet(width=192, epochs=150, noise=0.18, n_bins=1)
_SHORT_NET = NeuralNet(width=256, depth=2, epochs=30, rate=0.05, decay=5, dropout=0.5, n_bins=3)
_LONG_NET = NeuralNet(width=192, epochs=400, decay=25, dropout=0.05, n_bins=8)
_LARGE_NET = NeuralNet(width=256, epochs=400, decay=25, dropout=0.08, noise=0.22, n_bins=1)


@dataclass(frozen=True)
class Recipe:
    """A learner, and its place in AutoStack's use of time. See `Priority`.

    `first_wave` names the tasks for which it is among the first to run: "single" for one output,
    "multiclass" for more, where trees cost more and help less.
    """

    name: str
    learner: Learner
    share: float = 1.0
    first_wave: tuple[str, ...] = ()
    variant_of: str | None = None


# In the first wave, those that tend to stop by themselves come first, so that the time they
# leave goes to those that can use any amount.
PORTFOLIO = (
    Recipe("linear", LinearModel(), 0.3, _ALL),
    Recipe("linear_trend", TrendLinear(), 0.3, ("single",)),
    Recipe("linear_crossed", CrossedLinear(penalty=1.0), 0.4),
    Recipe("lightgbm", BoostedTrees(settings=_BAGGED, rate_scale=1.3), 0.9, _ALL),
    Recipe("lightgbm_derived", DerivedTrees(settings=_RANDOM, rate_scale=1.2), 1.4, ("single",)),
    Recipe("kernel_ridge", KernelRidge(), 1.2),
    Recipe("lightgbm_shallow", BoostedTrees(settings=_SHALLOW, rate_scale=2.5), 0.6),
    Recipe("kernel_ridge_smooth", _SMOOTH_KERNEL, 1.0, ("multiclass",)),
    Recipe("kernel_ridge_white", KernelRidge(n_bins=1, rounds=2, diagonal=0.2, whiten=True)),
    Recipe("neural_net", NeuralNet(), 1.3, _ALL),
    Recipe("neural_net_smooth", _SMOOTH_NET, 1.6, ("multiclass",)),
    Recipe("neural_net_narrow", NeuralNet(max_columns=48, n_bins=1, decay=25), 1.0, _ALL),
    Recipe("neural_net_short", _SHORT_NET),
    Recipe("neural_net_log", NeuralNet(log_link=True), 1.3, variant_of="neural_net"),
    Recipe("neural_net_long", _LONG_NET, 2.0, variant_of="neural_net"),
    Recipe(
        "neural_net_deep",
        NeuralNet(width=96, depth=5, epochs=300, decay=30),
        2.0,
        variant_of="neural_net",
    ),
    Recipe("neural_net_large", _LARGE_NET, 3.0, variant_of="neural_net_smooth"),
    Recipe(
        "lightgbm_derived_full",
        DerivedTrees(settings=_THOROUGH, rate_scale=0.7),
        1.5,
        variant_of="lightgbm_derived",
    ),
    Recipe(
        "lightgbm_derived_greedy",
        DerivedTrees(settings=_GREEDY, rate_scale=0.7),
        variant_of="lightgbm_derived",
    ),
    Recipe("lightgbm_deep", BoostedTrees(settings=_DEEP, rate_scale=0.7), variant_of="lightgbm"),
)

LEARNER_NAMES = [recipe.name for recipe in PORTFOLIO]
