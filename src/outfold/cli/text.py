"""What the commands print. Results go to standard output, and the rest to standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from outfold.cli.record import TrainingTable
from outfold.stacking.verdict import figure, giveaway_cautions
from outfold.tables.reading import ColumnFormat

_MOST_NAMES = 12


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(facts: dict[str, Any]) -> None:
    print(json.dumps(facts, indent=2, ensure_ascii=False, allow_nan=False))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A dict for each row. JSON has no NaN, so a figure that is missing becomes null."""
    finite = table.reset_index().replace([-math.inf, math.inf], math.nan)
    return finite.astype(object).where(finite.notna(), None).to_dict("records")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def listed(names: Sequence[Any], most: int | None = _MOST_NAMES) -> str:
    shown = names[:most]
    rest = f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
    return ", ".join(map(repr, shown)) + rest


def columns_text(record: TrainingTable, most: int | None = _MOST_NAMES) -> str:
    """The columns that are used, by kind, and then the others, by reason."""
    kinds = _by_value({name: feature["kind"] for name, feature in record["features"].items()})
    lines = [f"Using {counted(len(record['features']), 'column')}:"]
    lines += [f"  {kind}: {listed(names, most)}" for kind, names in kinds.items()]
    if record["left_out"]:
        reasons = _by_value(record["left_out"]).items()
        lines.append(f"Left out: {'; '.join(f'{listed(n, most)} ({why})' for why, n in reasons)}.")
    return "\n".join(lines)


def formats_text(formats: Mapping[str, ColumnFormat]) -> str:
    """The readings that could have gone another way."""
    readings = {name: ", ".join(format.habits()) for name, format in formats.items()}
    return "\n".join(f"  {how}: {listed(n)}" for how, n in _by_value(readings).items() if how)


def giveaway_warnings(record: TrainingTable) -> list[str]:
    return [f"Warning: {caution}" for caution in giveaway_cautions(record)]


def _by_value(values: Mapping[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, value in values.items():
        names.setdefault(value, []).append(name)
    return names


def scores_text(scores: pd.DataFrame) -> str:
    figures = {metric: _cells(values, figure) for metric, values in scores.items()}
    return _table("model", scores.index, figures)


def leaderboard_text(leaderboard: pd.DataFrame) -> str:
    figures = {
        leaderboard["metric"].iloc[0]: _cells(leaderboard["score"], figure),
        "weight": _cells(leaderboard["weight"], "{:.2f}".format),
        "seconds": _cells(leaderboard["time"], "{:.1f}".format),
    }
    return _table("model", leaderboard.index, figures, leaderboard["status"])


def stacks_text(stacks: pd.DataFrame) -> str:
    figures = {
        "selection score": _cells(stacks["selection_score"], figure),
        "unstacked": _cells(stacks["baseline"], figure),
        "seconds": _cells(stacks["time"], "{:.1f}".format),
    }
    members = stacks["members"].map(lambda names: f"over {', '.join(names) or 'the features'}: ")
    return _table("meta model", stacks.index, figures, members + stacks["status"])


def _cells(values: pd.Series, show: Callable[[float], str]) -> list[str]:
    return ["" if pd.isna(value) else show(value) for value in values]


def _table(
    title: str, rows: Iterable[str], figures: dict[str, list[str]], statuses: Iterable[str] = ()
) -> str:
    """Names on the left, then figures, then a status of any length. No line is wrapped or cut."""
    names = [title, *rows]
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    for heading, cells in figures.items():
        columns.append([cell.rjust(max(map(len, [heading, *cells]))) for cell in [heading, *cells]])
    if first_lines := [status.splitlines()[0] for status in statuses]:
        columns.append(["status", *first_lines])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
