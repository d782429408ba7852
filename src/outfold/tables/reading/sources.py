"""Take a file's cells in the way that its content calls for: as text, Parquet or a workbook.

The name is no guide, since many an .xls is plain text.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from outfold.tables.limits import check_columns, check_file_size, check_rows
from outfold.tables.reading.cells import (
    LARGEST_EXACT_FLOAT,
    Sheet,
    as_text,
    cell_text,
    rows_per_piece,
)
from outfold.tables.reading.dates import DATE_DTYPE
from outfold.tables.reading.decoding import (
    OPENING_BYTES,
    Content,
    is_plain_file,
    opened,
    read_bytes,
)
from outfold.tables.reading.delimited import delimited_pieces, find_layout, read_delimited
from outfold.tables.reading.formats import Options
from outfold.tables.reading.header import find_header, first_rows, without_headers
from outfold.tables.text import from_arrow_data

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Enough for the opening, from which the layout is found, and the rest of its last line.
_WHOLE_BYTES = 2 * OPENING_BYTES
PARQUET_START = b"PAR1\x15"
_BUFFER_BYTES = 2**16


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


def read_parquet(data: Content) -> Sheet:
    with _parquet_file(pa.BufferReader(data)) as file:
        check_rows(file.metadata.num_rows)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_file_size(sum(group.total_byte_size for group in groups))
        return _sheet(file.read(), first_row=1)


def parquet_pieces(path: Path) -> Iterator[Sheet]:
    # With a buffer, even one huge row group is read a little at a time.
    with _parquet_file(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        first_row = 1
        for batch in file.iter_batches(rows_per_piece(len(file.schema_arrow))):
            yield _sheet(pa.Table.from_batches([batch]), first_row)
            first_row += batch.num_rows


@contextmanager
def _parquet_file(source: Any, **options: Any) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    try:  # In nanoseconds, the year 9999 would overflow.
        with ParquetFile(source, coerce_int96_timestamp_unit="us", **options) as file:
            check_columns(len(file.schema_arrow))
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged ({error}). Export it again.") from error


def _sheet(table: pa.Table, first_row: int) -> Sheet:
    # pandas stores an unnamed index under such a name.
    kept = [at for at, name in enumerate(table.column_names) if not name.startswith("__index_lev")]
    table = table.select(kept)
    # Only pandas' own notes tell that a column of numbers was a category.
    notes = (table.schema.pandas_metadata or {}).get("columns", [])
    categories = {note["field_name"] for note in notes if note["pandas_type"] == "categorical"}
    columns = {}
    for position, name in enumerate(table.column_names):
        column = table.column(position)
        column = column.dictionary_encode() if name in categories else column
        columns[position] = pd.arrays.ArrowExtensionArray(column)
    rows = pd.RangeIndex(first_row, first_row + table.num_rows)
    return Sheet(pd.DataFrame(columns).set_axis(rows), table.column_names)


def from_arrow(cells: pd.Series) -> pd.Series:
    """Cells keep Parquet's own types, to be copied exactly. Reading them takes the usual ones."""
    if not isinstance(cells.dtype, pd.ArrowDtype):
        return cells
    column = pa.array(cells)
    is_category = pa.types.is_dictionary(column.type)
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())
    series = from_arrow_data(column, date_as_object=False)
    series.index, series.name = cells.index, cells.name
    if series.dtype.kind in "biufMm" and not is_category:
        return series
    # Parquet has number types, so digits that were stored as text or levels are meant as codes.
    text = as_text(series)
    return text.astype("category") if is_category or text.dropna().str.isdigit().all() else text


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
    body = without_headers(body, head.get(header_row, []))
    return Sheet(
        pd.DataFrame({at: _typed(cells) for at, cells in body.items()}),
        head.get(header_row, []),
        plain_utf8=False,
        repeated_headers=len(below) - len(body),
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
