"""Cells as text: how a missing value, a boolean and the level of a category are spelt."""

import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.guest import as_guest
from outfold.tables.text import TEXT

# No one means these as a word, so they are missing in every column.
MISSING = frozenset(
    {"", "?", "NaN", "nan", "NULL", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# NA may be Namibia, and None an answer, so these are missing only in numbers, dates and booleans.
MISSING_AMONG_VALUES = MISSING | {
    spelling
    for word in ("na", "n/a", "n.a.", "nan", "NaT", "none", "null", "nil", "missing", "unknown")
    for spelling in (word, word.lower(), word.upper(), word.title())
}.union({".", "..", "...", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"})
# Above this, a float no longer holds every whole number.
LARGEST_EXACT_FLOAT = 2**53
PIECE_ROWS = 50_000
PIECE_CELLS = 5_000_000
_THREADED_FROM_ROWS = 10_000
_MAX_SHOWN = 60
TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
# With more levels a column may hold codes, in which case matters.
_MAX_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Sheet:
    """Some or all of a file's rows of cells, indexed by their place in it, and its header."""

    body: pd.DataFrame
    header: Sequence[str]
    separator: str | None = None
    plain_utf8: bool = True  # Not so in a file from a spreadsheet.
    repeated_headers: int = 0


def rows_per_piece(n_columns: int) -> int:
    return min(PIECE_ROWS, PIECE_CELLS // max(n_columns, 1))


def map_columns(convert: Callable[[pd.Series], Any], cells: pd.DataFrame) -> dict[Any, Any]:
    """Arrow works outside the GIL, so long columns are taken in threads."""
    if len(cells) < _THREADED_FROM_ROWS:
        return {name: convert(column) for name, column in cells.items()}
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        converted = pool.map(as_guest(convert), [column for _, column in cells.items()])
        return dict(zip(cells, converted, strict=True))


def as_text(cells: pd.Series) -> pd.Series:
    """Spell any column as stripped text, in which an empty cell is missing."""
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(cell_text, na_action="ignore")
    text = cells.astype(TEXT)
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
    """Mark the cells that are spelt in one of these ways as missing."""
    found = text.isin(spellings)
    return text.mask(found) if found.any() else text


def map_distinct(text: pd.Series, convert: Callable[[str], Any], dtype: Any) -> pd.Series:
    """Convert each distinct cell once. Missing ones stay missing."""
    codes, distinct = text.factorize()
    converted = pd.array([convert(cell) for cell in distinct.tolist()], dtype=dtype)
    return pd.Series(converted.take(codes, allow_fill=True), index=text.index, name=text.name)


def tidy(words: str) -> str:
    """Give one spelling to words that look the same: single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", words).split())


def looks_like_boolean(cell: str) -> bool:
    """Yes and no do not count: they are class labels, which people want back as written."""
    return cell.lower() in ("true", "false")


def read_booleans(text: pd.Series) -> pd.Series:
    values = map_distinct(text, lambda cell: TRUTHS.get(cell.lower()), "boolean")
    return values if values.hasnans else values.astype(bool)


def read_levels(text: pd.Series, known: tuple[str, ...]) -> tuple[pd.Series, tuple[str, ...]]:
    """Give each level one spelling, and return the levels too.

    Once they are `known`, a cell's spelling depends on no other cell.
    """
    counted = text.value_counts().index
    if counted.isin(MISSING).any():
        text, counted = blank_out(text, MISSING), counted[~counted.isin(MISSING)]
    found = counted.tolist()
    levels = set(known or _distinct_levels(found))
    by_key = {level_spelling(level): level for level in sorted(levels)}

    def spell(cell: str) -> str:
        cell = tidy(cell)
        return cell if cell in levels else by_key.get(level_spelling(cell), cell)

    if any(cell not in levels for cell in found):
        text = map_distinct(text, spell, TEXT)
    return text, tuple(sorted(levels))


def _distinct_levels(commonest_first: list[str]) -> Iterable[str]:
    merged = {level_spelling(level): tidy(level) for level in reversed(commonest_first)}
    return merged.values() if len(merged) <= _MAX_LEVELS else map(tidy, commonest_first)


def level_spelling(level: str) -> str:
    """What the ways to write one level have in common."""
    level = tidy(level).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    # Short codes such as "a" and "A", or "Aa" and "AA", are often different things.
    return level.casefold() if len(level) > 2 or level.casefold() == "no" else level


def shown_value(value: Any) -> str:
    """A cell for a sentence: short, and with no more digits than people read."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "missing"
    text = f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e6 else cell_text(value)
    return textwrap.shorten(text, _MAX_SHOWN, placeholder="...") if len(text) > _MAX_SHOWN else text
