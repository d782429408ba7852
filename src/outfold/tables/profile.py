"""What a model knows of its training table, and how a later table differs from it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.tables.containers import is_frame, to_pandas
from outfold.tables.kinds import kind_as_stored, survey
from outfold.tables.leaks import RowHashes, giveaways
from outfold.tables.reading import ColumnFormat, Reading
from outfold.tables.reading.formats import read_column
from outfold.tables.reading.notation import WAY_NAMES, Way
from outfold.tables.schema import level_key

_MAX_TARGETS_CHECKED = 10


@dataclass(frozen=True)
class ColumnProfile:
    """One training column: how it is read and, for a category, its `levels`."""

    format: ColumnFormat
    has_missing: bool
    levels: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return self.format.kind


@dataclass(frozen=True)
class SourceFile:
    """What only the command line knows of a training table.

    `formats` tells how the file wrote the features, the targets and the weights. `set_aside` gives
    the reason for each column that a flag kept out of the features.
    """

    targets: list[str]
    weight: str | None
    formats: dict[str, ColumnFormat]
    set_aside: dict[str, str]


@dataclass(frozen=True, eq=False)
class Profile:
    """The training table of a fitted model, which has it as `profile_`.

    Input that is not a frame or a dense 2-D array has a profile without columns.

    Attributes:
        n_rows: The number of training rows.
        columns: For each column in use: its `kind`, its `levels`, and whether it `has_missing`.
        left_out: The reason for each column that is not used.
        giveaways: The columns that all but give the target away.

    Examples:
        >>> import pandas as pd
        >>> from outfold import AutoStackRegressor
        >>> X = pd.DataFrame({"town": ["Ayr", "Ely"] * 100, "tax": [n**2 for n in range(200)]})
        >>> model = AutoStackRegressor(None, learners=["linear"]).fit(X, 10 * X["tax"])
        >>> model.profile_.giveaways
        ['tax']
        >>> model.profile_.changes(pd.DataFrame({"town": ["Rye"], "tax": [4]}))
        ["Column 'town': 1 row with a level unseen in training, such as 'Rye'."]
    """

    n_rows: int
    columns: dict[Any, ColumnProfile] = field(default_factory=dict)
    left_out: dict[Any, str] = field(default_factory=dict)
    giveaways: list[Any] = field(default_factory=list)
    row_hashes: RowHashes | None = None
    is_parsed: bool = False  # Whether `survey` found the kinds, or the table was taken as it is.
    source: SourceFile | None = None
    names: list[Any] = field(default_factory=list)  # All the table's columns, in order.

    @classmethod
    def parsed(
        cls,
        frame: pd.DataFrame,
        target: np.ndarray,
        classes: bool,
        kinds: Mapping[Any, str],
        time_column: Any = None,
        kept: Collection[Any] = (),
    ) -> Self:
        """For the built-in learners. `kinds` and `kept` are as for `survey`."""
        formats, left_out = survey(frame, kinds, kept)
        profile = cls._of(frame.infer_objects(), formats, target, classes, time_column)
        return replace(profile, left_out=left_out, is_parsed=True)

    @classmethod
    def as_stored(cls, X: Any, target: np.ndarray, classes: bool, time_column: Any = None) -> Self:
        """For a user's own members, which get every column as it is."""
        # A member may take what pandas cannot, such as 128-bit or big-endian numbers.
        with suppress(TypeError, ValueError, NotImplementedError):
            if (frame := _as_frame(X)) is not None:
                return cls._of(frame, cls._stored_formats(frame), target, classes, time_column)
        return cls(len(target))

    @staticmethod
    def _stored_formats(frame: pd.DataFrame) -> dict[Any, ColumnFormat]:
        formats, number = {}, ColumnFormat("number")
        for position, (name, dtype) in enumerate(frame.dtypes.items()):
            if isinstance(dtype, pd.SparseDtype):
                continue
            with suppress(TypeError, NotImplementedError):  # Its cells are lists, or the like.
                is_number = dtype.kind in "iuf"
                formats[name] = number if is_number else _stored_format(frame.iloc[:, position])
        return formats

    @classmethod
    def _of(
        cls,
        frame: pd.DataFrame,
        formats: dict[Any, ColumnFormat],
        target: np.ndarray,
        classes: bool,
        time_column: Any,
    ) -> Self:
        if not formats:
            return cls(len(target))
        used = frame if len(formats) == frame.shape[1] else frame[list(formats)]
        has_missing = used.isna().to_numpy().any(axis=0).tolist()
        columns = {
            name: ColumnProfile(
                each, missing, _levels(used[name]) if each.kind == "category" else ()
            )
            for (name, each), missing in zip(formats.items(), has_missing, strict=True)
        }
        each_target = target.reshape(len(target), -1).T[:_MAX_TARGETS_CHECKED]
        values = _with_text_read(used, formats)
        telling = (name for each in each_target for name in giveaways(values, each, classes))
        found = [name for name in dict.fromkeys(telling) if name != time_column]
        hashes = RowHashes.of(used, target)
        return cls(len(target), columns, {}, found, hashes, names=frame.columns.tolist())

    @property
    def kinds(self) -> dict[Any, str]:
        """The kind of each column in use."""
        return {name: column.kind for name, column in self.columns.items()}

    def cautions(self) -> list[str]:
        """A sentence on each of the `giveaways`."""
        target = " or ".join(map(repr, self.source.targets)) if self.source else "the target"
        drop = "leave it out with --drop" if self.source else "leave it out"
        order = "name it as --time-column" if self.source else "use it to split by time"
        cautions = []
        for name in self.giveaways:
            doubt, remedy = "it will not be known when you predict", drop
            if self.columns[name].kind == "date":
                doubt, remedy = "you will predict later dates", order
            finding = f"{name!r} all but gives {target} away"
            cautions.append(f"{finding}. If {doubt}, the scores are too good: {remedy}.")
        return cautions

    def changes(self, X: Any) -> list[str]:
        """Sentences on what `X` has that the training table had not.

        They tell of unseen levels, new missing values, unreadable cells, and another decimal mark
        or order of day and month.
        """
        changes, frame = ColumnChanges(self), self._matching(X)
        readings = {
            name: read_column(frame[name], column.format)
            for name, column in self.columns.items()
            if self.is_parsed and column.kind in ("number", "date", "boolean")
            if name in frame and frame[name].dtype.kind == "O"
        }
        frame = frame.copy(deep=False)
        for name, read in readings.items():
            frame[name] = read.values
            changes.count_way(name, read.clues.proven, self.columns[name].format.way, "written")
        unreadable = {
            n: len(read.misfits) for n, read in readings.items() if read.misfits is not None
        }
        changes.count_values(frame, unreadable)
        return changes.sentences()

    def overlap_caution(self, X: Any, target: np.ndarray) -> str | None:
        """A sentence, if these test rows are among the training rows."""
        frame = self._matching(X)
        if self.row_hashes is None or not self.columns.keys() <= set(frame.columns):
            return None
        return self.row_hashes.caution(frame[list(self.columns)], target)

    def _matching(self, X: Any) -> pd.DataFrame:
        """`X` as a frame. If it or the training table is an array, columns go by position."""
        frame = _as_frame(np.array(X, dtype=object) if isinstance(X, list) else X)
        if frame is None:
            return pd.DataFrame()
        if not is_frame(X) and frame.shape[1] == len(self.names):
            return frame.set_axis(self.names, axis=1)
        by_position = all(isinstance(name, int) and name not in frame for name in self.columns)
        return frame.set_axis(range(frame.shape[1]), axis=1) if by_position else frame


