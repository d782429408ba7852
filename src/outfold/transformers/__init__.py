"""Small transformers that turn a raw table into numbers, column by column."""

from outfold.transformers.base import PassThrough
from outfold.transformers.encoder import NumericalEncoder
from outfold.transformers.imputer import NumImputer
from outfold.transformers.text import CountVectorizerWrapper

__all__ = ["CountVectorizerWrapper", "NumImputer", "NumericalEncoder", "PassThrough"]
