"""What a later file holds that the training table did not."""

from collections import Counter, defaultdict

import numpy as np

from outfold.cli.record import TrainingTable
from outfold.cli.text import counted, tell
from outfold.tables.reading import Reading
from outfold.tables.reading.notation import WAY_NAMES
from outfold.tables.schema import level_key


class Novelty:
    """Counts over the pieces of a file."""

    def __init__(self, record: TrainingTable | None) -> None:
        self._features = record["features"] if record else {}
        self._levels = {name: set(each["levels"]) for name, each in self._features.items()}
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._first_unseen: dict[str, str] = {}
        self._new_ways: dict[str, str] = {}

    def count(self, piece: Reading) -> None:
        for name, way in piece.ways.items():
            if piece.formats[name].way not in (None, way):
                self._new_ways[name] = WAY_NAMES[way]
        for name, feature in self._features.items():
            if name not in piece.frame:
                continue
            column, counts = piece.frame[name], self._counts[name]
            unreadable = piece.unreadable.get(name, 0)
            counts["unreadable"] += unreadable
            if column.dtype.kind == "f":  # The learners take infinity for a gap.
                counts["unreadable"] += int(np.isinf(column).sum())
            if not feature["has_gaps"]:
                counts["gaps"] += int(column.isna().sum()) - unreadable
            if feature["kind"] == "category":
                for level, n_rows in column.value_counts(sort=False).items():
                    if level_key(level) not in self._levels[name]:
                        counts["unseen"] += n_rows
                        self._first_unseen.setdefault(name, level_key(level))

    def tell(self) -> None:
        for name, way in self._new_ways.items():
            tell(f"Column {name!r}: read with the {way}, unlike in training.")
        for name, counts in self._counts.items():
            findings = []
            if counts["unseen"]:
                rows, example = counted(counts["unseen"], "row"), self._first_unseen[name]
                findings.append(f"{rows} with a level unseen in training, such as {example!r}")
            if counts["gaps"]:
                findings.append(f"{counted(counts['gaps'], 'gap')}, where training had none")
            if counts["unreadable"]:
                findings.append(
                    f"{counted(counts['unreadable'], 'unreadable cell')}, taken as missing"
                )
            if findings:
                tell(f"Column {name!r}: {'; '.join(findings)}.")
