"""Files that a release saved must open for ever. Never write them again.

For a new format or a new learner, run this file with the folder's name and `tests` on the
path. It adds what is missing.
"""

import inspect
import json
import re
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import saved_examples as examples
import sklearn
from numpy.testing import assert_allclose

from outfold import AutoStackClassifier, AutoStackRegressor, load, save
from outfold.cli import main
from outfold.report import plots
from outfold.storage.kinds import STORED
from outfold.storage.model_file import FORMAT, read_manifest

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("format_*/*.outfold"))
EVERY_KIND = sorted(HERE.glob("format_*/every_kind/*.outfold"))


def outputs(model, rows):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)
    return np.column_stack([model.predict(rows), model.predict_interval(rows)])


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_predicts_what_it_did(path):
    model, rows = load(path), pd.read_csv(path.with_name("rows.csv"))
    expected = np.loadtxt(path.with_suffix(".txt"))
    assert_allclose(outputs(model, rows), expected, rtol=1e-4, atol=1e-6)
    assert model.best_stack_.learners
    assert model.leaderboard_.index[0] == "stack"


@pytest.mark.parametrize("folder", sorted(HERE.glob("format_*")), ids=lambda folder: folder.name)
def test_the_command_line_reads_it(folder, tmp_path):
    arguments = [folder / "command_line.outfold", folder / "rows.csv", "--out", tmp_path / "p.csv"]
    main(["predict", *map(str, arguments)])
    expected = np.loadtxt(folder / "command_line.txt")[:, 0]
    assert_allclose(pd.read_csv(tmp_path / "p.csv")["prediction"], expected, rtol=1e-4)


@pytest.mark.parametrize("saved_again", [False, True], ids=["as it is", "saved again"])
@pytest.mark.parametrize("path", EVERY_KIND, ids=lambda path: f"{path.parts[-3]}/{path.stem}")
def test_it_opens_whole(path, saved_again, tmp_path, monkeypatch):
    if not has_its_libraries(path):
        pytest.skip("a user's estimators need the libraries that saved them: see .ci/saved.txt")
    expected, rows = json.loads(path.with_suffix(".json").read_text()), path.with_name("rows.csv")
    for plot in ("predicted_against_actual", "residuals", "roc", "calibration"):
        monkeypatch.setattr(plots, plot, lambda *_: "")  # They are slow, and hold no text.
    if saved_again:
        save(load(path, trust=True), path := tmp_path / "again.outfold")
    X, y = examples.inputs(pd.read_csv(rows), expected["features"], expected["target"])
    seen = examples.observed(load(path, trust=True), X, y)
    for page, old in zip(
        seen.pop("reports", ()), expected["python"].pop("reports", ()), strict=True
    ):
        assert not Counter(figures_in(old)) - Counter(figures_in(page))
    assert_same(seen, expected["python"])
    if "commands" in expected:
        printed = examples.observed_by_commands(path, rows)
        for facts in (printed, expected["commands"]):
            del facts["inspect"]["versions"]
        assert_same(printed, expected["commands"])


def has_its_libraries(path):
    manifest = read_manifest(path)
    versions = manifest["versions"]
    is_same_python = versions["python"].startswith("{}.{}.".format(*sys.version_info))
    return not manifest["pickled"] or (
        is_same_python and versions["scikit-learn"] == sklearn.__version__
    )


def figures_in(page):
    """The wording of a page may change, but not what it measures."""
    return re.findall(r"\d[\d,]*(?:\.\d+)?", page)


def assert_same(seen, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_same(seen[key], value)
    elif isinstance(expected, list):
        for pair in zip(seen, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert seen == pytest.approx(expected, rel=1e-5, abs=1e-8)
    else:
        assert seen == expected


def test_todays_files_hold_every_kind_of_object_with_todays_fields():
    """So a change to what is stored cannot pass without a file that shows it."""
    stored = {}
    for path in HERE.glob(f"format_{FORMAT}/**/*.outfold"):
        for name, state, *_ in json.loads(zipfile.Path(path, "model.json").read_text())["objects"]:
            stored.setdefault(name, set()).update(state)
    assert stored == {name: set(inspect.signature(cls).parameters) for name, cls in STORED.items()}


def write_files(folder):
    rng, n_rows = np.random.default_rng(0), 2400
    X = pd.DataFrame(rng.random((n_rows, 2)).round(4), columns=["east", "north"]).assign(
        shop=rng.choice([f"s{n}" for n in range(25)], n_rows),
        item=rng.choice([f"i{n}" for n in range(25)], n_rows),
        day=(np.datetime64("2024-01-01") + rng.integers(0, 400, n_rows)).astype(str),
        note=[
            " ".join(rng.choice(["very", "good", "not", "bad", "fit"], 6)) for _ in range(n_rows)
        ],
    )
    y = 9 + np.sin(9 * X["east"]) * np.sin(9 * X["north"]) + X["note"].str.count("good") / 9
    X = pd.concat([X, pd.DataFrame(rng.integers(0, 2, (n_rows, 50))).add_prefix("x")], axis=1)
    narrow, kinds = X.iloc[:, :6], {"note": "text"}
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [9, 9.4])]
    copied = np.r_[:60, :30]
    fits = {
        "linear_crossed": (AutoStackRegressor, narrow, y),
        "linear_trend": (AutoStackRegressor, narrow[:60], y[:60]),
        "lightgbm_derived": (AutoStackClassifier, narrow[:1700], y[:1700] > y.quantile(0.98)),
        "kernel_ridge": (AutoStackClassifier, narrow[:60], labels[:60]),
        "lightgbm_shallow": (AutoStackClassifier, narrow[:60], labels[:60]),
        "neural_net_narrow": (AutoStackRegressor, X[:60], y[:60]),
        "gaussian_process_formulas": (AutoStackRegressor, narrow[:150], y[:150]),
        "gaussian_process": (AutoStackClassifier, narrow.iloc[copied], labels[copied]),
        "neighbour_net_formulas": (AutoStackClassifier, narrow[:150], labels[:150]),
        "linear": (AutoStackRegressor, narrow[:60], y[:60]),  # With a text model.
    }
    folder.mkdir(exist_ok=True)
    there = {path.stem for path in folder.iterdir()}
    if "rows" not in there:
        X[:8].to_csv(folder / "rows.csv", index=False)
    for name in fits.keys() - there:
        kind, table, target = fits[name]
        third = np.arange(len(table)) % 3 == 0
        cv = 2 if name == "linear_crossed" else [(~third, third)]  # One split stores one model.
        model = kind(None, cv=cv, learners=[name], column_kinds=kinds)
        model.set_params(text_model="Xenova/all-MiniLM-L6-v2" if name == "linear" else None)
        save(model.fit(table, target), folder / f"{name}.outfold")
    if "recipe" not in there:
        found = AutoStackClassifier(None, cv=2, learners=["linear"], column_kinds=kinds)
        save(
            found.fit(narrow[:60], labels[:60]).best_stack_.fit(narrow[:60], labels[:60]),
            folder / "recipe.outfold",
        )
    if "command_line" not in there:
        narrow[:40].assign(y=y).to_csv(table := folder / "train.csv", index=False)
        flags = ["--target", "y", "--log-target", "--time", "0.05"]
        main(["fit", str(table), *flags, "--out", str(folder / "command_line.outfold")])
        table.unlink()
    for path in folder.glob("*.outfold"):
        if path.stem not in there:
            np.savetxt(path.with_suffix(".txt"), outputs(load(path), X[:8]), fmt="%.8g")


if __name__ == "__main__":
    write_files(HERE / sys.argv[1])
