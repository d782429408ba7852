"""Cutting a table down where reading all of it would take much of the time budget."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from outfold.tables.association import Target, level_means
from outfold.tables.spreads import sampled
from outfold.tables.text import TEXT

NO_TIME = "no time to read it"
# For each second of the budget, so many columns of words can be surveyed and encoded in a
# quarter of it, and so many characters of text can be split and learnt from.
_COLUMNS_A_SECOND, _MIN_COLUMNS = 120, 300
_CHARACTERS_A_SECOND, _MIN_LENGTH = 2_000_000, 200


def surplus_columns(
    frame: pd.DataFrame, target: Target, seconds: float | None, kept: Collection[Any]
) -> list[Any]:
    """The columns of words that there is no time for: those that say least about the target."""
    allowed = max(_MIN_COLUMNS, _COLUMNS_A_SECOND * (seconds or np.inf))
    if frame.shape[1] <= allowed:
        return []
    names = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and name not in kept]
    if len(names) <= allowed:
        return []
    rows, evidence = sampled(len(frame)), []
    scores = target.take(rows).scores
    for name in names:
        codes = frame[name].array[rows].factorize()[0] + 1
        counts = np.bincount(codes)
        freedom = max(1, np.count_nonzero(counts) - 1) * scores.shape[1]
        chi_squared = counts @ (level_means(codes, scores) ** 2).sum(axis=1)
        # Dates and numbers in text hardly repeat, and so cannot be judged in this way.
        is_judged = 2 * len(counts) < len(codes)
        evidence.append((chi_squared - freedom) / np.sqrt(2 * freedom) if is_judged else 4.0)
    return [names[at] for at in np.sort(np.argsort(evidence, kind="stable")[: -int(allowed)])]


def max_text_length(texts: pd.DataFrame, seconds: float | None) -> int | None:
    """How many characters of each text there is time for. None means all."""
    if not (seconds and texts.size):
        return None
    sample = texts.iloc[sampled(len(texts))]
    lengths = np.concatenate([c.astype(TEXT).str.len().fillna(0) for _, c in sample.items()])
    allowed, limit = _CHARACTERS_A_SECOND * seconds / texts.size, lengths.max()
    while limit > _MIN_LENGTH and np.minimum(lengths, limit).mean() > allowed:
        limit = max(_MIN_LENGTH, 0.8 * limit)
    return int(limit) if limit < lengths.max() else None
