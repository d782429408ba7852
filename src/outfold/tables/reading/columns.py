"""Read all columns of a file, so that one column can settle what is ambiguous in another."""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from .formats import Column, ColumnFormat, read_column, refuse_ambiguous_dates
from .kinds import guess_kind, holds_identifiers, kind_of_words

T = TypeVar("T")


@dataclass(frozen=True)
class ColumnReader:
    """`unused` columns never stop the reading. `proven` is what the file's other pieces show."""

    dayfirst: bool | None
    kinds: Mapping[str, str]
    remembered: Mapping[str, ColumnFormat]
    unused: Collection[str] = ()
    proven: Mapping[str, ColumnFormat] = field(default_factory=dict)

    def read(self, cells: pd.DataFrame, separator: str | None) -> dict[str, Column]:
        """Read each column, with the format that a later file should be read by."""
        columns = self._read_apart(cells)
        own = {name: _joined(c.format, self.proven.get(name)) for name, c in columns.items()}
        file_decimal = _agreed(format.decimal for format in own.values())
        file_dayfirst = _agreed(format.dayfirst for format in own.values())
        for name, column in columns.items():
            hint, settled = self._expected(name) or ColumnFormat(own[name].kind), own[name]
            if hint.kind == "number":
                kept_decimal = hint.decimal if hint.separator == separator else None
                usual = _usual_decimal(column.ambiguous_cell, separator, name in self.kinds)
                decimal = _first(settled.decimal, file_decimal, kept_decimal, usual)
                settled = replace(settled, decimal=decimal, separator=separator)
            elif hint.kind == "date":
                order = _first(settled.dayfirst, self.dayfirst, file_dayfirst, hint.dayfirst)
                settled = replace(settled, dayfirst=order)

            if (cell := column.ambiguous_cell) is not None:
                if settled.decimal is not None or settled.dayfirst is not None:
                    hint = replace(hint, decimal=settled.decimal, dayfirst=settled.dayfirst)
                    column = read_column(cells[name], hint, stripped=True)
                elif self._is_unused(name):
                    column = _read_words(cells[name])
                    settled = column.format
                elif hint.kind == "date":
                    refuse_ambiguous_dates(column)
                else:
                    raise _ambiguous_number(name, cell)
            kept = self.remembered.get(name, settled)
            columns[name] = replace(column, format=kept if kept.kind == settled.kind else settled)
        return columns

    def proven_with(
        self, cells: pd.DataFrame, earlier: Mapping[str, ColumnFormat]
    ) -> dict[str, ColumnFormat]:
        """Add what this piece of a file proves about its columns to what `earlier` ones did."""
        proven = dict(earlier)
        for name, column in self._read_apart(cells).items():
            found, before = column.format, earlier.get(name, column.format)
            marks, orders = {found.decimal, before.decimal}, {found.dayfirst, before.dayfirst}
            if (marks == {".", ","} or orders == {True, False}) and not self._is_unused(name):
                raise ValueError(
                    f"Column {name!r} changes its decimal mark or its order of day and month, at "
                    f"the latest by row {cells.index[-1]}. Write it in one way, or split the file."
                )
            proven[name] = _joined(found, before)
        return proven

    def _read_apart(self, cells: pd.DataFrame) -> dict[str, Column]:
        def read(name: str, series: pd.Series) -> Column:
            if expected := self._expected(name):
                return read_column(series, expected, stripped=True)
            return _read_unknown(series, strict=not self._is_unused(name))

        self._refuse_unknown_names(list(cells))
        with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow does the work, outside the GIL.
            columns = pool.map(read, cells, [cells[name] for name in cells])
            return dict(zip(cells, columns, strict=True))

    def _expected(self, name: str) -> ColumnFormat | None:
        remembered, kind = self.remembered.get(name), self.kinds.get(name)
        if kind is None or (remembered and remembered.kind == kind):
            return remembered
        return ColumnFormat(kind)

    def _is_unused(self, name: str) -> bool:
        """No model needs the extra columns of a later file, either."""
        return name in self.unused or bool(self.remembered and not self._expected(name))

    def _refuse_unknown_names(self, columns: list[str]) -> None:
        for name in self.kinds:
            if name not in columns and name not in self.remembered:
                nearest = get_close_matches(str(name), columns, n=1, cutoff=0)[0]
                raise ValueError(
                    f"column_kinds (--column-kinds) names {name!r}, but there is no such column. "
                    f"The nearest name is {nearest!r}."
                )


def _joined(found: ColumnFormat, elsewhere: ColumnFormat | None) -> ColumnFormat:
    if elsewhere is None:
        return found
    decimal = _first(found.decimal, elsewhere.decimal)
    return replace(found, decimal=decimal, dayfirst=_first(found.dayfirst, elsewhere.dayfirst))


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
