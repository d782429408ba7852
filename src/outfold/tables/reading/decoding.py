"""From a text file, compressed or not, to its characters and its dialect."""

import bz2
import gzip
import io
import lzma
import mmap
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from outfold.tables.limits import check_file_size

Content = bytes | mmap.mmap
SEPARATORS = (",", ";", "\t", "|")
ONE_COLUMN = "\x1f"  # A separator that never occurs.
# Decoding all of a large file would take longer than splitting it.
OPENING_BYTES = 8_000_000
_LINE_END = re.compile(rb"[\r\n]")
_MARK = "\N{BYTE ORDER MARK}"
_SNIFFED_CHARACTERS = 20_000
_SNIFFED_LINES = 100
_MAPPED_FROM_BYTES = 8_000_000  # Mapping a large file saves a copy of it.
_CHUNK_BYTES = 2**24
_UNPACKING_ERRORS = OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error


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


def read_bytes(path: Path) -> Content:
    if is_plain_file(path) and (size := path.stat().st_size) >= _MAPPED_FROM_BYTES:
        check_file_size(size)
        with path.open("rb") as plain:
            return mmap.mmap(plain.fileno(), 0, access=mmap.ACCESS_READ)
    chunks, size = [], 0
    with opened(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            chunks.append(chunk)
            check_file_size(size := size + len(chunk))
    return b"".join(chunks)


def is_plain_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in _UNPACKERS


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A stream of the file's unpacked bytes."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: There is no such file. Check the name and the folder.")
    if path.is_dir():
        raise ValueError("This is a folder. Name one file inside it.")
    with path.open("rb") as file:
        if (unpack := _UNPACKERS.get(path.suffix.lower())) is None:
            yield file
            return
        try:
            with unpack(file) as unpacked:
                yield unpacked
        except _UNPACKING_ERRORS as error:
            raise ValueError(
                f"The archive cannot be unpacked ({error}). Unpack it yourself, and name the table."
            ) from error


@contextmanager
def _unzip(file: IO[bytes]) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise zipfile.BadZipFile(f"it holds {len(names)} files, not one")
        with archive.open(names[0]) as member:
            yield member


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
    ".zip": _unzip,
}
