import json
import pickle
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import saved_examples
from helpers import mixed_frame, regression_table
from sklearn import clone, config_context
from sklearn.linear_model import Ridge

from outfold import AutoStackClassifier, AutoStackRegressor, StackerRegressor, load, save
from outfold.learners.portfolio import LEARNER_NAMES, PORTFOLIO


@pytest.mark.parametrize("learner", LEARNER_NAMES)
def test_every_learner_is_stored_as_plain_data(learner, tmp_path, monkeypatch):
    X, y = mixed_frame(80)
    labels = np.where(y > 1, "dear", "cheap")
    model = AutoStackClassifier(0.3, cv=2, learners=[learner], column_kinds={"note": "text"})
    save(model.fit(X, labels), tmp_path / "model")
    monkeypatch.setattr("outfold.storage.plain_data.Unpickler", None)
    monkeypatch.setattr(pickle, "loads", None)
    loaded = load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    pd.testing.assert_frame_equal(loaded.oof_, model.oof_)
    pd.testing.assert_frame_equal(loaded.leaderboard_, model.leaderboard_)


def test_a_model_is_moved_and_loaded_in_a_new_process(tmp_path):
    X, y = regression_table()
    model = StackerRegressor([Ridge()]).fit(X, y)
    save(model, tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "there")
    program = (
        "import outfold; print(outfold.load('there', trust=True).predict([[1, 2, 3, 4, 5]])[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert float(printed) == model.predict([[1, 2, 3, 4, 5]])[0]
    with pytest.raises(ValueError, match=r"sklearn.*Ridge.*trust=True"):
        load(tmp_path / "there")


def test_a_truncated_file_is_refused(tmp_path):
    path = tmp_path / "model"
    save(StackerRegressor([Ridge()]).fit(*regression_table()), path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="damaged"):
        load(path, trust=True)


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in (members | {name: change(members[name])}).items():
            archive.writestr(each, content)


@pytest.fixture
def saved(tmp_path):
    X, y = mixed_frame(60)
    save(AutoStackRegressor(None, cv=2, learners=["linear"]).fit(X, y), tmp_path / "model")
    return tmp_path / "model"


def test_the_manifest_describes_the_model(saved):
    manifest, model = json.loads(zipfile.Path(saved, "manifest.json").read_text()), load(saved)
    assert (manifest["format"], manifest["pickled"]) == (2, [])
    assert manifest["columns"] == ["size", "count", "colour", "note", "patchy"]
    assert manifest["versions"]["numpy"] == np.__version__
    assert manifest["scores"]["stack"]["score"] == pytest.approx(-model.score_)


def test_a_newer_format_is_refused(saved):
    rewritten(saved, "manifest.json", lambda old: old.replace(b'"format": 2', b'"format": 3'))
    with pytest.raises(ValueError, match=r"format 3.*upgrade"):
        load(saved)


def test_an_oversized_member_is_refused(saved, monkeypatch):
    rewritten(saved, "parts/0", lambda _: bytes(2_000_000))
    monkeypatch.setattr("outfold.storage.model_file.MAX_MEMBER_BYTES", 1_000_000)
    with pytest.raises(ValueError, match=r"too large.*parts/0 takes 2,000,000"):
        load(saved)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("manifest.json", lambda _: b"[]"),
        ("model.json", lambda old: old.replace(b'"linear design"', b'"os.system"')),
        ("parts/0", lambda _: pickle.dumps([1])),
    ],
)
def test_what_is_not_plain_data_is_refused(saved, name, change):
    rewritten(saved, name, change)
    with pytest.raises(ValueError, match="damaged"):
        load(saved)


@pytest.mark.parametrize("name", saved_examples.recipes())
def test_no_file_names_a_module_of_ours(name, tmp_path):
    model, features, target, *arguments = saved_examples.recipes()[name]
    if name == "graph_in_folds":
        pytest.importorskip("sklearn", "1.9", "TargetEncoder takes no folds")
    X, y = saved_examples.inputs(saved_examples.table(200, 0), features, target)
    save(model.fit(X, y, **dict(*arguments)), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert not [n for n in archive.namelist() if re.search(rb"outfold\.[a-z]", archive.read(n))]


def test_a_stack_of_built_in_learners_needs_no_trust_whoever_holds_them(tmp_path):
    X, y = regression_table()
    model = StackerRegressor([AutoStackRegressor(None, cv=2, learners=["linear"])], cv=2).fit(X, y)
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(X), model.predict(X))


def test_settings_shared_objects_and_a_users_attributes_are_kept(tmp_path):
    X, y = regression_table()
    with config_context(enable_metadata_routing=True):
        model = StackerRegressor([Ridge()], cache=tmp_path).set_fit_request(groups="shop").fit(X, y)
    model.set_output(transform="pandas").notes = {"member": model.models_["ridge"], "itself": model}
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model", trust=True)
    assert loaded.notes["member"] is loaded.models_["ridge"]
    assert (loaded.cache, model.cache) == (None, tmp_path)
    for each in (loaded, clone(loaded).fit(X, y)):
        assert each.get_metadata_routing().fit.requests["groups"] == "shop"
        assert list(each.transform(X)) == ["ridge"]


def test_a_field_that_a_file_lacks_gets_its_default(saved):
    def without(content):
        tree = json.loads(content)
        del tree["objects"][0][1]["verbose"]
        return json.dumps(tree)

    rewritten(saved, "model.json", without)
    assert load(saved).get_params()["verbose"] == 0


def test_an_inner_object_of_ours_is_refused_rather_than_pickled(saved):
    model = load(saved)
    model.learner = PORTFOLIO[0].learner
    with pytest.raises(TypeError, match="cannot hold an Outfold LinearModel"):
        save(model, saved)
    assert not hasattr(load(saved), "learner")
