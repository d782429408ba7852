"""From a path to a frame."""

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from outfold.tables.limits import check_rows

from .columns import ColumnReader
from .formats import ColumnFormat
from .header import name_columns
from .sources import Source

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal)\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Reading:
    """A table, and how it was read.

    Attributes
    ----------
    frame
        The values.
    cells
        The same rows and columns as they stood in the file: stripped text, or the typed values
        of Excel and Parquet. An empty cell is a gap.
    formats
        How each column was read. Pass it as `formats` to read a later file in the same way.
    unreadable
        How many cells did not fit a remembered or declared kind and became gaps, for each
        column that had any.
    empty_rows
        How many empty rows between the others were dropped.
    """

    frame: pd.DataFrame
    cells: pd.DataFrame
    formats: dict[str, ColumnFormat]
    unreadable: dict[str, int]
    empty_rows: int

    @classmethod
    def of(cls, cells: pd.DataFrame, separator: str | None, reader: ColumnReader) -> Self:
        columns = reader.read(cells, separator)
        frame = pd.DataFrame({name: column.values for name, column in columns.items()}, copy=False)
        return cls(
            frame=frame.reset_index(drop=True),
            cells=cells.reset_index(drop=True),
            formats={name: column.format for name, column in columns.items()},
            empty_rows=count_empty_rows(cells, separator),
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
    dayfirst: bool | None = None,
    column_kinds: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, compressed text, Excel or Parquet file as people save it.

    Parameters
    ----------
    path
        The file.
    encoding
        Needed for text that is not in UTF-8, UTF-16 or Windows-1252.
    separator
        One character, or "tab". Commas, semicolons, tabs and bars are found without it.
    header
        The row of column names, counted from 1. With 0 there is none, and the columns are
        column_1, column_2 and so on. By default it is found.
    sheet
        The name of a sheet, or its number counted from 1. Needed if several hold a table.
    dayfirst
        Whether 01/02/2024 is in February, for columns in which no date settles that.
    column_kinds
        Maps column names to "number", "category", "boolean", "date" or "text".

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous. The message says where, and what to do.
    """
    return read_file(
        path,
        encoding=encoding,
        separator=separator,
        header=header,
        sheet=sheet,
        dayfirst=dayfirst,
        column_kinds=column_kinds,
    ).frame


def read_file(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    dayfirst: bool | None = None,
    column_kinds: Mapping[str, str] | None = None,
    formats: Mapping[str, ColumnFormat] | None = None,
    unused: Collection[str] = (),
) -> Reading:
    """Read a file as `read_table` does, and tell how.

    Columns named in `formats`, taken from an earlier `Reading`, keep their kind however few rows
    this file has. Their names are matched whatever their letter case and spaces. Those named in
    `unused` are read as words where they would otherwise stop the reading.
    """
    known = list(formats or {})
    with naming_the_file(path):
        block = Source(Path(path).expanduser(), encoding, separator, header, sheet, known).whole()
        cells = name_columns(block, set(known))
        check_rows(len(cells))
        refuse_totals_row(cells, [cells])
        reader = ColumnReader(dayfirst, column_kinds or {}, formats or {}, unused)
        return Reading.of(cells, block.separator, reader)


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


def refuse_totals_row(last_piece: pd.DataFrame, pieces: Iterable[pd.DataFrame]) -> None:
    """Stop at a last row that is labelled as a total and adds up, as it would pass for data."""
    if not any(_TOTAL.match(str(cell)) for cell in last_piece.iloc[-1]):
        return
    n_rows, sums = 0, dict.fromkeys(last_piece, 0.0)
    for piece in pieces:
        n_rows += len(piece)
        numbers = {name: ColumnFormat("number").parse(piece[name]) for name in sums}
        sums = {name: total + numbers[name].sum() for name, total in sums.items()}
    for name, values in numbers.items() if n_rows >= 3 else ():
        total = values.iloc[-1]
        if total and math.isclose(total, sums[name] - total, rel_tol=1e-3):
            raise ValueError(
                f"Row {values.index[-1]} holds totals, such as that of column {name!r}. Remove it."
            )
