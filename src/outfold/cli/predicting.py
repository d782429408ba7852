"""`outfold predict`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from outfold import load
from outfold.cli.options import PredictOptions, ReadOptions
from outfold.cli.text import tell
from outfold.tables.containers import unique_names
from outfold.tables.reading import read_file
from outfold.tables.writing import check_writable, replacing, without_formulas


def predict_file(
    model_path: Path, path: Path, options: PredictOptions, reading: ReadOptions
) -> None:
    if options.out:
        check_writable(options.out, inputs=[model_path, path])
        if options.out.suffix.lower() in (".xlsx", ".xls"):
            raise ValueError("--out writes CSV or Parquet. Excel opens a file named .csv.")
    model = load(model_path, trust=options.trust)
    table = read_file(path, **reading.as_keywords(), formats=getattr(model, "file_formats_", None))
    for name, count in table.unreadable.items():
        tell(f"Column {name!r}: {count:,} cells could not be read, and count as gaps.")
    if table.empty_rows:
        tell(f"{table.empty_rows:,} empty rows lie between the others, and get no line of output.")
    predictions = model.predict(table.frame)

    as_parquet = options.out is not None and options.out.suffix.lower() == ".parquet"
    output = _with_predictions(table.frame if as_parquet else table.cells, predictions)
    if options.out is None:
        without_formulas(output).to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    with replacing(options.out) as draft:
        if as_parquet:
            output.to_parquet(draft, index=False)
        else:
            without_formulas(output).to_csv(
                draft, index=False, sep="\t" if ".tsv" in draft.suffixes else ","
            )
    tell(f"Wrote {len(output):,} predictions to {options.out}.")


def _with_predictions(rows: pd.DataFrame, predictions: np.ndarray) -> pd.DataFrame:
    columns = pd.DataFrame(predictions)
    columns.columns = unique_names(["prediction"] * columns.shape[1], taken=rows.columns)
    return pd.concat([rows, columns], axis=1)
