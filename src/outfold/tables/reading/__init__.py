"""Read tables from files as people save them, and remember how each column was read."""

from outfold.tables.reading.formats import KINDS, ColumnFormat, infer_format
from outfold.tables.reading.reader import Pieces, Reading, read_file, read_table

__all__ = ["KINDS", "ColumnFormat", "Pieces", "Reading", "infer_format", "read_file", "read_table"]
