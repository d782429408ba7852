"""Split CSV and other delimited text into cells, by the layout of its first lines."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from outfold.tables.limits import check_columns
from outfold.tables.reading.cells import (
    Sheet,
    as_text,
    is_bare,
    lowest_byte,
    map_columns,
    rows_per_piece,
)
from outfold.tables.reading.decoding import (
    ONE_COLUMN,
    SEPARATORS,
    Content,
    Dialect,
    decode,
    decode_opening,
    decoded_lines,
    sniff,
)
from outfold.tables.reading.formats import Options
from outfold.tables.reading.header import find_header, first_rows, without_headers
from outfold.tables.text import TEXT, from_arrow_data

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Layout:
    """Each row has `width` cells, and the first one starts on `first_line`, counted from 1."""

    encoding: str
    dialect: Dialect
    names: list[str]
    width: int
    first_line: int
    plain_utf8: bool
    problems: list[str]

    def sheet(self, body: pd.DataFrame) -> Sheet:
        rows, separator = without_headers(body, self.names), self.dialect.separator
        return Sheet(rows, self.names, separator, self.plain_utf8, len(body) - len(rows))


def find_layout(data: Content, options: Options) -> Layout:
    opening, encoding = decode_opening(data, options.encoding)
    dialect = sniff(opening, options.separator)
    head = first_rows(split_rows(lines_of(opening), dialect), options)
    check_columns(max(map(len, head.values()), default=0))
    header_line = find_header(head, options)
    names = head.get(header_line, [])
    if options.separator is None and dialect.separator == ONE_COLUMN:
        _refuse_unsplit(head.get(header_line, [""])[0])
    below = {line: row for line, row in head.items() if line > header_line}
    width = _width(names, list(below.values()))
    after_header = header_line + 1 + sum(name.count("\n") for name in names)
    first_line = min(below, default=after_header)
    plain_utf8 = codecs.lookup(encoding).name == "utf-8" and data[:3] != codecs.BOM_UTF8
    return Layout(encoding, dialect, names[:width], width, first_line, plain_utf8, options.problems)


def _refuse_unsplit(name: str) -> None:
    if any(separator in name for separator in SEPARATORS):
        raise ValueError(
            f"The rows do not split evenly, so {name[:60]!r} would be one column. Name the "
            "separator with separator (--separator)."
        )


def _width(names: list[str], rows: list[list[str]]) -> int:
    """The cells that each row must have. The header may differ only by empty cells at the end."""
    usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    spare = [*names[usual:], *(cell for row in rows for cell in row[len(names) :])]
    return len(names) if names and any(spare) else usual


def lines_of(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def split_rows(
    lines: Iterable[str], dialect: Dialect, line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """The stripped cells of each row that is not empty, with the line on which it starts."""
    row_lines: list[str] = []

    def noted() -> Iterator[str]:
        for each in lines:
            each = each.removeprefix("\N{BYTE ORDER MARK}")  # Each of joined files may have one.
            row_lines.append(each)
            yield each

    def split(source: Iterator[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            source,
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            skipinitialspace=True,
            strict=strict,
        )

    try:
        for row in split(noted(), strict=False):
            if len(row_lines) > 1:  # A stray quote would swallow the rows after it.
                next(split(iter(row_lines), strict=True))
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        raise ValueError(
            f"A quote on line {line} is not closed where its cell ends ({error}). Close it, or "
            "double it if it is part of the text."
        ) from error


def read_delimited(data: Content, layout: Layout) -> Sheet:
    """The cells as stripped text, indexed by line number."""
    first = layout.first_line
    utf8 = data if layout.encoding == "utf_8" else decode(data, layout.encoding).encode()
    body = _split_quickly(utf8, layout, first, skipped=first - 1)
    if body is None:
        lines = islice(lines_of(decode(data, layout.encoding)), first - 1, None)
        body = _as_frame(split_rows(lines, layout.dialect, first), layout)
    return layout.sheet(body)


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
        yield layout.sheet(body)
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
    if utf8.find(codecs.BOM_UTF8, 1) >= 0:
        utf8 = utf8[:].replace(b"\n" + codecs.BOM_UTF8, b"\n")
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
    cells = from_arrow_data(table).set_axis(lines)
    if all(map(is_bare, table.columns)):
        return cells
    return pd.DataFrame(map_columns(as_text, cells), copy=False)


def _as_frame(numbered: Iterable[tuple[int, list[str]]], layout: Layout) -> pd.DataFrame:
    rows, width, separator = dict(numbered), layout.width, layout.dialect.separator
    if ragged := [(line, rows.pop(line)) for line, row in list(rows.items()) if len(row) != width]:
        (line, row), others = ragged[0], [str(line) for line, _ in ragged[1:]]
        more = f" Other such lines: {', '.join(others[:20])}{', ...' * (len(others) > 20)}."
        layout.problems.append(
            f"Line {line} has {len(row)} cell{'s' * (len(row) > 1)} where {width} were "
            f"expected: {separator.join(row)[:60]!r}.{more * bool(others)} Correct or remove the "
            f"line (a cell that holds {separator!r} needs quotes), or pass separator "
            "(--separator) or header (--header)."
        )
    body = pd.DataFrame(list(rows.values()), index=list(rows), columns=range(width), dtype=TEXT)
    return body.apply(as_text)
