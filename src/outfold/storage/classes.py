"""The classes that a model file may name. A class can move, but its name here must stay."""

from outfold.auto.estimators import AutoStackClassifier, AutoStackRegressor
from outfold.auto.portfolio import PORTFOLIO
from outfold.blending.blend import Blend
from outfold.blending.calibration import Calibration
from outfold.engine.fitting import FittedMember
from outfold.learners.correction import Correction
from outfold.learners.encoding.columns import ColumnCode
from outfold.learners.encoding.encoder import TableEncoder
from outfold.learners.encoding.words import Vocabulary
from outfold.learners.features.crosses import Crosses
from outfold.learners.features.dense import DenseFeatures, Ramps, Scaling
from outfold.learners.features.neighbours import Neighbours
from outfold.learners.features.target_means import TargetMeans
from outfold.learners.features.text_score import TextScore
from outfold.learners.kernels import Region
from outfold.learners.network import Network
from outfold.learners.screening import Screen
from outfold.stacking.corrected_blend import CorrectedBlend
from outfold.stacking.held_out import HeldOut
from outfold.stacking.stack import Stack
from outfold.tables.reading import ColumnFormat
from outfold.tables.schema import Schema
from outfold.tasks import Classification, Regression

CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        *(type(recipe.learner) for recipe in PORTFOLIO),
        AutoStackClassifier,
        AutoStackRegressor,
        Blend,
        Calibration,
        Classification,
        ColumnCode,
        ColumnFormat,
        CorrectedBlend,
        Correction,
        Crosses,
        DenseFeatures,
        FittedMember,
        HeldOut,
        Neighbours,
        Network,
        Ramps,
        Region,
        Regression,
        Scaling,
        Schema,
        Screen,
        Stack,
        TableEncoder,
        TargetMeans,
        TextScore,
        Vocabulary,
    )
}
