"""A table saved in another way gives the same predictions, or a message that names the cause."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from outfold import load, read_table

NUMBERS = [
    "{:.1f}".format,
    "{:,.2f}".format,
    "{:.3e}".format,
    lambda value: f"{value:.1f}".replace(".", ","),
    lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
    lambda value: f"{value:,.1f}".replace(",", " "),
]
CHOICES = {
    "separator": [",", ";", "\t", "|"],
    "encoding": ["utf-8", "utf-8-sig", "utf-16", "cp1252"],
    "line_end": ["\n", "\r\n", "\r"],
    "quoting": [csv.QUOTE_MINIMAL, csv.QUOTE_ALL],
    "title": [[], [["Flats in Zürich"]], [["Flats"], ["Exported on", "2024-01-31"], []]],
    "number": NUMBERS,
    "date": ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S"],
    "gap": ["", "NA", "n/a", "#N/A", "-"],
    "case": [str, str.upper, str.lower],
    "padding": ["", " "],
}


def write_variant(frame, path, seed):
    rng = np.random.default_rng(seed)
    way = {name: options[rng.integers(len(options))] for name, options in CHOICES.items()}

    def spell(value):
        if pd.isna(value):
            return way["gap"]
        if isinstance(value, pd.Timestamp):
            return value.strftime(way["date"])
        return way["number"](value) if isinstance(value, float) else way["case"](str(value))

    rows = [[spell(cell) + way["padding"] for cell in row] for row in frame.astype(object).values]
    text = io.StringIO()
    dialect = {"delimiter": way["separator"], "lineterminator": way["line_end"]}
    csv.writer(text, quoting=way["quoting"], **dialect).writerows(
        [*way["title"], list(frame), *rows]
    )
    path.write_bytes(text.getvalue().encode(way["encoding"]))


@pytest.mark.parametrize("seed", range(25))
def test_a_variant_gives_the_clean_tables_values_and_predictions(run, new, folder, seed):
    write_variant(new, folder / "variant.csv", seed)
    scored = pd.read_csv(io.StringIO(run("predict rent.outfold variant.csv --keep flat_id").out))
    assert_allclose(scored["prediction"], load("rent.outfold").predict(new))
    found, clean = (read_table(name) for name in ("variant.csv", "new.csv"))
    found["district"] = found["district"].str.title()
    assert_frame_equal(found, clean, check_dtype=False)


def test_a_variant_that_could_mean_two_things_is_refused(run, new):
    early = new[new["listed"].dt.day <= 12]
    early.to_csv("variant.csv", index=False, date_format="%d/%m/%Y")
    with pytest.raises(SystemExit, match=r"'listed' has dates such as .*--dayfirst"):
        run("predict rent.outfold variant.csv")
    run("predict rent.outfold variant.csv --dayfirst --out scored.csv")
    assert_allclose(pd.read_csv("scored.csv")["prediction"], load("rent.outfold").predict(early))
