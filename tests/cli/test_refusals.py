import gzip

import numpy as np
import pytest
from scipy import sparse

from outfold.cli import main
from outfold.core.dataset import Dataset
from outfold.tables import limits

FIT = "fit flats.csv --target rent"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv --target rent", "nowhere.csv"),
        ("fit flats.csv --target rnet", "Did you mean 'rent'"),
        ("fit empty.csv --target rent", "empty.csv"),
        ("fit odd.csv --target constant", "in every row"),
        ("fit odd.csv --target blank", "No row has a value"),
        ("fit odd.csv --target serial", "400 classes in 400 rows.*identifier"),
        ("fit flats.csv --target flat_id --task classification", "identifier"),
        ("fit odd.csv --target rent", "No column is left.*'serial': identifier"),
        (f"{FIT} --time 0", "positive number of seconds"),
        (f"{FIT} --group distrct", "Did you mean 'district'"),
        (f"{FIT} --group built", "group column 'built' has .* missing values, first in data row"),
        (f"{FIT} --weight district", "must hold numbers"),
        (f"{FIT} --weight rent", "--target and --weight both name 'rent'"),
        (f"{FIT} --time-column district", "dates or numbers"),
        (f"{FIT} --test odd.csv", "odd.csv: The table has no column 'listed'"),
        (f"{FIT} --test flats.csv", "names the training file"),
        (f"{FIT} --out no/folder.outfold", "folder no does not exist"),
        (f"{FIT} --out flats.csv", "is an input"),
        (f"{FIT} --out empty.csv", "End the name in .outfold"),
        (f"{FIT} --report page.pdf", "End the name in .html"),
        (f"{FIT} --metric AUC", "for classes, not for regression"),
        (f"{FIT} --test-sheet Test", "needs --test"),
        (f"{FIT} --decimal x", "--decimal"),
        (f"{FIT} --report no/page.html", "folder no does not exist"),
        (f"{FIT} --report model.outfold", "End the name in .html"),
        (f"{FIT} --test new.csv --report new.csv", "is an input"),
        (f"{FIT} --cache new.csv", "is a file"),
        ("predict nowhere.outfold flats.csv", "no model file"),
        ("predict flats.csv flats.csv", "not an Outfold model file"),
        ("predict rent.outfold empty.csv", "no rows"),
        ("predict rent.outfold odd.csv", "no column 'listed'"),
        ("predict rent.outfold new.csv --keep flatid", "Did you mean 'flat_id'"),
        ("predict rent.outfold new.csv --proba", "probabilities of classes"),
        ("predict rent.outfold new.csv --interval 90", "such as 0.9"),
        ("predict rent.outfold new.csv --out scored.xlsx", ".csv or .tsv or .parquet"),
        ("predict rent.outfold new.csv --out large.outfold", ".csv or .tsv or .parquet"),
        ("predict large.outfold new.csv --interval 0.9", "needs a regression"),
        ("evaluate large.outfold new.csv", "no column 'large'"),
        ("inspect flats.csv", "not an Outfold model file"),
        ("cache nowhere", "no folder nowhere"),
    ],
)
def test_bad_input_gets_one_message_before_any_work(flats, command, message, capsys):
    flats[:0].to_csv("empty.csv", index=False)
    odd = flats[["rent"]].assign(constant=5, blank=None, serial=[f"A{n}" for n in range(400)])
    odd.to_csv("odd.csv", index=False)
    with pytest.raises(SystemExit, match=message):
        main(command.split())
    printed = capsys.readouterr()
    assert " fits " not in printed.err
    assert not printed.out


def test_test_rows_of_an_unknown_class_are_counted(run, flats):
    flats[flats["district"] != "Harbour"].to_csv("some.csv", index=False)
    done = run("fit some.csv --target district --test flats.csv --time 0.3 --jobs 1")
    n_unknown = (flats["district"] == "Harbour").sum()
    assert f"Left out {n_unknown} rows with a class that the model does not know" in done.err
    assert f"On {400 - n_unknown} rows" in done.out


@pytest.mark.parametrize("name", ["flats.csv", "flats.csv.gz", "flats.parquet"])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_ROWS", 399, "400 rows, and the limit is 399"),
        ("MAX_COLUMNS", 7, "8 columns, and the limit is 7"),
        ("MAX_FILE_BYTES", 5000, "limit for reading a table whole"),
    ],
)
def test_a_file_past_a_limit_is_refused(
    run, flats, folder, monkeypatch, name, limit, value, message
):
    flats.to_parquet("flats.parquet")
    (folder / "flats.csv.gz").write_bytes(gzip.compress((folder / "flats.csv").read_bytes()))
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(SystemExit, match=message):
        run(f"fit {name} --target rent")


def test_the_librarys_limits_lie_above_real_tables():
    def check(X):
        return Dataset.checked(X, np.arange(X.shape[0]) % 2, "classifier")

    check(np.broadcast_to(0.0, (3_000_000, 5000)))
    check(sparse.csr_array((10, 2**20)))
    with pytest.raises(ValueError, match="columns, and the limit is 100,000"):
        check(np.broadcast_to(0.0, (10, 100_001)))
    with pytest.raises(ValueError, match="rows, and the limit is 50,000,000"):
        Dataset.checked(many := np.broadcast_to(0.0, (50_000_001, 1)), many, "regressor")
