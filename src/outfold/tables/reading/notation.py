"""Cells such as 1.234 and 01/02/2024 can be read in two ways. Settle which, or refuse."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import pandas as pd

# A decimal mark, or whether the day comes first.
Way = str | bool
WAY_NAMES: dict[Way, str] = {
    ".": "decimal point",
    ",": "decimal comma",
    True: "day first",
    False: "month first",
}
_OPTIONS: dict[Way, str] = {
    ".": "decimal='.' (--decimal .)",
    ",": "decimal=',' (--decimal ,)",
    True: "dayfirst=True (--dayfirst)",
    False: "dayfirst=False (--no-dayfirst)",
}


class Cell(NamedTuple):
    column: Any
    row: Any
    text: str

    @classmethod
    def first(cls, text: pd.Series, where: pd.Series) -> Self:
        position = where.argmax()
        return cls(text.name, text.index[position], text.iloc[position])

    def __str__(self) -> str:
        return f"{self.text!r} in row {self.row} of column {self.column!r}"


@dataclass(frozen=True)
class Clues:
    """For each way, the first cell that fits only it. And the first cell that fits both."""

    proofs: Mapping[Way, Cell] = field(default_factory=dict)
    ambiguous: Cell | None = None

    @property
    def proven(self) -> Any:
        return next(iter(self.proofs)) if len(self.proofs) == 1 else None

    def __or__(self, later: "Clues") -> "Clues":
        return Clues({**later.proofs, **self.proofs}, self.ambiguous or later.ambiguous)


def either_way(
    text: pd.Series, readings: Mapping[Any, pd.Series], way: Way | None
) -> tuple[pd.Series, Clues]:
    """Give each cell its only reading. One with two is read in `way`, or as the others prove."""
    (one, ones), (other, others) = readings.items()
    only = {one: ones.notna() & others.isna(), other: others.notna() & ones.isna()}
    both = ones.notna() & others.notna() & (ones != others)
    clues = Clues(
        {each: Cell.first(text, where) for each, where in only.items() if where.any()},
        Cell.first(text, both) if both.any() else None,
    )
    if first_known(way, clues.proven) == other:
        ones, others = others, ones
    return ones.where(ones.notna(), others.to_numpy()), clues


@dataclass(frozen=True)
class Notation:
    """What is known of a file's numbers, or of its dates. `clues` are the used columns'."""

    option: Way | None
    remembered: Mapping[str, Way | None]
    clues: Mapping[str, Clues]

    def way_of(self, name: str, own: Clues) -> Any:
        """Raises ValueError if the column has an ambiguous cell, and the evidence disagrees."""
        expected = first_known(self.option, self.remembered.get(name))
        if own.ambiguous and (objection := self._objection(own, expected)):
            way, cell = objection
            raise ValueError(
                f"{cell} is written with the {WAY_NAMES[way]}, against "
                f"{self._source(expected)}. So {own.ambiguous} could mean two things. Correct "
                f"row {cell.row} or, if all rows are written like it, pass {_OPTIONS[way]}."
            )
        return first_known(own.proven, expected, self._agreed)

    def _objection(self, own: Clues, expected: Way | None) -> tuple[Way, Cell] | None:
        if expected is None:
            return list(own.proofs.items())[1] if len(own.proofs) > 1 else None
        if self.option is not None and own.proven in (None, self.option):
            return None
        if not own.proofs:
            return self._departure
        return next(((way, cell) for way, cell in own.proofs.items() if way != expected), None)

    def _source(self, expected: Way | None) -> str:
        if expected is None:
            return "other cells of the column"
        whose = "the first file's" if self.option is None else "the option's"
        return f"{whose} {WAY_NAMES[expected]}"

    @cached_property
    def _departure(self) -> tuple[Way, Cell] | None:
        """If one column has left its remembered way, the others may have too."""
        for name, clues in self.clues.items():
            if clues.proven is not None and self.remembered.get(name) not in (None, clues.proven):
                return clues.proven, clues.proofs[clues.proven]
        return None

    @cached_property
    def _agreed(self) -> Way | None:
        proven = {way for clues in self.clues.values() for way in clues.proofs}
        return proven.pop() if len(proven) == 1 else None


def unsettled(kind: str, cell: Cell) -> ValueError:
    doubts: dict[str, tuple[str, tuple[Way, Way]]] = {
        "number": ("whose mark may set off decimals or thousands", (".", ",")),
        "date": ("which may have the day or the month first", (True, False)),
    }
    doubt, options = doubts[kind]
    return ValueError(
        f"Column {cell.column!r} has {kind}s such as {cell.text!r}, {doubt}. "
        f"Pass {' or '.join(_OPTIONS[way] for way in options)}."
    )


def first_known(*choices: Any) -> Any:
    return next((choice for choice in choices if choice is not None), None)
