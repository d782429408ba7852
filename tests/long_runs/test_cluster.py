"""A real Dask cluster on loopback gives what this machine gives."""

import logging
import os
import pickle

import pytest
from distributed import Client, LocalCluster
from helpers import Announced, KillsItsProcess, Sleeps, Tallied, fits_in, regression_table
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from outfold import (
    AutoStackRegressor,
    GraphPipeline,
    StackerRegressor,
    StackSearchRegressor,
    load,
    out_of_fold,
    save,
)

X, y = regression_table()
MEMBERS = [Ridge(), RandomForestRegressor(5)]


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "model",
    [
        StackerRegressor(MEMBERS, blender=Ridge()),
        StackSearchRegressor(MEMBERS),
        AutoStackRegressor(None, cv=2, learners=["linear", "lightgbm", "kernel_ridge"]),
        GraphPipeline([("forest", RandomForestRegressor(5)), ("top", Ridge())]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_serial_cluster_and_cached_runs_agree(model, client, tmp_path):
    expected = clone(model).set_params(n_jobs=1).fit(X, y).predict(X)
    model = clone(clone(model).set_params(client=client, cache=tmp_path))
    for _ in range(2):
        assert_allclose(model.fit(X, y).predict(X), expected, rtol=1e-12)
    save(model, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), load(tmp_path / "model", trust=True)):
        assert copy.client is None
        assert_allclose(copy.predict(X), expected, rtol=1e-12)
    assert load(tmp_path / "model", trust=True).cache is None


def test_every_worker_works_and_gets_the_table_once(client, tmp_path):
    table = Announced(X.tolist())
    table.tally = tmp_path / "tables"
    member = Tallied(tmp_path / "fits", seconds=0.05)
    out_of_fold([member], table, y, cv=10, client=client.scheduler.address)
    workers = sorted(client.run(os.getpid).values())
    assert sorted(fits_in(table.tally)) == sorted(set(fits_in(member.tally))) == workers


class DiesOnce(Tallied):
    def fit(self, X, y):
        super().fit(X, y)
        if fits_in(self.tally)[2:3] == [os.getpid()]:
            os._exit(1)
        return self


def test_a_worker_that_is_killed_in_mid_run_changes_nothing(client, tmp_path):
    stacker = StackerRegressor([DiesOnce(tmp_path / "tally")], client=client).fit(X, y)
    assert len(fits_in(tmp_path / "tally")) == 7
    assert_allclose(stacker.oof_, StackerRegressor([Ridge()]).fit(X, y).oof_)


def test_a_member_that_always_kills_its_worker_is_skipped(client):
    stacker = StackerRegressor([KillsItsProcess(), Ridge()], 2, on_error="skip", client=client)
    with pytest.warns(UserWarning, match="worker process died"):
        assert_allclose(stacker.fit(X, y).predict(X), Ridge().fit(X, y).predict(X))


def test_a_member_that_hangs_is_stopped(client):
    client.wait_for_workers(2)
    out_of_fold([Ridge()], X, y, client=client)
    model = AutoStackRegressor(4, learners=["linear"], extra_models=[Sleeps()], client=client)
    with pytest.warns(UserWarning, match="to keep the time budget"):
        assert model.fit(X, y).score(X, y) > 0.5


def test_a_wrong_client_is_named():
    with pytest.raises(TypeError, match="Dask Client or a scheduler's address"):
        out_of_fold([Ridge()], X, y, client=4)
