"""What `predict` copies stays as it was, in a file that suits where it came from."""

import codecs
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from outfold import load


def test_text_is_copied_to_parquet_as_written(run, new):
    copied = {
        "key": ["001A6Vm9r", "001A6Vm9R"],
        "phone": ["+4930", "+4931"],
        "lot": ["1.10", "1.1"],
    }
    new[:2].assign(**copied).to_csv("new.csv", index=False)
    run("predict rent.outfold new.csv --out scored.parquet")
    assert pq.read_table("scored.parquet", columns=list(copied)).to_pydict() == copied


def test_parquet_columns_keep_their_types(run, new):
    copied = pa.table(
        {
            "key": [2**60 + 1, None],
            "at": pa.array([datetime(2024, 1, 1, 9)] * 2, pa.timestamp("us", "Europe/Berlin")),
            "money": [Decimal("1.10"), Decimal("-2.00")],
            "tags": [[1, 2], None],
            "level": pa.array([" a", "=b"]).dictionary_encode(),
        }
    )
    table = pa.Table.from_pandas(new[:2])
    for name in copied.column_names:
        table = table.append_column(name, copied[name])
    pq.write_table(table, "new.parquet")
    run("predict rent.outfold new.parquet --out scored.parquet")
    written = pq.read_table("scored.parquet", columns=copied.column_names)
    assert written.equals(pq.read_table("new.parquet", columns=copied.column_names))
    assert pd.read_parquet("scored.parquet")["key"].tolist()[0] == 2**60 + 1
    lines = run("predict rent.outfold new.parquet").out.splitlines()
    assert f',{2**60 + 1},2024-01-01 10:00:00+0100,1.10,"[1, 2]", a,' in lines[1]
    assert ",-2.00,,'=b," in lines[2]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_workbooks_cells_are_copied_as_they_stood(run, new, ending):
    new[:3].assign(area=["n/a", 50.5, 60]).to_excel("new.xlsx", index=False)
    run(f"predict rent.outfold new.xlsx --keep area --out scored.{ending}")
    if ending == "csv":
        scored = pd.read_csv("scored.csv", dtype=str, keep_default_na=False)
    else:
        scored = pd.read_parquet("scored.parquet")
    assert scored["area"].tolist() == ["n/a", "50.5", "60"]


def test_a_scored_file_is_written_like_its_input(run, new, folder):
    style = {"sep": ";", "decimal": ","}
    new.assign(town="Köln").to_csv("german.csv", index=False, encoding="cp1252", **style)
    done = run("predict rent.outfold german.csv --out scored.csv")
    assert "'area': read with the decimal comma, unlike in training" in done.err
    assert (folder / "scored.csv").read_bytes().startswith(codecs.BOM_UTF8)
    scored = pd.read_csv("scored.csv", **style)
    assert (scored["town"][0], scored["area"].tolist()) == ("Köln", new["area"].tolist())
    assert_allclose(scored["prediction"], load("rent.outfold").predict(new))
    run("predict rent.outfold new.csv --out scored.csv")
    assert (folder / "scored.csv").read_bytes().startswith(b"flat_id,")
