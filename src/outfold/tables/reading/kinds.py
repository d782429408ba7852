"""Guess the kind of a column from a sample of its cells."""

import pandas as pd
from pandas.api import types

from .cells import GAPS_AMONG_VALUES, LARGEST_EXACT_FLOAT, as_text, blank_out
from .dates import looks_like_date
from .numbers import looks_like_number
from .words import looks_like_boolean


def guess_kind(series: pd.Series) -> str:
    """The kind that most of a sample of the cells look like."""
    if types.is_bool_dtype(series):
        return "boolean"
    if types.is_numeric_dtype(series):
        return "number"
    if types.is_datetime64_any_dtype(series):
        return "date"
    if not series.count():
        return "number"
    sample = blank_out(_sample(series), GAPS_AMONG_VALUES).dropna()
    if sample.empty:
        sample = _sample(blank_out(as_text(series), GAPS_AMONG_VALUES))
    cells = sample.tolist()
    for kind, looks_like in (
        ("date", looks_like_date),
        ("number", looks_like_number),
        ("boolean", looks_like_boolean),
    ):
        if 2 * sum(map(looks_like, cells)) > len(cells):
            return kind
    return kind_of_words(series)


def kind_of_words(series: pd.Series) -> str:
    """Words that repeat are a category; the rest are text."""
    sample = _sample(series, size=2000)
    return "text" if sample.nunique() > max(20, len(sample) // 2) else "category"


def holds_identifiers(series: pd.Series, values: pd.Series) -> bool:
    """Whether reading the cells as numbers lost their leading zeros or their last digits."""
    if values.dtype.kind not in "if" or types.is_numeric_dtype(series):
        return False
    text = series if isinstance(series.dtype, pd.StringDtype) else as_text(series)
    if ((text >= "00") & (text < "0:")).any():  # ":" follows "9". A pattern would be slower.
        return True
    rounded = (values.abs() >= LARGEST_EXACT_FLOAT) & types.is_float_dtype(values)
    return bool(rounded.any() and text[rounded].str.isdigit().any())


def _sample(series: pd.Series, size: int = 100) -> pd.Series:
    """Filled cells from all over the column, as text."""
    filled = series.dropna() if series.hasnans else series
    return as_text(filled.iloc[:: len(filled) // size + 1]).dropna()
