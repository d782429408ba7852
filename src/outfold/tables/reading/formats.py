"""How one column is written: find that out, and read a later column in the same way."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd
from pandas.api import types

from outfold.tables.reading.cells import GAPS, GAPS_AMONG_VALUES, as_text, blank_out
from outfold.tables.reading.dates import DATE_DTYPE, read_dates
from outfold.tables.reading.kinds import guess_kind, holds_identifiers, kind_of_words
from outfold.tables.reading.notation import WAY_NAMES, Clues, Way, first_known, unsettled
from outfold.tables.reading.numbers import read_numbers
from outfold.tables.reading.units import find_scale, on_scale
from outfold.tables.reading.words import read_booleans, read_levels

KINDS = ("number", "category", "boolean", "date", "text")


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
        return habits

    def parse(self, series: pd.Series) -> pd.Series:
        """Read a column as this kind, keeping its index. A cell that does not fit becomes a gap.

        Raises ValueError for dates such as 01/02/2024 when neither the column nor this format
        settles their order.
        """
        column = read_column(series, self)
        _refuse_ambiguous_dates(column)
        return column.values


@dataclass(frozen=True)
class Column:
    """A column that has been read."""

    values: pd.Series
    format: ColumnFormat
    misfits: pd.Series | None = None  # The cells that became gaps, if any did.
    clues: Clues = field(default_factory=Clues)


def infer_format(
    series: pd.Series, *, kind: str | None = None, dayfirst: bool | None = None
) -> ColumnFormat:
    """Find out how a column is written. Without `kind`, every cell must fit the kind found.

    Raises ValueError for dates such as 01/02/2024 when neither the column nor `dayfirst`
    settles their order.
    """
    column = read_column(series, ColumnFormat(kind or guess_kind(series)))
    if kind is None and (column.misfits is not None or holds_identifiers(series, column.values)):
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
        return Column(in_utc.astype(DATE_DTYPE), ColumnFormat("date"))
    if expected.kind == "boolean" and series.dtype == bool:
        return Column(series, ColumnFormat("boolean"))

    is_typed = expected.kind == "number" and (
        types.is_numeric_dtype(series) or series.dtype == object
    )
    cells = series if is_typed or (stripped and series.dtype == "str") else as_text(series)
    if expected.kind == "text":
        return Column(blank_out(cells, GAPS), ColumnFormat("text"))
    if expected.kind == "category":
        words, levels = read_levels(cells, expected.levels)
        return Column(words, ColumnFormat("category", levels=levels))

    if expected.kind == "number":
        column = _read_numbers(cells, expected)
    elif expected.kind == "date":
        dates, clues = read_dates(cells, expected.dayfirst)
        found = expected.written(first_known(expected.dayfirst, clues.proven))
        column = Column(dates.rename(series.name), found, None, clues)
    else:
        column = Column(read_booleans(cells), ColumnFormat("boolean"))
    if not column.values.hasnans or column.values.count() == cells.count():
        return column
    lost = as_text(cells[column.values.isna().to_numpy()])
    misfits = blank_out(lost, GAPS_AMONG_VALUES).dropna()
    return replace(column, misfits=misfits) if len(misfits) else column


def _read_numbers(cells: pd.Series, expected: ColumnFormat) -> Column:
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
