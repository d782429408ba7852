"""Failures, workers, threads and progress."""

import importlib
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from helpers import Fails, ReturnsNan, Watched, regression_table
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsRegressor

from outfold import StackerRegressor

several_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")


@pytest.mark.parametrize("blender", [None, Ridge()])
@pytest.mark.parametrize("bad", [Fails(), Fails(at_rows=160), Fails(at_rows=201), ReturnsNan()])
def test_a_skipped_member_leaves_the_stack_that_was_built_without_it(bad, blender):
    X, y = regression_table(201)
    good = {"ridge": Ridge(), "forest": RandomForestRegressor(5)}
    with pytest.warns(UserWarning, match="Skipped: Member 'bad' failed"):
        stacker = StackerRegressor({"bad": bad, **good}, 5, blender, on_error="skip").fit(X, y)
    assert_allclose(stacker.predict(X), StackerRegressor(good, 5, blender).fit(X, y).predict(X))
    assert stacker.leaderboard_.loc["bad", "status"].endswith(("out of luck", "infinite values."))
    assert list(stacker.oof_) == list(good)


def test_failures_name_the_member():
    X, y = regression_table()
    with pytest.raises(
        RuntimeError, match="'bad' failed in fold 1: ZeroDivisionError: out of luck"
    ):
        StackerRegressor({"ridge": Ridge(), "bad": Fails()}, blender=None, n_jobs=1).fit(X, y)
    with pytest.raises(ValueError, match=r"'gappy' failed.*NaN"):
        StackerRegressor({"gappy": ReturnsNan()}).fit(X, y)
    with pytest.raises(RuntimeError, match="Every member failed"):
        StackerRegressor([Fails(), Fails()], on_error="skip").fit(X, y)


def records(stacker):
    return [model.record_ for model in stacker.models_["watched"]]


@several_cores
def test_parallel_equals_serial_and_stays_within_the_cores(eager_workers):
    X, y = regression_table()
    members = [Watched(n_estimators=10, n_jobs=-1), RandomForestRegressor(5), KNeighborsRegressor()]
    fits = {}
    for n_jobs in (1, 2):
        with pytest.warns(FutureWarning, match="a word") as caught:
            stacker = StackerRegressor(members, 8, Ridge(), refit=False, n_jobs=n_jobs).fit(X, y)
        # Except what the oldest LightGBM and scikit-learn say of each other.
        heard = [str(each.message) for each in caught]
        assert sum("_get_tags" not in m and "force_all_finite" not in m for m in heard) == 1
        assert len({pid for pid, _ in records(stacker)}) == n_jobs
        assert {threads for _, threads in records(stacker)} == {1}
        fits[n_jobs] = stacker.predict(np.tile(X, (6, 1)))
    assert_allclose(fits[1], fits[2], rtol=1e-12)


@several_cores
@pytest.mark.filterwarnings("ignore:a word")
def test_inside_another_pool_it_takes_only_its_share():
    X, y = regression_table()
    stacker = StackerRegressor([Watched(n_estimators=5, n_jobs=-1)], cv=2, refit=False)
    fits = cross_validate(stacker, X, y, cv=2, n_jobs=joblib.cpu_count(), return_estimator=True)
    for fitted in fits["estimator"]:
        assert len({pid for pid, _ in records(fitted)}) == 1
        assert {threads for _, threads in records(fitted)} == {1}


class HoldsALock(Ridge):
    def fit(self, X, y):
        self.lock_ = threading.Lock()
        time.sleep(0.03)
        return super().fit(X, y)


def test_a_member_that_cannot_be_pickled_still_works_in_parallel(eager_workers):
    X, y = regression_table()
    stacker = StackerRegressor([HoldsALock()], refit=False, n_jobs=2).fit(X, y)
    assert_allclose(
        stacker.predict(X), StackerRegressor([Ridge()], refit=False).fit(X, y).predict(X)
    )


def test_a_small_fit_starts_no_process_and_prints_nothing():
    program = (
        "import multiprocessing, numpy, outfold, sklearn.linear_model as models;"
        "X = numpy.arange(100.0).reshape(50, 2);"
        "outfold.StackerRegressor([models.Ridge()] * 2).fit(X, X[:, 0]);"
        "raise SystemExit(len(multiprocessing.active_children()))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_progress_is_plain_lines_away_from_a_terminal(capsys):
    StackerRegressor([Ridge()], verbose=1).fit(*regression_table())
    out, err = capsys.readouterr()
    assert not out
    assert err.splitlines()[-1].endswith("6/6 fits  ridge, all rows")
    assert "\x1b" not in err


@several_cores
def test_a_warm_worker_does_not_run_code_that_has_been_edited(eager_workers, tmp_path, monkeypatch):
    source = """import time, numpy, sklearn.dummy
class Constant(sklearn.dummy.DummyRegressor):
    def predict(self, X):
        time.sleep(0.03)
        return numpy.full(len(X), {})
"""
    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 22):
        (tmp_path / "edited.py").write_text(source.format(value))
        module = importlib.reload(importlib.import_module("edited"))
        stacker = StackerRegressor([module.Constant()], cv=8).fit(*regression_table())
        assert set(stacker.oof_["constant"]) == {value}
