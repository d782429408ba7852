"""Finding a later table's values among a category's levels, whatever retyped them on the way."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from outfold.tables.reading.cells import LARGEST_EXACT_FLOAT, MISSING, TRUTHS, level_spelling

MISSING_LEVEL = "\x00"
_NUMBER = re.compile(r"(-?)0*(\d+)(?:\.(\d*?)0*)?")


def level_key(value: Any) -> str:
    """7, 7.0 and "7" are one level."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


class Levels:
    """A value that is no level as it stands may be one without its zeros, or as a boolean."""

    def __init__(self, name: Any, keys: Sequence[str]) -> None:
        self._name, self._exact = name, {key: at for at, key in enumerate(keys)}

    def positions(self, values: Sequence[Any]) -> np.ndarray:
        """Each value's position among the keys, or -1."""
        return np.array([self._position(value) for value in values], dtype=np.int32)

    def refuse_damaged(self, values: Sequence[Any], is_single: bool) -> None:
        """Stop if retyping has lost what told levels apart. `is_single` is for 32-bit floats."""
        limit = 2**24 if is_single else LARGEST_EXACT_FLOAT
        for value in values:
            if isinstance(value, str):
                continue
            cause = None
            if isinstance(value, bool | np.bool_):
                if self._position(value) < 0 and not self._truths:
                    cause = "booleans, which match none of its levels"
            elif isinstance(value, float) and abs(value) > limit and self._position(value) < 0:
                cause = f"floats such as {value!r}, which may have lost their last digits"
            elif len(same := self._by_spelling.get(_plain(level_key(value)), [])) > 1:
                cause = f"numbers, and {value!r} could be {same[0]!r} or {same[1]!r}"
            if cause:
                raise ValueError(
                    f"Column {self._name!r} has turned into {cause}. "
                    "Read it as text, as with dtype=str, or as it was in training."
                )

    def _position(self, value: Any) -> int:
        if (key := level_key(value)) in self._exact:
            return self._exact[key]
        if same := self._by_spelling.get(_plain(key)):
            return self._exact[same[0]]
        word = key.lower()
        is_clear = word in ("true", "false", "yes", "no") or self._are_all_truths
        return self._truths.get(TRUTHS.get(word), -1) if is_clear else -1

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = {}
        for key in self._exact:
            keys.setdefault(_plain(key), []).append(key)
        return keys

    @cached_property
    def _are_all_truths(self) -> bool:
        return all(key.lower() in TRUTHS or key == MISSING_LEVEL for key in self._exact)

    @cached_property
    def _truths(self) -> dict[bool | None, int]:
        """Where yes and no are, if both are there. A lone F is more likely female."""
        found = {TRUTHS.get(key.lower()): at for key, at in reversed(self._exact.items())}
        found.pop(None, None)
        return found if len(found) == 2 else {}


def _plain(key: str) -> str:
    """One spelling for 02134, 2134 and 2134.0, and for words in any letter case."""
    if number := _NUMBER.fullmatch(key.strip()):
        return number[1] + number[2] + (f".{number[3]}" if number[3] else "")
    return MISSING_LEVEL if key in MISSING else level_spelling(key)
