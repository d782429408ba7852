"""Cells as text, and the spellings of a gap."""

import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# No one means these as a word, so they are gaps in every column.
GAPS = frozenset(
    {"", "?", "NaN", "nan", "NULL", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)

# These may be Namibia, or a real answer, so they are gaps only among numbers, dates and booleans.
GAPS_AMONG_VALUES = GAPS | {
    spelling
    for word in ("na", "n/a", "n.a.", "nan", "NaT", "none", "null", "nil", "missing", "unknown")
    for spelling in (word, word.lower(), word.upper(), word.title())
}.union({".", "..", "...", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"})

# Above this, a float no longer holds every whole number.
LARGEST_EXACT_FLOAT = 2**53

PIECE_ROWS = 50_000
PIECE_CELLS = 5_000_000
_THREADED_FROM_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Sheet:
    """Some or all of a file's rows of cells, indexed by their place in it, and its header."""

    body: pd.DataFrame
    header: Sequence[str]
    separator: str | None = None
    plain_utf8: bool = True  # Not so in a file from a spreadsheet.


def rows_per_piece(n_columns: int) -> int:
    return min(PIECE_ROWS, PIECE_CELLS // max(n_columns, 1))


def map_columns(convert: Callable[[pd.Series], Any], cells: pd.DataFrame) -> dict[Any, Any]:
    """Arrow works outside the GIL, so long columns are taken in threads."""
    with ThreadPoolExecutor(pa.cpu_count() if len(cells) >= _THREADED_FROM_ROWS else 1) as pool:
        converted = pool.map(convert, [column for _, column in cells.items()])
        return dict(zip(cells, converted, strict=True))


def as_text(cells: pd.Series) -> pd.Series:
    """Spell any column as stripped text, in which an empty cell is a gap."""
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(cell_text, na_action="ignore")
    text = cells.astype("str")
    return text if is_bare(arrow_of(text)) else blank_out(text.str.strip(), frozenset({""}))


def arrow_of(text: pd.Series) -> pa.ChunkedArray:
    """A call to Arrow costs less than one to pandas, which tells in a table of many columns."""
    return pa.chunked_array(text.array.__arrow_array__())


def is_bare(cells: pa.ChunkedArray) -> bool:
    """Whether no cell is empty or can hold a space. This is much quicker than stripping."""
    # As signed bytes, all of Unicode's spaces lie below "!".
    return lowest_byte(cells, "int8") >= ord("!") and pc.min(pc.binary_length(cells)).as_py() != 0


def lowest_byte(cells: pa.ChunkedArray, dtype: str) -> int:
    """The lowest byte in the memory behind a column of Arrow strings."""
    buffers = (np.frombuffer(chunk.buffers()[2] or b"", dtype) for chunk in cells.chunks)
    return min((int(buffer.min(initial=127)) for buffer in buffers), default=127)


def cell_text(cell: Any) -> str:
    """Spell one typed cell as a CSV file would, so that code 12 is "12" in both."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT_FLOAT:
        return str(int(cell))
    return str(cell).strip()


def blank_out(text: pd.Series, spellings: frozenset[str]) -> pd.Series:
    """Turn the cells that are spelt in one of these ways into gaps."""
    found = text.isin(spellings)
    return text.mask(found) if found.any() else text


def map_distinct(text: pd.Series, convert: Callable[[str], Any], dtype: str) -> pd.Series:
    """Convert each distinct cell once. Gaps stay gaps."""
    codes, distinct = text.factorize()
    converted = pd.array([convert(cell) for cell in distinct.tolist()], dtype=dtype)
    return pd.Series(converted.take(codes, allow_fill=True), index=text.index, name=text.name)


def tidy(words: str) -> str:
    """Give one spelling to words that look the same: single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", words).split())
