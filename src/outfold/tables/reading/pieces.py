"""Read a file of any length a piece at a time, as `read_file` would read it whole."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from outfold.tables.reading.cells import Sheet
from outfold.tables.reading.columns import ColumnReader
from outfold.tables.reading.header import NO_ROWS, name_columns
from outfold.tables.reading.notation import Clues
from outfold.tables.reading.options import Options
from outfold.tables.reading.reader import Reading, count_empty_rows, naming_the_file
from outfold.tables.reading.sources import Source
from outfold.tables.reading.totals import ends_of, refuse_totals_row


class Pieces:
    """Gives a `Reading` for each piece, as often as it is iterated over.

    One cell can settle how its whole column is written, so a first pass looks for those. It also
    finds a broken row before anything has been done with the others.
    """

    def __init__(self, path: str | os.PathLike[str], **options: Any) -> None:
        with naming_the_file(path):
            given = Options.of(options)
            self._path, self._names = path, set(given.formats)
            self._source, self._reader = Source(Path(path).expanduser(), given), ColumnReader(given)
            self._only: Reading | None = None
            sheets = self._sheets()
            opening = list(islice(sheets, 2))
            if not opening:
                raise ValueError(NO_ROWS)
            self.separator, self.plain_utf8 = opening[0].separator, opening[0].plain_utf8
            if len(opening) == 1:  # A pipe can be read only once.
                cells = name_columns(opening[0], self._names)
                self._only = Reading.of(cells, self.separator, self._reader)
                ends = ends_of(self._only.frame.set_axis(cells.index))
            else:
                ends = self._survey(chain(opening, sheets))
            if not given.keep_totals:
                refuse_totals_row(ends, (reading.frame for reading in self._readings()))

    def __iter__(self) -> Iterator[Reading]:
        with naming_the_file(self._path):
            yield from self._readings()

    def _readings(self) -> Iterator[Reading]:
        if self._only:
            yield self._only
            return
        last_row = None
        for sheet in self._sheets():
            cells = name_columns(sheet, self._names)
            reading = Reading.of(cells, self.separator, self._reader)
            if last_row is not None:
                seam = count_empty_rows(pd.concat([last_row, cells.iloc[:1]]), self.separator)
                reading = replace(reading, empty_rows=reading.empty_rows + seam)
            yield reading
            last_row = cells.iloc[-1:]

    def _survey(self, sheets: Iterator[Sheet]) -> pd.DataFrame:
        """Gather every piece's clues, and return the values at the two ends of the file."""
        clues: dict[str, Clues] = {}
        ends = None
        for sheet in sheets:
            cells = name_columns(sheet, self._names)
            self._names.update(cells)  # A column without a name stays, even where it is empty.
            columns = self._reader.read_apart(cells)
            clues |= {name: clues.get(name, Clues()) | each.clues for name, each in columns.items()}
            values = pd.DataFrame({name: each.values for name, each in columns.items()}, copy=False)
            ends = ends_of(pd.concat([ends, ends_of(values)]))
        self._reader = replace(self._reader, clues=clues)
        return ends

    def _sheets(self) -> Iterator[Sheet]:
        return (sheet for sheet in self._source.pieces() if sheet.body.count().any())
