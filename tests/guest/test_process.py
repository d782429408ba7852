"""Outfold in other people's threads, pools and forks."""

import os
import random
import subprocess
import sys
import textwrap
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import QUICK, noisy_frame
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info, threadpool_limits

from outfold import AutoStackRegressor, StackerRegressor, StackSearchRegressor, evaluate, load, save
from outfold.execution import cores, workers
from outfold.execution.pool import Pool

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forking is only safe on Linux")
SETUP = """
import multiprocessing, os
import numpy as np
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge
from outfold import AutoStackRegressor, StackerRegressor, StackSearchRegressor, load, save
X = np.random.default_rng(0).normal(size=(1500, 4))
y = X[:, 0] + np.sin(9 * X[:, 1])
def fit_in_a_worker():
    return StackSearchRegressor([Ridge()], time_budget=600).fit(X, y).score_
"""


def run_script(folder, code):
    """A hang is a failure, long before an idle worker's five minutes would end it."""
    (folder / "main.py").write_text(SETUP + textwrap.dedent(code))
    done = subprocess.run(
        [sys.executable, "main.py"], cwd=folder, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def state():
    threads = {each["filepath"]: each["num_threads"] for each in threadpool_info()}
    generators = random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]
    return list(warnings.filters), warnings.showwarning, threads, dict(os.environ), generators


class Waiting(RegressorMixin, BaseEstimator):
    """Its first fit tells that it has begun, and waits to be let go."""

    events = None

    def __init__(self, name=None):
        self.name = name

    def fit(self, X, y):
        warnings.warn(f"from {self.name}", stacklevel=1)
        self.events[self.name][0].set()
        assert self.events[self.name][1].wait(200)
        self.draw_ = np.random.random()
        return self

    def predict(self, X):
        return np.zeros(len(X))


def test_fits_that_overlap_in_threads_leave_the_process_as_it_was(monkeypatch):
    events = {name: (threading.Event(), threading.Event()) for name in "ab"}
    monkeypatch.setattr(Waiting, "events", events)
    X, y = noisy_frame(100, 0)
    with threadpool_limits(2), warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        before = state()
        with ThreadPoolExecutor(2) as pool:
            fits = {}
            for name in "ab":  # The first to begin is the first to end.
                fits[name] = pool.submit(StackerRegressor([Waiting(name)], n_jobs=1).fit, X, y)
                assert events[name][0].wait(200)
            warnings.warn("from the caller", stacklevel=1)
            for name in "ab":
                events[name][1].set()
                fits[name].result()
        assert state() == before
    assert [str(each.message) for each in heard] == ["from the caller", "from a", "from b"]


@pytest.mark.parametrize("kind", ["auto", "stacker"])
def test_one_loaded_model_answers_eight_threads(kind, tmp_path):
    X, y = noisy_frame(4200, 0)
    model = StackerRegressor([Ridge(), ExtraTreesRegressor(5), LGBMRegressor(n_estimators=9)], cv=2)
    model = AutoStackRegressor(**QUICK | {"n_jobs": -1}) if kind == "auto" else model
    save(model.fit(X[:300], y[:300]), tmp_path / "m")
    model, sizes = load(tmp_path / "m", trust=True), [1, 30, 4200, 2] * 8
    serial, before = model.predict(X), state()
    with ThreadPoolExecutor(8) as pool:
        scores = pool.submit(evaluate, model, X, y)
        for size, predicted in zip(
            sizes, pool.map(lambda n: model.predict(X[:n]), sizes), strict=True
        ):
            assert_allclose(predicted, serial[:size], rtol=1e-9)
        assert scores.result()["RMSE"].iloc[0] < 1.3
    assert state() == before


