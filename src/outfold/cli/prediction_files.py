"""Files of one model's predictions: their names, their columns, and the order of their rows."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from outfold.cli.options import ReadOptions
from outfold.cli.preparing import is_an_id
from outfold.cli.text import tell
from outfold.core.tasks import Task
from outfold.members.given import columns_by_member
from outfold.tables.profile import counted, listed
from outfold.tables.reading import Reading, read_file
from outfold.tables.reading.cells import as_text
from outfold.tables.reading.header import name_key
from outfold.tables.reading.numbers import looks_like_number

_ENDINGS = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".npy", ".gz", ".bz2", ".xz", ".zip", ".zst")
# Words that tell an OOF file from a test file, and not one model from another.
_KIND_OF_FILE = re.compile(
    r"(?<![a-z0-9])(oofs?|train|val|valid|validation|test|preds?|predictions?|probas?|probs?"
    r"|sub|submission)(?![a-z])",
    re.IGNORECASE,
)
_FOLD = re.compile(r"(k|cv)?_?fold_?(id|number|n)?", re.IGNORECASE)
_INDEX = ("column_1", "Unnamed: 0", "index")


def by_model(paths: list[Path]) -> dict[str, Path]:
    """`oof_net.csv`, `net_test.npy` and `net/submission.csv` are all of the model named net."""
    files = [each for path in paths for each in _files_at(path)]
    names = [_model_name(path.name) for path in files]
    found: dict[str, Path] = {}
    for name, path in zip(names, files, strict=True):
        if not name or names.count(name) > 1:
            name = _model_name(f"{path.resolve().parent.name}_{name}") or "model"
        if found.setdefault(name, path) != path:
            raise ValueError(
                f"{found[name]} and {path} both look like files of a model named {name!r}. "
                "Rename one or leave it out. Test files go after --test."
            )
    return found


def _files_at(path: Path) -> list[Path]:
    if path.is_file() or (path.exists() and not path.is_dir()):
        return [path]
    # Not every shell expands a pattern.
    files = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
    if found := sorted(f for f in files if f.suffix.lower() in _ENDINGS and f.name[0] != "."):
        return found
    raise FileNotFoundError(f"There is no file of predictions at {path}.")


def _model_name(name: str) -> str:
    while Path(name).suffix.lower() in (*_ENDINGS, ".xlsx"):
        name = Path(name).stem
    return re.sub(r"([_\-. ])[_\-. ]+", r"\1", _KIND_OF_FILE.sub("", name)).strip("_-. ")


@dataclass(frozen=True, eq=False)
class Ids:
    """A table's ids: as they were `written`, and as `keys` in which 7 and 7.0 are one."""

    path: Path
    written: pd.Series
    keys: pd.Index

    @classmethod
    def of(cls, table: Reading, name: str, path: Path) -> Self:
        written, values = table.cells[name], table.frame[name]
        if written.hasnans:
            raise ValueError(f"{path}: data row {written.isna().argmax() + 1} has no {name!r}.")
        keys = pd.Index(values if values.dtype.kind in "iufM" else as_text(written))
        if keys.has_duplicates:
            twice = written[keys.duplicated()]
            raise ValueError(
                f"{path} has repeated ids: {twice.tolist()[0]!r} in {name!r}, and "
                f"{len(twice) - 1:,} more. Give each row once; average the repeats of a model."
            )
        return cls(path, written, keys)

    @property
    def name(self) -> str:
        return str(self.written.name)

    @property
    def is_an_index(self) -> bool:
        return self.name in _INDEX

    def positions_in(self, other: "Ids") -> np.ndarray:
        """Where each of these is among the others, or -1."""
        ours, theirs = self.keys, other.keys
        if (ours.dtype.kind == "O") != (theirs.dtype.kind == "O"):  # A code such as 007, and 7.
            ours, theirs = (
                pd.Index(as_text(each.written).str.replace(r"^0+\B|\.0$", "", regex=True))
                for each in (self, other)
            )
        return np.arange(len(ours)) if ours.equals(theirs) else theirs.get_indexer(ours)


