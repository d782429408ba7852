import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from given.conftest import made_up
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from outfold import BlendClassifier, load

BLEND = "blend oof --truth train.csv --target y --id id --test test"
CLASSES = ["cat", "dog", "fox"]


def write_library(task="binary"):
    """Returns what Python makes of the same predictions, and the test rows' target."""
    (oof, y), (test, y_test) = made_up(task, 600, 0), made_up(task, 200, 1)
    pd.DataFrame({"id": np.arange(600) + 100, "age": 30, "y": y}).to_csv("train.csv", index=False)
    for folder, blocks, first in (("oof", oof, 100), ("test", test, 5000)):
        Path(folder).mkdir()
        for name, block in blocks.items():
            frame = pd.DataFrame(block, columns=CLASSES if block.ndim == 2 else ["y"])
            frame.insert(0, "id", np.arange(len(frame)) + first)
            frame.to_csv(f"{folder}/{name}.csv", index=False)
    oof = dict(sorted(oof.items()))
    return task != "regression" and BlendClassifier().fit(oof, y).predict_proba(test), y_test


def change(path, how, to=None):
    changed = how(pd.read_csv(path))
    Path(path).unlink()
    to = to or path
    if to.endswith(".npy"):
        np.save(to, changed)
    elif to.endswith(".parquet"):
        changed.to_parquet(to)
    else:
        changed.to_csv(to, index=False)


def test_the_guide_runs_from_a_folder_to_a_submission(run):
    _, y_test = write_library()
    guide = (Path(__file__).parents[2] / "docs/blend.md").read_text("utf-8")
    command = re.search(r"```sh\noutfold (blend .*?)\n```", guide, re.DOTALL)[1]
    printed = run(command.replace("\\\n", ""))
    submission = pd.read_csv("submission.csv")
    assert submission["id"].tolist() == list(range(5000, 5200))
    alone = max(roc_auc_score(y_test, pd.read_csv(path)["y"]) for path in Path("test").iterdir())
    assert roc_auc_score(y_test, submission["y"]) > alone
    assert "beats its best member" in printed.out


def test_files_as_people_save_them_give_the_same_submission(run):
    expected, _ = write_library()
    change("oof/gbm.csv", lambda f: f.sample(frac=1, random_state=0), "oof/oof_gbm.parquet")
    change("test/net.csv", lambda f: f[::-1].rename(columns={"y": "p"}), "test/net_test.csv")
    truth = pd.read_csv("train.csv")["y"] == "yes"
    change("oof/net.csv", lambda f: f.assign(kfold=1, y_true=truth * 1, pred=f["y"], y=truth))
    change("oof/knn.csv", lambda f: np.c_[1 - f["y"], f["y"]], "oof/knn_oof.npy")
    np.savetxt("test/knn-pred.csv", pd.read_csv("test/knn.csv")["y"])
    Path("test/knn.csv").unlink()
    printed = run(f"{BLEND} --save blend.outfold --report blend.html")
    assert "oof_gbm.parquet is in another row order" in printed.err
    assert "probability of 'yes'" in printed.err
    assert_allclose(pd.read_csv("submission.csv")["y"], expected[:, 1], atol=1e-6)
    assert sorted(load("blend.outfold").weights_.index) == ["gbm", "knn", "net"]
    assert "predicts 'y'" in run("inspect blend.outfold").out


def test_classes_in_another_order_are_named(run):
    expected, _ = write_library("multiclass")
    change("oof/gbm.csv", lambda f: f[["id", "fox", "cat", "dog"]])
    change("oof/knn.csv", lambda f: f.set_axis(["id", 0, 1, 2], axis=1))
    for folder in ("oof", "test"):
        change(f"{folder}/net.csv", lambda f: f[["dog", "cat", "fox"]], f"{folder}/net.npy")
    printed = run(BLEND)
    assert "gbm.csv has the classes in another order" in printed.err
    assert "another order in 'net'" in printed.out
    assert_allclose(pd.read_csv("submission.csv")[CLASSES], expected, atol=1e-6)
    run(f"{BLEND} --metric accuracy")
    assert set(pd.read_csv("submission.csv")["y"]) == set(CLASSES)


