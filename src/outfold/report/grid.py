"""A square table of shaded cells."""

from dataclasses import dataclass

import numpy as np

_SHORT_LABEL = 5


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows and columns have the same `labels`. `shades` run from 0 to 1."""

    labels: list[str]
    values: np.ndarray
    shades: np.ndarray

    @property
    def keys(self) -> list[str] | None:
        """Letters to head the columns, where the labels would make them too wide for a phone."""
        room = max(_SHORT_LABEL, 30 // len(self.labels))
        if max(map(len, self.labels)) <= room:
            return None
        return [chr(ord("A") + position) for position in range(len(self.labels))]