@dataclass(frozen=True, eq=False)
class PredictionFile:
    """`frame` has the columns that may be predictions."""

    path: Path
    frame: pd.DataFrame
    ids: Ids | None = None

    @classmethod
    def read(cls, path: Path, reading: ReadOptions, id: str | None, others: list[str]) -> Self:
        """`others` are the other columns of the table of true values, which are no predictions."""
        if path.suffix.lower() == ".npy":
            return cls(path, _read_array(path))
        table = _read_table(path, reading)
        keys = {name_key(name): name for name in table.frame}
        counters = [n for n, c in table.frame.items() if is_an_id(c) and table.frame.shape[1] > 1]
        named = [name for name in counters if name not in _INDEX]
        own = keys.get(name_key(id or "")) or next(iter(named or counters), None)
        frame = table.frame.select_dtypes(["number", "bool"])
        skipped = {own, *counters, *(keys.get(name_key(name)) for name in others)}
        frame = frame[[n for n in frame if n not in skipped and not _FOLD.fullmatch(n)]]
        if frame.empty:
            raise ValueError(
                f"{path} has no column of predictions, only {listed(list(table.frame))}. They must "
                "be numbers, for classes probabilities, and not also columns of --truth."
            )
        return cls(path, frame, Ids.of(table, own, path) if own else None)

    def in_order_of(self, ids: Ids | None, n_rows: int, source: Path, needs_all: bool) -> Self:
        """With a row for each of the `source` table's, which is NaN if this file lacks it."""
        if not (ids and self.ids and name_key(ids.name) == name_key(self.ids.name)):
            if self.ids and self.ids.is_an_index and not self.ids.keys.is_monotonic_increasing:
                raise ValueError(
                    f"{self.path} is in another row order: its index does not rise. Sort it, or "
                    "give it the column that --id names."
                )
            if len(self.frame) != n_rows:
                raise ValueError(
                    f"{self.path} has {counted(len(self.frame), 'row')}, but {source} has "
                    f"{n_rows:,}. Without ids in both (--id), they must match row for row."
                )
            return self
        positions = ids.positions_in(self.ids)
        found, missing = positions[positions >= 0], ids.written[positions < 0].tolist()
        if missing:
            lack = (
                f"{self.path} lacks {len(missing):,} of the ids in {source}, such as {missing[0]!r}"
            )
            if needs_all or not len(found):
                raise ValueError(f"{lack}. Is it the right file?")
            tell(f"{lack}.")
        if spare := len(self.frame) - len(found):
            tell(f"{self.path} has {counted(spare, 'id')} that {source} lacks, left out.")
        if (np.diff(found) < 0).any():
            tell(f"{self.path} is in another row order than {source}, and is matched by id.")
        return replace(self, frame=self.frame.reindex(positions).reset_index(drop=True))

    def members(self, task: Task) -> dict[str, pd.DataFrame]:
        """The columns of each model in the file."""
        frame = self.frame.select_dtypes("floating") if task.width > 1 else self.frame
        found = columns_by_member(frame, task)
        whole = {name: each for name, each in found.items() if len(each) == task.width}
        if not whole and frame.shape[1] == task.width:
            whole = {"model": list(frame)}
        if not whole:
            raise ValueError(
                f"{self.path} has the columns {listed(list(self.frame))}, but there are "
                f"{task.width} classes. Give a column for each: {listed(task.column_labels())}."
            )
        for columns in whole.values():
            if columns != [each for each in frame if each in columns]:
                tell(f"{self.path} has the classes in another order, and is matched by name.")
        return {name: frame[columns].astype(float) for name, columns in whole.items()}


def _read_array(path: Path) -> pd.DataFrame:
    try:
        values = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is no array of numbers that NumPy saved: {error}") from None
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf" or not values.size:
        raise ValueError(
            f"{path} holds {values.dtype} in the shape {values.shape}. It must hold numbers, "
            "with a row for each row."
        )
    return pd.DataFrame(values.astype(float)).rename(columns=str)


def _read_table(path: Path, reading: ReadOptions) -> Reading:
    """pandas names unnamed columns 0, 1, 2, and NumPy writes no names, and spaces between cells."""
    options = reading.as_keywords() | {"column_kinds": None, "keep_totals": True, "sheet": None}
    if reading.header is not None or path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return read_file(path, **options)
    with path.open(encoding="latin-1") as file:
        lines = [file.readline().strip() for _ in range(2)]
    first, second = (re.split(r"[,;\s]", line) for line in lines)
    are_names = first == list(map(str, range(len(first)))) and not all(map(str.isdecimal, second))
    if are_names or not all(map(looks_like_number, first)):
        has_numbered_columns = first[-1].isdecimal() and len(first) == len(second)
        return read_file(path, **options | {"header": 1 if has_numbered_columns else None})
    separator = " " if first == lines[0].split(" ") and len(first) > 1 else reading.separator
    return read_file(path, **options | {"header": 0, "separator": separator})
