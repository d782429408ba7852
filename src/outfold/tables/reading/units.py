"""One unit for a column. A cell that may be on another scale becomes a gap, which is counted."""

import numpy as np
import pandas as pd

from outfold.tables.reading.numbers import Numbers, is_currency

# A number this many times beyond those seen so far is taken to be on another scale.
_STRETCH = 3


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
