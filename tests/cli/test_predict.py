import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, r2_score

from outfold import StackerRegressor, load, save
from outfold.tables.reading import cells, decoding, sources


def table_in(done):
    return pd.read_csv(io.StringIO(done.out))


@pytest.fixture
def small_pieces(monkeypatch):
    """Call it to have a file of a few dozen rows read in several pieces."""

    def shrink():
        monkeypatch.setattr(cells, "PIECE_ROWS", 25)
        monkeypatch.setattr(decoding, "OPENING_BYTES", 500)
        monkeypatch.setattr(sources, "_WHOLE_BYTES", 1000)

    return shrink


def test_columns_are_matched_by_name(run, new):
    new.drop(columns=["rent", "flat_id"]).iloc[:, ::-1].to_csv("new.csv", index=False, sep=";")
    done = run("predict rent.outfold new.csv --out scored.tsv")
    scored = pd.read_csv("scored.tsv", sep="\t")
    assert scored["area"].tolist() == new["area"].tolist()
    assert_allclose(scored.iloc[:, -1], load("rent.outfold").predict(new))
    assert np.corrcoef(scored.iloc[:, -1], new["rent"])[0, 1] > 0.85
    assert "Column" not in done.err


def test_kept_columns_then_bounds_then_the_prediction(run, new):
    scored = table_in(run("predict rent.outfold new.csv --keep AREA --keep flat_id --interval 0.8"))
    assert list(scored) == ["area", "flat_id", "lower", "upper", "prediction"]
    assert_allclose(scored[["lower", "upper"]], load("rent.outfold").predict_interval(new, 0.8))


def test_probabilities_come_before_the_class(run, new):
    new.rename(columns={"flat_id": "prediction"}).to_csv("new.csv", index=False)
    done = run("predict large.outfold new.csv --proba --keep prediction")
    scored = table_in(done)
    assert list(scored) == ["prediction", "probability_FALSE", "probability_TRUE", "prediction_2"]
    assert_allclose(scored.iloc[:, 1:3], load("large.outfold").predict_proba(new))
    assert {line.split(",")[-1] for line in done.out.splitlines()[1:]} == {"TRUE", "FALSE"}


def test_what_is_new_is_counted_over_all_pieces(run, new, small_pieces, folder):
    new = new.astype({"area": object})
    new.loc[[1, 30, 59], "district"] = "Mars"
    new.loc[2, "district"] = "HARBOUR"
    new.loc[[4, 55], "area"] = None
    new.loc[[5, 6], "area"] = ["big", "inf"]
    lines = new.to_csv(index=False).splitlines()
    (folder / "new.csv").write_text("\n".join([*lines[:25], ",,,,,,,", "", *lines[25:]]))
    small_pieces()
    assert run("predict rent.outfold new.csv").err.splitlines() == [
        "Column 'district': 3 rows with a level unseen in training, such as 'Mars'.",
        "Column 'area': 2 missing values, where training had none; "
        "2 unreadable cells, taken as missing.",
        "Skipped 2 empty rows between the others.",
        "Predicted 60 rows.",
    ]


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(run, new):
    numbers = ["-4.5", "-1 234,5 €", "-$5", "-12 EUR", "-3 °C"]
    notes = ["=1+1", "@home", "-1+2", "one\r=two", *numbers]
    new[:9].assign(**{"=note": notes}).to_parquet("new.parquet")
    written = table_in(run("predict rent.outfold new.parquet --keep =note"))["'=note"]
    assert written.tolist() == ["'=1+1", "'@home", "'-1+2", "one\n=two", *numbers]


@pytest.mark.parametrize("name", ["big.csv", "big.csv.gz", "big.parquet"])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_pieces_give_the_output_of_one_piece(run, new, small_pieces, name, ending):
    """Each added column differs between its first piece and its last."""
    new["late_gap"] = pd.array([*range(59), None], dtype="Int64")
    new["late_word"] = [*map(str, range(59)), "many"]
    new["late_text"] = [None] * 59 + ["two\nlines"]
    new["late_truth"] = pd.array([None] * 59 + [True], dtype="boolean")
    new.loc[59, "listed"] += pd.Timedelta(hours=5)
    (new.to_parquet if name.endswith("parquet") else new.to_csv)(name, index=False)
    run(f"predict rent.outfold {name} --out whole.{ending}")
    small_pieces()
    run(f"predict rent.outfold {name} --out pieces.{ending}")
    whole, pieces = (
        pd.read_parquet(f"{stem}.parquet")
        if ending == "parquet"
        else pd.read_csv(f"{stem}.csv", dtype=str).astype({"prediction": float})
        for stem in ("whole", "pieces")
    )
    assert_frame_equal(pieces, whole)
    assert_allclose(pieces["prediction"], load("rent.outfold").predict(new), rtol=1e-5)


def test_a_late_fault_leaves_the_old_output(run, small_pieces, folder, monkeypatch):
    (folder / "scored.csv").write_text("old")
    before, predict = set(folder.iterdir()), type(load("rent.outfold")).predict

    def fails_on_the_last_piece(self, X):
        if len(X) < 25:
            raise OSError("disk full")
        return predict(self, X)

    monkeypatch.setattr("outfold.AutoStackRegressor.predict", fails_on_the_last_piece)
    small_pieces()
    with pytest.raises(SystemExit, match="disk full"):
        run("predict rent.outfold new.csv --out scored.csv")
    assert (folder / "scored.csv").read_text() == "old"
    assert set(folder.iterdir()) == before


def test_evaluate_matches_labels_by_meaning(run, new):
    large = new["area"] > 60
    new.assign(big=large).to_csv("new.csv", index=False)
    result = json.loads(run("evaluate large.outfold new.csv --target big --json").out)
    loss = log_loss(large, load("large.outfold").predict_proba(new))
    assert result["scores"][0]["log loss"] == pytest.approx(loss)


def test_a_model_from_python_needs_its_target_named(run, flats, new):
    columns = ["area", "floor"]
    model = StackerRegressor([Ridge()], n_jobs=1).fit(flats[columns], flats["rent"])
    save(model, "own.outfold")
    with pytest.raises(SystemExit, match="--target"):
        run("evaluate own.outfold new.csv --trust")
    result = json.loads(run("evaluate own.outfold new.csv --trust --target rent --json").out)
    assert result["scores"][0]["R²"] == pytest.approx(r2_score(new["rent"], model.predict(new)))
    assert_allclose(
        table_in(run("predict own.outfold new.csv --trust")).iloc[:, -1], model.predict(new)
    )
    assert "Columns: 'area', 'floor'." in run("inspect own.outfold --trust").out


def test_inspect(run):
    model, facts = load("large.outfold"), json.loads(run("inspect large.outfold --json").out)
    assert (facts["target"], facts["classes"], facts["rows"]) == ("large", ["FALSE", "TRUE"], 400)
    assert facts["columns"] == model.column_kinds_
    assert (facts["metric"], facts["score"]) == ("log loss", -model.score_)
    assert model.verdict_ in run("inspect large.outfold").out
