"""A finished fit is never repeated, and a changed one is never reused."""

import errno
import importlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Tallied, fits_in, mixed_frame, regression_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GridSearchCV

from outfold import (
    AutoStackRegressor,
    GraphPipeline,
    OutSamplerTransformer,
    StackerRegressor,
    StackSearchRegressor,
    cache_size,
    clear_cache,
    out_of_fold,
)
from outfold.execution import pool
from outfold.execution.fingerprint import fingerprint

X, y = regression_table()


@pytest.fixture
def tally(tmp_path):
    return tmp_path / "tally"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def performed(monkeypatch):
    """The jobs that really ran in this process."""
    jobs, run_job = [], pool.run_job
    monkeypatch.setattr(pool, "run_job", lambda job, *rest: jobs.append(job) or run_job(job, *rest))
    return jobs


def test_other_blenders_and_one_more_member_repeat_no_fit(tally, cache):
    members = {"a": Tallied(tally), "forest": RandomForestRegressor(5)}
    for blender in (None, Ridge(1), Ridge(50), Lasso(0.1)):
        StackerRegressor(members, blender=blender, cache=cache).fit(X, y)
    assert len(fits_in(tally)) == 6
    members["b"] = Tallied(tally, alpha=90)
    warm = StackerRegressor(members, blender=Ridge(), cache=cache).fit(X, y)
    assert len(fits_in(tally)) == 12
    cold = StackerRegressor(members, blender=Ridge()).fit(X, y)
    assert_array_equal(warm.predict(X), cold.predict(X))
    assert warm.oof_.equals(cold.oof_)


def test_a_grid_over_the_blender_fits_the_members_once_for_each_split(tally, cache):
    stacker = StackerRegressor([Tallied(tally)], 3, Ridge(), cache=cache)
    GridSearchCV(stacker, {"blender__alpha": [1, 2, 3]}, cv=2, refit=False).fit(X, y)
    assert len(fits_in(tally)) == 2 * 4


