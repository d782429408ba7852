"""What each node is: a transformer, an out-of-fold (OOF) model, or the final model."""

from dataclasses import dataclass
from typing import Any

from sklearn import cluster, decomposition, impute, kernel_approximation, preprocessing
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator

from outfold import transformers
from outfold.core.tasks import Regression, Task
from outfold.members.introspection import is_frozen, last_step, role_of, steps_of
from outfold.stacking.graph.edges import Parents, ancestors
from outfold.stacking.graph.flow import OUTPUT_TYPES
from outfold.tables.containers import plain_name

LABEL_FREE: set[type] = {
    transformers.CountVectorizerWrapper,
    transformers.NumericalEncoder,
    transformers.NumImputer,
    transformers.PassThrough,
    cluster.KMeans,
    cluster.MiniBatchKMeans,
    decomposition.FastICA,
    decomposition.KernelPCA,
    decomposition.NMF,
    decomposition.PCA,
    decomposition.TruncatedSVD,
    impute.KNNImputer,
    impute.MissingIndicator,
    impute.SimpleImputer,
    kernel_approximation.Nystroem,
    kernel_approximation.RBFSampler,
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PolynomialFeatures,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    text.CountVectorizer,
    text.HashingVectorizer,
    text.TfidfTransformer,
    text.TfidfVectorizer,
    DictVectorizer,
    FrozenEstimator,
    VarianceThreshold,
}
"""Classes that a graph fits once, without `y`. Add your own. A subclass does not count."""


def reads_labels(transformer: Any) -> bool:
    return any(type(step) not in LABEL_FREE for step in steps_of(transformer))


@dataclass(frozen=True, eq=False)
class OOFSettings:
    """The settings of an OOF node."""

    cv: Any
    random_state: Any
    output_type: str | None
    prefix: str | None


@dataclass(frozen=True, eq=False)
class Node:
    """The engine fits a node that `is_model`. With `oof`, it is an OOF node."""

    name: str
    estimator: Any
    parents: tuple[str, ...]
    is_model: bool
    oof: OOFSettings | None = None
    title: str = "Node"

    def __str__(self) -> str:
        return f"{self.title} {self.name!r}"

    def check(self, is_last: bool) -> None:
        estimator = self.estimator
        if isinstance(estimator, type):
            raise TypeError(f"{self} is a class. Create an instance: {estimator.__name__}().")
        kind, method = ("model", "predict") if self.is_model else ("transformer", "transform")
        for needed in ["fit"] if is_last and not self.is_model else ["fit", method]:
            if not hasattr(estimator, needed):
                raise TypeError(
                    f"{self} needs a `{needed}` method, but it is {estimator!r}. "
                    f"Replace it with a {kind}."
                )
        if self.oof and self.oof.output_type not in (None, *OUTPUT_TYPES):
            raise ValueError(
                f"{self} has desired_output_type={self.oof.output_type!r}. "
                f"Use None or one of {OUTPUT_TYPES}."
            )

    def prediction_names(self, task: Task) -> list[str]:
        assert self.oof is not None
        labels = task.column_labels()
        if isinstance(task, Regression):
            labels = ["target"] if task.width == 1 else [f"target{label}" for label in labels]
        prefix = f"{self.oof.prefix}__" if self.oof.prefix else ""
        return [f"{prefix}{type(self.estimator).__name__}__{plain_name(each)}" for each in labels]


def supervised_role(estimator: Any) -> str | None:
    """The role of a classifier or a regressor, and None for anything else."""
    role = role_of(estimator)
    if role is None and hasattr(estimator, "predict") and not hasattr(estimator, "transform"):
        ranks = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
        return "classifier" if ranks else "regressor"
    return role if role in ("classifier", "regressor") else None


def is_bare_model(estimator: Any) -> bool:
    """Whether the estimator is there to predict.

    Selectors and projections such as RFE and LDA can predict too, but count as transformers.
    """
    if isinstance(estimator, type) or supervised_role(estimator) is None:
        return False
    step = last_step(estimator)
    step = step.estimator if is_frozen(step) else step
    return not isinstance(step, SelectorMixin | ClassNamePrefixFeaturesOutMixin)


def graph_role(nodes: dict[str, Node]) -> str | None:
    """The task that all the models share, or None if there are only transformers."""
    models = [node for node in nodes.values() if node.is_model]
    if not models:
        return None
    role = supervised_role(models[-1].estimator) or "regressor"
    for node in models:
        if (own := role_of(node.estimator)) not in (None, role):
            raise ValueError(
                f"{node} is a {own}, but {models[-1].name!r} makes this a {role}. "
                f"Replace it with a {role}."
            )
    return role


def parents_of(nodes: dict[str, Node]) -> Parents:
    return {name: node.parents for name, node in nodes.items()}


def fitted_in_folds(nodes: dict[str, Node], name: str) -> list[str]:
    """The transformers that each fold of an OOF node must fit for itself.

    They are those that read the labels, and those that are fed by one. An OOF node on the way
    ends the trail, since its values for a row have not seen that row's label.
    """
    exposed: set[str] = set()
    for node in nodes.values():
        if not node.is_model and (reads_labels(node.estimator) or exposed & set(node.parents)):
            exposed.add(node.name)
    return ancestors(parents_of(nodes), name, among=exposed)
