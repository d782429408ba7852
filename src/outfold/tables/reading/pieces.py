"""Read a file of any length a piece at a time, as `read_file` would read it whole."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from .cells import Block
from .columns import ColumnReader
from .formats import ColumnFormat
from .header import NO_ROWS, name_columns
from .reader import Reading, count_empty_rows, naming_the_file, refuse_totals_row
from .sources import Source


class Pieces:
    """Gives a `Reading` for each piece, as often as it is iterated over.

    One cell can settle how its whole column is written, so a first pass looks for those. It also
    finds a broken row before anything has been done with the others.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        encoding: str | None = None,
        separator: str | None = None,
        header: int | None = None,
        sheet: str | int | None = None,
        dayfirst: bool | None = None,
        column_kinds: Mapping[str, str] | None = None,
        formats: Mapping[str, ColumnFormat] | None = None,
    ) -> None:
        self._path, self._names = path, set(formats or {})
        self._source = Source(
            Path(path).expanduser(), encoding, separator, header, sheet, list(formats or {})
        )
        self._reader = ColumnReader(dayfirst, column_kinds or {}, formats or {})
        self._only: Block | None = None
        with naming_the_file(path):
            self._survey()

    def __iter__(self) -> Iterator[Reading]:
        last_row = None
        with naming_the_file(self._path):
            for cells, separator in self._cells():
                reading = Reading.of(cells, separator, self._reader)
                if last_row is not None:
                    seam = count_empty_rows(pd.concat([last_row, cells.iloc[:1]]), separator)
                    reading = replace(reading, empty_rows=reading.empty_rows + seam)
                yield reading
                last_row = cells.iloc[-1:]

    def _survey(self) -> None:
        blocks = self._blocks()
        opening = list(islice(blocks, 2))
        if not opening:
            raise ValueError(NO_ROWS)
        self._only = opening[0] if len(opening) == 1 else None  # A pipe can be read only once.
        proven: dict[str, ColumnFormat] = {}
        for block in chain(opening, blocks):
            cells = name_columns(block, self._names)
            self._names.update(cells)  # A column without a name stays, even where it is empty.
            if not self._only:
                proven = self._reader.proven_with(cells, proven)
        self._reader = replace(self._reader, proven=proven)
        refuse_totals_row(cells, (piece for piece, _ in self._cells()))

    def _cells(self) -> Iterator[tuple[pd.DataFrame, str | None]]:
        for block in [self._only] if self._only else self._blocks():
            yield name_columns(block, self._names), block.separator

    def _blocks(self) -> Iterator[Block]:
        return (block for block in self._source.pieces() if block.body.count().any())