@pytest.mark.parametrize(
    "change",
    [
        {"X": X + (np.arange(X.size) == 7).reshape(X.shape)},
        {"X": X.astype(np.float32)},
        {"y": y[::-1]},
        {"sample_weight": np.arange(1.0, 201)},
        {"cv": 4},
        {"random_state": 1},
        {"X_test": X[:3]},
        {"alpha": 1.5},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_misses(change, tally, cache):
    def run(alpha=1.0, cv=2, X=X, y=y, **more):
        return out_of_fold([Tallied(tally, alpha)], X, y, cv=cv, cache=cache, **more)

    run()
    assert len(run(**change).folds) == len(fits_in(tally)) - 2


NOTEBOOK = """
import functools, numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

SHIFT = 1
def inner(values): return values * 1
@functools.cache
def memoised(): return 1
def scaled(by): return lambda values: values * by
closure = scaled(1)
def outer(values, power=1): return inner(closure(values)) ** power * memoised()
class Base(Ridge):
    LIFT = 0
    @property
    def extra(self): return 0
    @staticmethod
    def more(): return 0
class Model(Base):
    def predict(self, X): return super().predict(X) + SHIFT + self.LIFT + self.extra + self.more()
def model(): return make_pipeline(FunctionTransformer(outer), Model(alpha=50))
"""


@pytest.mark.parametrize(
    "edit",
    [
        "SHIFT = 2",
        "def inner(values): return values * 2",
        "closure = scaled(2)",
        "outer.__defaults__ = (3,)",
        "memoised = functools.cache(lambda: 2)",
        "Base.LIFT = 1",
        "Base.extra = property(lambda self: 1)",
        "Base.more = staticmethod(lambda: 1)",
        "class Model(Base): pass",
    ],
)
def test_an_edit_in_a_notebook_misses(edit, cache, performed):
    def oof(**settings):
        return out_of_fold([cells["model"]()], X, y, cv=2, n_jobs=1, **settings).predictions

    exec(NOTEBOOK, cells := {"__name__": "__main__"})
    before = oof(cache=cache)
    assert before.equals(oof(cache=cache))
    exec(NOTEBOOK, cells)
    assert before.equals(oof(cache=cache))
    assert len(performed) == 2
    exec(edit, cells)
    after = oof(cache=cache)
    assert after.equals(oof())
    assert not after.equals(before)


def test_a_class_still_sees_edits_after_its_models_have_come_back_from_the_cache(cache):
    exec(NOTEBOOK, cells := {"__name__": "__main__"})
    stacker = StackerRegressor([cells["Model"]()], cache=cache, n_jobs=1)
    before = stacker.fit(X, y).fit(X, y).predict(X)
    exec("SHIFT = 2", cells)
    assert_allclose(cells["Model"]().fit(X, y).predict(X), before + 1)


@pytest.mark.parametrize("use", ["import gain\ndef f(X): ", "def f(X): import gain; "])
def test_an_edit_to_a_module_that_a_member_uses_misses(use, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "gain", raising=False)
    digests = set()
    for factor in (1, 22):
        (tmp_path / "gain.py").write_text(f"def apply(X): return X * {factor}")
        importlib.reload(importlib.import_module("gain"))
        exec(f"{use}return gain.apply(X)", cells := {"__name__": "__main__"})
        digests.add(fingerprint(cells["f"]))
    assert len(digests) == 2


def test_a_patched_library_class_misses(monkeypatch):
    before = fingerprint(Ridge())
    monkeypatch.setattr(Ridge, "fit", lambda self, X, y: self)
    assert fingerprint(Ridge()) != before


def test_tables_are_known_by_their_content():
    frame, _ = mixed_frame()
    rebuilt = pd.concat([frame[:50], frame[50:]]).assign(size=frame["size"].tolist())
    assert fingerprint(rebuilt) == fingerprint(frame)
    unlike = [
        frame,
        frame.rename(columns={"size": "area"}),
        frame.reset_index(drop=True),
        frame.astype({"note": object}),
        frame.astype({"count": "Int64"}),
        frame.assign(note=frame["note"].str.replace("fine", "fin")),
        frame.assign(colour=frame["colour"].cat.reorder_categories(["red", "blue"])),
        *(pd.Series(cells, dtype=object) for cells in ([1, "a"], ["1", "a"], ["1a", ""])),
        *(pd.Series(pd.to_datetime(["2020-01-01"]).tz_localize(zone)) for zone in ("UTC", "CET")),
        *(pl.DataFrame({"a": cells}) for cells in ([1.0, None], [1.0, np.nan], ["1", None])),
        *(sparse.csr_array(np.eye(3)[order]) for order in ([0, 1, 2], [1, 0, 2])),
    ]
    assert len(set(map(fingerprint, unlike))) == len(unlike)


@pytest.mark.parametrize(
    "model",
    [
        StackSearchRegressor([Ridge(), RandomForestRegressor(5)]),
        AutoStackRegressor(None, cv=2, learners=["linear", "lightgbm"]),
        AutoStackRegressor(30, learners=["linear", "lightgbm"]),
        GraphPipeline([("k", SelectKBest(f_regression, k=3)), ("oof", Ridge()), ("top", Ridge())]),
    ],
    ids=["search", "auto", "auto with a budget", "graph"],
)
def test_every_way_in_is_cached(model, cache, performed):
    cold = model.set_params(cache=cache, n_jobs=1).fit(X, y).predict(X)
    assert performed
    performed.clear()
    assert_array_equal(model.fit(X, y).predict(X), cold)
    assert not performed


def test_an_out_sampler_is_cached(tally, cache):
    for _ in range(2):
        OutSamplerTransformer(Tallied(tally), cv=3, cache=cache).fit_transform(X, y)
    assert len(fits_in(tally)) == 4


def test_two_processes_share_a_folder(tally, cache):
    program = f"""
from helpers import *
import outfold
class Own(Tallied): pass
stacker = outfold.StackerRegressor([Own({str(tally)!r})], cache={str(cache)!r}, n_jobs=1)
print(stacker.fit(*regression_table()).predict(np.eye(5)))"""
    start = {"stdout": subprocess.PIPE, "cwd": Path(__file__).parents[1]}
    both = [subprocess.Popen([sys.executable, "-c", program], **start) for _ in range(2)]
    first, second = (each.communicate()[0] for each in both)
    done = len(fits_in(tally))
    assert first == second == subprocess.run([sys.executable, "-c", program], **start).stdout
    assert 6 <= done == len(fits_in(tally))


@pytest.mark.parametrize(
    "damage", [lambda old: old[:-40], lambda old: old[:99] + bytes([old[99] ^ 1]) + old[100:]]
)
def test_a_damaged_entry_is_done_again(damage, tally, cache):
    stacker = StackerRegressor([Tallied(tally)], cache=cache)
    cold = stacker.fit(X, y).predict(X)
    entry = next(path for path in cache.rglob("*") if path.is_file())
    entry.write_bytes(damage(entry.read_bytes()))
    assert_array_equal(stacker.fit(X, y).predict(X), cold)
    assert len(fits_in(tally)) == 7


def test_a_full_disk_costs_the_cache_and_not_the_fit(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "replace", full)
    with pytest.warns(UserWarning, match="not cached: No space left") as caught:
        stacker = StackerRegressor([Ridge()], cache=cache).fit(X, y)
    assert (len(caught), cache_size(cache)) == (1, 0)
    assert_allclose(stacker.predict(X), Ridge().fit(X, y).predict(X))


def test_a_member_whose_content_cannot_be_seen_is_fitted_each_time(cache, performed):
    lock = threading.Lock()

    class Locks(Ridge):
        def fit(self, X, y):
            with lock:
                return super().fit(X, y)

    for _ in range(2):
        with pytest.warns(UserWarning, match="'locks' is not cached"):
            out_of_fold([Locks()], X, y, cv=2, cache=cache, n_jobs=1)
    assert len(performed) == 4


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX permissions")
def test_the_folder_is_private_and_can_be_measured_and_cleared(cache):
    out_of_fold([Ridge()], X, y, cache=cache)
    assert cache.stat().st_mode & 0o777 == 0o700
    assert cache_size(cache) > y.nbytes
    (cache / "notes.txt").write_text("mine")
    clear_cache(cache)
    assert (cache_size(cache), (cache / "notes.txt").read_text()) == (0, "mine")
    (cache / "outfold-fits").chmod(0o777)
    with pytest.raises(PermissionError, match="open to other users"):
        out_of_fold([Ridge()], X, y, cache=cache)
    with pytest.raises(NotADirectoryError, match="is a file"):
        out_of_fold([Ridge()], X, y, cache=cache / "notes.txt")
