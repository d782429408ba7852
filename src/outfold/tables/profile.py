"""What a model knows of its training table, and how a later table differs from it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from outfold.tables.affordable import NO_TIME, surplus_columns
from outfold.tables.association import Target
from outfold.tables.containers import is_frame, to_pandas
from outfold.tables.kinds import kind_as_stored, survey
from outfold.tables.leaks import RowHashes, giveaways
from outfold.tables.levels import Levels, level_key
from outfold.tables.reading import ColumnFormat, Reading
from outfold.tables.reading.formats import read_column
from outfold.tables.reading.notation import WAY_NAMES, Way
from outfold.tables.spreads import Spreads, telling_columns

MAX_NAMES = 12
A_MEMBER = "a member, not a feature"
_MAX_TARGETS_CHECKED = 10
_WATCHED_ROWS, _MIN_WATCHED_ROWS, _MAX_WATCHED_LEVELS = 200, 10, 9
_COUNTED = ("category", "boolean")
_WATCHED = ("number", "category")


@dataclass(frozen=True)
class ColumnProfile:
    """One training column: how it is read and, for a category, its `levels` and their `counts`."""

    format: ColumnFormat
    has_missing: bool
    levels: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    missing_share: float = np.nan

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
    spreads: Spreads | None = None
    watched: list[Any] = field(default_factory=list)  # Those that `predict` keeps an eye on.

    @classmethod
    def parsed(
        cls,
        frame: pd.DataFrame,
        target: np.ndarray,
        classes: bool,
        kinds: Mapping[Any, str],
        time_column: Any = None,
        kept: Collection[Any] = (),
        seconds: float | None = None,
        predictions: Collection[Any] = (),
    ) -> Self:
        """For the built-in learners, who have `seconds`. `kinds` and `kept` are as for `survey`."""
        labels, kept, names = Target.of(target, classes), [*kept, time_column], list(frame.columns)
        frame = frame.drop(columns=list(predictions)) if predictions else frame
        kinds = {name: kind for name, kind in kinds.items() if name not in predictions}
        if surplus := surplus_columns(frame, labels, seconds, {*kinds, *kept}):
            frame = frame.drop(columns=surplus)
        formats, left_out = survey(frame, kinds, kept, labels)
        left_out |= dict.fromkeys(surplus, NO_TIME) | dict.fromkeys(predictions, A_MEMBER)
        profile = cls._of(frame.infer_objects(), formats, target, classes, time_column)
        return replace(profile, left_out=left_out, is_parsed=True, names=names)

    @classmethod
    def as_stored(cls, X: Any, target: np.ndarray, classes: bool, time_column: Any = None) -> Self:
        """For a user's own members, which get every column as it is."""
        # A member may take what pandas cannot, such as 128-bit or big-endian numbers.
        with suppress(TypeError, ValueError, OverflowError, NotImplementedError):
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
        missing = np.count_nonzero(used.isna().to_numpy(), axis=0) / len(used)
        columns = {}
        for (name, each), share in zip(formats.items(), missing.tolist(), strict=True):
            levels, counts = _levels(used[name]) if each.kind in _COUNTED else ((), ())
            columns[name] = ColumnProfile(each, share > 0, levels, counts, share)
        each_target = target.reshape(len(target), -1).T[:_MAX_TARGETS_CHECKED]
        values = _with_text_read(used, formats)
        telling = (name for each in each_target for name in giveaways(values, each, classes))
        found = [name for name in dict.fromkeys(telling) if name != time_column]
        hashes = RowHashes.of(used, target)
        names = [name for name, each in formats.items() if each.kind in ("number", "date")]
        spreads = Spreads.of(
            names, as_numbers(values if len(names) == len(formats) else values[names])
        )
        # Later rows are meant to have later dates.
        steady = [n for n, each in formats.items() if each.kind in _WATCHED and n != time_column]
        values = values if len(steady) == len(formats) else values[steady]
        watched = telling_columns(values, Target.of(target, classes))
        profile = cls(len(target), columns, {}, found, hashes, names=frame.columns.tolist())
        return replace(profile, spreads=spreads, watched=watched)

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
        changes, frame = ColumnChanges(self), self.matching(X)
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

    def not_watching(self, names: Collection[Any]) -> Self:
        return replace(self, watched=[name for name in self.watched if name not in names])

    def range_caution(self, X: Any) -> str | None:
        """A sentence, if a column that matters has hardly a value like those in training."""
        names = [name for name in self.watched if self._is_wholly_off(name, self._sample(X, name))]
        if not names:
            return None
        return (
            f"Hardly any value of {', '.join(map(repr, names))} is like those in training, so the "
            "predictions cannot be trusted. Has a unit or a coding changed? `drift` shows more."
        )

    def _sample(self, X: Any, name: Any) -> np.ndarray:
        """A few values of a table that conforms to the schema."""
        if isinstance(X, pd.DataFrame):
            column = (X[name] if name in X else X.iloc[:, self.names.index(name)]).array
        elif isinstance(X, np.ndarray) and X.ndim == 2:
            column = X[:, self.names.index(name)]
        elif is_frame(X):
            column = nw.from_native(X)[:, self.names.index(name)].to_numpy()
        else:
            return np.empty(0)
        return np.asarray(column[:: 1 + len(column) // _WATCHED_ROWS])

    def _is_wholly_off(self, name: Any, values: np.ndarray) -> bool:
        trained = self.columns[name]
        if trained.kind == "number":
            if values.dtype.kind == "O":
                values = read_column(pd.Series(values), trained.format).values.to_numpy(float)
            is_number = values.dtype.kind in "iuf"
            return bool(is_number and self.spreads and self.spreads.is_wholly_off(name, values))
        # Among many levels, a table may rightly have only new ones, such as new customers.
        if len(values) < _MIN_WATCHED_ROWS or len(trained.levels) > _MAX_WATCHED_LEVELS:
            return False
        distinct = pd.unique(values[pd.notna(values)]).tolist()
        return len(distinct) > 1 and Levels(name, trained.levels).positions(distinct).max() < 0

    def overlap_caution(self, X: Any, target: np.ndarray) -> str | None:
        """A sentence, if these test rows are among the training rows."""
        frame = self.matching(X)
        if self.row_hashes is None or not self.columns.keys() <= set(frame.columns):
            return None
        return self.row_hashes.caution(frame[list(self.columns)], target)

    def matching(self, X: Any) -> pd.DataFrame:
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
        self._levels = {name: Levels(name, each.levels) for name, each in profile.columns.items()}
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
                found = column.value_counts(sort=False)
                is_unseen = self._levels[name].positions(found.index.tolist()) < 0
                for level, n_rows in found[is_unseen & (found > 0)].items():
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


def listed(names: Sequence[Any], limit: int | None = MAX_NAMES) -> str:
    shown = names[:limit]
    rest = f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
    return ", ".join(map(repr, shown)) + rest


def _as_frame(X: Any) -> pd.DataFrame | None:
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return pd.DataFrame(X, copy=False).infer_objects()
    return to_pandas(X) if is_frame(X) else None


def _with_text_read(frame: pd.DataFrame, formats: Mapping[Any, ColumnFormat]) -> pd.DataFrame:
    """Numbers and dates that are held as text or as objects, as the values that they stand for."""
    values = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if (
            dtype.kind == "O"
            and not isinstance(dtype, pd.PeriodDtype)
            and formats[name].kind in ("number", "date")
        ):
            with suppress(TypeError, ValueError, OverflowError):
                values[name] = formats[name].parse(frame[name])
    return values


def _stored_format(column: pd.Series) -> ColumnFormat:
    kind = kind_as_stored(column)
    # Identifiers are not worth keeping as levels: every later one would be unseen.
    if kind == "category" and column.nunique() > max(20, len(column) // 2):
        kind = "text"
    return ColumnFormat(kind)


def _levels(column: pd.Series) -> tuple[tuple[str, ...], tuple[int, ...]]:
    codes, distinct = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0]).tolist()
    pairs = sorted(zip(map(level_key, distinct.tolist()), counts, strict=True))
    return tuple(key for key, _ in pairs), tuple(count for _, count in pairs)


def as_numbers(frame: pd.DataFrame) -> np.ndarray:
    """A row for each column. Dates and durations are in seconds, and words are missing."""
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=float, na_value=np.nan).T
    numbers = np.full(frame.shape[::-1], np.nan)
    for row, (_, column) in zip(numbers, frame.items(), strict=True):
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype.kind == "M":
            column = read_column(column, ColumnFormat("date")).values - np.datetime64(0, "s")
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        if column.dtype.kind in "biuf":
            row[:] = column.to_numpy(dtype=float, na_value=np.nan)
    return numbers
