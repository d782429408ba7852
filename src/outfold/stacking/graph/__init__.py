"""Any stack that can be drawn: a graph of transformers and models."""

from outfold.stacking.graph.base import OutSamplerTransformer
from outfold.stacking.graph.nodes import LABEL_FREE
from outfold.stacking.graph.pipeline import GraphPipeline

__all__ = ["LABEL_FREE", "GraphPipeline", "OutSamplerTransformer"]
