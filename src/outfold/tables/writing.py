"""Files are written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"[+-]?[\d.,]+([eE][+-]?\d+)?%?"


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


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` only if the block ends well."""
    path = Path(path)
    check_writable(path)
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device must not be replaced by a file.
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".outfold-") as folder:
        draft = Path(folder, path.name)
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. Numbers stay numbers."""
    safe = frame.copy(deep=False)
    for name in frame.select_dtypes(include=["object", "str", "category"]):
        safe[name] = _as_text(frame[name])
    return safe.set_axis(_as_text(frame.columns.to_series()), axis=1)


def _as_text(cells: pd.Series) -> pd.Series:
    text = cells.astype("str")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
