"""A raw table as plain numbers, for the command line's candidates that cannot take it as it is."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from outfold.learners.encoding import TableEncoder
from outfold.tables.kinds import survey

_MAX_LEVELS = 100
_MAX_WORDS = 200


class AllNumbers(TransformerMixin, BaseEstimator):
    """Encodes dates, common levels and words, and fills missing values with the median."""

    def __init__(self, kinds: Mapping[Any, str] | None = None) -> None:
        self.kinds = kinds

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        # Columns without a kind are members' predictions.
        kinds = {name: (self.kinds or {}).get(name, "number") for name in X}
        self.encoder_, table = TableEncoder.fit(X, *survey(X, kinds))
        self.medians_ = np.nanmedian(table.numbers, axis=0) if table.numbers.size else np.empty(0)
        self.incomplete_ = np.isnan(table.numbers).any(axis=0)
        self.n_levels_ = np.minimum(table.levels.max(axis=0), _MAX_LEVELS)
        if table.words is not None:
            self.words_ = np.argsort(-np.bincount(table.words.indices), kind="stable")[:_MAX_WORDS]
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        table = self.encoder_.transform(X)
        missing = np.isnan(table.numbers)
        blocks = [np.where(missing, self.medians_, table.numbers), missing[:, self.incomplete_]]
        for codes, n_levels in zip(table.levels.T, self.n_levels_, strict=True):
            blocks.append(codes[:, None] == np.arange(1, n_levels + 1))
        if table.words is not None:
            blocks.append(table.words[:, self.words_].toarray())
        return np.concatenate(blocks, axis=1, dtype=float)
