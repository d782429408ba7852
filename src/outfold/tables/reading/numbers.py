"""Numbers from text: decimal commas, thousands separators, currencies, percentages and units.

A column has one unit. A cell that may be on another scale becomes missing, and is counted.
"""

import re
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from outfold.tables.reading.cells import (
    LARGEST_EXACT_FLOAT,
    MISSING_AMONG_VALUES,
    arrow_of,
    as_text,
    blank_out,
)
from outfold.tables.reading.notation import Cell, Clues, either_way
from outfold.tables.text import from_arrow_data

_CURRENCY_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCY = r"[$€£¥₹₩₽₺₪]|(?:US|R|A|C)\$|USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY|BRL|SEK|NOK|DKK|PLN"
_SPACE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
_GROUPING = f"{_SPACE}|['\N{RIGHT SINGLE QUOTATION MARK}]"
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
# Python and Arrow must both understand these patterns.
NUMBER = (
    rf"^(?P<opening>\(?)(?P<sign>{_MINUS}|\+|)(?P<prefix>{_CURRENCY}|){_SPACE}*"
    rf"(?P<inner_opening>\(?)(?P<inner_sign>{_MINUS}?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,]|(?:{_GROUPING})\d)*{_EXPONENT}|(?i:inf|infinity))"
    rf"(?P<late_sign>-?)(?P<inner_closing>\)?)"
    rf"(?P<suffix>{_SPACE}*(?:%|°[CF]?|{_CURRENCY})|{_SPACE}[A-Za-zµ][A-Za-z/²³]*|)"
    rf"(?P<closing>\)?)$"
)
# A spreadsheet's accounting format writes zero as a dash beside the currency.
_NO_MONEY = rf"^(?:(?:{_CURRENCY}){_SPACE}*{_MINUS}|{_MINUS}{_SPACE}*(?:{_CURRENCY}))$"
_PLAIN = rf"^-?\d*\.?\d+{_EXPONENT}$"
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ANY_NUMBER = re.compile(f"{_PLAIN}|{NUMBER}|{_NO_MONEY}")
# A number this many times beyond those seen so far is taken to be on another scale.
_STRETCH = 3


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, in which a cell that is not one is missing. 25% is 0.25."""

    values: pd.Series
    clues: Clues = field(default_factory=Clues)
    units: pd.Series | None = None  # Each cell's, if any may have one.
    typed: np.ndarray | bool = False  # The cells that were numbers already, not text.


def looks_like_number(cell: str) -> bool:
    return _ANY_NUMBER.match(cell) is not None


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def read_numbers(cells: pd.Series, decimal: str | None = None) -> Numbers:
    """`decimal` settles the cells that fit either mark. A typed number is taken as it is."""
    if types.is_numeric_dtype(cells):
        whole = cells.dtype.kind in "biu" and not cells.hasnans and cells.max() < 2**63
        dtype = "int64" if whole else "float64"
        return Numbers(cells if cells.dtype == dtype else cells.astype(dtype), typed=True)
    if cells.dtype != object:
        return _read_text(cells, decimal)
    typed = np.array([types.is_float(cell) or types.is_integer(cell) for cell in cells], bool)
    numbers = _read_text(as_text(cells.mask(typed)), decimal)
    if not typed.any():
        return numbers
    values = numbers.values.mask(typed, cells.where(typed).to_numpy(dtype=float))
    units = None if numbers.units is None else numbers.units.mask(typed, "")
    return replace(numbers, values=_whole_if_exact(values), units=units, typed=typed)


def _read_text(text: pd.Series, decimal: str | None) -> Numbers:
    if numbers := _read_plain(text, decimal):
        return numbers
    text = blank_out(text, MISSING_AMONG_VALUES)
    return _read_plain(text, decimal) or _read_decorated(text, decimal)


def _read_plain(text: pd.Series, decimal: str | None) -> Numbers | None:
    """The quick way, for numbers as programs write them."""
    cells = arrow_of(text)
    head = cells[:1000]
    if not pc.all(pc.match_substring_regex(head, _PLAIN), min_count=0).as_py():
        return None
    whole, clues = not pc.any(pc.match_substring(head, ".")).as_py(), Clues()
    if not whole:
        proofs = (Cell(text.name, *each) for each in zip(text.index, text, strict=True))
        proof = next((cell for cell in islice(proofs, 1000) if _proves_point(cell.text)), None)
        if decimal == "," or proof is None:
            return None
        clues = Clues({".": proof})
    try:
        values = pc.cast(cells, pa.int64() if whole else pa.float64())
    except pa.ArrowInvalid:
        return None
    return Numbers(pd.Series(values.to_numpy(), text.index, name=text.name, copy=False), clues)


def _proves_point(cell: str | float) -> bool:
    return isinstance(cell, str) and "." in cell and not _MAYBE_THOUSANDS.fullmatch(cell)


def _read_decorated(text: pd.Series, decimal: str | None) -> Numbers:
    cells = pa.array(text.str.replace(_NO_MONEY, "0", regex=True))
    matches = pa.table({"match": pc.extract_regex(cells, NUMBER)}).flatten()
    parts = from_arrow_data(matches).rename(columns=lambda name: name.removeprefix("match."))
    opening = parts["opening"] + parts["inner_opening"]
    closing = parts["closing"] + parts["inner_closing"]
    digits = parts["digits"].where(opening.str.len() == closing.str.len())
    sizes, clues = either_way(text, {mark: _magnitudes(digits, mark) for mark in ".,"}, decimal)

    signs = opening + parts["sign"] + parts["inner_sign"] + parts["late_sign"]
    values = sizes.mask(~signs.isin(["", "+"]), -sizes)
    units = (parts["prefix"] + parts["suffix"].str.strip()).replace(_CURRENCY_SIGNS)
    values = _whole_if_exact(values.mask(units == "%", values / 100))
    return Numbers(values.set_axis(text.index).rename(text.name), clues, units.set_axis(text.index))


def _whole_if_exact(values: pd.Series) -> pd.Series:
    is_whole = (values % 1 == 0) & (values.abs() < LARGEST_EXACT_FLOAT)
    return values.astype("int64") if is_whole.all() else values


def _magnitudes(digits: pd.Series, mark: str) -> pd.Series:
    """Read unsigned digits with one decimal mark. The other mark may only group thousands."""
    grouping = f"(?:[{',' if mark == '.' else '.'}]|{_GROUPING})"
    thousands = rf"[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:{grouping}\d\d)+{grouping}\d{{3}}"
    decimals = rf"(?:[{mark}]\d*)?"
    pattern = rf"(?:\d*{decimals}{_EXPONENT}|(?:{thousands}|{lakhs}){decimals}|(?i:inf|infinity))"
    fitting = digits.where(digits.str.fullmatch(pattern, na=False))
    plain = fitting.str.replace(grouping, "", regex=True).str.replace(",", ".", regex=False)
    return pc.cast(pa.array(plain), pa.float64()).to_pandas()


def find_scale(numbers: Numbers) -> tuple[str, float, float]:
    """The commonest unit, and the smallest and largest size of the numbers written in it."""
    values, unit = numbers.values, ""
    if numbers.units is not None:
        units = numbers.units[values.notna() & ((values != 0) | (numbers.units != ""))]
        # A bare number among amounts is in their currency.
        unit = _commonest(units) or _commonest_currency(units)
        values = values[numbers.units == unit]
    # Only percentages need the smallest, which takes longer to find.
    smallest = values[values != 0].abs().min() if unit == "%" else 0
    largest = np.fmax.reduce(np.abs(values.to_numpy(float)), initial=0)
    return unit, float(np.nan_to_num(smallest)), float(np.nan_to_num(largest))


def on_scale(numbers: Numbers, unit: str, smallest: float, largest: float) -> pd.Series:
    values, units = numbers.values, numbers.units
    if units is None:
        if unit != "%":
            return values
        units = pd.Series("", index=values.index)
    fits = units == ""
    if unit == "%":
        # A bare 0.8 is 80% or 0.8%. A workbook holds percentages as fractions; text may not.
        is_fraction = (values.abs() / 100 < smallest / _STRETCH) | numbers.typed
        fits &= is_fraction & (values.abs() <= largest * _STRETCH)
    elif not unit:
        fits |= (units == _commonest_currency(units)) | ((units == "%") & (largest <= 1))
    return values.where(fits | (units == unit) | (values == 0))


def _commonest(units: pd.Series) -> str:
    return str(units.mode().iloc[0]) if units.count() else ""


def _commonest_currency(units: pd.Series) -> str:
    return next((unit for unit in units.value_counts().index if is_currency(unit)), "")
