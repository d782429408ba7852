"""From a path to a frame: whole, or a piece at a time."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import pandas as pd

from outfold.guest import as_guest, caught_warnings
from outfold.tables.limits import check_rows
from outfold.tables.reading.cells import Sheet
from outfold.tables.reading.columns import ColumnReader
from outfold.tables.reading.formats import CONVERTED, ColumnFormat, Options
from outfold.tables.reading.header import NO_ROWS, name_columns
from outfold.tables.reading.notation import Clues, Way
from outfold.tables.reading.sources import Source
from outfold.tables.reading.totals import ends_of, find_totals_row


@dataclass(frozen=True, eq=False)
class Reading:
    """A table, and how it was read.

    Attributes:
        frame: The values.
        cells: The same rows and columns as they stood in the file: stripped text, or the typed
            values of Excel and Parquet. An empty cell is missing.
        formats: How each column was read. Pass it as `formats` to read a later file in the same
            way.
        unreadable: How many cells did not fit a remembered or declared kind, and are missing, for
            each column that had any.
        ways: The decimal mark, or whether the day comes first, for each column in which that is
            known. In a later file it may differ from the remembered one in `formats`.
        empty_rows: How many empty rows between the others were dropped.
    """

    frame: pd.DataFrame
    cells: pd.DataFrame
    formats: dict[str, ColumnFormat]
    unreadable: dict[str, int]
    ways: dict[str, Way]
    empty_rows: int

    @classmethod
    def of(cls, cells: pd.DataFrame, sheet: Sheet, reader: ColumnReader) -> Self:
        columns = reader.read(cells, sheet.separator)
        # A copy, since Arrow's memory cannot be written to.
        frame = pd.DataFrame({name: column.values for name, column in columns.items()}, copy=True)
        found = {name: column.format for name, column in columns.items()}
        if converted := [name for name, each in found.items() if each.clock or each.zoned]:
            frame.attrs[CONVERTED] = converted
        kept = {
            name: format
            for name, format in reader.options.formats.items()
            if name in found and format.kind == found[name].kind
        }
        return cls(
            frame=frame.reset_index(drop=True),
            cells=cells.reset_index(drop=True),
            formats=found | kept,
            ways={name: format.way for name, format in found.items() if format.way is not None},
            empty_rows=max(0, count_empty_rows(cells, sheet.separator) - sheet.repeated_headers),
            unreadable={
                name: len(column.misfits)
                for name, column in columns.items()
                if column.misfits is not None
            },
        )


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    column_kinds: Mapping[str, str] | None = None,
    keep_totals: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, compressed text, Excel or Parquet file as people save it.

    Args:
        path: The file.
        encoding: Needed for text that is not in UTF-8, UTF-16 or Windows-1252.
        separator: One character, or "tab". Commas, semicolons, tabs and bars are found without it.
        header: The row of column names, counted from 1. With 0 there is none, and the columns are
            column_1, column_2 and so on. By default it is found.
        sheet: The name of a sheet, or its number counted from 1. Needed if several hold a table.
        decimal: The decimal mark, "." or ",". Needed if no number settles what 1.234 means.
        dayfirst: Whether 01/02/2024 is in February. Needed if no date settles that.
        column_kinds: Maps column names to "number", "category", "boolean", "date" or "text".
        keep_totals: Read a row that holds the sums of the others as data. By default it stops the
            reading.

    Raises:
        ValueError: If the file is damaged or ambiguous. The message says where, and what to do.

    Examples:
        >>> from pathlib import Path
        >>> from outfold import read_table
        >>> _ = Path("sales.csv").write_text("day;takings\\n31.03.2024;1.500,50\\n")
        >>> read_table("sales.csv")
                 day  takings
        0 2024-03-31   1500.5
    """
    return read_file(
        path,
        encoding=encoding,
        separator=separator,
        header=header,
        sheet=sheet,
        decimal=decimal,
        dayfirst=dayfirst,
        column_kinds=column_kinds,
        keep_totals=keep_totals,
    ).frame


@as_guest
def read_file(path: str | os.PathLike[str], **options: Any) -> Reading:
    """Read a file as `read_table` does, with the same options and two more, and tell how.

    Columns named in `formats`, taken from an earlier `Reading`, keep their kind however few rows
    this file has. Their names are matched whatever their letter case and spaces. Those named in
    `unused` are read as words where they would otherwise stop the reading.
    """
    with naming_the_file(path):
        given = Options.of(options)
        sheet = Source(Path(path).expanduser(), given).whole()
        cells = name_columns(sheet, given.formats, given)
        check_rows(len(cells))
        reading = Reading.of(cells, sheet, ColumnReader(given))
        find_totals_row(ends_of(reading.frame.set_axis(cells.index)), [reading.frame], given)
        given.refuse_problems()
        return reading


@contextmanager
def naming_the_file(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def count_empty_rows(cells: pd.DataFrame, separator: str | None) -> int:
    """The rows that were dropped between these. In text, a cell can take several lines."""
    skipped = int(cells.index[-1] - cells.index[0]) + 1 - len(cells)
    if skipped and separator is not None:
        skipped -= sum(
            int(text.iloc[:-1].str.count("\r\n|\r|\n").sum()) for _, text in cells.items()
        )
    return skipped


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
                given.refuse_problems()
                raise ValueError(NO_ROWS)
            self.separator, self.plain_utf8 = opening[0].separator, opening[0].plain_utf8
            if len(opening) == 1:  # A pipe can be read only once.
                cells = name_columns(opening[0], self._names, given)
                self._only = Reading.of(cells, opening[0], self._reader)
                ends = ends_of(self._only.frame.set_axis(cells.index))
            else:
                ends = self._survey(chain(opening, sheets))
            find_totals_row(ends, (reading.frame for reading in self._readings()), given)
            given.refuse_problems()

    def __iter__(self) -> Iterator[Reading]:
        with naming_the_file(self._path):
            for reading in self._readings():
                self._reader.options.refuse_problems()
                yield reading

    def _readings(self) -> Iterator[Reading]:
        if self._only:
            yield self._only
            return
        last_row = None
        for sheet in self._sheets():
            cells = name_columns(sheet, self._names, self._reader.options)
            reading = Reading.of(cells, sheet, self._reader)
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
            cells = name_columns(sheet, self._names, self._reader.options)
            self._names.update(cells)  # A column without a name stays, even where it is empty.
            columns = self._reader.read_apart(cells)
            clues |= {name: clues.get(name, Clues()) | each.clues for name, each in columns.items()}
            values = pd.DataFrame({name: each.values for name, each in columns.items()}, copy=False)
            with caught_warnings("DataFrame concatenation"):  # pandas 2 minds an empty column.
                ends = ends_of(pd.concat([ends, ends_of(values)]))
        self._reader = replace(self._reader, clues=clues)
        return ends

    def _sheets(self) -> Iterator[Sheet]:
        return (sheet for sheet in self._source.pieces() if sheet.body.count().any())
