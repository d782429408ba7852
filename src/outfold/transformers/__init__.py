"""Small transformers that turn a raw table into numbers, column by column."""

from outfold.transformers.base import PassThrough
from outfold.transformers.columns import CountVectorizerWrapper, NumericalEncoder, NumImputer

__all__ = ["CountVectorizerWrapper", "NumImputer", "NumericalEncoder", "PassThrough"]
