"""From the bytes of a text file to its characters and its dialect."""

import io
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

Content = bytes | mmap.mmap

SEPARATORS = (",", ";", "\t", "|")
ONE_COLUMN = "\x1f"  # A separator that never occurs.

# Decoding all of a large file would take longer than splitting it.
OPENING_BYTES = 8_000_000
_LINE_END = re.compile(rb"[\r\n]")
_MARK = "\N{BYTE ORDER MARK}"
_SNIFFED_CHARACTERS = 20_000
_SNIFFED_LINES = 100


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    escape: str | None = None


def decode_opening(data: Content, encoding: str | None) -> tuple[str, str]:
    """The first lines of a large file or all of a small one, and their encoding."""
    from charset_normalizer import from_bytes

    end = found.start() if (found := _LINE_END.search(data, OPENING_BYTES)) else 0
    opening = data[: end + end % 2] if end > 0 else data[:]  # UTF-16 needs an even length.
    if encoding is None:
        matches = from_bytes(opening, cp_isolation=["utf_8", "utf_16", "cp1252"])
        # Other text is almost never valid UTF-8 by chance, however odd that reading looks.
        match = min(matches, key=lambda each: each.encoding != "utf_8", default=None)
        encoding = match.encoding if match is not None else None
    text = decode(opening, encoding) if encoding else ""
    if not encoding or re.search(r"[\x00-\x08]", text[:_SNIFFED_CHARACTERS]):
        raise ValueError(
            "The file holds binary data, such as NUL bytes, or text that is not UTF-8, UTF-16 or "
            "Windows-1252. Save it as CSV, Excel or Parquet, or name its encoding (--encoding)."
        )
    return text, encoding


def decode(data: Content, encoding: str) -> str:
    with _explaining_faults(encoding):
        return str(data, encoding).removeprefix(_MARK)


def decoded_lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    with _explaining_faults(encoding), io.TextIOWrapper(file, encoding, newline="") as text:
        yield text.readline().removeprefix(_MARK)
        yield from text


@contextmanager
def _explaining_faults(encoding: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"The file cannot be read as {encoding} ({error}). Name another encoding "
            "(--encoding), such as cp1252 or utf-8."
        ) from error


def sniff(text: str, separator: str | None) -> Dialect:
    from clevercsv import Sniffer

    separator = "\t" if separator in ("\\t", "tab") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(
            "separator (--separator) must be one character such as ';', or 'tab', not "
            f"{separator!r}."
        )
    sample = "".join(text[:_SNIFFED_CHARACTERS].splitlines(keepends=True)[:_SNIFFED_LINES])
    found = Sniffer().sniff(sample, delimiters=[separator] if separator else list(SEPARATORS))
    if found is None:
        if separator is None and sample.strip():
            raise ValueError("The separator is unclear. Name it with separator (--separator).")
        return Dialect(separator or ONE_COLUMN)
    # A sample without quotes says nothing about the rest of the file.
    quote = "'" if found.quotechar == "'" else '"'
    escape = "\\" if found.escapechar == "\\" else None
    return Dialect(separator or found.delimiter or ONE_COLUMN, quote, escape)
