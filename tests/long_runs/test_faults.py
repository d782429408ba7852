"""Crashes, kills and Ctrl-C."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import KillsItsProcess, Tallied, fits_in, regression_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from outfold import StackerRegressor
from outfold.core.dataset import Dataset
from outfold.execution.workers import shared_copy_of

pytestmark = pytest.mark.skipif(
    joblib.cpu_count() < 2 or os.name != "posix", reason="needs two cores and POSIX signals"
)
X, y = regression_table()


def begin(tmp_path, seconds, n_fits):
    """Start a fit in a process group of its own, and wait until so many fits have begun."""
    program = f"""
from helpers import *
import outfold, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
member = Tallied({tmp_path / "tally"!r}, seconds={seconds})
stacker = outfold.StackerRegressor([member], 9, cache={tmp_path!r}, on_error="skip", n_jobs=2)
stacker.fit(*regression_table())""".replace("PosixPath", "Path")
    process = subprocess.Popen(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[1],
        start_new_session=True,
        stderr=subprocess.PIPE,
    )
    while len(fits_in(tmp_path / "tally")) < n_fits:
        assert process.poll() is None
        time.sleep(0.01)
    return process


def all_end(pids):
    def lives(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(200):
        if not any(map(lives, pids)):
            return True
        time.sleep(0.05)
    return False


def test_a_killed_fit_resumes_and_repeats_only_what_was_running(tmp_path):
    process, tally = begin(tmp_path, 0.1, n_fits=6), tmp_path / "tally"
    process.kill()
    process.communicate()
    assert all_end(fits_in(tally))
    member = Tallied(tally, seconds=0.1)
    resumed = StackerRegressor([member], 9, cache=tmp_path).fit(X, y)
    assert len(fits_in(tally)) <= 10 + 2
    cold = StackerRegressor([member.set_params(seconds=0)], 9).fit(X, y)
    assert resumed.oof_.equals(cold.oof_)
    assert_array_equal(resumed.predict(X), cold.predict(X))


def test_ctrl_c_stops_the_fit_and_its_workers(tmp_path):
    process = begin(tmp_path, 600, n_fits=2)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[1].count(b"Traceback") == 1
    assert all_end(fits_in(tmp_path / "tally"))


def test_a_member_that_kills_its_process_costs_only_its_own_fits():
    stacker = StackerRegressor([KillsItsProcess(), Ridge()], on_error="skip")
    with pytest.warns(UserWarning, match="'killsitsprocess' failed .* worker process died"):
        stacker.fit(X, y)
    assert_allclose(stacker.predict(X), Ridge().fit(X, y).predict(X))


def test_a_large_table_is_mapped_by_workers_and_not_sent():
    frame = pd.DataFrame(np.random.default_rng(0).random((100_000, 6))).assign(word="some text")
    data = Dataset.checked(frame, frame[0], "regressor")
    parcel = shared_copy_of(data)
    assert len(parcel.pickled) < 10_000
    pd.testing.assert_frame_equal(parcel.open().X, frame)
    del data
    assert not Path(parcel.path).exists()


def test_workers_fit_a_shared_table_as_the_caller_does(eager_workers, tmp_path):
    X, y = regression_table(120_000)
    members = [Tallied(tmp_path / "tally", seconds=0.05)]
    serial, parallel = (StackerRegressor(members, n_jobs=n).fit(X, y) for n in (1, 2))
    assert len(set(fits_in(tmp_path / "tally"))) == 2
    assert_allclose(serial.oof_, parallel.oof_, atol=1e-12)
