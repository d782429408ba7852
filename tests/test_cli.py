import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from outfold import load
from outfold.cli import main
from outfold.cli.demo import generated_flats
from outfold.tables.writing import replacing


@pytest.fixture
def flats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = generated_flats(400)
    frame.to_csv("flats.csv", index=False)
    return frame


def run(command):
    main(command.split())


def test_fit_then_predict(flats, capsys):
    run("fit flats.csv --target rent --time 1 --out rent.outfold")
    lines = capsys.readouterr().out.splitlines()
    assert "best member" in lines[-1]
    assert any(line.startswith("stack ") for line in lines)
    assert "'flat_id' (identifier)" in lines[0]

    new = generated_flats(50, seed=1)
    new.drop(columns=["rent", "flat_id"]).iloc[:, ::-1].to_csv("new.csv", index=False, sep=";")
    run("predict rent.outfold new.csv --out scored.csv")
    scored = pd.read_csv("scored.csv")
    assert scored["area"].tolist() == new["area"].tolist()
    assert np.allclose(scored.iloc[:, -1], load("rent.outfold").predict(new))
    assert np.corrcoef(scored.iloc[:, -1], new["rent"])[0, 1] > 0.85


@pytest.mark.parametrize("labels", [("TRUE", "FALSE"), ("=big", "small"), ("1", "0")])
def test_classes_come_back_as_the_file_wrote_them(flats, labels, capsys):
    flats.assign(large=np.where(flats["area"] > 60, *labels)).to_csv("flats.csv", index=False)
    run("fit flats.csv --target large --time 0.5")
    capsys.readouterr()
    run("predict model.outfold flats.csv")
    scored = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str)
    assert set(scored.iloc[:, -1]) == {label.replace("=", "'=") for label in labels}
    assert (scored.iloc[:, -1] == scored["large"]).mean() > 0.9


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv --target rent", "nowhere.csv"),
        ("fit flats.csv --target rnet", "Did you mean 'rent'"),
        ("fit flats.csv --target built", "'built' is missing in"),
        ("fit empty.csv --target rent", "empty.csv"),
        ("fit constant.csv --target rent", "in every row"),
        ("fit flats.csv --target rent --time 0", "positive number of seconds"),
        ("fit flats.csv --target rent --out no/folder.outfold", "folder no does not exist"),
        ("fit flats.csv --target rent --out flats.csv", "is an input"),
        ("fit flats.csv --target rent --out empty.csv", "names a table"),
        ("predict nowhere.outfold flats.csv", "no model file"),
        ("predict flats.csv flats.csv", "not an Outfold model file"),
    ],
)
def test_bad_input_gets_one_message(flats, command, message, capsys):
    flats[:0].to_csv("empty.csv", index=False)
    flats.assign(rent=5).to_csv("constant.csv", index=False)
    with pytest.raises(SystemExit, match=message):
        run(command)
    assert "fits" not in capsys.readouterr().err


def test_the_demo_runs_as_a_program(tmp_path):
    command = [sys.executable, "-m", "outfold", "demo"]
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path, env=plain)
    assert "±" in done.stdout
    assert "generated" in done.stdout.splitlines()[0]
    assert done.stdout.splitlines()[-6].endswith(",rent,prediction")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(path) as draft:
        draft.write_text("ha")
        raise OSError("disk full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


MODELS_FILE = """
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

class Shallow(DecisionTreeRegressor):
    pass

by_area = make_pipeline(make_column_transformer(("passthrough", ["area"])), Ridge())
models = {"ridge": Ridge(), "tree": Shallow(max_depth=5), "by_area": by_area}
"""


def test_a_search_over_the_users_own_models(flats, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(MODELS_FILE)
    run("fit flats.csv --target rent --models mine.py")
    out = capsys.readouterr().out
    assert "encoded as numbers for: ridge, tree." in out
    assert "failed" not in out
    assert "best member" in out.splitlines()[-1]
    with pytest.raises(SystemExit, match="--trust"):
        run("predict model.outfold flats.csv")
    run("predict model.outfold flats.csv --trust --out scored.parquet")
    scored = pd.read_parquet("scored.parquet")
    assert scored["prediction"].corr(scored["rent"]) > 0.9


def test_a_category_of_digits_is_encoded_for_the_users_models(flats, tmp_path):
    zones = np.arange(400) % 8
    table = pd.DataFrame({"zipcode": 98001 + zones, "y": zones % 2 * 9.0 + zones / 100})
    table.to_csv("zones.csv", index=False)
    (tmp_path / "mine.py").write_text("from sklearn.linear_model import *\nmodels = {'r': Ridge()}")
    run("fit zones.csv --target y --models mine.py")
    assert -load("model.outfold", trust=True).score_ < 0.5


def test_an_empty_row_between_the_others_is_counted(flats, tmp_path, capsys):
    flats[["area", "floor", "rent"]].to_csv("flats.csv", index=False)
    run("fit flats.csv --target rent --time 0.3")
    (tmp_path / "new.csv").write_text("area,floor\n50,1\n,\n70,2\n")
    run("predict model.outfold new.csv --out scored.tsv")
    assert "1 empty rows" in capsys.readouterr().err
    assert pd.read_csv("scored.tsv", sep="\t")["area"].tolist() == [50, 70]
