"""Which rows and labels count, and when their scores cannot be trusted."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from outfold import load
from outfold.cli.options import FitOptions, ReadOptions
from outfold.cli.preparing import prepare
from outfold.tables import leaks

QUICK = "--time 0.3 --jobs 1"


def prepared(folder, table, *kinds, **options):
    table.to_csv("table.csv", index=False)
    reading = ReadOptions(column_kinds=list(kinds))
    return prepare(folder / "table.csv", FitOptions("y", **options), reading)


def test_na_is_no_class_unless_declared(flats, folder, capsys):
    table = flats.assign(y=["Yes", "No", "No", "None", "None", "None", "NA", "N/A"] * 50)
    data = prepared(folder, table)
    assert data.target.value_counts().to_dict() == {"None": 150, "No": 100, "Yes": 50}
    assert data.unlabelled == 100
    assert "labels: 'None' (150), 'No' (100), 'Yes' (50)" in capsys.readouterr().err
    assert prepared(folder, table, "y=category").target.nunique() == 5


def test_a_word_does_not_turn_quantities_into_classes(flats, folder):
    table = flats.assign(y=[1, 2, 3, 4, "pending"] * 80)
    for task in (None, "regression"):
        with pytest.raises(ValueError, match=r"'pending'.*--column-kinds \"y=number\""):
            prepared(folder, table, task=task)
    data = prepared(folder, table, "y=number")
    assert (data.task, data.target.tolist()) == ("regression", [1, 2, 3, 4] * 80)
    assert prepared(folder, table, task="classification").target.nunique() == 5


def test_letter_case_does_not_part_a_group(flats, folder):
    names = [f"{word}{n}" for n in range(200) for word in ("Cust", "CUST")]
    groups = prepared(folder, flats.assign(y=flats["rent"], owner=names), group="owner").groups
    assert pd.factorize(groups)[0].tolist() == np.arange(200).repeat(2).tolist()


def test_unreadable_targets_are_told_from_empty_ones(run, new):
    new.assign(rent=["ask", "ask", None, *new["rent"][3:]]).to_csv("new.csv", index=False)
    told = run("evaluate rent.outfold new.csv").err
    assert "1 row without a value" in told
    assert "2 rows whose 'rent' is no readable number" in told


def test_training_rows_among_test_rows_are_noticed(run, fitted, flats, new, folder):
    assert "Warning" not in fitted.rent.out
    assert "100% of the test rows are also" in run("evaluate rent.outfold flats.csv").out
    mixed = pd.concat([flats.dropna()[:20], new]).sample(frac=1, random_state=0)
    flats.assign(tax=flats["rent"] / 10).to_csv("flats.csv", index=False)
    mixed.assign(tax=mixed["rent"] / 10).to_parquet("mixed.parquet")
    done = run(f"fit flats.csv --target rent --test mixed.parquet --report r.html --json {QUICK}")
    [caution] = json.loads(done.out)["test"]["cautions"]
    page = (folder / "r.html").read_text(encoding="utf-8")
    assert "25% of the test rows" in caution
    assert caution in page
    assert "all but gives" in page
    assert "'tax' all but gives 'rent' away" in run("inspect model.outfold").out


def test_overlap_is_judged_from_a_sample_and_against_chance(monkeypatch):
    monkeypatch.setattr(leaks, "_MAX_HASHES", 200)
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 2000)
    for values, is_noticed in ((rng.random(2000), True), (rng.integers(0, 9, 2000), False)):
        X = pd.DataFrame({"x": values})
        seen = leaks.RowHashes.of(X[:1000], y[:1000])
        assert len(seen.hashes) <= 200
        assert seen.caution(X[1000:], y[1000:]) is None
        assert bool(seen.caution(X[800:], y[800:])) == is_noticed


def test_the_chosen_metric_is_shown_for_a_second_sheet(run, flats):
    flats["dear"] = np.where(flats.pop("rent") > 1200, "dear", "fair")
    with pd.ExcelWriter("both.xlsx") as book:
        flats[:300].to_excel(book, sheet_name="Train", index=False)
        flats[300:].to_excel(book, sheet_name="Test", index=False)
    flags = "--sheet Train --test both.xlsx --test-sheet Test --metric F1 --json"
    result = json.loads(run(f"fit both.xlsx --target dear {flags} {QUICK}").out)["test"]
    predicted = load("model.outfold").predict(flats[300:])
    expected = f1_score(flats["dear"][300:], predicted, pos_label="dear")
    assert (result["rows"], result["scores"][0]["F1"]) == (100, pytest.approx(expected))


def test_a_saved_index_is_no_feature(flats, new, run):
    flats.drop(columns="flat_id").sample(frac=1, random_state=0).to_csv("shuffled.csv")
    assert "'column_1' (identifier)" in run(f"fit shuffled.csv --target rent {QUICK}").err
    assert len(run("predict model.outfold new.csv").out.splitlines()) == len(new) + 1


def test_the_first_column_of_a_file_without_a_header_is_a_feature(folder):
    sizes = np.random.default_rng(0).permutation(100)
    pd.DataFrame({"size": sizes, "y": sizes % 7}).to_csv("bare.csv", header=False, index=False)
    data = prepare(folder / "bare.csv", FitOptions(["column_2"]), ReadOptions(header=0))
    assert list(data.profile.columns) == ["column_1"]


def test_a_date_that_gives_the_target_away_is_offered_as_the_time(folder, capsys):
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200), "y": np.arange(200.0)})
    prepared(folder, table)
    assert "name it as --time-column" in capsys.readouterr().err
    assert prepared(folder, table, time_column="day").profile.giveaways == []


def test_f1_for_three_classes_is_their_mean(flats, run):
    flats.assign(size=pd.qcut(flats["area"], 3, list("SML"))).to_csv("three.csv", index=False)
    run(f"fit three.csv --target size --metric f1 {QUICK}")
    assert load("model.outfold").scoring == "f1_macro"
