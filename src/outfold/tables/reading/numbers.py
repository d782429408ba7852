"""Numbers from text: decimal commas, thousands separators, currencies, percentages and units."""

import re
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import GAPS_AMONG_VALUES, LARGEST_EXACT_FLOAT, blank_out

_CURRENCY_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCY = r"[$€£¥₹₩₽₺₪]|(?:US|R|A|C)\$|USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY|BRL|SEK|NOK|DKK|PLN"
_SPACE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
_GROUPING = f"{_SPACE}|['\N{RIGHT SINGLE QUOTATION MARK}]"
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"

# Python and Arrow must both understand this pattern.
_NUMBER = (
    rf"^(?P<opening>\(?)(?P<sign>{_MINUS}|\+|)(?P<prefix>{_CURRENCY}|){_SPACE}?"
    rf"(?P<inner_sign>{_MINUS}?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,]|(?:{_GROUPING})\d)*{_EXPONENT}|(?i:inf|infinity))"
    rf"(?P<late_sign>-?)"
    rf"(?P<suffix>{_SPACE}?(?:%|°[CF]?|{_CURRENCY})|{_SPACE}[A-Za-zµ][A-Za-z/²³]*|)"
    rf"(?P<closing>\)?)$"
)
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, with a gap for each cell that is not one."""

    values: pd.Series
    decimal: str | None = None  # The mark that the cells themselves prove.
    unit: str = ""
    ambiguous_cell: str | None = None  # Such as 1.234, when no cell proves the mark.


def looks_like_number(cell: str) -> bool:
    return re.match(_NUMBER, cell) is not None


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def read_numbers(text: pd.Series, decimal: str | None = None) -> Numbers:
    """Read with the decimal mark that fits most cells. `decimal` only breaks a tie."""
    if numbers := _read_plain(text):
        return numbers
    text = blank_out(text, GAPS_AMONG_VALUES)
    return _read_plain(text) or _read_decorated(text, decimal or ".")


def _read_plain(text: pd.Series) -> Numbers | None:
    """The quick way, for numbers as programs write them."""
    head = text.iloc[:1000].dropna()
    if not head.str.fullmatch(rf"-?\d*\.?\d+{_EXPONENT}").all():
        return None
    with_point = head[head.str.contains(".", regex=False)]
    whole = with_point.empty
    if not whole and with_point.str.fullmatch(_MAYBE_THOUSANDS).all():
        return None
    try:
        values = pc.cast(pa.array(text), pa.int64() if whole else pa.float64())
    except pa.ArrowInvalid:
        return None
    return Numbers(values.to_pandas().set_axis(text.index), None if whole else ".")


def _read_decorated(text: pd.Series, preferred_mark: str) -> Numbers:
    matches = pa.table({"match": pc.extract_regex(pa.array(text), _NUMBER)}).flatten()
    parts = matches.to_pandas().rename(columns=lambda name: name.removeprefix("match."))
    digits = parts["digits"].where((parts["opening"] == "") == (parts["closing"] == ""))

    by_mark = {mark: _magnitudes(digits, mark) for mark in ".,"}
    mark = max(by_mark, key=lambda mark: (by_mark[mark].count(), mark == preferred_mark))
    proven = by_mark["."].count() != by_mark[","].count()
    disputed = (by_mark["."] - by_mark[","]).abs() > 0
    ambiguous_cell = text.iloc[disputed.argmax()] if disputed.any() and not proven else None

    signs = parts["opening"] + parts["sign"] + parts["inner_sign"] + parts["late_sign"]
    values = by_mark[mark].mask(~signs.isin(["", "+"]), -by_mark[mark])
    units = _units(parts["prefix"] + parts["suffix"].str.strip())
    unit = str(units.mode().iloc[0]) if units.count() else ""
    values = values.where((units == unit) | (values == 0))
    if unit == "%":
        values = values / 100
    elif (values % 1 == 0).all() and (values.abs() < LARGEST_EXACT_FLOAT).all():
        values = values.astype("int64")
    return Numbers(values.set_axis(text.index), mark if proven else None, unit, ambiguous_cell)


def _magnitudes(digits: pd.Series, mark: str) -> pd.Series:
    """Read unsigned digits with one decimal mark. The other mark may only group thousands."""
    grouping = f"(?:[{',' if mark == '.' else '.'}]|{_GROUPING})"
    thousands = rf"[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:{grouping}\d\d)+{grouping}\d{{3}}"
    pattern = rf"(?:(?:\d*|{thousands}|{lakhs})(?:[{mark}]\d*)?{_EXPONENT}|(?i:inf|infinity))"
    fitting = digits.where(digits.str.fullmatch(pattern))
    plain = fitting.str.replace(grouping, "", regex=True).str.replace(",", ".", regex=False)
    return pc.cast(pa.array(plain), pa.float64()).to_pandas()


def _units(units: pd.Series) -> pd.Series:
    """One name for each currency. A bare number among amounts is in their currency."""
    units = units.replace(_CURRENCY_SIGNS)
    currencies = [unit for unit in units.value_counts().index if is_currency(unit)]
    return units.replace("", currencies[0]) if currencies else units