def test_missing_ids_are_counted_and_the_id_is_found(run):
    write_library("regression")
    change("oof/net.csv", lambda f: f[40:])
    Path("oof/knn.csv").write_text("Predictions of knn\n\n" + Path("oof/knn.csv").read_text())
    printed = run("blend oof/*.csv --truth train.csv --target y --json")
    assert "Matching rows by 'id'" in printed.err
    assert "lacks 40 of the ids in train.csv, such as '100'" in printed.err
    assert "40 rows of 600" in json.loads(printed.out)["notes"][0]
    assert not Path("submission.csv").exists()


def test_arrays_get_their_ids_from_a_table(run):
    _, y_test = write_library("regression")
    pd.DataFrame({"id": [f"{n:05}" for n in range(200)]}).to_csv("sample.csv", index=False)
    for path in list(Path().glob("*/*.csv")):
        change(path, lambda f: f["y"], str(path.with_suffix(".npy")))
    run(f"{BLEND} --test-ids sample.csv")
    submission = pd.read_csv("submission.csv", dtype={"id": str})
    assert submission["id"][7] == "00007"
    assert root_mean_squared_error(y_test, submission["y"]) < 1.5


def test_ids_and_other_columns_are_never_taken_for_predictions(run):
    _, y_test = write_library("regression")
    truth = pd.read_csv("train.csv")["y"]
    change("oof/gbm.csv", lambda f: f.assign(std=np.linspace(1, 2, len(f)), y_true=truth))
    change("oof/knn.csv", lambda f: f["y"], "oof/knn.npy")
    for path in list(Path("test").iterdir()):
        change(path, lambda f: f.rename(columns={"id": "row_id"}), str(path))
    run("blend oof --truth train.csv --target y --test test")
    submission = pd.read_csv("submission.csv")
    assert submission["row_id"][0] == 5000
    assert root_mean_squared_error(y_test, submission["y"]) < 1.5


def test_a_lone_column_is_about_the_class_that_it_names(run):
    expected, _ = write_library()
    for name in ("gbm", "net"):
        change(f"test/{name}.csv", lambda f: f.assign(p_no=1 - f.pop("y")))
    change("oof/net.csv", lambda f: f.assign(no=1 - f["y"], yes=f.pop("y")))
    run(BLEND)
    assert_allclose(pd.read_csv("submission.csv")["y"], expected[:, 1], atol=1e-6)


def test_numbered_classes_and_what_numpy_writes(run):
    expected, _ = write_library("multiclass")
    codes = np.searchsorted(CLASSES, pd.read_csv("train.csv")["y"])
    change("train.csv", lambda f: f.assign(y=codes))
    names = ["id", "p0", "p1", "p2"]
    change("oof/gbm.csv", lambda f: f.set_axis(names, axis=1).assign(y=codes, fold=1, pred=2))
    for path, separator in (("oof/net.csv", " "), ("test/net.csv", ","), ("test/knn.csv", " ")):
        np.savetxt(path, pd.read_csv(path)[CLASSES], delimiter=separator)
    run(BLEND)
    assert_allclose(pd.read_csv("submission.csv")[["0", "1", "2"]], expected, atol=1e-6)


def leaked(frame):
    return frame.assign(y=(pd.read_csv("train.csv")["y"] == "yes") * 0.98 + 0.01)


