"""How one column is written: find that out, and read a later column in the same way."""

from dataclasses import dataclass, replace

import pandas as pd
from pandas.api import types

from .cells import GAPS, GAPS_AMONG_VALUES, as_text, blank_out
from .dates import DATE_DTYPE, read_dates
from .kinds import guess_kind, holds_identifiers, kind_of_words
from .numbers import Numbers, is_currency, read_numbers
from .words import read_booleans, read_levels

KINDS = ("number", "category", "boolean", "date", "text")


@dataclass(frozen=True)
class ColumnFormat:
    """How a column was read. `ColumnFormat(**asdict(format))` restores it, through JSON too."""

    kind: str
    decimal: str | None = None  # Settles 1.234, where no other cell does.
    separator: str | None = None  # The file's: with another one, `decimal` is no guide.
    unit: str = ""  # "%", a currency, or a word such as "kg".
    fractions: bool | None = None  # Whether all numbers lay within ±1, so that 25% means 0.25.
    dayfirst: bool | None = None  # Settles 01/02/2024, where no other cell does.
    levels: tuple[str, ...] = ()  # The spelling of each level of a small category.

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is not a column kind. Use one of {', '.join(KINDS)}.")
        object.__setattr__(self, "levels", tuple(self.levels))

    def parse(self, series: pd.Series) -> pd.Series:
        """Read a column as this kind, keeping its index. A cell that does not fit becomes a gap.

        Raises ValueError for dates such as 01/02/2024 when neither the column nor this format
        settles their order.
        """
        column = read_column(series, self)
        if self.kind == "date" and self.dayfirst is None:
            refuse_ambiguous_dates(column)
        return column.values


@dataclass(frozen=True)
class Column:
    """A column that has been read. Its format holds only what its own cells prove."""

    values: pd.Series
    format: ColumnFormat
    misfits: pd.Series | None = None  # The cells that became gaps, if any did.
    ambiguous_cell: str | None = None


def infer_format(
    series: pd.Series, *, kind: str | None = None, dayfirst: bool | None = None
) -> ColumnFormat:
    """Find out how a column is written. Without `kind`, every cell must fit the kind found.

    Raises ValueError for dates such as 01/02/2024 when neither the column nor `dayfirst`
    settles their order.
    """
    column = read_column(series, ColumnFormat(kind or guess_kind(series), dayfirst=dayfirst))
    if kind is None and (column.misfits is not None or holds_identifiers(series, column.values)):
        column = read_column(series, ColumnFormat(kind_of_words(series)))
    if column.format.kind != "date" or column.format.dayfirst is not None:
        return column.format
    if dayfirst is None:
        refuse_ambiguous_dates(column)
    return replace(column.format, dayfirst=dayfirst)


def read_column(series: pd.Series, expected: ColumnFormat, *, stripped: bool = False) -> Column:
    """Read a column as the expected kind. `stripped` says that `as_text` has been applied."""
    if expected.kind == "number" and types.is_numeric_dtype(series):
        whole = not series.hasnans and series.dtype.kind in "biu" and series.max() < 2**63
        numbers = Numbers(series.astype("int64" if whole else "float64"))
        return _number_column(numbers, expected, series.name)
    if expected.kind == "date" and types.is_datetime64_any_dtype(series):
        in_utc = pd.to_datetime(series, utc=True).dt.tz_localize(None)
        return Column(in_utc.astype(DATE_DTYPE), ColumnFormat("date"))

    text = series if stripped and series.dtype == "str" else as_text(series)
    if expected.kind == "text":
        return Column(blank_out(text, GAPS), ColumnFormat("text"))
    if expected.kind == "category":
        words, levels = read_levels(text, expected.levels)
        return Column(words, ColumnFormat("category", levels=levels))

    if expected.kind == "number":
        column = _number_column(read_numbers(text, expected.decimal), expected, series.name)
    elif expected.kind == "date":
        dates = read_dates(text, expected.dayfirst)
        found = ColumnFormat("date", dayfirst=dates.dayfirst)
        column = Column(dates.values.rename(series.name), found, None, dates.ambiguous_cell)
    else:
        column = Column(read_booleans(text), ColumnFormat("boolean"))
    if column.values.count() == text.count():
        return column
    misfits = blank_out(text[column.values.isna().to_numpy()], GAPS_AMONG_VALUES).dropna()
    return replace(column, misfits=misfits) if len(misfits) else column


def refuse_ambiguous_dates(column: Column) -> None:
    if column.ambiguous_cell is not None:
        raise ValueError(
            f"Column {column.values.name!r} has dates such as {column.ambiguous_cell!r}, which "
            "may have the day or the month first. Pass dayfirst=True (--dayfirst) or "
            "dayfirst=False (--no-dayfirst)."
        )


def _number_column(numbers: Numbers, expected: ColumnFormat, name: object) -> Column:
    values = numbers.values.rename(name)
    fractions = not (values.min() < -1 or values.max() > 1)
    if expected.fractions is not None and numbers.unit != expected.unit:
        # The unit has changed since the column was first read. Values that may be on another
        # scale become gaps, which are counted, rather than wrong numbers, which are not.
        if "%" in (numbers.unit, expected.unit):
            comparable = expected.fractions if numbers.unit else fractions
        else:
            comparable = not numbers.unit or (not expected.unit and is_currency(numbers.unit))
        if not comparable:
            return Column(values.where(values == 0), expected)
    found = ColumnFormat("number", numbers.decimal, unit=numbers.unit, fractions=fractions)
    return Column(values, found, None, numbers.ambiguous_cell)
