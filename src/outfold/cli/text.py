"""What the commands print. Results go to standard output, and the rest to standard error."""

import sys
from collections import Counter
from typing import Any

import pandas as pd

from outfold.stacking.verdict import figure


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def describe_columns(model: Any) -> str:
    counts = Counter(model.column_kinds_.values())
    used = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    left_out = ", ".join(f"{name!r} ({reason})" for name, reason in model.left_out_.items())
    return f"Columns used: {used}." + (f" Left out: {left_out}." if left_out else "")


def leaderboard_text(leaderboard: pd.DataFrame) -> str:
    def column(name: str, show: Any) -> list[str]:
        return ["" if pd.isna(value) else show(value) for value in leaderboard[name]]

    figures = {
        leaderboard["metric"].iloc[0]: column("score", figure),
        "weight": column("weight", "{:.2f}".format),
        "seconds": column("time", "{:.1f}".format),
    }
    names = ["model", *leaderboard.index]
    lines = [name.ljust(max(map(len, names))) for name in names]
    for title, cells in figures.items():
        width = max(map(len, [title, *cells]))
        lines = [
            f"{line}  {cell:>{width}}" for line, cell in zip(lines, [title, *cells], strict=True)
        ]
    statuses = ["status", *(status.splitlines()[0] for status in leaderboard["status"])]
    return "\n".join(f"{line}  {status}" for line, status in zip(lines, statuses, strict=True))
