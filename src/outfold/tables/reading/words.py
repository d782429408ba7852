"""Booleans and the levels of a category, whatever their letter case."""

import pandas as pd

from .cells import GAPS, blank_out, map_distinct, tidy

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
    """Give each level one spelling: the known one, or else the commonest. Return the levels too."""
    found = text.value_counts().index
    if found.isin(GAPS).any():
        text, found = blank_out(text, GAPS), found[~found.isin(GAPS)]
    if not known and len(found) > _MOST_LEVELS:
        return text, ()
    spellings: dict[str, str] = {}
    for level in (*known, *found):
        spellings.setdefault(_level_key(level), tidy(level))
    if any(spellings[_level_key(level)] != level for level in found):
        text = map_distinct(text, lambda level: spellings[_level_key(level)], "str")
    return text, tuple(sorted(spellings.values()))


def _level_key(level: str) -> str:
    level = tidy(level).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    # Short codes such as "a" and "A", or "Aa" and "AA", are often different things.
    return level.casefold() if len(level) > 2 or level.casefold() == "no" else level
