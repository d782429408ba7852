"""What the commands print. Results go to standard output, and the rest to standard error."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import pandas as pd

from outfold.stacking.verdict import figure


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def describe_columns(kinds: dict[Any, str], left_out: dict[Any, str]) -> str:
    used = ", ".join(f"{count} {kind}" for kind, count in Counter(kinds.values()).most_common())
    unused = ", ".join(f"{name!r} ({reason})" for name, reason in left_out.items())
    return f"Columns used: {used}." + (f" Left out: {unused}." if unused else "")


def leaderboard_text(leaderboard: pd.DataFrame) -> str:
    figures = {
        leaderboard["metric"].iloc[0]: _cells(leaderboard["score"], figure),
        "weight": _cells(leaderboard["weight"], "{:.2f}".format),
        "seconds": _cells(leaderboard["time"], "{:.1f}".format),
    }
    return _table("model", leaderboard["status"], figures)


def stacks_text(stacks: pd.DataFrame) -> str:
    figures = {
        "selection score": _cells(stacks["selection_score"], figure),
        "unstacked": _cells(stacks["baseline"], figure),
        "seconds": _cells(stacks["time"], "{:.1f}".format),
    }
    members = stacks["members"].map(lambda names: f"over {', '.join(names) or 'the features'}: ")
    return _table("meta model", members + stacks["status"], figures)


def _cells(values: pd.Series, show: Callable[[float], str]) -> list[str]:
    return ["" if pd.isna(value) else show(value) for value in values]


def _table(title: str, statuses: pd.Series, figures: dict[str, list[str]]) -> str:
    """Names on the left, then figures, then a status of any length. No line is wrapped or cut."""
    names = [title, *statuses.index]
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    for heading, cells in figures.items():
        columns.append([cell.rjust(max(map(len, [heading, *cells]))) for cell in [heading, *cells]])
    columns.append(["status", *(status.splitlines()[0] for status in statuses)])
    return "\n".join("  ".join(line) for line in zip(*columns, strict=True))
