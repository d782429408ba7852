"""Take the cells of a Parquet file, whole or in pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from outfold.tables.limits import check_columns, check_file_size, check_rows
from outfold.tables.reading.cells import Sheet, as_text, rows_per_piece
from outfold.tables.reading.decoding import Content

PARQUET_START = b"PAR1\x15"
_BUFFER_BYTES = 2**16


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

    try:
        with ParquetFile(source, **options) as file:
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
    series = column.to_pandas(date_as_object=False)
    series.index, series.name = cells.index, cells.name
    if series.dtype.kind in "biufM" and not is_category:
        return series
    # Parquet has number types, so digits that were stored as text or levels are meant as codes.
    text = as_text(series)
    return text.astype("category") if is_category or text.dropna().str.isdigit().all() else text
