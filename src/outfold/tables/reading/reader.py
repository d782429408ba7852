"""From a path to a frame."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from .columns import read_columns
from .formats import ColumnFormat
from .sources import read_cells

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
) -> Reading:
    """Read a file as `read_table` does, and tell how.

    Columns named in `formats`, taken from an earlier `Reading`, keep their kind however few rows
    this file has. Their names are matched whatever their letter case and spaces.
    """
    kinds, remembered = column_kinds or {}, formats or {}
    try:
        cells, separator = read_cells(
            Path(path).expanduser(),
            encoding=encoding,
            separator=separator,
            header=header,
            sheet=sheet,
            known_names=list(remembered),
        )
        _refuse_unknown_names([name for name in kinds if name not in remembered], list(cells))
        _refuse_totals_row(cells)
        columns = read_columns(
            cells, separator=separator, dayfirst=dayfirst, kinds=kinds, remembered=remembered
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    frame = pd.DataFrame({name: column.values for name, column in columns.items()}, copy=False)
    return Reading(
        frame=frame.reset_index(drop=True),
        cells=cells.reset_index(drop=True),
        formats={name: column.format for name, column in columns.items()},
        empty_rows=int(cells.index[-1] - cells.index[0]) + 1 - len(cells),
        unreadable={
            name: len(column.misfits)
            for name, column in columns.items()
            if column.misfits is not None
        },
    )


def _refuse_unknown_names(names: list[str], columns: list[str]) -> None:
    for name in names:
        if name not in columns:
            nearest = get_close_matches(str(name), columns, n=1, cutoff=0)[0]
            raise ValueError(
                f"column_kinds (--column-kinds) names {name!r}, but there is no such column. "
                f"The nearest name is {nearest!r}."
            )


def _refuse_totals_row(cells: pd.DataFrame) -> None:
    """Stop at a last row that is labelled as a total and adds up, as it would pass for data."""
    if len(cells) < 3 or not any(_TOTAL.match(str(cell)) for cell in cells.iloc[-1]):
        return
    for name in cells:
        numbers = ColumnFormat("number").parse(cells[name])
        total = numbers.iloc[-1]
        if total and math.isclose(total, numbers.iloc[:-1].sum(), rel_tol=1e-3):
            raise ValueError(
                f"Row {cells.index[-1]} holds totals, such as that of column {name!r}. Remove it."
            )
