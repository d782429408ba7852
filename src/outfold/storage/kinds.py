"""The kinds of object that a model file holds, by their names in the file.

A class may move or change its name, but its name here and its fields must stay. A new field needs
a default, and any other change needs a new format.
"""

from outfold.core.decisions import ClassWeights, CutPoints, Threshold
from outfold.core.folds import ForwardSplit
from outfold.core.metrics import Metric
from outfold.core.tasks import Classification, Multilabel, Regression
from outfold.ensemble.combiners import Blend, Calibration, CorrectedBlend
from outfold.ensemble.held_out import CrossFitted, HeldOut
from outfold.ensemble.known_rows import KnownRows
from outfold.ensemble.linear_stack import LinearStack
from outfold.ensemble.meta_model import MetaInput, MetaModel
from outfold.ensemble.novelty import Novelty, ScoreOnNew
from outfold.ensemble.rank_average import RankBlend
from outfold.ensemble.result import (
    Entry,
    FitResult,
    RankedMetaModel,
    SearchResult,
    SearchStep,
    StackRecipe,
)
from outfold.ensemble.stack import Rival, Stack, TargetStacks
from outfold.learners.dense_features import DenseFeatures, Ramps, Scaling
from outfold.learners.embeddings import Embedding, TextModel
from outfold.learners.encoding import ColumnCode, EncodedTable, TableEncoder
from outfold.learners.neighbours import Neighbours
from outfold.learners.predictors import (
    FittedLearner,
    Formulas,
    Kernel,
    Linear,
    LinearDesign,
    NeighbourVote,
    Net,
    OneAgainstRest,
    PlainColumns,
    Ratios,
    Region,
    ResidualTrees,
    Trees,
)
from outfold.learners.target_features import Crosses, TargetMeans, TextScore
from outfold.learners.training import ColumnSelection
from outfold.learners.vocabulary import Vocabulary
from outfold.members.fitting import FittedEstimator, OneClass
from outfold.members.given import GivenPredictions
from outfold.stacking.auto.estimators import AutoStackClassifier, AutoStackRegressor
from outfold.stacking.blend import BlendClassifier, BlendRegressor
from outfold.stacking.graph.base import OutSamplerTransformer
from outfold.stacking.graph.fitted import FittedNode
from outfold.stacking.graph.pipeline import GraphPipeline
from outfold.stacking.out_of_fold import OutOfFold
from outfold.stacking.search.estimators import StackSearchClassifier, StackSearchRegressor
from outfold.stacking.stackers import StackerClassifier, StackerRegressor
from outfold.tables.leaks import RowHashes
from outfold.tables.profile import ColumnProfile, Profile, SourceFile
from outfold.tables.reading import ColumnFormat
from outfold.tables.schema import Schema
from outfold.tables.spreads import Spreads
from outfold.transformers.all_numbers import AllNumbers
from outfold.transformers.base import PassThrough
from outfold.transformers.columns import CountVectorizerWrapper, NumericalEncoder, NumImputer

_PREDICTORS = {
    "table encoder": TableEncoder,
    "encoded table": EncodedTable,
    "column encoder": ColumnCode,
    "vocabulary": Vocabulary,
    "embedding": Embedding,
    "text model": TextModel,
    "learner": FittedLearner,
    "column selection": ColumnSelection,
    "trees": Trees,
    "residual trees": ResidualTrees,
    "linear": Linear,
    "linear design": LinearDesign,
    "net": Net,
    "neighbour vote": NeighbourVote,
    "formulas": Formulas,
    "kernel": Kernel,
    "kernel region": Region,
    "one against rest": OneAgainstRest,
    "plain columns": PlainColumns,
    "ratios": Ratios,
    "dense features": DenseFeatures,
    "scaling": Scaling,
    "ramps": Ramps,
    "crosses": Crosses,
    "target means": TargetMeans,
    "text score": TextScore,
    "neighbours": Neighbours,
    "estimator": FittedEstimator,
    "one class": OneClass,
    "given predictions": GivenPredictions,
    "blend": Blend,
    "rank blend": RankBlend,
    "linear stack": LinearStack,
    "corrected blend": CorrectedBlend,
    "calibration": Calibration,
    "meta model": MetaModel,
    "meta input": MetaInput,
    "threshold": Threshold,
    "class weights": ClassWeights,
    "cut points": CutPoints,
    "stack": Stack,
    "target stacks": TargetStacks,
    "rival": Rival,
    "novelty": Novelty,
    "known rows": KnownRows,
    "graph node": FittedNode,
    "schema": Schema,
    "regression": Regression,
    "classification": Classification,
    "multilabel": Multilabel,
}
_RESULTS = {
    "result": FitResult,
    "out of fold": OutOfFold,
    "metric": Metric,
    "leaderboard entry": Entry,
    "held-out rows": HeldOut,
    "cross-fitted rows": CrossFitted,
    "recipe": StackRecipe,
    "score on new": ScoreOnNew,
    "search": SearchResult,
    "ranked meta model": RankedMetaModel,
    "search step": SearchStep,
    "profile": Profile,
    "column profile": ColumnProfile,
    "column format": ColumnFormat,
    "spreads": Spreads,
    "row hashes": RowHashes,
    "source file": SourceFile,
}
# These are stored as their parameters, and the attributes that `fit` has set.
_ESTIMATORS = {
    "AutoStackClassifier": AutoStackClassifier,
    "AutoStackRegressor": AutoStackRegressor,
    "BlendClassifier": BlendClassifier,
    "BlendRegressor": BlendRegressor,
    "StackSearchClassifier": StackSearchClassifier,
    "StackSearchRegressor": StackSearchRegressor,
    "StackerClassifier": StackerClassifier,
    "StackerRegressor": StackerRegressor,
    "GraphPipeline": GraphPipeline,
    "OutSamplerTransformer": OutSamplerTransformer,
    "PassThrough": PassThrough,
    "NumericalEncoder": NumericalEncoder,
    "NumImputer": NumImputer,
    "CountVectorizerWrapper": CountVectorizerWrapper,
    "AllNumbers": AllNumbers,
    "ForwardSplit": ForwardSplit,
}
STORED: dict[str, type] = {**_PREDICTORS, **_RESULTS, **_ESTIMATORS}
