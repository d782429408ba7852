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
    """Columns that were left out come first. None, if the members got the table as it was."""
    model = subject.model
    kinds, left_out = getattr(model, "column_kinds_", {}), getattr(model, "left_out_", {})
    formats: dict[str, ColumnFormat] = getattr(model, "file_formats_", None) or {}
    if not kinds and not formats:
        return []
    keys = subject.schema.names or range(subject.schema.width or 0)
    readings = []
    for key, name in zip(keys, subject.schema.feature_names(), strict=True):
        format = formats.get(name)
        if key in left_out:
            readings.append(Reading(name, "left out", left_out[key], used=False))
        else:
            kind = kinds.get(key, format.kind if format else "as given")
            readings.append(Reading(name, _KINDS.get(kind, kind), _spelling(format)))
    known = {*subject.schema.feature_names(), getattr(model, "target_name_", None)}
    readings += [Reading(name, "left out", "", used=False) for name in formats if name not in known]
    return sorted(readings, key=lambda each: each.used)


def _spelling(format: ColumnFormat | None) -> str:
    """What the file's own way of writing the column was taken to mean."""
    if format is None:
        return ""
    details = []
    if format.decimal == ",":
        details.append("decimal comma")
    if format.unit:
        details.append(f"written with {format.unit}")
    if format.dayfirst is not None:
        details.append("day before month" if format.dayfirst else "month before day")
    if format.levels:
        more = len(format.levels) - _MOST_LEVELS
        listed = ", ".join(format.levels[:_MOST_LEVELS])
        details.append(listed + f" and {more:,} more" * (more > 0))
    return "; ".join(details)
