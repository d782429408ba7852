"""Take a file's cells in the way that its content calls for: many an .xls is plain text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from outfold.tables.reading.cells import Sheet
from outfold.tables.reading.decoding import OPENING_BYTES, is_plain_file, opened, read_bytes
from outfold.tables.reading.delimited import delimited_pieces, find_layout, read_delimited
from outfold.tables.reading.options import Options
from outfold.tables.reading.typed_files import (
    PARQUET_START,
    parquet_pieces,
    read_parquet,
    read_workbook,
)

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Enough for the opening, from which the layout is found, and the rest of its last line.
_WHOLE_BYTES = 2 * OPENING_BYTES


@dataclass(frozen=True)
class Source:
    path: Path
    options: Options

    def whole(self) -> Sheet:
        data = read_bytes(self.path)
        if data[:5] == PARQUET_START:
            return read_parquet(data)
        if data[:4] in _WORKBOOK_STARTS:
            return read_workbook(data[:], self.options)
        return read_delimited(data, find_layout(data, self.options))

    def pieces(self) -> Iterator[Sheet]:
        """The rows, some at a time. A small text file, a workbook or a pipe comes as one."""
        opening = b""
        if self.path.is_file():
            with opened(self.path) as file:
                opening = file.read(_WHOLE_BYTES)
        if opening[:5] == PARQUET_START and is_plain_file(self.path):
            yield from parquet_pieces(self.path)
        elif len(opening) < _WHOLE_BYTES or opening.startswith((PARQUET_START, *_WORKBOOK_STARTS)):
            yield self.whole()
        else:
            with opened(self.path) as file:
                yield from delimited_pieces(file, find_layout(opening, self.options))
