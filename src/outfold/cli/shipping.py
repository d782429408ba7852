"""`outfold compact` and `outfold export`."""

from pathlib import Path

import pandas as pd

from outfold.cli.evaluating import labelled_rows_for
from outfold.cli.options import CompactOptions, ReadOptions
from outfold.cli.text import tell
from outfold.stacking.compact import compact
from outfold.storage.exporting import to_onnx
from outfold.storage.model_file import load, save
from outfold.tables.writing import check_output


def compact_file(
    model_path: Path, path: Path, options: CompactOptions, reading: ReadOptions
) -> None:
    inputs = [model_path, path, *filter(None, [options.test])]
    check_output("--out", options.out, inputs, ".outfold")
    model = load(model_path, trust=options.trust)
    rows, *tests = (
        labelled_rows_for(model, model_path, each, options.target, reading) for each in inputs[1:]
    )
    small = compact(model, rows.features, rows.target, time_budget=options.time)
    save(small, options.out)
    tell(f"Saved the compact model as {options.out}.")
    print(*small.notes_, small.verdict_, sep="\n")
    for test in tests:
        full, own = test.scores(model), test.scores(small)
        both = pd.concat([full[:1], own[:1]]).set_axis(["full stack", "compact"])
        both.attrs = full.attrs
        print(f"\n{test.as_text(both)}")


def export_file(model_path: Path, out: Path, trust: bool) -> None:
    check_output("--out", out, [model_path], ".onnx")
    to_onnx(load(model_path, trust=trust), out)
    tell(f"Wrote {out}.")
