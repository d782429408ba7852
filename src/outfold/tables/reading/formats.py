"""How one column is written: find that out, and read a later column in the same way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pandas.api import types

from outfold.tables.reading.cells import (
    LARGEST_EXACT_FLOAT,
    MISSING,
    MISSING_AMONG_VALUES,
    arrow_of,
    as_text,
    blank_out,
    cell_text,
    looks_like_boolean,
    read_booleans,
    read_levels,
)
from outfold.tables.reading.dates import DATE_DTYPE, looks_like_date, read_dates
from outfold.tables.reading.durations import (
    HOURS,
    are_durations,
    clock_problem,
    find_clock,
    read_durations,
    seconds_in,
)
from outfold.tables.reading.notation import WAY_NAMES, Clues, Way, first_known, unsettled
from outfold.tables.reading.numbers import find_scale, looks_like_number, on_scale, read_numbers
from outfold.tables.text import TEXT

KINDS = ("number", "category", "boolean", "date", "text")
# In a frame's `attrs`, the columns that the reader turned into seconds or into UTC.
CONVERTED = "outfold_converted"
_MAX_PROBLEMS = 30


@dataclass(frozen=True)
class ColumnFormat:
    """How a column was read. `ColumnFormat(**asdict(format))` restores it, through JSON too."""

    kind: str
    decimal: str | None = None  # Settles 1.234.
    separator: str | None = None  # The file's: with another one, `decimal` may be no guide.
    unit: str = ""  # "%", a currency, or a word such as "kg".
    smallest: float = 0.0  # The sizes of the numbers tell what a later one without "%" means.
    largest: float | None = None
    dayfirst: bool | None = None  # Settles 01/02/2024.
    levels: tuple[str, ...] = ()  # The spelling of each level of a category.
    # For durations, which are read as seconds: whether 12:34 is "h:m" or "m:s". None refuses them.
    clock: str | None = ""
    zoned: bool | None = None  # Whether dates have a time zone.

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is not a column kind. Use one of {', '.join(KINDS)}.")
        object.__setattr__(self, "levels", tuple(self.levels))

    @property
    def way(self) -> Way | None:
        return self.dayfirst if self.kind == "date" else self.decimal

    def written(self, way: Any, separator: str | None = None) -> Self:
        """This format with another decimal mark, or another order of day and month."""
        if self.kind == "date":
            return replace(self, dayfirst=way)
        return replace(self, decimal=way, separator=separator)

    def habits(self) -> list[str]:
        """The readings that could have gone another way, in words."""
        habits = [] if self.way is None or self.way == "." else [WAY_NAMES[self.way]]
        if self.unit:
            habits.append("percentages, as fractions" if self.unit == "%" else f"in {self.unit}")
        return habits + ["durations, as seconds"] * bool(self.clock) + ["in UTC"] * bool(self.zoned)

    def parse(self, series: pd.Series) -> pd.Series:
        """Read a column as this kind, keeping its index. A cell that does not fit becomes missing.

        Raises ValueError for dates such as 01/02/2024 when neither the column nor this format
        settles their order, for times that have lost or gained a zone, and for durations that have
        lost their unit.
        """
        return self.read(series).values

    def read(self, series: pd.Series) -> "Column":
        column = read_column(series, self)
        _refuse_ambiguous_dates(column)
        if column.problem:
            raise ValueError(column.problem)
        return column


@dataclass(frozen=True)
class Column:
    """A column that has been read. With a `problem`, its values may not mean what they did."""

    values: pd.Series
    format: ColumnFormat
    misfits: pd.Series | None = None  # The cells that became missing, if any did.
    clues: Clues = field(default_factory=Clues)
    problem: str | None = None


def infer_format(
    series: pd.Series, *, kind: str | None = None, dayfirst: bool | None = None
) -> ColumnFormat:
    """Find out how a column is written. Without `kind`, every cell must fit the kind found.

    Raises ValueError for dates such as 01/02/2024 when neither the column nor `dayfirst`
    settles their order.
    """
    column = read_column(series, ColumnFormat(kind or guess_kind(series)))
    if kind is None and (column.misfits is not None or holds_identifiers(series, column)):
        column = read_column(series, ColumnFormat(kind_of_words(series)))
    if column.format.kind != "date" or column.format.dayfirst is not None:
        return column.format
    if dayfirst is None:
        _refuse_ambiguous_dates(column)
    return replace(column.format, dayfirst=dayfirst)


def read_column(series: pd.Series, expected: ColumnFormat, *, stripped: bool = False) -> Column:
    """Read a column as the expected kind. `stripped` says that `as_text` has been applied."""
    if expected.kind == "date" and types.is_datetime64_any_dtype(series):
        in_utc = pd.to_datetime(series, utc=True).dt.tz_localize(None)
        zone = getattr(getattr(series.dtype, "pyarrow_dtype", series.dtype), "tz", None)
        has_zone = zone is not None or is_converted(series)
        return _in_zone(Column(in_utc.astype(DATE_DTYPE), ColumnFormat("date")), has_zone, expected)
    if expected.kind == "boolean" and series.dtype == bool:
        return Column(series, ColumnFormat("boolean"))

    is_typed = expected.kind == "number" and (
        types.is_numeric_dtype(series) or series.dtype == object or series.dtype.kind == "m"
    )
    cells = series if is_typed or (stripped and series.dtype == TEXT) else as_text(series)
    if expected.kind == "text":
        return Column(blank_out(cells, MISSING), ColumnFormat("text"))
    if expected.kind == "category":
        words, levels = read_levels(cells, expected.levels)
        return Column(words, ColumnFormat("category", levels=levels))

    if expected.kind == "number":
        column = _read_numbers(cells, expected)
    elif expected.kind == "date":
        dates, clues, has_zone = read_dates(cells, expected.dayfirst)
        found = expected.written(first_known(expected.dayfirst, clues.proven))
        column = _in_zone(Column(dates.rename(series.name), found, None, clues), has_zone, expected)
    else:
        column = Column(read_booleans(cells), ColumnFormat("boolean"))
    if not column.values.hasnans or column.values.count() == cells.count():
        return column
    lost = as_text(cells[column.values.isna().to_numpy()])
    misfits = blank_out(lost, MISSING_AMONG_VALUES).dropna()
    return replace(column, misfits=misfits) if len(misfits) else column


def is_converted(series: pd.Series) -> bool:
    return series.name in series.attrs.get(CONVERTED, ())


def _in_zone(column: Column, has_zone: bool, expected: ColumnFormat) -> Column:
    if expected.zoned in (None, has_zone) or not column.values.count():
        return replace(column, format=replace(column.format, zoned=has_zone))
    now, then, remedy = "have a", "none", "Take it off, as with tz_localize(None)"
    if expected.zoned:
        now, then, remedy = "have no", "one", "Give them theirs, as with tz_localize"
    problem = (
        f"Column {column.values.name!r}: its times {now} time zone, but in training they had "
        f"{then}, so their hours may be shifted. {remedy}."
    )
    return replace(column, problem=problem)


def _read_durations(cells: pd.Series, expected: ColumnFormat) -> Column:
    if not types.is_numeric_dtype(cells):
        clock = expected.clock or find_clock(cells)
        seconds = read_durations(cells, clock)
        if expected.unit and (unit := seconds_in(f"1 {expected.unit}")):  # It once said "5 days".
            return Column(seconds / unit, expected)
        problem = None
        if expected.clock == HOURS:
            problem = clock_problem(cells, seconds, expected.largest)
        elif expected.clock is None:
            problem = (
                f"Column {cells.name!r} held bare numbers in training, but now holds durations. "
                "Convert them to numbers in the unit that it had."
            )
        largest = first_known(expected.largest, float(np.nan_to_num(seconds.abs().max())))
        return Column(seconds, replace(expected, clock=clock, largest=largest), problem=problem)
    problem = None
    if cells.count() and not is_converted(cells):
        problem = (
            f"Column {cells.name!r} held durations in training, but now holds bare numbers, whose "
            "unit is not known. Write them as in '90 s', or convert them with pandas.to_timedelta."
        )
    found = replace(expected, clock=expected.clock or HOURS)
    return Column(cells.astype(float), found, problem=problem)


def _holds_durations(cells: pd.Series) -> bool:
    if cells.dtype.kind == "m" or types.is_numeric_dtype(cells):
        return cells.dtype.kind == "m" or is_converted(cells)
    return are_durations(set(_sample(cells, 100, MISSING_AMONG_VALUES)))


def _read_numbers(cells: pd.Series, expected: ColumnFormat) -> Column:
    may_be_durations = expected.largest is None or seconds_in(f"1 {expected.unit}")
    if expected.clock is None and types.is_numeric_dtype(cells):
        return Column(read_numbers(cells).values, expected)
    if expected.clock or (may_be_durations and _holds_durations(cells)):
        return _read_durations(cells, expected)
    numbers = read_numbers(cells, expected.decimal)
    if expected.largest is None:
        unit, smallest, largest = find_scale(numbers)
    else:
        unit, smallest, largest = expected.unit, expected.smallest, expected.largest
    decimal = first_known(expected.decimal, numbers.clues.proven)
    found = replace(expected, decimal=decimal, unit=unit, smallest=smallest, largest=largest)
    return Column(on_scale(numbers, unit, smallest, largest), found, None, numbers.clues)


def _refuse_ambiguous_dates(column: Column) -> None:
    if column.format.kind == "date" and column.format.dayfirst is None and column.clues.ambiguous:
        raise unsettled("date", column.clues.ambiguous)


def guess_kind(series: pd.Series) -> str:
    """The kind that most of the distinct cells in a sample look like."""
    if types.is_bool_dtype(series):
        return "boolean"
    if types.is_numeric_dtype(series) or series.dtype.kind == "m":
        return "number"
    if types.is_datetime64_any_dtype(series):
        return "date"
    cells = set(_sample(series, 100, MISSING_AMONG_VALUES))
    if (not cells and not series.count()) or are_durations(cells):
        return "number"
    for kind, looks_like in (
        ("date", looks_like_date),
        ("number", looks_like_number),
        ("boolean", looks_like_boolean),
    ):
        if 2 * sum(map(looks_like, cells)) > len(cells):
            are_codes = kind == "number" and isinstance(series.dtype, pd.CategoricalDtype)
            return "category" if are_codes else kind
    return kind_of_words(series)


def kind_of_words(series: pd.Series) -> str:
    """Words that repeat are a category; the rest are text."""
    sample = _sample(series, 1000, MISSING)
    return "text" if len(set(sample)) > max(20, len(sample) // 2) else "category"


def holds_identifiers(series: pd.Series, column: Column) -> bool:
    """Whether reading the cells as numbers lost their leading zeros or their last digits."""
    values = column.values
    if values.dtype.kind not in "if" or types.is_numeric_dtype(series) or column.format.clock:
        return False
    has_decimals = (np.abs(np.modf(values.to_numpy()[:1000])[0]) > 0).any()
    text = series if series.dtype == TEXT else as_text(series)
    cells = arrow_of(text)[: 1000 if has_decimals else None]  # Codes with decimals are rare.
    # ":" follows "9". A pattern would be slower.
    if pc.any(pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:"))).as_py():
        return True
    if has_decimals or values.dtype.kind == "i":
        return False
    return bool(text[values.abs().to_numpy() >= LARGEST_EXACT_FLOAT].str.isdigit().any())


def stray_cells(values: pd.Series, misfits: pd.Series, kind: str) -> str | None:
    """A problem, where odd cells would turn measurements into words. 0, 1, 2, "3+" are levels."""
    are_measurements = values.nunique() > max(2, min(10, values.count() // 2))
    # Ticket numbers, say, of which some begin with letters.
    are_codes = misfits[misfits.str.match(r"[A-Z].*\d")].nunique() > 10
    if not are_measurements or (are_codes and kind == "number"):
        return None
    name = values.name
    others = f" (and {len(misfits) - 1} more like it)" if len(misfits) > 1 else ""
    return (
        f"Column {name!r} holds {kind}s, but row {misfits.index[0]} has "
        f"{misfits.iloc[0]!r}{others}. Correct or remove that, or pass "
        f'column_kinds={{{name!r}: {kind!r}}} (--column-kinds "{name}={kind}") to read it as '
        "missing; the kind 'category' keeps all cells as words."
    )


def _sample(series: pd.Series, size: int, missing: frozenset[str]) -> list[str]:
    """The first cells that are not missing, as text."""
    head = np.asarray(series.array[:size], dtype=object)
    sample = [cell for cell in map(cell_text, head[pd.notna(head)]) if cell not in missing]
    if 2 * len(sample) < size < len(series):
        return blank_out(as_text(series), missing).dropna().iloc[:size].tolist()
    return sample


@dataclass(frozen=True)
class Options:
    """Those of `read_table`, then those that `read_file` adds.

    The reading goes on past `problems`, so that one message can list them all.
    """

    encoding: str | None = None
    separator: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    column_kinds: Mapping[str, str] = field(default_factory=dict)
    keep_totals: bool = False
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    unused: Collection[str] = ()
    problems: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal (--decimal) must be '.' or ',', not {self.decimal!r}.")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in given.items() if value is not None})

    def refuse_problems(self) -> None:
        found = list(dict.fromkeys(self.problems))
        if len(found) > 1:
            lines = found[:_MAX_PROBLEMS] + ["And more."] * (len(found) > _MAX_PROBLEMS)
            raise ValueError("\n- ".join([f"There are {len(found):,} problems:", *lines]))
        if found:
            raise ValueError(found[0])

    def way_of(self, kind: str) -> Way | None:
        return {"number": self.decimal, "date": self.dayfirst}.get(kind)
