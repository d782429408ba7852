"""The bytes of a file, whether it is compressed or not."""

import bz2
import gzip
import lzma
import mmap
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from outfold.tables.limits import check_file_size
from outfold.tables.reading.decoding import Content

_MAPPED_FROM_BYTES = 8_000_000  # Mapping a large file saves a copy of it.
_CHUNK_BYTES = 2**24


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
_UNPACKING_ERRORS = OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error
