"""Files are written whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa

from outfold.tables.reading.cells import cell_text
from outfold.tables.reading.numbers import NUMBER
from outfold.tables.text import TEXT

TABLE_ENDINGS = (".csv", ".tsv", ".parquet")
_FORMULA = r"^(\s*[=+\-@]|\t)"


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a hopeless destination before the work whose result it is to hold."""
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and would be lost. Write to another file.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: permission denied.")


def check_output(flag: str, path: Path | None, inputs: Iterable[Path], *endings: str) -> None:
    """A file's name must tell what it holds, or a slip could replace a file of another kind."""
    if path is None:
        return
    check_writable(path, inputs)
    is_stream = path.exists() and not path.is_file()
    if path.suffix.lower() not in endings and not is_stream:
        raise ValueError(f"{flag} cannot write {path}. End the name in {' or '.join(endings)}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` only if the block ends well."""
    path = Path(path)
    check_writable(path)
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device must not be replaced by a file.
        return
    path = path.resolve()
    # Made in place, it gets the rights that any new file in this folder would.
    draft = path.with_name(f".outfold-{uuid.uuid4().hex}{path.suffix}")
    try:
        draft.touch(exist_ok=False)
        with suppress(OSError):  # There is no file yet, or the drive keeps no modes.
            shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_table(
    pieces: Iterable[pd.DataFrame],
    path: Path,
    encoding: str = "utf-8",
    separator: str = ",",
    decimal: str = ".",
) -> None:
    """In the format that the name ends in. The other arguments are for text."""
    suffix = path.suffix.lower()
    with replacing(path) as draft:
        if suffix == ".parquet":
            write_parquet(pieces, draft)
        else:
            with draft.open("w", encoding=encoding, newline="") as file:
                write_text(pieces, file, "\t" if suffix == ".tsv" else separator, decimal)


def write_text(
    pieces: Iterable[pd.DataFrame], file: TextIO, separator: str = ",", decimal: str = "."
) -> None:
    """Text that a spreadsheet would run gets an apostrophe before it. Numbers stay numbers."""
    for number, piece in enumerate(pieces):
        safe = pd.DataFrame({name: _spelt(cells, decimal) for name, cells in piece.items()})
        names = list(_without_formulas(piece.columns.to_series()))
        safe.to_csv(
            file, sep=separator, header=False if number else names, index=False, lineterminator="\n"
        )


def write_parquet(pieces: Iterable[pd.DataFrame], path: Path) -> None:
    """All pieces must have the same dtypes."""
    from pyarrow.parquet import ParquetWriter

    tables = map(_as_arrow, pieces)
    first = next(tables)
    with ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _as_arrow(piece: pd.DataFrame) -> pa.Table:
    columns = {
        name: pa.array(_as_written(cells) if cells.dtype == object else cells)
        for name, cells in piece.items()
    }
    # Without its own notes, pandas would read whole numbers as floats if any is missing.
    whole = [name for name, cells in piece.items() if cells.dtype.kind in "iu"]
    notes = pa.Schema.from_pandas(piece[whole], preserve_index=False).metadata
    return pa.table(columns, metadata=notes)


def _spelt(cells: pd.Series, decimal: str) -> pd.Series:
    """Cells as text. Each is spelt the same, whatever the other cells hold."""
    if cells.dtype.kind == "M":
        text = pa.array(cells).cast(pa.string()).to_pandas().set_axis(cells.index).astype(TEXT)
        return text.str.replace(r"\.0+($|[Z+-])", r"\1", regex=True).str.removesuffix(" 00:00:00")
    if cells.dtype.kind == "f":
        return cells.astype(TEXT).str.removesuffix(".0").str.replace(".", decimal, regex=False)
    if cells.dtype.kind in "biu":
        return cells.astype(TEXT)
    return _without_formulas(cells if cells.dtype == TEXT else _as_written(cells))


def _as_written(cells: pd.Series) -> pd.Series:
    """Cells of mixed types as text."""
    texts = [
        None if is_missing else cell if isinstance(cell, str) else cell_text(cell)
        for cell, is_missing in zip(cells, cells.isna(), strict=True)
    ]
    return pd.Series(texts, index=cells.index, dtype=TEXT)


def _without_formulas(cells: pd.Series) -> pd.Series:
    # The csv module leaves a lone carriage return unquoted, and what follows would start a row.
    text = cells.astype(TEXT).str.replace(r"\r\n?", "\n", regex=True)
    return text.mask(
        text.str.match(_FORMULA, na=False) & ~text.str.match(NUMBER, na=False), "'" + text
    )
