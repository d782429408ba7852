import os

import pytest
from helpers import Spy

from outfold.execution import pool
from outfold.execution.workers import Worker

# Mirrors of the Hub advise a timeout of decades, which overflows the `poll` in its HTTP client.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > (_DAY := 86_400):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_DAY)


@pytest.fixture
def spied():
    """The fitted spies, in order."""
    Spy.log.clear()
    return Spy.log


@pytest.fixture
def eager_workers(monkeypatch):
    """A worker that is already running and joins even the smallest fit."""
    monkeypatch.setattr(pool, "COLD_START", 0.0)
    monkeypatch.setattr(pool, "WARM_START", 0.0)
    worker = Worker.acquire()
    assert worker.wake()
    worker.release()
