"""Find the row of column names, and name the columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice

import pandas as pd

from outfold.tables.reading.cells import MISSING_AMONG_VALUES, Sheet, looks_like_boolean, tidy
from outfold.tables.reading.dates import looks_like_date
from outfold.tables.reading.durations import looks_like_duration
from outfold.tables.reading.formats import Options
from outfold.tables.reading.numbers import looks_like_number

_HEAD_ROWS = 100
NO_HEADER = 0
NO_ROWS = (
    "There are column names but no rows. Export the table again, or pass header=0 "
    "(--header 0) if its only row is data."
)
NumberedRows = Mapping[int, Sequence[str]]


def first_rows(numbered: Iterable[tuple[int, list[str]]], options: Options) -> dict[int, list[str]]:
    return dict(islice(numbered, _HEAD_ROWS + (options.header or 0)))


def find_header(head: NumberedRows, options: Options) -> int:
    """The number of the header row, given the first rows that are not empty, by number."""
    header, known_names = options.header, options.formats
    if not head:
        raise ValueError("The file is empty. Export the table again.")
    if header is not None:
        if header != NO_HEADER and header not in head:
            raise ValueError(
                f"Row {header} is empty or does not exist, so it cannot be the header. Count "
                "header (--header) from 1, empty rows included, or pass 0 for no header."
            )
        return header

    if known_keys := {name_key(name) for name in known_names}:
        matches = {at: len(known_keys & set(map(name_key, row))) for at, row in head.items()}
        if 2 * max(matches.values()) > len(known_keys):
            return max(matches, key=matches.__getitem__)
        if are_made_up(known_names):
            return NO_HEADER
    return _guess_header(head)


def _guess_header(head: NumberedRows) -> int:
    """The fullest row of names above the data. Titles and group names fill fewer cells."""
    rows = list(head.values())
    used = {position for row in rows for position, cell in enumerate(row) if cell}
    width = len(used)
    usual_values = max(map(_count_values, rows[-5:]))
    first = next(iter(head))

    name_counts: dict[int, int] = {}
    starts_with_values = False
    for number, row in head.items():
        filled = 1 + sum(map(bool, row[min(used) + 1 :]))  # An index column often has no name.
        is_wide = filled > min(max(2, width / 2), width - 1)  # Unlike "Exported on, 2024-01-31".
        if is_wide and 2 * _count_values(row) > usual_values:
            starts_with_values = number == first
            break
        name_counts[number] = len(set(row) - MISSING_AMONG_VALUES) - _count_values(row)
        if is_wide and not usual_values:  # Among words alone, later rows look like names too.
            break

    words, recurring = _count_recurring_words(rows)
    if recurring and (starts_with_values or 2 * recurring > words):
        return NO_HEADER
    best = max(name_counts, key=name_counts.__getitem__, default=None)
    if best is None or 2 * sum(map(bool, head[best])) < width:
        raise ValueError(
            f"No row of column names was found; row {first} starts with "
            f"{', '.join(head[first][:3])!r}. Pass header=0 (--header 0) if there is no header, "
            f"or the number of its row, such as header={first} (--header {first})."
        )
    return best


def _count_values(row: Sequence[str]) -> int:
    return sum(map(_is_value, row))


def _is_value(cell: str) -> bool:
    tests = looks_like_number, looks_like_date, looks_like_boolean
    return any(test(cell) for test in tests) or (":" in cell and looks_like_duration(cell))


def _count_recurring_words(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Count the first row's words, and those that recur below: levels do, names do not."""
    words = {(position, cell) for position, cell in enumerate(rows[0]) if cell}
    words = {(position, cell) for position, cell in words if not _is_value(cell)}
    below = {cell for row in rows if row != rows[0] for cell in enumerate(row)}
    return len(words), len(words & below)


def without_headers(body: pd.DataFrame, header: Sequence[str]) -> pd.DataFrame:
    """Drop the copies of the header that joined files leave. In one column, a copy may be data."""
    named = [(at, name) for at, name in enumerate(header[: body.shape[1]]) if name.strip()]
    copies = body
    for at, name in named:
        if len(named) < 2 or not len(copies):
            return body
        copies = copies[copies.iloc[:, at].isin([name])]
    return body.drop(index=copies.index) if named else body


def name_columns(sheet: Sheet, known_names: Collection[str], options: Options) -> pd.DataFrame:
    """Name the columns, and drop empty rows and the empty columns that have no name."""
    known_by_key = {name_key(name): name for name in known_names}
    body, written = sheet.body, [tidy(cell) for cell in sheet.header]
    written += [""] * (body.shape[1] - len(written))
    positions: dict[str, int] = {}
    for position, cell in enumerate(written):
        name = cell or f"column_{position + 1}"
        if not cell and name not in known_names and not body.iloc[:, position].count():
            continue
        known = known_by_key.get(name_key(name), name)
        if name not in known_names and known not in written:
            name = known
        if name in positions and name not in options.unused:
            options.problems.append(
                f"Columns {positions[name] + 1} and {position + 1} are both named {name!r}. "
                "Rename one, or pass header (--header) if the names are in another row."
            )
        positions.setdefault(name, position)

    table = body.iloc[:, list(positions.values())].set_axis(list(positions), axis="columns")
    if all(cells.hasnans for _, cells in table.items()):
        table = table.dropna(how="all")
    if table.empty:
        options.refuse_problems()
        raise ValueError(NO_ROWS)
    return table


def are_made_up(names: Iterable[object]) -> bool:
    """Whether these are the names that a file without a header gets."""
    return all(re.fullmatch(r"column_\d+", str(name)) for name in names)


def name_key(name: str) -> str:
    return tidy(name).replace(" ", "").casefold()
