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

from outfold.tables.reading import KINDS, ColumnFormat, infer_format
from outfold.tables.reading.header import are_made_up
from outfold.tables.schema import require_columns

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_MOMENTS = ("datetime", "datetime64", "date", "timedelta", "timedelta64", "time", "period")
_IDENTIFIER_NAME = re.compile(r"(^|[\W_])(id|uuid|guid|key|index|idx|row|unnamed)($|[\W_\d])", re.I)
_CODE_NAME = re.compile(r"zip|postal|postcode|(^|[\W_])(code|id|fips)$", re.I)
_CAMEL_CASE_ID = re.compile(r"[a-z](Id|ID|Code)$")
_TIME_NAME = re.compile(r"^[tx]$|time|day|week|month|year|hour|period|step|age|rank", re.I)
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
    words = np.mean([len(cell.split()) for cell in distinct[:1000]])
    return bool(words >= 6 or (words >= 2 and len(distinct) > max(20, len(cells) / 2)))


def survey(
    frame: pd.DataFrame, kinds: Mapping[Any, str], kept: Collection[Any] = ()
) -> tuple[dict[Any, ColumnFormat], dict[Any, str]]:
    """How to read each useful column, and why each other one is left out.

    A column that `kinds` or `kept` names is never left out.
    """
    require_columns(kinds, frame.columns)
    for name, kind in kinds.items():
        if kind not in KINDS:
            raise ValueError(f"Column {name!r}: the kind {kind!r} is not one of {KINDS}.")
    formats, left_out, index = {}, {}, _saved_index(frame)
    for name, column in frame.items():
        _refuse_nested_values(column)
        format = _column_format(column, kinds.get(name))
        is_wanted = name in kinds or name in kept
        if not is_wanted and (reason := _reason_to_leave_out(column, format.kind, name in index)):
            left_out[name] = reason
        else:
            formats[name] = format
    return formats, left_out


def _column_format(column: pd.Series, kind: str | None) -> ColumnFormat:
    """How to read a column. `kind` is the user's word on it, if any."""
    if types.is_bool_dtype(column):
        return ColumnFormat(kind or "boolean")
    if types.is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return ColumnFormat(kind or "date")
    if types.is_timedelta64_dtype(column):
        return ColumnFormat(kind or "number")
    if types.is_numeric_dtype(column):
        return ColumnFormat(kind or ("category" if _is_numeric_code(column) else "number"))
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


def _reason_to_leave_out(column: pd.Series, kind: str, is_index: bool) -> str | None:
    is_label = is_index or _has_id_name(column)
    if kind == "number" and types.is_numeric_dtype(column):
        varies = column.iloc[:_SAMPLE_ROWS].nunique() > 1
        if varies and not (is_label or _counts_rows(column)):
            return None  # Counting a long column's values is slow.
    distinct = column.nunique()
    if distinct == 0:
        return "empty"
    if distinct == 1 and not column.hasnans:
        return "constant"
    if distinct < 0.95 * column.count() or distinct < 20:
        return None
    if kind == "category" and not has_phrases(column):
        return "identifier"
    if kind == "number" and _is_whole(column) and (is_label or _counts_rows(column)):
        return "identifier"
    return None


def has_phrases(column: pd.Series) -> bool:
    """Whether many levels have several words, as job titles do, so that the words help too."""
    if types.is_numeric_dtype(column):
        return False
    return column.nunique() > 40 and _has_several_words(column)


def _has_several_words(column: pd.Series) -> bool:
    sample = column.dropna()
    sample = sample.iloc[:: 1 + len(sample) // _SAMPLE_ROWS].astype("str").drop_duplicates()
    # Some scripts put no spaces between words.
    return sample.str.count(r"\S\s+\S").mean() >= 0.7 or sample.str.len().mean() > 40


def _is_numeric_code(column: pd.Series) -> bool:
    name = str(column.name)
    named = _CODE_NAME.search(name) or _CAMEL_CASE_ID.search(name)
    return bool(named) and _is_whole(column) and column.nunique() < 0.5 * len(column)


def _is_written_code(column: pd.Series) -> bool:
    """Repeated whole numbers that someone chose to keep as text."""
    if types.infer_dtype(column) != "string":
        return False
    digits = column.dropna().astype("str").str.fullmatch(r"\d+").all()
    return bool(digits) and column.nunique() < 0.5 * len(column)


def _is_whole(column: pd.Series) -> bool:
    if not types.is_numeric_dtype(column):
        return False
    values = column.dropna().to_numpy(dtype=float)
    return bool((values == np.round(values)).all())


def _has_id_name(column: pd.Series) -> bool:
    name = str(column.name)
    return bool(_IDENTIFIER_NAME.search(name) or _CAMEL_CASE_ID.search(name))


def _counts_rows(column: pd.Series) -> bool:
    if not isinstance(column.name, str) or _TIME_NAME.search(column.name) or column.hasnans:
        return False
    values = column.to_numpy(dtype=float)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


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
