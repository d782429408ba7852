"""Model stacking for tabular data: leak-free, honestly scored and fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outfold.auto.estimators import AutoStackClassifier, AutoStackRegressor
    from outfold.engine.cache import cache_size, clear_cache
    from outfold.engine.oof import OutOfFold, out_of_fold
    from outfold.report import write_report
    from outfold.search.estimators import StackSearchClassifier, StackSearchRegressor
    from outfold.stacking.evaluation import evaluate
    from outfold.stacking.graph import GraphPipeline, OutSamplerTransformer
    from outfold.stacking.stackers import StackerClassifier, StackerRegressor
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
    "evaluate",
    "load",
    "out_of_fold",
    "read_table",
    "save",
    "write_report",
]

# Imported on first use, so that `outfold --help` does not wait for scikit-learn.
_MODULES = {
    "AutoStackClassifier": "auto.estimators",
    "AutoStackRegressor": "auto.estimators",
    "CountVectorizerWrapper": "transformers",
    "GraphPipeline": "stacking.graph",
    "NumImputer": "transformers",
    "NumericalEncoder": "transformers",
    "OutOfFold": "engine.oof",
    "OutSamplerTransformer": "stacking.graph",
    "PassThrough": "transformers",
    "StackSearchClassifier": "search.estimators",
    "StackSearchRegressor": "search.estimators",
    "StackerClassifier": "stacking.stackers",
    "StackerRegressor": "stacking.stackers",
    "cache_size": "engine.cache",
    "clear_cache": "engine.cache",
    "evaluate": "stacking.evaluation",
    "load": "storage.model_file",
    "out_of_fold": "engine.oof",
    "read_table": "tables.reading",
    "save": "storage.model_file",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("outfold")
    if name not in _MODULES:
        raise AttributeError(f"module 'outfold' has no attribute {name!r}")
    return getattr(import_module(f"outfold.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
