"""What kind each column of a frame is, and which columns are of no use.

`kind_as_stored` goes by the values as they are, for code that takes a frame as it is. `survey`
also reads numbers and dates out of text, for the built-in learners.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from outfold.tables.association import Target
from outfold.tables.identifiers import MIN_DISTINCT, are_whole, is_identifier
from outfold.tables.reading import KINDS, ColumnFormat, infer_format
from outfold.tables.reading.formats import is_converted, read_column
from outfold.tables.reading.header import are_made_up
from outfold.tables.schema import require_columns
from outfold.tables.text import TEXT

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_MOMENTS = ("datetime", "datetime64", "date", "timedelta", "timedelta64", "time", "period")
_CODE_NAME = re.compile(r"zip|postal|postcode|(^|[\W_])(code|id|fips)$", re.I)
_CAMEL_CASE_ID = re.compile(r"[a-z](Id|ID|Code)$")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]"
_SAMPLE_ROWS = 2000


def kind_as_stored(column: pd.Series) -> str:
    """A "number", "date", "text" or "category". Booleans are categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    content = pd.api.types.infer_dtype(column)
    if content in _NUMBERS:
        return "number"
    if content in _MOMENTS:
        return "date"
    return "text" if content == "string" and _is_prose(column.dropna()) else "category"


def _is_prose(cells: pd.Series) -> bool:
    """Whole sentences, or phrases that seldom repeat."""
    distinct = cells.unique()
    if not len(distinct):
        return False
    words = np.mean([len(cell[:200].split()) for cell in distinct[:1000]])
    return bool(words >= 6 or (words >= 2 and len(distinct) > max(20, len(cells) / 2)))


def survey(
    frame: pd.DataFrame,
    kinds: Mapping[Any, str],
    kept: Collection[Any] = (),
    target: Target | None = None,
) -> tuple[dict[Any, ColumnFormat], dict[Any, str]]:
    """How to read each useful column, and why each other one is left out.

    A column that `kinds` or `kept` names is never left out. To find counters takes a `target`.
    """
    require_columns(kinds, frame.columns)
    for name, kind in kinds.items():
        if kind not in KINDS:
            raise ValueError(f"Column {name!r}: the kind {kind!r} is not one of {KINDS}.")
    formats, left_out, index = {}, {}, _saved_index(frame)
    for name, column in frame.items():
        _refuse_nested_values(column)
        format = _column_format(column, kinds.get(name))
        reason = None
        if name not in kinds and name not in kept:
            reason = _reason_to_leave_out(column, format, name in index, frame, target)
        if reason:
            left_out[name] = reason
        else:
            formats[name] = format
    return formats, left_out


def _column_format(column: pd.Series, kind: str | None) -> ColumnFormat:
    """How to read a column. `kind` is the user's word on it, if any."""
    if types.is_bool_dtype(column):
        return ColumnFormat(kind or "boolean")
    if isinstance(column.dtype, pd.PeriodDtype):
        return ColumnFormat(kind or "date")
    if column.dtype.kind in "mM" or is_converted(column):
        own = "date" if column.dtype.kind == "M" else "number"
        return (
            read_column(column, ColumnFormat(own)).format
            if kind in (None, own)
            else ColumnFormat(kind)
        )
    if types.is_numeric_dtype(column):
        kind = kind or ("category" if _is_numeric_code(column) else "number")
        return ColumnFormat(kind, clock=None if kind == "number" else "")
    if kind in ("category", "text") or (kind is None and column.dtype == "category"):
        return ColumnFormat(kind or "category")
    try:
        found = infer_format(column, kind=kind)
    except ValueError as error:
        raise ValueError(
            f"{str(error).split('. Pass')[0]}. Convert it with pandas.to_datetime first."
        ) from None
    if kind is None and found.kind == "number" and _is_written_code(column):
        return ColumnFormat("category")
    if kind is None and found.kind == "text" and not _has_several_words(column):
        return ColumnFormat("category")
    return found


def _saved_index(frame: pd.DataFrame) -> list[str]:
    """pandas and R save the row labels first, with no name. `read_table` calls that column_1."""
    has_header = not are_made_up(frame.columns)
    return ["column_1"] if has_header and list(frame.columns[:1]) == ["column_1"] else []


def _reason_to_leave_out(
    column: pd.Series,
    format: ColumnFormat,
    is_index: bool,
    frame: pd.DataFrame,
    target: Target | None,
) -> str | None:
    is_typed = format.kind == "number" and types.is_numeric_dtype(column)
    if is_typed:  # Counting a long column's values is slow.
        head = column.to_numpy(dtype=float, na_value=np.nan)[:_SAMPLE_ROWS]
        distinct = len(np.unique(head := head[~np.isnan(head)]))
        if distinct > 1 and not (are_whole(head) and distinct > 0.9 * len(head)):
            return None
    distinct = column.nunique()
    if distinct == 0:
        return "empty"
    if distinct == 1 and not column.hasnans:
        return "constant"
    if distinct < max(0.95 * column.count(), MIN_DISTINCT):
        return None
    if format.kind == "category" and not has_phrases(column):
        return "identifier"
    if target and format.kind == "number" and not (format.clock or format.unit):
        values = (column if is_typed else format.parse(column)).to_numpy(float, na_value=np.nan)
        if are_whole(values) and is_identifier(values, column.name, is_index, frame, target):
            return "identifier"
    return None


def has_phrases(column: pd.Series) -> bool:
    """Whether many levels have several words, as job titles do, so that the words help too."""
    if types.is_numeric_dtype(column):
        return False
    return column.nunique() > 40 and _has_several_words(column)


def _has_several_words(column: pd.Series) -> bool:
    sample = column.dropna()
    sample = sample.iloc[:: 1 + len(sample) // _SAMPLE_ROWS].astype(TEXT)
    sample = sample.drop_duplicates().str[:200]
    is_spaced = sample.str.count(r"\S\s+\S").mean() >= 0.7
    return is_spaced or sample.str.count(UNSPACED).mean() > 3 or sample.str.len().mean() > 40


def _is_numeric_code(column: pd.Series) -> bool:
    name = str(column.name)
    named = _CODE_NAME.search(name) or _CAMEL_CASE_ID.search(name)
    is_whole = named and are_whole(column.to_numpy(dtype=float, na_value=np.nan))
    return bool(is_whole) and column.nunique() < 0.5 * len(column)


def _is_written_code(column: pd.Series) -> bool:
    """Repeated whole numbers that someone chose to keep as text."""
    if types.infer_dtype(column) != "string":
        return False
    digits = column.dropna().astype(TEXT).str.fullmatch(r"\d+").all()
    return bool(digits) and column.nunique() < 0.5 * len(column)


def _refuse_nested_values(column: pd.Series) -> None:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {column.name!r}.")
    if column.dtype == object:
        for value in column:
            if isinstance(value, list | dict | set | np.ndarray):
                raise TypeError(
                    f"Column {column.name!r} holds a {type(value).__name__}, but each cell of the "
                    "argument must be a string, a date or a number. Flatten or drop the column."
                )
