"""Booleans and the levels of a category, whatever their letter case."""

from collections.abc import Iterable

import pandas as pd

from outfold.tables.reading.cells import GAPS, blank_out, map_distinct, tidy

_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}

# With more levels a column may hold codes, in which case matters.
_MOST_LEVELS = 100


def looks_like_boolean(cell: str) -> bool:
    """Yes and no do not count: they are class labels, which people want back as written."""
    return cell.lower() in ("true", "false")


def read_booleans(text: pd.Series) -> pd.Series:
    values = map_distinct(text, lambda cell: _TRUTHS.get(cell.lower()), "boolean")
    return values if values.hasnans else values.astype(bool)


def read_levels(text: pd.Series, known: tuple[str, ...]) -> tuple[pd.Series, tuple[str, ...]]:
    """Give each level one spelling, and return the levels too.

    Once they are `known`, a cell's spelling depends on no other cell.
    """
    counted = text.value_counts().index
    if counted.isin(GAPS).any():
        text, counted = blank_out(text, GAPS), counted[~counted.isin(GAPS)]
    found = counted.tolist()
    levels = set(known or _distinct_levels(found))
    by_key = {level_spelling(level): level for level in sorted(levels)}

    def spell(cell: str) -> str:
        cell = tidy(cell)
        return cell if cell in levels else by_key.get(level_spelling(cell), cell)

    if any(cell not in levels for cell in found):
        text = map_distinct(text, spell, "str")
    return text, tuple(sorted(levels))


def _distinct_levels(commonest_first: list[str]) -> Iterable[str]:
    merged = {level_spelling(level): tidy(level) for level in reversed(commonest_first)}
    return merged.values() if len(merged) <= _MOST_LEVELS else map(tidy, commonest_first)


def level_spelling(level: str) -> str:
    """What the ways to write one level have in common."""
    level = tidy(level).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    # Short codes such as "a" and "A", or "Aa" and "AA", are often different things.
    return level.casefold() if len(level) > 2 or level.casefold() == "no" else level
