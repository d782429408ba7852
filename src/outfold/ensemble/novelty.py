"""Rows that are new in one column: an entity that training lacked, or a later date."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.ensemble.combiners import Blend
from outfold.ensemble.held_out import HeldOut
from outfold.learners.encoding import ColumnCode
from outfold.members.fitting import FittedMember
from outfold.tables.levels import level_key
from outfold.tables.reading import ColumnFormat
from outfold.tables.recurring import ENTITY

STACK = "stack"


@dataclass(frozen=True, eq=False)
class Novelty:
    """A row is new if its value is later than `latest` or, without that, is none of the levels.

    If there is a `blend`, it predicts such rows: from the stack's own output, under the name
    `STACK`, and from `members` that were trained for them. If there are `typical` entities,
    such a row gets the mean of the stack's outputs for each of those in place of its own.
    """

    code: ColumnCode
    latest: float | None = None
    members: dict[str, list[FittedMember]] = field(default_factory=dict)
    blend: Blend | None = None
    typical: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, column: pd.Series, format: ColumnFormat, kind: str) -> Self:
        if kind == ENTITY:
            levels = list(map(level_key, column.dropna().unique().tolist()))
            return cls(ColumnCode(column.name, ColumnFormat("category"), levels))
        code = ColumnCode(column.name, format)
        return cls(code, float(np.nanmax(code.floats(column))))

    @property
    def column(self) -> Any:
        return self.code.name

    def is_new(self, frame: pd.DataFrame) -> np.ndarray:
        if self.latest is None:
            return self.code.codes(frame[self.column]) == 0
        return self.code.floats(frame[self.column]) > self.latest


def first_new(novelties: list[Novelty], frame: pd.DataFrame) -> list[np.ndarray]:
    """For each novelty, the rows that are new in it, and in none before it."""
    left, rows = np.ones(len(frame), dtype=bool), []
    for each in novelties:
        rows.append(np.flatnonzero(left & each.is_new(frame)))
        left[rows[-1]] = False
    return rows


@dataclass(frozen=True, eq=False)
class ScoreOnNew:
    """`differs` says that it is clearly worse than the score. `held_out` gives the intervals."""

    kind: str
    score: float
    differs: bool
    held_out: HeldOut

    def rows(self, column: Any) -> tuple[str, str]:
        """What the model's score is for, and what this one is for."""
        name = repr(column) if isinstance(column, str) else f"value of column {column}"
        if self.kind == ENTITY:
            return f"a {name} that it has seen", "a new one"
        return f"a {name} within the training range", "a later one"
