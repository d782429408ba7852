"""Open a file, unpack it, and take its cells in the way that its content calls for."""

import bz2
import gzip
import io
import lzma
import mmap
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from .cells import as_text
from .decoding import Content
from .delimited import read_delimited
from .header import name_columns
from .workbook import read_workbook

_MAPPED_FROM_BYTES = 8_000_000  # Mapping a large file saves a copy of it.
_PARQUET_START = b"PAR1\x15"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_cells(
    path: Path,
    *,
    encoding: str | None,
    separator: str | None,
    header: int | None,
    sheet: str | int | None,
    known_names: Collection[str],
) -> tuple[pd.DataFrame, str | None]:
    """The named columns of cells, indexed by row number, and the separator if there is one."""
    data = _unpack(_read_bytes(path), path.suffix.lower())
    # The content decides, because many an export named .xls is plain text.
    if data[:5] == _PARQUET_START:
        return _read_parquet(data[:], known_names), None
    if data[:4] in _WORKBOOK_STARTS:
        return read_workbook(data[:], sheet, header, known_names), None
    return read_delimited(data, encoding, separator, header, known_names)


def _read_bytes(path: Path) -> Content:
    if not path.exists():
        raise FileNotFoundError(f"{path}: There is no such file. Check the name and the folder.")
    if path.is_dir():
        raise ValueError("This is a folder. Name one file inside it.")
    if path.stat().st_size < _MAPPED_FROM_BYTES:
        return path.read_bytes()
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _unzip(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, not one")
        return archive.read(names[0])


_UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.input_stream(pa.BufferReader(data), compression="zstd").read(),
    ".zip": _unzip,
}
_UNPACKING_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(lzma.LZMAError, zipfile.BadZipFile, zlib.error),
)


def _unpack(data: Content, suffix: str) -> Content:
    try:
        return _UNPACKERS[suffix](data[:]) if suffix in _UNPACKERS else data
    except _UNPACKING_ERRORS as error:
        raise ValueError(
            f"The archive cannot be unpacked ({error}). Unpack it yourself, and name the table."
        ) from error


def _read_parquet(data: bytes, known_names: Collection[str]) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged ({error}). Export it again.") from error
    # pandas stores an unnamed index under such a name.
    kept = [at for at, name in enumerate(table.column_names) if not name.startswith("__index_lev")]
    table = table.select(kept)
    # Only pandas' own notes tell that a column of numbers was a category.
    notes = (table.schema.pandas_metadata or {}).get("columns", [])
    categories = {note["field_name"] for note in notes if note["pandas_type"] == "categorical"}
    columns = {
        position: _series(table.column(position), name in categories)
        for position, name in enumerate(table.column_names)
    }
    body = pd.DataFrame(columns).set_axis(pd.RangeIndex(1, table.num_rows + 1))
    return name_columns(body, table.column_names, known_names)


def _series(column: pa.ChunkedArray, is_category: bool) -> pd.Series:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())
    series = column.to_pandas(date_as_object=False)
    if series.dtype.kind in "biufM" and not is_category:
        return series
    # Parquet has number types, so digits that were stored as text or levels are meant as codes.
    text = as_text(series)
    return text.astype("category") if is_category or text.dropna().str.isdigit().all() else text
