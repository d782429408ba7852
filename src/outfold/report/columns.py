"""How each column was read."""

from dataclasses import dataclass

from outfold.report.subject import Subject
from outfold.tables.reading import ColumnFormat

_KINDS = {"boolean": "yes or no"}
_MOST_LEVELS = 5


@dataclass(frozen=True)
class Reading:
    name: str
    kind: str
    detail: str
    used: bool = True


def column_readings(subject: Subject) -> list[Reading]:
    """Columns that were left out come first. Empty if the members got the table as it was."""
    model, file = subject.model, subject.training_file
    kinds = {name: feature["kind"] for name, feature in file.get("features", {}).items()}
    kinds |= getattr(model, "column_kinds_", {})
    left_out = getattr(model, "left_out_", {}) | file.get("left_out", {})
    formats = file.get("formats", {})
    return [
        *(Reading(_name(subject, key), "left out", why, False) for key, why in left_out.items()),
        *(
            Reading(_name(subject, key), _KINDS.get(kind, kind), _spelling(formats.get(key)))
            for key, kind in kinds.items()
            if key not in left_out
        ),
    ]


def _name(subject: Subject, key: object) -> str:
    return str(key) if subject.schema.names else f"x{key}"


def _spelling(format: ColumnFormat | None) -> str:
    """What the file's own way of writing the column was taken to mean."""
    if format is None:
        return ""
    details = format.habits()
    if format.levels:
        more = len(format.levels) - _MOST_LEVELS
        listed = ", ".join(format.levels[:_MOST_LEVELS])
        details.append(listed + f" and {more:,} more" * (more > 0))
    return "; ".join(details)
