"""Take the cells of one sheet from an Excel or OpenDocument workbook."""

import io
from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd

from outfold.tables.reading.cells import LARGEST_EXACT_FLOAT, Sheet, as_text, cell_text
from outfold.tables.reading.dates import DATE_DTYPE
from outfold.tables.reading.header import find_header, first_rows
from outfold.tables.reading.options import Options


def read_workbook(data: bytes, options: Options) -> Sheet:
    """The cells, indexed by row number. Columns of numbers or of dates keep their type."""
    rows = dict(enumerate(_sheet_rows(data, options.sheet), start=1))
    spelt = ((number, [cell_text(cell) for cell in row]) for number, row in rows.items())
    filled = ((number, row) for number, row in spelt if any(row))
    head = first_rows(filled, options)
    header_row = find_header(head, options)
    below = {number: row for number, row in rows.items() if number > header_row and _any_cell(row)}
    columns = range(len(rows[1]))
    body = pd.DataFrame(list(below.values()), index=list(below), columns=columns, dtype=object)
    return Sheet(
        pd.DataFrame({at: _typed(cells) for at, cells in body.items()}),
        head.get(header_row, []),
        plain_utf8=False,
    )


def _sheet_rows(data: bytes, sheet: str | int | None) -> Sequence[Sequence[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet is None:
            visible = SheetVisibleEnum.Visible
            names = [entry.name for entry in book.sheets_metadata if entry.visible == visible]
        else:
            names = [_sheet_name(sheet, book.sheet_names)]
        found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        filled = [candidate for candidate in found if candidate.height]
    except CalamineError as error:
        raise ValueError(
            f"The workbook cannot be opened ({error}). Save it again, without a password."
        ) from error
    # A cover page or a page of notes has one column or one row.
    tables = [candidate for candidate in filled if min(candidate.height, candidate.width) > 1]
    candidates = tables or filled
    if len(candidates) > 1:
        listed = ", ".join(repr(candidate.name) for candidate in candidates)
        raise ValueError(f"Several sheets hold a table: {listed}. Pass one as sheet (--sheet).")
    return candidates[0].to_python(skip_empty_area=False) if candidates else []


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    choices = by_number | {name.casefold(): name for name in names}
    if str(sheet).casefold() not in choices:
        raise ValueError(
            f"There is no sheet {sheet!r}. Pass as sheet (--sheet) one of "
            f"{', '.join(map(repr, names))}, or its number, counted from 1."
        )
    return choices[str(sheet).casefold()]


def _any_cell(row: Sequence[Any]) -> bool:
    return any(map(cell_text, row))


def _typed(cells: pd.Series) -> pd.Series:
    """A number is never ambiguous, so it stays one even among text."""
    text = as_text(cells)
    values = cells.mask(text.isna())
    types = set(map(type, values.dropna()))
    if types and types <= {int, float}:
        numbers = values.astype("float64")
        whole = (numbers == numbers.round()) & (numbers.abs() < LARGEST_EXACT_FLOAT)
        return numbers.astype("Int64") if whole.sum() == numbers.count() else numbers
    if types and all(issubclass(cell_type, date) for cell_type in types):
        return values.astype(DATE_DTYPE)
    if types & {int, float}:
        return values.where(values.map(type).isin([int, float]), text.astype(object))
    return text
