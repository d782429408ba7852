"""Durations such as 01:23:45 and 2h 50m, and times of day, as seconds."""

import re
from collections.abc import Collection
from functools import partial

import pandas as pd

from outfold.tables.reading.cells import as_text, map_distinct
from outfold.tables.reading.dates import read_time

# What a cell such as 12:34 holds.
HOURS, MINUTES = "h:m", "m:s"
_UNIT = r"(?:weeks?|w|days?|d|hours?|hrs?|h|ms|minutes?|mins?|m|seconds?|secs?|s)"
_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?"
_ISO = r"P(?:\d+D)?T(?:[\d.]+[HMS])+"
_DURATION = re.compile(
    rf"-?(?:(?:\d+(?:\.\d+)? ?{_UNIT},? ?)+(?:\+?{_CLOCK})?|{_CLOCK}(?: ?[ap]m)?|{_ISO})", re.I
)
_PANDAS_UNITS = {"w": "W", "d": "D", "h": "h", "m": "min", "s": "s"}


def looks_like_duration(cell: str) -> bool:
    return len(cell) < 60 and _DURATION.fullmatch(cell) is not None


def are_durations(cells: Collection[str]) -> bool:
    """Not if all are like "45 min", which is a number with a unit, or like "3D" and "5m"."""
    fitting = [cell.lower() for cell in cells if looks_like_duration(cell)]
    units = {re.sub(r"[\d.-]", "", cell) for cell in fitting}
    is_plain = len(units) == 1 and re.fullmatch(r" [a-z]+|[wdms]", next(iter(units)))
    return 2 * len(fitting) > len(cells) and not is_plain


def find_clock(cells: pd.Series) -> str:
    """Race times drop the hours where there are none, as in 59:30 beside 1:02:10."""
    if cells.dtype.kind == "m":
        return HOURS
    text = as_text(cells)
    has_hours, is_no_hour = (
        text.str.count(":") == 2,
        text.str.fullmatch(r"(2[4-9]|[3-5]\d):\d\d", na=False),
    )
    return MINUTES if has_hours.any() and is_no_hour.any() else HOURS


def clock_problem(cells: pd.Series, seconds: pd.Series, largest: float | None) -> str | None:
    """For cells that were read as hours and minutes, if those seem to be minutes and seconds."""
    if cells.dtype.kind == "m":
        return None
    text = as_text(cells)
    is_short = text.str.fullmatch(r"\d+:\d\d", na=False).to_numpy()
    if not is_short.any():
        return None
    if find_clock(text) == HOURS and not seconds[is_short].max() > 10 * (largest or float("inf")):
        return None
    return (
        f"Column {cells.name!r}: going by training, {text[is_short].iloc[0]!r} is hours and "
        "minutes, but here it looks like minutes and seconds. Write all of them as in '0:45:00'."
    )


def read_durations(cells: pd.Series, clock: str) -> pd.Series:
    """A cell that is none becomes missing."""
    if cells.dtype.kind == "m":
        return cells.astype("m8[us]").dt.total_seconds()
    return map_distinct(as_text(cells), partial(seconds_in, clock=clock), "float64")


def seconds_in(cell: str, clock: str = HOURS) -> float | None:
    if not looks_like_duration(cell):
        return None
    if cell.lower().endswith(("am", "pm")):
        return None if (time := read_time(cell)) is None else time.total_seconds()
    if short := re.fullmatch(r"(-?)(\d+:\d\d(\.\d+)?)", cell):
        cell = f"{short[1]}0:{short[2]}" if short[3] or clock == MINUTES else f"{cell}:00"
    try:  # pandas misreads a fraction in ISO's form, so that goes as words too.
        words = re.sub(r"^(-?)p(\d+d)?t", r"\1\2", cell.lower())
        spelt = re.sub("[a-z]+", _pandas_unit, words)
        return float(pd.Timedelta(spelt).total_seconds())
    except (ValueError, OverflowError):
        return None


def _pandas_unit(word: re.Match[str]) -> str:
    return "ms" if word[0] == "ms" else _PANDAS_UNITS[word[0][0]]
