"""What the commands print. Results go to standard output, and the rest to standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from outfold.core.decisions import Threshold
from outfold.ensemble.result import FitResult, figure
from outfold.stacking.base import StackClassifier, parts_of, result_of
from outfold.tables.profile import MAX_NAMES, Profile, counted, listed
from outfold.tables.reading import ColumnFormat


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(facts: dict[str, Any]) -> None:
    print(json.dumps(facts, indent=2, ensure_ascii=False, allow_nan=False))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A dict for each row. JSON has no NaN, so a figure that is missing becomes null."""
    finite = table.reset_index().replace([-math.inf, math.inf], math.nan)
    return finite.astype(object).where(finite.notna(), None).to_dict("records")


def columns_text(profile: Profile, limit: int | None = MAX_NAMES) -> str:
    """The columns that are used, by kind, and then the others, by reason."""
    kinds = _by_value(profile.kinds)
    lines = [f"Using {counted(len(profile.columns), 'column')}:"]
    lines += [f"  {kind}: {listed(names, limit)}" for kind, names in kinds.items()]
    if left_out := all_left_out(profile):
        reasons = _by_value(left_out).items()
        lines.append(f"Left out: {'; '.join(f'{listed(n, limit)} ({why})' for why, n in reasons)}.")
    return "\n".join(lines)


def formats_text(formats: Mapping[str, ColumnFormat]) -> str:
    """The readings that could have gone another way."""
    readings = {name: ", ".join(format.habits()) for name, format in formats.items()}
    return "\n".join(f"  {how}: {listed(n)}" for how, n in _by_value(readings).items() if how)


def giveaway_warnings(profile: Profile) -> list[str]:
    return [f"Warning: {caution}" for caution in profile.cautions()]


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


def quantiles_text(result: FitResult) -> list[str]:
    """A table of the quantiles' scores, if the model has any."""
    if not result.quantiles:
        return []
    scores = result.quantile_scores
    figures = {
        "pinball loss": _cells(scores["pinball loss"], figure),
        "share under": _cells(scores["share under"], "{:.1%}".format),
    }
    return [_table("quantile", map(str, scores.index), figures)]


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


def result_text(model: Any) -> str:
    result = result_of(model)
    parts = list(result.notes)
    if result.search and result.metric:
        label = result.metric.label
        heading = f"The {label} of each meta model, with members and without. It can be too good:"
        parts += [f"{heading}\n{stacks_text(result.stacks)}"]
        parts += [f"The scores below rest on {result.score_basis}."]
    parts += [leaderboard_text(result.leaderboard), *quantiles_text(result), *result.rules]
    # A metric such as F1 is about one class, which the user may not have named.
    parts += [
        f"The positive class is {str(part.pos_label_)!r}, predicted above a probability of "
        f"{part.threshold_:.3g}."
        for part in parts_of(model).values()
        if isinstance(part.stack_.decision, Threshold)
    ]
    return "\n\n".join([*parts, result.verdict or ""])


def all_left_out(profile: Profile) -> dict[Any, str]:
    """The columns that a flag set aside, and then those that are of no use."""
    return (profile.source.set_aside if profile.source else {}) | profile.left_out


def summary_of(model: Any) -> dict[str, Any]:
    """A model's result as plain values, for `--json`. An error is positive."""
    summary: dict[str, Any] = {"model": type(model).__name__, "task": "regression"}
    result = result_of(model)
    if is_classifier(model):
        summary["task"] = "classification"
    if is_classifier(model) and not result.targets:
        labels = np.asarray(model.classes_).tolist()
        summary["classes"] = [
            str(each) if isinstance(each, pd.Interval) else each for each in labels
        ]
    profile = result.profile
    if profile.source:
        targets = profile.source.targets
        summary["target"] = targets if len(targets) > 1 else targets[0]
    if profile.is_parsed:
        summary |= {
            "rows": profile.n_rows,
            "columns": {str(name): kind for name, kind in profile.kinds.items()},
            "left_out": {str(name): why for name, why in all_left_out(profile).items()},
        }
    if profile.row_hashes:  # Or else they were not looked for.
        summary["giveaways"] = list(map(str, profile.giveaways))
    if result.entries:
        leaderboard = records(result.leaderboard)
        summary |= {
            "metric": leaderboard[0]["metric"],
            "score": leaderboard[0]["score"],
            "standard_error": float(result.score_se) if np.isfinite(result.score_se) else None,
            "score_on_new": {
                str(name): result.metric and result.metric.shown(score)
                for name, score in result.score_on_new.items()
            },
            "verdict": result.verdict,
            "notes": result.notes,
            "rules": result.rules,
            "leaderboard": leaderboard,
        }
    if result.quantiles:
        summary["quantiles"] = records(result.quantile_scores)
    if result.targets:
        summary["scores"] = {
            str(name): records(each.leaderboard)[0]["score"]
            for name, each in result.targets.items()
        }
    if isinstance(model, StackClassifier) and hasattr(model, "threshold_") and not result.targets:
        summary |= {
            "pos_label": summary["classes"][model.classes_.tolist().index(model.pos_label_)],
            "threshold": model.threshold_,
        }
    return summary
