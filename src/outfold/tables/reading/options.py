"""What the caller says about a file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from outfold.tables.reading.formats import ColumnFormat
from outfold.tables.reading.notation import Way


@dataclass(frozen=True)
class Options:
    """Those of `read_table`, then those that `read_file` adds."""

    encoding: str | None = None
    separator: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    column_kinds: Mapping[str, str] = field(default_factory=dict)
    keep_totals: bool = False
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    unused: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal (--decimal) must be '.' or ',', not {self.decimal!r}.")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in given.items() if value is not None})

    def way_of(self, kind: str) -> Way | None:
        return {"number": self.decimal, "date": self.dayfirst}.get(kind)
