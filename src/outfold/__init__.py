"""Model stacking for tabular data: leak-free, honestly scored and fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outfold.execution.cache import cache_size, clear_cache
    from outfold.inspection.drift import drift
    from outfold.inspection.evaluation import evaluate
    from outfold.inspection.explanation import explain
    from outfold.inspection.importance import importances
    from outfold.report import write_report
    from outfold.stacking.auto.estimators import AutoStackClassifier, AutoStackRegressor
    from outfold.stacking.blend import BlendClassifier, BlendRegressor
    from outfold.stacking.compact import compact
    from outfold.stacking.graph import GraphPipeline, OutSamplerTransformer
    from outfold.stacking.out_of_fold import OutOfFold, out_of_fold
    from outfold.stacking.search.estimators import StackSearchClassifier, StackSearchRegressor
    from outfold.stacking.stackers import StackerClassifier, StackerRegressor
    from outfold.storage.exporting import to_onnx
    from outfold.storage.model_file import load, save
    from outfold.tables.reading import read_table
    from outfold.transformers import (
        CountVectorizerWrapper,
        NumericalEncoder,
        NumImputer,
        PassThrough,
    )

__all__ = [
    "AutoStackClassifier",
    "AutoStackRegressor",
    "BlendClassifier",
    "BlendRegressor",
    "CountVectorizerWrapper",
    "GraphPipeline",
    "NumImputer",
    "NumericalEncoder",
    "OutOfFold",
    "OutSamplerTransformer",
    "PassThrough",
    "StackSearchClassifier",
    "StackSearchRegressor",
    "StackerClassifier",
    "StackerRegressor",
    "cache_size",
    "clear_cache",
    "compact",
    "drift",
    "evaluate",
    "explain",
    "importances",
    "load",
    "out_of_fold",
    "read_table",
    "save",
    "to_onnx",
    "write_report",
]

# Imported on first use, so that `outfold --help` does not wait for scikit-learn.
_HOMES = {
    "execution.cache": ["cache_size", "clear_cache"],
    "inspection.drift": ["drift"],
    "inspection.evaluation": ["evaluate"],
    "inspection.explanation": ["explain"],
    "inspection.importance": ["importances"],
    "report": ["write_report"],
    "stacking.auto.estimators": ["AutoStackClassifier", "AutoStackRegressor"],
    "stacking.blend": ["BlendClassifier", "BlendRegressor"],
    "stacking.compact": ["compact"],
    "stacking.graph": ["GraphPipeline", "OutSamplerTransformer"],
    "stacking.out_of_fold": ["OutOfFold", "out_of_fold"],
    "stacking.search.estimators": ["StackSearchClassifier", "StackSearchRegressor"],
    "stacking.stackers": ["StackerClassifier", "StackerRegressor"],
    "storage.exporting": ["to_onnx"],
    "storage.model_file": ["load", "save"],
    "tables.reading": ["read_table"],
    "transformers": ["CountVectorizerWrapper", "NumImputer", "NumericalEncoder", "PassThrough"],
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("outfold")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"outfold.{home}"), name)
    raise AttributeError(f"module 'outfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
