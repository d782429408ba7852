import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import mixed_frame, regression_table
from sklearn.linear_model import Ridge

from outfold import AutoStackClassifier, StackerRegressor, load, save
from outfold.auto.portfolio import LEARNER_NAMES


@pytest.mark.parametrize("learner", LEARNER_NAMES)
def test_every_learner_is_stored_as_plain_data(learner, tmp_path, monkeypatch):
    X, y = mixed_frame(80)
    labels = np.where(y > 1, "dear", "cheap")
    model = AutoStackClassifier(0.3, cv=2, learners=[learner], column_kinds={"note": "text"})
    save(model.fit(X, labels), tmp_path / "model")
    monkeypatch.setattr("outfold.storage.model_file.unpickled", None)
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
