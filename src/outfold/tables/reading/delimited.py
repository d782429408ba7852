"""Split CSV and other delimited text into cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from .cells import as_text
from .header import HEAD_ROWS, find_header, name_columns

_SEPARATORS = [",", ";", "\t", "|"]
_ONE_COLUMN = "\x1f"  # A separator that never occurs.
_SNIFFED_CHARACTERS = 20_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quote: str
    escape: str | None


def read_delimited(
    data: bytes,
    encoding: str | None,
    separator: str | None,
    header: int | None,
    known_names: Collection[str],
) -> tuple[pd.DataFrame, str]:
    """The cells as stripped text, indexed by line number, and the separator between them."""
    text = _decode(data, encoding)
    dialect = _sniff(text, separator)
    head = dict(islice(_rows(text, dialect), HEAD_ROWS + (header or 0)))
    header_line = find_header(head, header, known_names)
    names = head.get(header_line, [])
    if separator is None and dialect.separator == _ONE_COLUMN:
        _refuse_unsplit(head.get(header_line, [""])[0])

    below = {line: row for line, row in head.items() if line > header_line}
    width = _width(names, list(below.values()))
    body = _split_quickly(text, dialect, min(below), width) if below else None
    if body is None:
        body = _split_carefully(text, dialect, header_line, width)
    return name_columns(body, names[:width], known_names), dialect.separator


def _decode(data: bytes, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    if encoding is None:
        match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        text = None if match is None else str(match)
    else:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"The file cannot be read as {encoding} ({error}). Pass another encoding "
                "(--encoding), or none."
            ) from error
    if text is None or re.search(r"[\x00-\x08]", text[:_SNIFFED_CHARACTERS]):
        raise ValueError(
            "The file holds binary data, such as NUL bytes, or text that is not UTF-8, UTF-16 or "
            "Windows-1252. Save it as CSV, Excel or Parquet, or name its encoding (--encoding)."
        )
    return text.removeprefix("\N{BYTE ORDER MARK}")


def _sniff(text: str, separator: str | None) -> _Dialect:
    from clevercsv import Sniffer

    separator = "\t" if separator in ("\\t", "tab") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(
            f"separator (--separator) must be one character such as ';', or 'tab', not "
            f"{separator!r}."
        )
    sample = text[:_SNIFFED_CHARACTERS]
    found = Sniffer().sniff(sample, delimiters=[separator] if separator else _SEPARATORS)
    if found is None:
        if separator is None and sample.strip():
            raise ValueError("The separator is unclear. Name it with separator (--separator).")
        return _Dialect(separator or _ONE_COLUMN, '"', None)
    # A sample without quotes says nothing about the rest of the file.
    quote = "'" if found.quotechar == "'" else '"'
    escape = "\\" if found.escapechar == "\\" else None
    return _Dialect(separator or found.delimiter or _ONE_COLUMN, quote, escape)


def _refuse_unsplit(name: str) -> None:
    if any(separator in name for separator in _SEPARATORS):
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
    text: str, dialect: _Dialect, first_line: int, width: int
) -> pd.DataFrame | None:
    """Split with Arrow, if every line is exactly one row of the right width."""
    if dialect.quote in text and f"{dialect.separator} {dialect.quote}" in text:
        return None  # Arrow does not see a quote that follows a space.
    start = next(islice(_LINE.finditer(text), first_line - 1, None)).start()
    data = text[start:].rstrip("\r\n").encode()
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote,
                escape_char=dialect.escape or False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != data.count(b"\n") + 1:
        return None
    body = table.to_pandas().set_axis(pd.RangeIndex(first_line, first_line + table.num_rows))
    return body.apply(as_text)


def _split_carefully(text: str, dialect: _Dialect, header_line: int, width: int) -> pd.DataFrame:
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


def _rows(text: str, dialect: _Dialect) -> Iterator[tuple[int, list[str]]]:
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
