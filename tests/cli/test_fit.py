import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

from outfold import AutoStackRegressor, cache_size, load
from outfold.tables.leaks import giveaways

QUICK = "--time 0.3 --jobs 1"

MODELS_FILE = """
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

class Shallow(DecisionTreeRegressor):
    pass

print("A file may print.")
by_area = make_pipeline(make_column_transformer(("passthrough", ["area"])), Ridge())
models = {"ridge": Ridge(), "tree": Shallow(max_depth=5), "by_area": by_area}
"""
ONE_MODEL = "from sklearn.linear_model import Ridge\nmodels = {'ridge': Ridge()}"


def test_the_plan_comes_before_the_work_and_the_result_after(fitted, new):
    plan = fitted.rent.err.partition(" fits ")[0]
    assert "400 rows, 8 columns" in plan
    assert "'rent' by regression" in plan
    assert "date: 'listed'" in plan
    assert "'flat_id' (identifier)" in plan
    assert "away" not in plan
    training, test = fitted.rent.out.split("On 60 rows of new.csv:\n")
    assert "best member" in training.strip().splitlines()[-1]
    _, stack, best = test.splitlines()[:3]
    error = mean_absolute_error(new["rent"], load("rent.outfold").predict(new))
    assert float(stack.split()[1]) == pytest.approx(error, rel=1e-3)
    assert best.startswith("best member (")


def test_the_saved_model_holds_no_pickle():
    with zipfile.ZipFile("large.outfold") as archive:
        assert not [name for name in archive.namelist() if "pickle" in name]
    profile = load("large.outfold").profile_
    assert profile.source.set_aside | profile.left_out == {
        "rent": "--drop",
        "flat_id": "identifier",
    }


