"""Dates from text: ISO, day or month first, month names, and a time of day after any of them."""

import re
from datetime import datetime, timedelta
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.tables.reading.cells import map_distinct
from outfold.tables.reading.notation import Clues, either_way
from outfold.tables.text import from_arrow_data

DATE_DTYPE = "datetime64[us]"
# Spelt out because the calendar module's names change with the locale.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH_NAME = rf"(?P<month>(?:{'|'.join(month[:3] for month in _MONTHS)})[a-z]*)\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>[12]\d{3}|9999)[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)-?(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
        rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}",
        r"(?P<first>\d\d?)\. ?(?P<second>\d\d?)\. ?(?P<year>\d{4})",
        # Two digits each, or version 1.2.10 would be a date.
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<year>\d\d)",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})",
        rf"{_MONTH_NAME}-(?P<year>\d\d)",  # As a spreadsheet shows a month.
        r"(?P<month>0?[1-9]|1[0-2])[-/](?P<year>(?:19|20)\d\d)",
    )
]
_DAY_AND_TIME = r"(?s)^(?P<day>.*?)(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*|\d{6}Z?))?$"
_TIME = re.compile(
    r"(?P<hour>[01]?\d|2[0-3]):?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"\s?(?P<half>[ap]m)?\s?(?:z|utc|gmt)?"
    r"(?:(?P<zone_sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.IGNORECASE,
)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def looks_like_date(cell: str) -> bool:
    """Whether a cell has the shape of a date. Bare digits do not: they are numbers."""
    is_number = cell.lstrip("-").replace(".", "", 1).isdigit()
    parts = re.match(_DAY_AND_TIME, cell) if len(cell) < 60 and not is_number else None
    return parts is not None and any(pattern.fullmatch(parts["day"]) for pattern in _DAY_PATTERNS)


def read_dates(text: pd.Series, dayfirst: bool | None = None) -> tuple[pd.Series, Clues, bool]:
    """The dates, their clues, and whether they name a zone. A cell that is no date becomes missing.

    `dayfirst` settles those that fit either order.
    """
    values = _read_iso(text)
    return _read_any(text, dayfirst) if values is None else (values, Clues(), False)


def _read_iso(text: pd.Series) -> pd.Series | None:
    """The quick way, for dates as programs write them."""
    if not text.iloc[:1000].dropna().str.fullmatch(r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?").all():
        return None
    try:
        values = pc.cast(pa.array(text), pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None
    return values.to_pandas().set_axis(text.index)


def _read_any(text: pd.Series, dayfirst: bool | None) -> tuple[pd.Series, Clues, bool]:
    # Days and times repeat far more often than whole timestamps, so they are read apart.
    parts = pa.table({"cell": pc.extract_regex(pa.array(text), _DAY_AND_TIME)}).flatten()
    days, times = (from_arrow_data(part).set_axis(text.index) for part in parts.columns)
    by_order = {
        order: map_distinct(days, partial(_read_day, dayfirst=order), DATE_DTYPE)
        for order in (True, False)
    }
    values, clues = either_way(text, by_order, dayfirst)
    has_zone = bool(times.str.contains("[-+]|z|utc|gmt", case=False).any())
    return values + map_distinct(times, read_time, "timedelta64[us]"), clues, has_zone


def _read_day(cell: str, dayfirst: bool) -> datetime | None:
    if re.fullmatch(r"[1-7]\d{4}(\.\d+)?", cell):  # A spreadsheet's count of days.
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(cell) * 86_400))
    match = next(filter(None, (pattern.fullmatch(cell) for pattern in _DAY_PATTERNS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    if "first" in parts:
        day, month = ("first", "second") if dayfirst else ("second", "first")
        parts |= {"day": parts[day], "month": parts[month]}
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # As strptime does.
    try:
        return datetime(year, _month_number(parts["month"]), int(parts.get("day", 1)))
    except ValueError:
        return None


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return [name.startswith(month.lower()) for name in _MONTHS].index(True) + 1


def read_time(cell: str) -> timedelta | None:
    """The time since midnight, in UTC when the cell names an offset."""
    if not cell:
        return timedelta(0)
    time = _TIME.fullmatch(cell)
    if time is None:
        return None
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + (12 if time["half"].lower() == "pm" else 0)
    offset = timedelta(hours=int(time["zone_hours"] or 0), minutes=int(time["zone_minutes"] or 0))
    local = timedelta(hours=hour, minutes=int(time["minute"]), seconds=float(time["second"] or 0))
    return local + offset if time["zone_sign"] == "-" else local - offset