@needs_fork
def test_forked_children_load_predict_and_fit(tmp_path):
    printed = run_script(tmp_path, """
        score = fit_in_a_worker()
        auto = AutoStackRegressor(None, cv=2, learners=["lightgbm_shallow"])
        for name, model in {"auto": auto, "own": StackerRegressor([LGBMRegressor()], cv=2)}.items():
            save(model.fit(X, y), name)
        models = {name: load(name, trust=True) for name in ("auto", "own")}
        serial = {name: model.predict(X) for name, model in models.items()}
        children = []
        for number in range(4):
            if not (child := os.fork()):
                pairs = [*models.items(), *((name, load(name, trust=True)) for name in models)]
                is_same = all((model.predict(X) == serial[name]).all() for name, model in pairs)
                os._exit(0 if is_same and (number or fit_in_a_worker() == score) else 1)
            children.append(child)
        print(*(os.waitpid(child, 0)[1] for child in children), fit_in_a_worker() == score)
    """)  # fmt: skip
    assert printed == ["0", "0", "0", "0", "True"]


def test_other_peoples_pools_can_close(tmp_path):
    printed = run_script(tmp_path, """
        if __name__ == "__main__":
            from concurrent.futures import ProcessPoolExecutor
            from joblib.externals.loky import get_reusable_executor
            spawn = multiprocessing.get_context("spawn")
            for pool in (ProcessPoolExecutor(1, spawn), get_reusable_executor(1)):
                with pool:
                    print(pool.submit(fit_in_a_worker).result())
            pool = spawn.Pool(1)
            print(pool.apply(fit_in_a_worker))
            pool.close()
            pool.join()
    """)  # fmt: skip
    assert len(printed) == 3 and len(set(printed)) == 1


def test_a_worker_sees_the_callers_globals_and_environment(tmp_path, monkeypatch):
    (tmp_path / "shifted.py").write_text(textwrap.dedent("""
        import os, threading
        import numpy as np
        from sklearn.base import BaseEstimator, RegressorMixin
        LOCK, SHIFT = threading.Lock(), 0.0
        class Shifted(RegressorMixin, BaseEstimator):
            def fit(self, X, y):
                with LOCK:
                    self.value_, self.pid_ = SHIFT + float(os.environ.get("SHIFT", 0)), os.getpid()
                return self
            def predict(self, X):
                return np.full(len(X), self.value_)
    """))  # fmt: skip
    monkeypatch.syspath_prepend(tmp_path)
    import shifted

    X, y = noisy_frame(60, 0)
    search = StackSearchRegressor([shifted.Shifted()], holdout=0, time_budget=600)
    workers.stop_idle_workers()
    monkeypatch.setenv("SHIFT", "7")
    assert search.fit(X, y).predict(X[:1]) == 7
    monkeypatch.delenv("SHIFT")
    shifted.SHIFT = 100.0
    assert search.fit(X, y).predict(X[:1]) == 100
    assert search.stack_.members["shifted"][0].estimator.pid_ != os.getpid()


@pytest.mark.parametrize("obstacle", ["no processes", "a frozen program"])
def test_where_no_process_can_start_the_caller_fits(obstacle, monkeypatch):
    def refuse(*arguments, **keywords):
        assert obstacle == "no processes"
        raise OSError(38, "Function not implemented")

    X, y = noisy_frame(200, 0)
    expected = StackSearchRegressor([Ridge()], n_jobs=1).fit(X, y).predict(X)
    workers.stop_idle_workers()
    monkeypatch.setattr(workers.subprocess, "Popen", refuse)
    if obstacle == "a frozen program":
        monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert_allclose(StackSearchRegressor([Ridge()], time_budget=600).fit(X, y).predict(X), expected)


@pytest.mark.parametrize(("text", "share"), [("", 1), ("2,1", 2), (" 3", 3), ("0", 1), ("all", 1)])
def test_any_omp_num_threads_gives_a_share(text, share, monkeypatch):
    monkeypatch.setattr(cores.multiprocessing, "parent_process", lambda: True)
    monkeypatch.setattr(cores.joblib, "cpu_count", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert cores.usable_cores(-1) == share


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/pod/box", "pod/memory.max"), ("4:memory:/pod/box", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory_limits_the_fits_at_once(line, file, tmp_path, monkeypatch):
    monkeypatch.setattr(cores.joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    (tmp_path / file).parent.mkdir()
    large = np.broadcast_to(0.0, (1_000_000, 50))
    for limit, counts in (("max", (64, 64)), (str(2 * 2**30), (5, 1))):
        (tmp_path / file).write_text(limit + "\n")
        assert (Pool(X=large[:100]).cores, Pool(X=large).cores) == counts