def test_groups_weights_time_and_rows_without_a_target(run, flats, new, monkeypatch):
    flats = flats.assign(owner=np.arange(400) // 8, share=1 + np.arange(400) % 3)
    flats.loc[[3, 50], ["rent", "owner"]] = np.nan
    flats.to_csv("flats.csv", index=False)
    new.loc[0, "rent"] = np.nan
    new.to_csv("new.csv", index=False)
    given, fit = {}, AutoStackRegressor.fit

    def watched(self, X, y, **extras):
        given.update(X=X, y=y, **extras)
        return fit(self, X, y, **extras)

    monkeypatch.setattr(AutoStackRegressor, "fit", watched)
    flags = "--group owner --weight share --time-column listed --test new.csv --json"
    done = run(f"fit flats.csv --target rent {flags} {QUICK}")
    kept, result = flats.dropna(subset="rent"), json.loads(done.out)
    assert not {"owner", "share", "rent"} & set(given["X"])
    for argument, column in (("y", "rent"), ("groups", "owner"), ("sample_weight", "share")):
        assert given[argument].tolist() == kept[column].tolist()
    model = load("model.outfold")
    assert (model.time_column, -model.score_) == ("listed", result["score"])
    assert "Left out 2 rows without a value of 'rent'" in done.err
    assert (result["rows"], result["rows_without_target"]) == (398, 2)
    assert (result["test"]["rows"], result["test"]["rows_without_target"]) == (59, 1)
    assert "all of its rows weigh the same" in done.err

    test = new[1:].assign(share=np.arange(59))
    test.to_csv("new.csv", index=False)
    error = mean_absolute_error(test["rent"], model.predict(test), sample_weight=test["share"])
    scores = json.loads(run("evaluate model.outfold new.csv --json").out)["scores"]
    assert scores[0]["MAE"] == pytest.approx(error)


@pytest.mark.parametrize("labels", [("=big", "small"), ("1", "0"), ("1.5", "2.5")])
def test_classes_come_back_as_the_file_wrote_them(run, flats, labels):
    flats["large"] = np.where(flats["area"] > 60, *labels)
    flats.loc[0, "large"] = None
    flats.to_csv("flats.csv", index=False)
    done = run(f"fit flats.csv --target large {QUICK}")
    assert "'area' all but gives 'large' away" in done.err
    run("predict model.outfold flats.csv --out scored.csv")
    scored = pd.read_csv("scored.csv", dtype=str)
    assert set(scored.iloc[:, -1]) == {label.replace("=", "'=") for label in labels}
    right = (scored.iloc[1:, -1] == scored["large"][1:]).mean()
    scores = json.loads(run("evaluate model.outfold flats.csv --json").out)["scores"]
    assert scores[0]["accuracy"] == pytest.approx(right)


def test_giveaways_are_told_from_good_columns():
    rng = np.random.default_rng(0)
    y = pd.Series(np.sort(rng.normal(size=600)))
    features = pd.DataFrame(
        {
            "good": y + rng.normal(scale=0.3, size=600),
            "serial": [f"A{row:04}" for row in range(600)],
            "constant": 1.0,
            "function": np.exp(-y).round(2),
            "outcome": np.where(y > 1, "left", "stayed"),
            "filled_in_afterwards": pd.Series(rng.random(600)).where(y > 1),
        }
    )
    assert giveaways(features, y, classes=False) == ["function"]
    assert giveaways(features, y > 1, classes=True) == list(features)[3:]
    assert giveaways(features, y == y.max(), classes=True) == []


def test_a_dropped_column_cannot_stop_the_reading(run, flats):
    flats.assign(note=["oops", *range(399)]).to_csv("flats.csv", index=False)
    with pytest.raises(SystemExit, match="row 2 has 'oops'"):
        run("fit flats.csv --target rent")
    assert "'note' (--drop)" in run(f"fit flats.csv --target rent --drop note {QUICK}").err


def test_a_report_is_written_with_the_test_rows(run, folder):
    run(f"fit flats.csv --target rent --test new.csv --report page.html {QUICK}")
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert "flat_id" in page
    assert "60 test rows" in page


def test_a_search_over_the_users_own_models(run, folder):
    (folder / "mine.py").write_text(MODELS_FILE)
    done = run("fit flats.csv --target rent --models mine.py --test new.csv --jobs 1 --json")
    assert "encoded as numbers for: ridge, tree." in done.err
    assert "failed" not in done.out
    result = json.loads(done.out)
    assert (
        result["test"]["scores"][1]["model"] == f"best member ({result['leaderboard'][2]['model']})"
    )
    assert result["test"]["notes"] == []
    with pytest.raises(SystemExit, match="--trust"):
        run("predict model.outfold flats.csv")
    run("predict model.outfold flats.csv --trust --out scored.parquet")
    scored = pd.read_parquet("scored.parquet")
    assert scored["prediction"].corr(scored["rent"].astype(float)) > 0.9

    untrusted = run("inspect model.outfold").out
    assert "only with --trust" in untrusted
    assert result["verdict"] in untrusted
    assert "It predicts 'rent'" in run("inspect model.outfold --trust").out


def test_a_category_of_digits_is_encoded_for_the_users_models(run, folder):
    zones = np.arange(400) % 8
    table = pd.DataFrame({"zipcode": 98001 + zones, "y": zones % 2 * 9.0 + zones / 100})
    table.to_csv("zones.csv", index=False)
    (folder / "mine.py").write_text(ONE_MODEL)
    assert "best member" in run("fit zones.csv --target y --models mine.py --jobs 1").out
    assert -load("model.outfold", trust=True).score_ < 0.5


def test_a_cache_is_filled_used_and_cleared(run, flats, folder):
    flats[["area", "rent"]].to_csv("flats.csv", index=False)
    (folder / "mine.py").write_text(ONE_MODEL)
    command = "fit flats.csv --target rent --models mine.py --jobs 1 --cache fits --json"
    first, size = json.loads(run(command).out), cache_size("fits")
    assert json.loads(run(command).out)["score"] == first["score"]
    assert cache_size("fits") == size > 0
    assert f"{size / 1000:.1f} kB" in run("cache fits").out
    (folder / "fits" / "notes.txt").write_text("mine")
    assert run("cache fits --clear").out.startswith("Deleted")
    assert [path.name for path in folder.glob("fits/**/*") if path.is_file()] == ["notes.txt"]


def test_members_are_fitted_through_a_scheduler(run, flats, folder):
    from distributed import LocalCluster

    flats[["area", "rent"]].to_csv("flats.csv", index=False)
    (folder / "mine.py").write_text(ONE_MODEL)
    command = "fit flats.csv --target rent --models mine.py --jobs 1 --json"
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        remote = json.loads(run(f"{command} --scheduler {cluster.scheduler_address}").out)
        assert cluster.workers[0].state.executed_count > 0
    assert remote["score"] == pytest.approx(json.loads(run(command).out)["score"])
