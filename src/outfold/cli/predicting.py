"""`outfold predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from outfold.cli.options import PredictOptions, ReadOptions
from outfold.cli.text import tell
from outfold.ensemble.result import figure
from outfold.ensemble.stack import for_one_table
from outfold.inspection.explanation import explain, keeps_background
from outfold.inspection.model import InspectedModel
from outfold.stacking.base import StackClassifier, parts_of, result_of
from outfold.storage.model_file import load
from outfold.tables.containers import unique_names
from outfold.tables.profile import ColumnChanges, Profile, counted
from outfold.tables.reading import Pieces, Reading
from outfold.tables.reading.cells import shown_value
from outfold.tables.reading.header import name_key
from outfold.tables.schema import require_columns
from outfold.tables.text import TEXT
from outfold.tables.writing import TABLE_ENDINGS, check_output, write_table, write_text


def predict_file(
    model_path: Path, path: Path, options: PredictOptions, reading: ReadOptions
) -> None:
    check_output("--out", options.out, [model_path, path], *TABLE_ENDINGS)
    model = load(model_path, trust=options.trust)
    _check_outputs(model, options)
    parts = parts_of(model)
    for part in parts.values() if options.threshold is not None else ():
        part.threshold_ = options.threshold
        tell(f"Predicting {str(part.pos_label_)!r} above a probability of {options.threshold:g}.")
    source = result_of(model).profile.source
    pieces = Pieces(path, **reading.as_keywords(), formats=source.formats if source else None)
    output = _predicted(parts, result_of(model).profile, pieces, options)
    if options.out is None:
        write_text(output, sys.stdout)
        return
    write_table(output, options.out, *_style_of(pieces))
    tell(f"Wrote {options.out}.")


def _style_of(pieces: Pieces) -> tuple[str, str, str]:
    """The encoding, separator and decimal mark that suit the spreadsheet which saved the input."""
    decimal = "."
    if pieces.separator not in (None, ","):
        ways = list(next(iter(pieces)).ways.values())
        lead = ways.count(",") - ways.count(".")
        decimal = "," if lead > 0 or (lead == 0 and pieces.separator == ";") else "."
    separator = ";" if decimal == "," or pieces.separator == ";" else ","
    # Excel takes a file for UTF-8 only if it begins with a byte order mark.
    return "utf-8" if pieces.plain_utf8 and separator == "," else "utf-8-sig", separator, decimal


def _check_outputs(model: Any, options: PredictOptions) -> None:
    if not hasattr(model, "predict"):
        raise ValueError(f"This {type(model).__name__} transforms tables. It makes no predictions.")
    if options.reasons < 0:
        raise ValueError(f"--reasons is how many to give, such as 3, not {options.reasons}.")
    if options.proba and not hasattr(model, "predict_proba"):
        raise ValueError("--proba needs a model that gives probabilities of classes. Leave it out.")
    if options.threshold is not None:
        is_ours = isinstance(model, StackClassifier) and hasattr(model, "predict_proba")
        if not (is_ours and hasattr(model, "threshold_")):
            raise ValueError("--threshold needs a stack that gives probabilities of two classes.")
    if options.interval is not None:
        if not hasattr(model, "predict_interval"):
            raise ValueError("--interval needs a regression from AutoStack or a search.")
        if not 0 < options.interval < 1:
            raise ValueError(
                f"--interval is a share between 0 and 1, such as 0.9, not {options.interval:g}."
            )


def _predicted(
    parts: dict[Any, Any], profile: Profile, pieces: Pieces, options: PredictOptions
) -> Iterator[pd.DataFrame]:
    """Each piece with its predictions. Its own cells stay as they stood in the file."""
    changes, n_rows, n_empty, first = ColumnChanges(profile), 0, 0, None
    for piece in pieces:
        kept = _kept_columns(options.keep, list(piece.cells))
        changes.count(piece)
        n_rows, n_empty = n_rows + len(piece.frame), n_empty + piece.empty_rows
        columns = {name: piece.cells[name] for name in kept}
        # A model that keeps no rows to compare with takes the first piece's, for every piece.
        first = piece.frame if first is None else first
        found = [
            (name if len(parts) == 1 else f"{name}_{target}", values)
            for target, part in parts.items()
            for name, values in (
                *_reasons(part, piece, first, options.reasons),
                *_outputs(for_one_table(part), piece.frame, options),
            )
        ]
        names, outputs = zip(*found, strict=True)
        yield pd.DataFrame(columns | dict(zip(unique_names(names, kept), outputs, strict=True)))
    for sentence in changes.sentences():
        tell(sentence)
    if n_empty:
        tell(f"Skipped {counted(n_empty, 'empty row')} between the others.")
    tell(f"Predicted {counted(n_rows, 'row')}.")


def _kept_columns(wanted: list[str], present: list[str]) -> list[str]:
    """Names are matched whatever their letter case and spaces, as the model's own are."""
    by_key = {name_key(name): name for name in present}
    kept = [name if name in present else by_key.get(name_key(name), name) for name in wanted]
    require_columns(kept, present)
    return list(dict.fromkeys(kept)) or present


def _reasons(
    model: Any, piece: Reading, first: pd.DataFrame, count: int
) -> Iterator[tuple[str, Any]]:
    """Each row's largest contributions, in words."""
    if not count:
        return
    inspected = InspectedModel.of(model)
    is_own = first is piece.frame or keeps_background(inspected)
    parts = explain(model, piece.frame, background=None if is_own else first).iloc[:, :-1]
    what = np.full(len(parts), "the prediction")
    if is_classifier(model):
        is_binary = len(model.classes_) == 2
        labels = [model.classes_[inspected.metric.positive]] * len(parts)
        labels = labels if is_binary else model.predict(piece.frame)
        what = np.array([f"the probability of {label}" for label in labels])
    # A model of an array takes the file's columns by position.
    values, names = parts.to_numpy(), inspected.schema.names or piece.cells.columns
    leading = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    cells = piece.cells.reindex(columns=names).to_numpy(dtype=object)
    for number, columns in enumerate(leading.T, start=1):
        sentences = [
            f"{names[at]} = {shown_value(cells[row, at])} {'raises' if size > 0 else 'lowers'} "
            f"{what[row]} by {figure(abs(size), 3)}"
            if (size := values[row, at])
            else None
            for row, at in enumerate(columns)
        ]
        yield f"reason_{number}", pd.array(sentences, dtype=TEXT)


def _outputs(
    model: Any, frame: pd.DataFrame, options: PredictOptions
) -> Iterator[tuple[str, np.ndarray]]:
    if options.proba:
        names = [f"probability_{label}" for label in model.classes_]
        yield from zip(names, model.predict_proba(frame).T, strict=True)
    if options.interval is not None:
        bounds = model.predict_interval(frame, options.interval)
        yield from zip(("lower", "upper"), bounds.T, strict=True)
    if result_of(model).quantiles:
        for level, values in model.predict_quantiles(frame).items():
            yield f"quantile_{level}", values.to_numpy()
    for column in np.asarray(model.predict(frame)).reshape(len(frame), -1).T:
        yield "prediction", column
