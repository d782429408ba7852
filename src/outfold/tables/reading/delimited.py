"""Split CSV and other delimited text into cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from .cells import as_text, lowest_byte
from .decoding import ONE_COLUMN, SEPARATORS, Content, Dialect, decode, decode_opening, sniff
from .header import HEAD_ROWS, find_header, name_columns

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def read_delimited(
    data: Content,
    encoding: str | None,
    separator: str | None,
    header: int | None,
    known_names: Collection[str],
) -> tuple[pd.DataFrame, str]:
    """The cells as stripped text, indexed by line number, and the separator between them."""
    opening, encoding = decode_opening(data, encoding)
    dialect = sniff(opening, separator)
    head = dict(islice(_rows(opening, dialect), HEAD_ROWS + (header or 0)))
    header_line = find_header(head, header, known_names)
    names = head.get(header_line, [])
    if separator is None and dialect.separator == ONE_COLUMN:
        _refuse_unsplit(head.get(header_line, [""])[0])

    below = {line: row for line, row in head.items() if line > header_line}
    width = _width(names, list(below.values()))
    utf8 = data if encoding == "utf_8" else decode(data, encoding).encode()
    body = _split_quickly(utf8, dialect, min(below), width) if below else None
    if body is None:
        body = _split_carefully(decode(data, encoding), dialect, header_line, width)
    return name_columns(body, names[:width], known_names), dialect.separator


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


def _split_quickly(
    utf8: Content, dialect: Dialect, first_line: int, width: int
) -> pd.DataFrame | None:
    """Split with Arrow, if every line is exactly one row of the right width."""
    has_quotes = utf8.find(dialect.quote.encode()) >= 0
    if has_quotes and utf8.find(f"{dialect.separator} {dialect.quote}".encode()) >= 0:
        return None  # Arrow does not see a quote that follows a space.
    names = [str(position) for position in range(width)]
    layout = pyarrow.csv.ParseOptions(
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
    start = pyarrow.csv.ReadOptions(column_names=names, skip_rows=first_line - 1)
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(utf8), start, layout, as_strings)
    except pa.ArrowInvalid:
        return None
    if has_quotes and any(lowest_byte(column, "uint8") <= ord("\r") for column in table.columns):
        return None  # A cell may span lines, or a stray quote may have swallowed some.
    lines = pd.RangeIndex(first_line, first_line + table.num_rows)
    return table.to_pandas().set_axis(lines).apply(as_text)


def _split_carefully(text: str, dialect: Dialect, header_line: int, width: int) -> pd.DataFrame:
    rows = {line: row for line, row in _rows(text, dialect) if line > header_line}
    for line, row in rows.items():
        if len(row) != width:
            raise ValueError(
                f"Line {line} has {len(row)} cell{'s' * (len(row) > 1)} where {width} were "
                f"expected: {dialect.separator.join(row)[:60]!r}. Correct or remove the line "
                f"(a cell that holds {dialect.separator!r} needs quotes), or pass separator "
                "(--separator) or header (--header)."
            )
    body = pd.DataFrame(list(rows.values()), index=list(rows), columns=range(width), dtype="str")
    return body.apply(as_text)


def _rows(text: str, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """The stripped cells of each row that is not empty, with the line on which it starts."""
    row_lines: list[str] = []

    def lines() -> Iterator[str]:
        for match in _LINE.finditer(text):
            row_lines.append(match[0])
            yield match[0]

    def split(source: Iterator[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            source,
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            skipinitialspace=True,
            strict=strict,
        )

    line = 1
    try:
        for row in split(lines(), strict=False):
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
