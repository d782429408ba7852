"""Guess the kind of a column from a sample of its cells."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pandas.api import types

from outfold.tables.reading.cells import (
    GAPS,
    GAPS_AMONG_VALUES,
    LARGEST_EXACT_FLOAT,
    arrow_of,
    as_text,
    blank_out,
    cell_text,
)
from outfold.tables.reading.dates import looks_like_date
from outfold.tables.reading.numbers import looks_like_number
from outfold.tables.reading.words import looks_like_boolean


def guess_kind(series: pd.Series) -> str:
    """The kind that most of the distinct cells in a sample look like."""
    if types.is_bool_dtype(series):
        return "boolean"
    if types.is_numeric_dtype(series):
        return "number"
    if types.is_datetime64_any_dtype(series):
        return "date"
    cells = set(_sample(series, 100, GAPS_AMONG_VALUES))
    if not cells and not series.count():
        return "number"
    for kind, looks_like in (
        ("date", looks_like_date),
        ("number", looks_like_number),
        ("boolean", looks_like_boolean),
    ):
        if 2 * sum(map(looks_like, cells)) > len(cells):
            are_codes = kind == "number" and isinstance(series.dtype, pd.CategoricalDtype)
            return "category" if are_codes else kind
    return kind_of_words(series)


def kind_of_words(series: pd.Series) -> str:
    """Words that repeat are a category; the rest are text."""
    sample = _sample(series, 1000, GAPS)
    return "text" if len(set(sample)) > max(20, len(sample) // 2) else "category"


def holds_identifiers(series: pd.Series, values: pd.Series) -> bool:
    """Whether reading the cells as numbers lost their leading zeros or their last digits."""
    if values.dtype.kind not in "if" or types.is_numeric_dtype(series):
        return False
    has_decimals = (np.abs(np.modf(values.to_numpy()[:1000])[0]) > 0).any()
    text = series if series.dtype == "str" else as_text(series)
    cells = arrow_of(text)[: 1000 if has_decimals else None]  # Codes with decimals are rare.
    # ":" follows "9". A pattern would be slower.
    if pc.any(pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:"))).as_py():
        return True
    if has_decimals or values.dtype.kind == "i":
        return False
    return bool(text[values.abs().to_numpy() >= LARGEST_EXACT_FLOAT].str.isdigit().any())


def refuse_stray_cells(values: pd.Series, misfits: pd.Series, kind: str) -> None:
    """Stop where odd cells would turn measurements into words. 0, 1, 2, "3+" are levels."""
    are_measurements = values.nunique() > max(2, min(10, values.count() // 2))
    # Ticket numbers, say, of which some begin with letters.
    are_codes = misfits[misfits.str.match(r"[A-Z].*\d")].nunique() > 10
    if are_measurements and not (are_codes and kind == "number"):
        name = values.name
        others = f" (and {len(misfits) - 1} more like it)" if len(misfits) > 1 else ""
        raise ValueError(
            f"Column {name!r} holds {kind}s, but row {misfits.index[0]} has "
            f"{misfits.iloc[0]!r}{others}. Correct or remove that, or pass "
            f'column_kinds={{{name!r}: {kind!r}}} (--column-kinds "{name}={kind}") to read it as '
            "a gap; the kind 'category' keeps all cells as words."
        )


def _sample(series: pd.Series, size: int, gaps: frozenset[str]) -> list[str]:
    """The first cells that are not gaps, as text."""
    head = np.asarray(series.array[:size], dtype=object)
    sample = [cell for cell in map(cell_text, head[pd.notna(head)]) if cell not in gaps]
    if 2 * len(sample) < size < len(series):
        return blank_out(as_text(series), gaps).dropna().iloc[:size].tolist()
    return sample