class ColumnChanges:
    """Counts how a later table differs from a profile. The table may come in pieces."""

    def __init__(self, profile: Profile) -> None:
        self._columns, self._is_parsed = profile.columns, profile.is_parsed
        self._levels = {name: set(each.levels) for name, each in profile.columns.items()}
        self._counts: dict[Any, Counter[str]] = defaultdict(Counter)
        self._first_unseen: dict[Any, str] = {}
        self._new_ways: dict[Any, str] = {}

    def count(self, piece: Reading) -> None:
        for name, way in piece.ways.items():
            self.count_way(name, way, piece.formats[name].way, "read")
        self.count_values(piece.frame, piece.unreadable)

    def count_way(self, name: Any, way: Way | None, in_training: Way | None, verb: str) -> None:
        if way is not None and in_training not in (None, way):
            self._new_ways[name] = f"{verb} with the {WAY_NAMES[way]}"

    def count_values(self, frame: pd.DataFrame, unreadable: Mapping[Any, int]) -> None:
        """`unreadable` tells how many of a column's missing values were cells that did not fit."""
        for name, trained in self._columns.items():
            if name not in frame:
                continue
            column, counts = frame[name], self._counts[name]
            counts["unreadable"] += unreadable.get(name, 0)
            if (
                self._is_parsed and column.dtype.kind == "f"
            ):  # The learners take infinity as missing.
                counts["unreadable"] += int(np.isinf(column).sum())
            if not trained.has_missing:
                counts["missing"] += int(column.isna().sum()) - unreadable.get(name, 0)
            if trained.kind == "category":
                for level, n_rows in column.value_counts(sort=False).items():
                    if n_rows and level_key(level) not in self._levels[name]:
                        counts["unseen"] += n_rows
                        self._first_unseen.setdefault(name, level_key(level))

    def sentences(self) -> list[str]:
        sentences = [
            f"Column {name!r}: {way}, unlike in training." for name, way in self._new_ways.items()
        ]
        for name, counts in self._counts.items():
            findings = []
            if counts["unseen"]:
                rows, example = counted(counts["unseen"], "row"), self._first_unseen[name]
                findings.append(f"{rows} with a level unseen in training, such as {example!r}")
            if counts["missing"]:
                missing = counted(counts["missing"], "missing value")
                findings.append(f"{missing}, where training had none")
            if counts["unreadable"]:
                cells = counted(counts["unreadable"], "unreadable cell")
                findings.append(f"{cells}, taken as missing")
            if findings:
                sentences.append(f"Column {name!r}: {'; '.join(findings)}.")
        return sentences


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def _as_frame(X: Any) -> pd.DataFrame | None:
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return pd.DataFrame(X, copy=False).infer_objects()
    return to_pandas(X) if is_frame(X) else None


def _with_text_read(frame: pd.DataFrame, formats: Mapping[Any, ColumnFormat]) -> pd.DataFrame:
    """Numbers and dates that are held as text or as objects, as the values that they stand for."""
    values = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and formats[name].kind in ("number", "date"):
            with suppress(TypeError, ValueError, OverflowError):
                values[name] = formats[name].parse(frame[name])
    return values


def _stored_format(column: pd.Series) -> ColumnFormat:
    kind = kind_as_stored(column)
    # Identifiers are not worth keeping as levels: every later one would be unseen.
    if kind == "category" and column.nunique() > max(20, len(column) // 2):
        kind = "text"
    return ColumnFormat(kind)


def _levels(column: pd.Series) -> tuple[str, ...]:
    return tuple(sorted(map(level_key, column.dropna().unique().tolist())))
