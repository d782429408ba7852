"""Read all columns of a file, so that one column can settle what is ambiguous in another."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import pandas as pd

from outfold.tables.reading.cells import map_columns
from outfold.tables.reading.formats import (
    Column,
    ColumnFormat,
    Options,
    guess_kind,
    holds_identifiers,
    kind_of_words,
    read_column,
    stray_cells,
)
from outfold.tables.reading.notation import Clues, Notation, Way, first_known, unsettled
from outfold.tables.reading.sources import from_arrow

# Where a spreadsheet saves with this separator, its decimal mark is not this one.
_UNLIKELY_MARKS: dict[str | None, str] = {",": ",", ";": "."}


@dataclass(frozen=True)
class ColumnReader:
    """`clues` are from all of the file's pieces."""

    options: Options
    clues: Mapping[str, Clues] = field(default_factory=dict)

    def read(self, cells: pd.DataFrame, separator: str | None) -> dict[str, Column]:
        """Read each column. Its format tells how it is written in this file."""
        columns = self.read_apart(cells)
        for kind in ("number", "date"):
            clues = {
                name: self.clues.get(name, Clues()) | column.clues
                for name, column in columns.items()
                if column.format.kind == kind
            }
            notation = Notation(
                self.options.way_of(kind),
                {name: self._remembered_way(name, separator) for name in clues},
                {name: each for name, each in clues.items() if not self._is_unused(name)},
            )
            for name, own in clues.items():
                try:
                    way = self._way_of(name, kind, own, notation, separator)
                except ValueError as error:
                    if not self._is_unused(name):
                        self.options.problems.append(str(error))
                    columns[name] = _read_words(from_arrow(cells[name]))
                    continue
                column = columns[name]
                if column.clues.ambiguous and way != column.format.way:
                    expected = (self._expected(name) or ColumnFormat(kind)).written(way)
                    column = read_column(from_arrow(cells[name]), expected, stripped=True)
                columns[name] = replace(column, format=column.format.written(way, separator))
        return columns

    def read_apart(self, cells: pd.DataFrame) -> dict[str, Column]:
        """Read each column without regard to the others."""

        def read(series: pd.Series) -> Column:
            name, series = series.name, from_arrow(series)
            known = self._expected(name)
            expected = known or ColumnFormat(guess_kind(series))
            option = self.options.way_of(expected.kind)
            expected = expected if option is None else expected.written(option)
            column = read_column(series, expected, stripped=True)
            if known:
                return column
            if holds_identifiers(series, column):
                return _read_words(series)
            if column.misfits is None:
                return column
            problem = stray_cells(column.values, column.misfits, expected.kind)
            return replace(_read_words(series), problem=problem)

        self._refuse_unknown_names(list(cells))
        columns = map_columns(read, cells)
        used = (column for name, column in columns.items() if not self._is_unused(name))
        self.options.problems.extend(column.problem for column in used if column.problem)
        return columns

    def _way_of(
        self, name: str, kind: str, own: Clues, notation: Notation, separator: str | None
    ) -> Way | None:
        way = notation.way_of(name, own)
        if kind == "number" and not self.options.formats.get(name, ColumnFormat(kind)).decimal:
            way = first_known(way, _usual_decimal(own, separator))
        if way is None and own.ambiguous:
            raise unsettled(kind, own.ambiguous)
        return way

    def _remembered_way(self, name: str, separator: str | None) -> Way | None:
        """A change between commas and semicolons shows that another locale saved the file."""
        if (format := self._expected(name)) is None:
            return None
        is_stale = separator != format.separator and _UNLIKELY_MARKS.get(separator) == format.way
        return None if is_stale else format.way

    def _expected(self, name: str) -> ColumnFormat | None:
        remembered, kind = self.options.formats.get(name), self.options.column_kinds.get(name)
        if kind is None or (remembered and remembered.kind == kind):
            return remembered
        return ColumnFormat(kind)

    def _is_unused(self, name: str) -> bool:
        """Such a column never stops the reading. No model needs a later file's extra ones."""
        is_extra = bool(self.options.formats) and not self._expected(name)
        return is_extra or name in self.options.unused

    def _refuse_unknown_names(self, columns: list[str]) -> None:
        for name in self.options.column_kinds:
            if name not in columns and name not in self.options.formats:
                nearest = get_close_matches(str(name), columns, n=1, cutoff=0)[0]
                raise ValueError(
                    f"column_kinds (--column-kinds) names {name!r}, but there is no such column. "
                    f"The nearest name is {nearest!r}."
                )


def _read_words(cells: pd.Series) -> Column:
    return read_column(cells, ColumnFormat(kind_of_words(cells)), stripped=True)


def _usual_decimal(clues: Clues, separator: str | None) -> str | None:
    """The decimal mark when nothing proves it. Semicolons go with either."""
    has_point = clues.ambiguous is not None and "." in clues.ambiguous.text
    return "." if separator == "," or (separator != ";" and has_point) else None
