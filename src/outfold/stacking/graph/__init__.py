"""Any stack that can be drawn: a graph of transformers and models."""

from outfold.stacking.graph.label_free import LABEL_FREE
from outfold.stacking.graph.out_sampler import OutSamplerTransformer
from outfold.stacking.graph.pipeline import GraphPipeline

__all__ = ["LABEL_FREE", "GraphPipeline", "OutSamplerTransformer"]
