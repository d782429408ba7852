"""Which transformers are known not to read the labels. scikit-learn's tags do not tell."""

from typing import Any

from sklearn import cluster, decomposition, impute, kernel_approximation, preprocessing
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator

from outfold import transformers
from outfold.members.introspection import steps_of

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
