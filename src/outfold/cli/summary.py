"""A fitted model's facts as plain values, for `--json`."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from outfold.cli.record import training_table_of
from outfold.cli.text import records


def summary_of(model: Any) -> dict[str, Any]:
    """Whatever this kind of model knows. Scores are as people read them: an error is positive."""
    summary: dict[str, Any] = {"model": type(model).__name__, "task": "regression"}
    if is_classifier(model):
        summary |= {"task": "classification", "classes": np.asarray(model.classes_).tolist()}
    if record := training_table_of(model):
        summary |= {
            "target": record["target"],
            "rows": record["rows"],
            "columns": {name: feature["kind"] for name, feature in record["features"].items()},
            "left_out": record["left_out"],
            "giveaways": record["giveaways"],
        }
    if hasattr(model, "leaderboard_"):
        leaderboard = records(model.leaderboard_)
        error = getattr(model, "score_se_", np.nan)
        summary |= {
            "metric": leaderboard[0]["metric"],
            "score": leaderboard[0]["score"],
            "standard_error": float(error) if np.isfinite(error) else None,
            "verdict": getattr(model, "verdict_", None),
            "notes": getattr(model, "notes_", []),
            "leaderboard": leaderboard,
        }
    return summary
