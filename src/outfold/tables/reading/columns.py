"""Read all columns of a file, so that one column can settle what is ambiguous in another."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from .formats import Column, ColumnFormat, read_column, refuse_ambiguous_dates
from .kinds import guess_kind, holds_identifiers, kind_of_words

T = TypeVar("T")


def read_columns(
    cells: pd.DataFrame,
    *,
    separator: str | None,
    dayfirst: bool | None,
    kinds: Mapping[str, str],
    remembered: Mapping[str, ColumnFormat],
) -> dict[str, Column]:
    """Read each column, with the format that a later file should be read by."""
    expected = dict(remembered)
    for name, kind in kinds.items():
        if name not in expected or expected[name].kind != kind:
            expected[name] = ColumnFormat(kind)
    # No model needs the extra columns of a later file, so they must not stop the reading.
    extras = {name for name in cells if remembered and name not in expected}

    def read(name: str, series: pd.Series) -> Column:
        if name in expected:
            return read_column(series, expected[name], stripped=True)
        return _read_unknown(series, strict=name not in extras)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow does the work, outside the GIL.
        columns = dict(
            zip(cells, pool.map(read, cells, [cells[name] for name in cells]), strict=True)
        )

    file_decimal = _agreed(column.format.decimal for column in columns.values())
    file_dayfirst = _agreed(column.format.dayfirst for column in columns.values())
    for name, column in columns.items():
        hint = expected.get(name) or ColumnFormat(column.format.kind)
        if hint.kind == "number":
            kept_decimal = hint.decimal if hint.separator == separator else None
            decimal = column.format.decimal or file_decimal or kept_decimal
            decimal = decimal or _usual_decimal(column.ambiguous_cell, separator, name in kinds)
            settled = replace(column.format, decimal=decimal, separator=separator)
        elif hint.kind == "date":
            order = _first(column.format.dayfirst, dayfirst, file_dayfirst, hint.dayfirst)
            settled = replace(column.format, dayfirst=order)
        else:
            settled = column.format

        if (cell := column.ambiguous_cell) is not None:
            if settled.decimal is not None or settled.dayfirst is not None:
                hint = replace(hint, decimal=settled.decimal, dayfirst=settled.dayfirst)
                column = read_column(cells[name], hint, stripped=True)
            elif name in extras:
                column = _read_words(cells[name])
                settled = column.format
            elif hint.kind == "date":
                refuse_ambiguous_dates(column)
            else:
                raise _ambiguous_number(name, cell)
        is_remembered = name in remembered and remembered[name].kind == settled.kind
        columns[name] = replace(column, format=remembered[name] if is_remembered else settled)
    return columns


def _read_unknown(cells: pd.Series, strict: bool) -> Column:
    column = read_column(cells, ColumnFormat(guess_kind(cells)), stripped=True)
    if holds_identifiers(cells, column.values):
        return _read_words(cells)
    if column.misfits is None:
        return column
    if strict:
        _refuse_stray_cells(column.values, column.misfits, column.format.kind)
    return _read_words(cells)


def _read_words(cells: pd.Series) -> Column:
    return read_column(cells, ColumnFormat(kind_of_words(cells)), stripped=True)


def _refuse_stray_cells(values: pd.Series, misfits: pd.Series, kind: str) -> None:
    """Stop where a few typos would turn measurements into words. 0, 1, 2, "3+" are levels."""
    are_few = len(misfits) <= max(1, values.count() // 20)
    are_measurements = values.nunique() > max(2, min(10, values.count() // 2))
    if are_few and are_measurements:
        name = values.name
        others = f" (and {len(misfits) - 1} more like it)" if len(misfits) > 1 else ""
        raise ValueError(
            f"Column {name!r} holds {kind}s, but row {misfits.index[0]} has "
            f"{misfits.iloc[0]!r}{others}. Correct or remove that, or pass "
            f"{_kind_option(name, kind)} to read it as a gap; the kind 'category' keeps all "
            "cells as words."
        )


def _usual_decimal(cell: str | None, separator: str | None, declared: bool) -> str | None:
    """The decimal mark when no cell proves it. Semicolons go with either."""
    if separator == ",":
        return "."
    if cell is None:
        return None
    if declared or (separator != ";" and "." in cell):
        return "." if "." in cell else ","
    return None


def _ambiguous_number(name: str, cell: str) -> ValueError:
    return ValueError(
        f"Column {name!r} has numbers such as {cell!r}, whose mark may set off decimals or "
        f"thousands. Pass {_kind_option(name, 'number')} if they are decimals, or save the "
        "column without thousands separators."
    )


def _kind_option(name: object, kind: str) -> str:
    return f'column_kinds={{{name!r}: {kind!r}}} (--column-kinds "{name}={kind}")'


def _agreed(findings: Iterable[T | None]) -> T | None:
    distinct = set(findings) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def _first(*choices: T | None) -> T | None:
    return next((choice for choice in choices if choice is not None), None)