@pytest.mark.parametrize(
    ("path", "how", "to", "message"),
    [
        ("oof/net.csv", lambda f: pd.concat([f, f[3:4]]), None, "net.csv has repeated ids: '103'"),
        ("test/gbm.csv", lambda f: f[1:], None, "gbm.csv lacks 1 of the ids.*'5000'"),
        ("oof/net.csv", lambda f: f.assign(id=f["id"] + 9000), None, "lacks 600 of the ids"),
        ("oof/net.csv", lambda f: f["y"][1:], "oof/net.npy", "599 rows, but train.csv has 600"),
        ("oof/net.csv", leaked, None, "too good to be out-of-fold: 'net'"),
        ("test/net.csv", lambda f: f["y"][::-1], "test/net.npy", "'net' do not agree"),
        ("test/net.csv", lambda f: f.assign(y=1 - f["y"]), None, "'net' do not agree"),
        ("test/net.csv", lambda f: f.assign(y=100 * f["y"]), None, "'net' are on another scale"),
        ("oof/net.csv", lambda f: f.assign(y=np.log(f["y"] / (1 - f["y"]))), None, "another scale"),
        ("test/net.csv", lambda f: f, "test/nn.csv", "No --test file is named like.*net.csv"),
        ("oof/net.csv", lambda f: f.assign(y="high"), None, "no column of predictions"),
    ],
)
def test_what_is_wrong_is_named_before_anything_is_written(run, path, how, to, message):
    write_library()
    change(path, how, to)
    with pytest.raises(SystemExit, match=message):
        run(f"{BLEND} --save blend.outfold")
    assert not Path("submission.csv").exists() and not Path("blend.outfold").exists()


def test_our_oof_file_has_every_row_and_can_be_blended(run, flats, new):
    flats.loc[3, "rent"] = np.nan
    flats.to_csv("flats.csv", index=False)
    printed = run("fit flats.csv --target rent --time 0.5 --jobs 1 --oof ours.csv --json")
    oof = pd.read_csv("ours.csv")
    assert list(oof)[:4] == ["flat_id", "rent", "fold", "prediction"]
    assert oof["flat_id"].equals(flats["flat_id"]) and oof["fold"].min() == 1
    assert np.flatnonzero(oof["prediction"].isna()).tolist() == [3]
    error = root_mean_squared_error(*oof[["rent", "prediction"]].dropna().to_numpy().T)
    assert error == pytest.approx(json.loads(printed.out)["score"])
    assert list(oof)[4:] == list(load("model.outfold").oof_)
    run("predict model.outfold new.csv --out ours_test.csv")
    run("blend ours.csv --truth flats.csv --target rent --test ours_test.csv")
    assert_allclose(*(pd.read_csv(n).iloc[:, -1] for n in ("submission.csv", "ours_test.csv")))


def test_fit_takes_a_prediction_column_and_its_folds(run, flats, new):
    rng = np.random.default_rng(0)
    for name, frame in (("flats.csv", flats), ("new.csv", new)):
        frame.assign(net=frame["rent"] + rng.normal(0, 90, len(frame))).to_csv(name, index=False)
    change("flats.csv", lambda f: f.assign(part=f.index % 3))
    flags = "--prediction-column net --fold part --oof ours.parquet --test new.csv"
    run(f"fit flats.csv --target rent --time 0.5 --jobs 1 {flags}")
    assert pd.read_parquet("ours.parquet")["fold"].tolist() == (flats.index % 3 + 1).tolist()
    run("refit model.outfold flats.csv --jobs 1")
    for path in ("model.outfold", "refitted.outfold"):
        assert load(path).leaderboard_.loc["net", "weight"] > 0.1
        assert "net" not in load(path).column_kinds_ and "part" not in load(path).column_kinds_


def test_refit_keeps_the_recipe_and_the_columns(run, flats):
    flats.assign(large=np.where(flats["area"] > 60, "True", "False"), extra=flats["area"]).to_csv(
        "later.csv", index=False
    )
    for name in ("a", "b"):
        printed = run(f"refit large.outfold later.csv --out {name}.outfold --jobs 1")
    before, first, second = (load(f"{name}.outfold") for name in ("large", "a", "b"))
    assert "'extra' (new)" in printed.err
    assert first.column_kinds_ == before.column_kinds_
    assert set(first.oof_) == set(before.leaderboard_.query("status == 'used'").index)
    assert (first.predict_proba(flats) == second.predict_proba(flats)).all()
    with pytest.raises(SystemExit, match="is an input"):
        run("refit large.outfold later.csv --out large.outfold")
    with pytest.raises(SystemExit, match="no column 'large'"):
        run("refit large.outfold flats.csv")
