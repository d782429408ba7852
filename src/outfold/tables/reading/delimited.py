"""Split CSV and other delimited text into cells, whole or in pieces."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from outfold.tables.reading.cells import (
    Sheet,
    as_text,
    is_bare,
    lowest_byte,
    map_columns,
    rows_per_piece,
)
from outfold.tables.reading.decoding import Content, decode, decoded_lines
from outfold.tables.reading.layout import Layout, lines_of, split_rows


def read_delimited(data: Content, layout: Layout) -> Sheet:
    """The cells as stripped text, indexed by line number."""
    first = layout.first_line
    utf8 = data if layout.encoding == "utf_8" else decode(data, layout.encoding).encode()
    body = _split_quickly(utf8, layout, first, skipped=first - 1)
    if body is None:
        lines = islice(lines_of(decode(data, layout.encoding)), first - 1, None)
        body = _as_frame(split_rows(lines, layout.dialect, first), layout)
    return Sheet(body, layout.names, layout.dialect.separator, layout.plain_utf8)


def delimited_pieces(file: IO[bytes], layout: Layout) -> Iterator[Sheet]:
    size, first = rows_per_piece(layout.width), layout.first_line
    lines = islice(decoded_lines(file, layout.encoding), first - 1, None)
    while piece := list(islice(lines, size)):
        body = _split_quickly("".join(piece).encode(), layout, first)
        if body is None:
            # The piece may end inside a quoted cell, so rows are counted in place of lines.
            extra: list[str] = []
            rows = split_rows(chain(piece, _noting(lines, extra)), layout.dialect, first)
            body = _as_frame(islice(rows, size), layout)
            first += len(extra)
        yield Sheet(body, layout.names, layout.dialect.separator, layout.plain_utf8)
        first += len(piece)


def _noting(lines: Iterator[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _split_quickly(
    utf8: Content, layout: Layout, first_line: int, skipped: int = 0
) -> pd.DataFrame | None:
    """Split with Arrow, if every line is exactly one row of the right width."""
    dialect = layout.dialect
    has_quotes = utf8.find(dialect.quote.encode()) >= 0
    if has_quotes and utf8.find(f"{dialect.separator} {dialect.quote}".encode()) >= 0:
        return None  # Arrow does not see a quote that follows a space.
    names = [str(position) for position in range(layout.width)]
    marks = pyarrow.csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote,
        escape_char=dialect.escape or False,
        ignore_empty_lines=False,
    )
    as_strings = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_string()),
        null_values=[""],
        strings_can_be_null=True,
    )
    # Each block becomes a chunk of every column, and a wide table would be all chunks.
    block_size = min(max(2**22, layout.width * 2**14), 2**28)
    start = pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped, block_size=block_size)
    memory = pa.system_memory_pool()  # Arrow's own is slow the first time that it grows.
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(utf8), start, marks, as_strings, memory)
    except pa.ArrowInvalid:
        return None
    if has_quotes and any(lowest_byte(column, "uint8") <= ord("\r") for column in table.columns):
        return None  # A cell may span lines, or a stray quote may have swallowed some.
    lines = pd.RangeIndex(first_line, first_line + table.num_rows)
    cells = table.to_pandas().set_axis(lines)
    if all(map(is_bare, table.columns)):
        return cells
    return pd.DataFrame(map_columns(as_text, cells), copy=False)


def _as_frame(numbered: Iterable[tuple[int, list[str]]], layout: Layout) -> pd.DataFrame:
    rows, width, separator = dict(numbered), layout.width, layout.dialect.separator
    for line, row in rows.items():
        if len(row) != width:
            raise ValueError(
                f"Line {line} has {len(row)} cell{'s' * (len(row) > 1)} where {width} were "
                f"expected: {separator.join(row)[:60]!r}. Correct or remove the line "
                f"(a cell that holds {separator!r} needs quotes), or pass separator "
                "(--separator) or header (--header)."
            )
    body = pd.DataFrame(list(rows.values()), index=list(rows), columns=range(width), dtype="str")
    return body.apply(as_text)
