"""Which transformers are known not to read the labels. scikit-learn's tags do not tell."""

from collections.abc import Iterator
from typing import Any

from sklearn import cluster, decomposition, impute, kernel_approximation, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from outfold import transformers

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


def steps_of(transformer: Any) -> Iterator[Any]:
    """The transformers that do the work, inside any of scikit-learn's three containers."""
    if type(transformer) is Pipeline:
        inner = [step for _, step in transformer.steps]
    elif type(transformer) is FeatureUnion:
        inner = [step for _, step in transformer.transformer_list]
    elif type(transformer) is ColumnTransformer:
        inner = [*(step for _, step, _ in transformer.transformers), transformer.remainder]
    else:
        yield transformer
        return
    for step in inner:
        if step is not None and not isinstance(step, str):
            yield from steps_of(step)
