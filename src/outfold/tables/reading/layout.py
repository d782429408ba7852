"""How a text file is laid out, judged from its first lines, and how lines become rows."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from outfold.tables.limits import check_columns
from outfold.tables.reading.decoding import (
    ONE_COLUMN,
    SEPARATORS,
    Content,
    Dialect,
    decode_opening,
    sniff,
)
from outfold.tables.reading.header import find_header, first_rows
from outfold.tables.reading.options import Options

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
    return Layout(encoding, dialect, names[:width], width, first_line, plain_utf8)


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
