"""Workers and the cache run the code that the caller has, and hand back models made of it."""

import importlib
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import regression_table
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from outfold import StackerRegressor, out_of_fold
from outfold.execution import workers
from outfold.execution.fingerprint import fingerprint

pytestmark = pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
X, y = regression_table()
SOURCE = """import os, numpy, sklearn.dummy
K = 1
def same(values): return values
class Constant(sklearn.dummy.DummyRegressor):
    def predict(self, X): return numpy.full(len(X), K)
class Where(sklearn.dummy.DummyRegressor):
    def predict(self, X): return numpy.full(len(X), os.getpid() * os.path.exists("here"))
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("own")
    del sys.modules["own"]


def in_workers(member):
    return set(out_of_fold([member], X, y, cv=2, on_error="skip").predictions.iloc[:, 0])


def test_workers_see_a_modules_global_as_it_is_in_memory(own):
    assert in_workers(own.Constant()) == {1}
    own.K = 7
    assert in_workers(own.Constant()) == {7}


def test_a_patched_library_class_is_fitted_where_the_patch_is(eager_workers, monkeypatch):
    monkeypatch.setattr(Ridge, "predict", lambda self, X: np.full(len(X), 42.0))
    assert set(out_of_fold([Ridge()], X, y, cv=50).predictions["ridge"]) == {42}


def test_a_model_from_a_worker_or_the_cache_is_made_of_the_callers_code(own, tmp_path):
    member = make_pipeline(FunctionTransformer(own.same), own.Constant())
    for _ in range(2):
        stacker = StackerRegressor([member], on_error="skip", cache=tmp_path).fit(X, y)
        fitted = pickle.loads(pickle.dumps(stacker)).models_["constant"]
        assert (fitted[0].func, type(fitted[1])) == (own.same, own.Constant)


def test_a_warm_worker_follows_the_folder_and_a_dead_one_is_replaced(own, tmp_path, monkeypatch):
    assert in_workers(own.Where()) == {0}
    monkeypatch.chdir(tmp_path)
    Path("here").touch()
    assert 0 not in in_workers(own.Where())
    for worker in workers._idle:
        worker._process.terminate()
    assert not in_workers(own.Where()) & {0, *own.Where().predict(X)}


@pytest.mark.parametrize(
    ("cell", "edit"),
    [
        ("K = 1\ndef f(X): return X.query('a > @K')", "K = 2"),
        ("import own\nSTEPS = [own]\ndef f(X): return STEPS[0].K", "own.K = 2"),
        ("def a(): return 1\ndef b(): return 2\nf = [[[a]], b, a]", "f[2] = b"),
    ],
)
def test_indirect_edits_change_the_fingerprint(cell, edit, own):
    exec(cell, cells := {"__name__": "__main__"})
    before = fingerprint(cells["f"])
    exec(edit, cells)
    assert fingerprint(cells["f"]) != before


def test_tangled_objects_have_a_fingerprint_and_hidden_functions_have_none():
    nodes = [[number] for number in range(40)]
    for node in nodes:
        node += nodes
    assert fingerprint(nodes[0]) != fingerprint(nodes[1])
    assert fingerprint(pd.period_range("2020", periods=2)) != fingerprint(
        pd.period_range("2021", periods=2)
    )
    with pytest.raises(TypeError, match="hides the function"):
        fingerprint(np.frompyfunc(abs, 1, 1))
