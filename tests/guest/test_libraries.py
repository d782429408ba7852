"""Other libraries' habits, and other machines' file systems."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostRegressor
from helpers import QUICK, noisy_frame
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

from outfold import AutoStackRegressor, StackerRegressor, cache_size, load, save


@pytest.mark.parametrize("name", ["num_rounds", "nrounds", "n_iter", "num_iteration", "num_tree"])
@pytest.mark.filterwarnings("ignore:Found `")
def test_a_lightgbm_refit_stops_where_its_folds_did_under_any_name(name):
    member = LGBMRegressor(early_stopping_round=3, **{name: 500})
    stack = StackerRegressor({"trees": member}, cv=2, n_jobs=1).fit(*noisy_frame(300, 0))
    assert stack.models_["trees"].booster_.num_trees() < 60


@pytest.mark.parametrize("name", ["iterations", "n_estimators", "num_boost_round", "num_trees"])
def test_a_catboost_refit_does_too(name):
    member = CatBoostRegressor(early_stopping_rounds=3, eta=0.3, depth=2, **{name: 500})
    stack = StackerRegressor({"trees": member}, cv=2, n_jobs=1).fit(*noisy_frame(300, 0))
    assert stack.models_["trees"].tree_count_ < 60


def test_lightgbm_on_a_polars_frame_of_words_gives_an_error_or_a_result():
    code = """if True:
        import polars as pl
        from lightgbm import LGBMRegressor
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer
        from outfold import GraphPipeline, StackerRegressor
        y, trees = [0.0, 1.0, 0.5] * 40, LGBMRegressor(n_estimators=3, verbose=-1)
        for kind in (pl.String, pl.Categorical):
            X = pl.DataFrame({"town": pl.Series(["Ayr", "Ely"] * 60, dtype=kind), "n": range(120)})
            piped = make_pipeline(FunctionTransformer(), trees)
            for member in (trees, piped, GridSearchCV(trees, {}, cv=2)):
                for model in (StackerRegressor([member], n_jobs=1), GraphPipeline({"a": member})):
                    try:
                        print(len(model.fit(X, y).predict(X)))
                    except (TypeError, ValueError):
                        print("refused")
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert len(done.stdout.split()) == 12 and set(done.stdout.split()) <= {"120", "refused"}


@pytest.mark.parametrize("container", [pa.Table.from_pandas, pl.from_pandas])
def test_any_frame_may_lack_a_column_that_was_left_out(container):
    X, y = noisy_frame(200, 0)
    whole = X.assign(id=np.arange(200))
    model = AutoStackRegressor(**QUICK).fit(container(whole), y)
    assert model.left_out_ == {"id": "identifier"}
    for later in (whole, X):
        assert_allclose(model.predict(container(later)), model.predict(whole))


class FromFile(RegressorMixin, BaseEstimator):
    def __init__(self, path=None):
        self.path = path

    def fit(self, X, y):
        path = self.path if os.path.isfile(self.path) else f"{self.path}/value.txt"  # noqa: PTH113
        self.value_ = float(np.loadtxt(path))
        return self

    def predict(self, X):
        return np.full(len(X), self.value_)


@pytest.mark.parametrize("spelling", [lambda p: p, str, lambda p: p.parent, lambda p: "inputs"])
def test_the_cache_misses_after_a_file_that_a_parameter_names_has_changed(
    spelling, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "inputs" / "value.txt").parent.mkdir()
    (X, y), stored = noisy_frame(50, 0), []
    stack = StackerRegressor([FromFile(spelling(path))], cache="fits", n_jobs=1)
    for value in (1, 22):
        path.write_text(str(value))
        for _ in range(2):
            assert stack.fit(X, y).predict(X[:1]) == value
            stored.append({entry.read_bytes() for entry in tmp_path.glob("fits/*/*")})
    assert stored[0] == stored[1] != stored[2] == stored[3]


class Seeding(FromFile):
    """It writes its input if that is missing, and is given the path in a container."""

    def fit(self, X, y):
        path = Path(next(iter(self.path)))
        if not path.exists():
            path.write_text("1")
        self.value_ = float(path.read_text())
        return self


@pytest.mark.parametrize("container", [list, dict.fromkeys, np.array])
def test_the_cache_follows_containers_and_a_file_that_the_member_wrote(container, tmp_path):
    (X, y), path = noisy_frame(50, 0), tmp_path / "value.txt"
    member = Seeding(container([str(path)]))
    stack = StackerRegressor({"own": member}, cache=tmp_path / "fits", n_jobs=1).fit(X, y)
    path.write_text("2")
    assert set(stack.fit(X, y).oof_["own"]) == {2}


def test_any_changed_byte_gives_the_one_message_or_the_same_model(tmp_path):
    X, y = noisy_frame(40, 0)
    model, path = (
        AutoStackRegressor(None, cv=2, learners=["linear"]).fit(X[["a"]], y),
        tmp_path / "m",
    )
    save(model, path)
    content, expected = path.read_bytes(), model.predict(X)
    with zipfile.ZipFile(path) as archive:
        directory = archive.start_dir
    places = [*range(60), *range(60, directory, 37), *range(directory, directory + 180)]
    for at in [*places, *range(len(content) - 80, len(content))]:
        for bits in (1, 64, 255):
            path.write_bytes(content[:at] + bytes([content[at] ^ bits]) + content[at + 1 :])
            try:
                assert (load(path).predict(X) == expected).all()
            except ValueError as error:
                assert str(error) == f"{path} is not an Outfold model file, or it is damaged."


def test_a_file_is_written_where_modes_cannot_be_set_and_with_the_folders_rights(
    tmp_path, monkeypatch
):
    def refuse(*arguments):
        raise PermissionError("Operation not permitted")

    model = AutoStackRegressor(None, cv=2, learners=["linear"]).fit(*noisy_frame(40, 0))
    (tmp_path / "plain").touch()
    monkeypatch.setattr(shutil, "copymode", refuse)
    for _ in range(2):
        save(model, tmp_path / "m")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "plain"]
    assert (tmp_path / "m").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_xgboost_from_a_models_file_is_found_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = noisy_frame(200, 0)
    X.assign(y=y, town=["Ayr", "Ely"] * 100).to_csv("t.csv", index=False)
    (tmp_path / "m.py").write_text(
        "import xgboost\nmodels = {'x': xgboost.XGBRegressor(n_estimators=3)}"
    )
    command, sizes = "-m outfold fit t.csv --target y --models m.py --cache fits --jobs 1", []
    for _ in range(2):
        subprocess.run([sys.executable, *command.split()], check=True, capture_output=True)
        sizes.append(cache_size("fits"))
    assert 0 < sizes[0] == sizes[1]


def test_an_adaptive_cluster_with_no_workers_gets_one():
    from distributed import Client, LocalCluster

    X, y = noisy_frame(100, 0)
    expected = StackerRegressor([Ridge()], n_jobs=1).fit(X, y).predict(X)
    with LocalCluster(
        n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="200ms", wait_count=100)
        with Client(cluster, set_as_default=False) as client:
            assert_allclose(
                StackerRegressor([Ridge()], client=client).fit(X, y).predict(X), expected
            )
