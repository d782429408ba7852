"""`outfold inspect`."""

from pathlib import Path
from typing import Any

import pandas as pd

from outfold.cli.options import ModelOptions
from outfold.cli.text import (
    columns_text,
    giveaway_warnings,
    leaderboard_text,
    print_json,
    quantiles_text,
    summary_of,
)
from outfold.stacking.base import result_of
from outfold.storage.model_file import damaged, load, read_manifest
from outfold.tables.profile import counted, listed


def inspect_file(path: Path, options: ModelOptions) -> None:
    manifest = read_manifest(path)
    model = load(path, trust=options.trust) if options.trust or not manifest["pickled"] else None
    try:
        facts = {"file": str(path), **_stated(manifest)}
        facts |= {} if model is None else summary_of(model)
        text = _as_text(facts, model)
    except (KeyError, AttributeError) as error:
        raise damaged(path) from error
    if options.json:
        print_json(facts)
    else:
        print(text)


def _stated(manifest: dict[str, Any]) -> dict[str, Any]:
    """What can be told without building the model. The manifest has no kinds of column."""
    facts = {key: manifest[key] for key in ("model", "format", "versions", "pickled", "verdict")}
    leaderboard = [{"model": name, **row} for name, row in manifest["scores"].items()]
    return facts | {"columns": dict.fromkeys(manifest["columns"]), "leaderboard": leaderboard}


def _as_text(facts: dict[str, Any], model: Any) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in facts["versions"].items())
    lines = [f"{facts['file']}: {facts['model']}, format {facts['format']}, saved with {versions}."]
    if facts["pickled"]:
        lines.append(f"It loads only with --trust, since it holds {', '.join(facts['pickled'])}.")
    profile = result_of(model).profile
    if profile.source:
        target, rows = listed(profile.source.targets), counted(profile.n_rows, "row")
        lines.append(f"It predicts {target} by {facts['task']}, from {rows} of training.")
    if profile.is_parsed:
        lines.append(columns_text(profile, limit=None))
    elif facts["columns"]:
        lines.append(f"Columns: {listed(list(facts['columns']), limit=None)}.")
    lines += giveaway_warnings(profile)
    if "classes" in facts:
        lines.append(f"Classes: {listed(facts['classes'], limit=None)}.")
    if facts["leaderboard"]:
        lines += ["", leaderboard_text(pd.DataFrame(facts["leaderboard"]).set_index("model"))]
    if "threshold" in facts:
        cut = f"its probability is above {facts['threshold']:.3g}"
        lines += ["", f"It predicts {facts['pos_label']!r} where {cut}."]
    for text in [*quantiles_text(result_of(model)), *result_of(model).rules]:
        lines += ["", text]
    if facts["verdict"]:
        lines += ["", facts["verdict"]]
    return "\n".join(lines)
