import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import QUICK, noisy_frame, rmse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    StackerRegressor,
    compact,
    evaluate,
    explain,
    load,
    save,
    to_onnx,
    write_report,
)
from outfold.learners import students
from outfold.stacking import compact as distilling


@pytest.fixture(autouse=True)
def few_epochs(monkeypatch):
    net = students.StudentNet
    monkeypatch.setattr(students, "StudentNet", lambda: net(epochs=12))
    monkeypatch.setattr(distilling, "_ROWS_FOR_EACH", 8)


def only(monkeypatch, name):
    every = distilling.students_for
    monkeypatch.setattr(distilling, "students_for", lambda rows: {name: every(rows)[name]})


def test_it_is_an_ordinary_model_that_says_what_it_gave_up(tmp_path):
    (X, y), (X_new, y_new) = noisy_frame(800, 0), noisy_frame(4000, 1)
    full = AutoStackRegressor(**QUICK).fit(X, y)
    save(compact(full, X, y, time_budget=None), tmp_path / "small.outfold")
    small = load(tmp_path / "small.outfold")
    assert_array_equal(small.predict(X), compact(full, X, y, time_budget=None).predict(X))
    assert rmse(small, X_new, y_new) < 1.02 * rmse(full, X_new, y_new)
    assert small.score_ <= full.score_ and "gives up" in small.verdict_
    assert -small.score_ == pytest.approx(rmse(small, X_new, y_new), rel=0.06)
    low, high = small.predict_interval(X_new).T
    assert np.mean((low <= y_new) & (y_new <= high)) == pytest.approx(0.9, abs=0.03)
    assert_allclose(explain(small, X[:5]).sum(axis=1), small.predict(X[:5]))
    assert evaluate(small, X_new, y_new).loc["stack", "RMSE"] < 1.15
    for rows in ((), (X_new[:300], y_new[:300])):
        write_report(small, tmp_path / "report.html", *rows)
    assert not hasattr(small, "oof_prediction_") and not hasattr(small, "best_stack_")


def test_it_obeys_the_exposure_and_monotone_columns(shops):
    X, y = shops(500, 0)
    rules = {"exposure_column": "years", "monotone": {"size": 1}, "scoring": "poisson"}
    small = compact(AutoStackRegressor(**QUICK, **rules).fit(X, y), X, y, time_budget=None)
    assert_allclose(small.predict(X.assign(years=X["years"] * 3)), 3 * small.predict(X))
    along = np.array([small.predict(X.assign(size=size)) for size in np.linspace(-2, 2, 40)])
    assert (np.diff(along, axis=0) >= 0).all()
    assert small.score(*shops(500, 1)) > 0.85


def test_the_verdict_is_for_the_threshold_in_use_and_needs_enough_rows():
    X, y = noisy_frame(400, 0)
    full = AutoStackClassifier(**QUICK, scoring="accuracy").fit(X, y > 0)
    full.threshold_ = 0.02
    small = compact(full, X, y > 0, time_budget=None)
    assert small.score_ == pytest.approx(small.score(X, y > 0), abs=0.05)
    with pytest.raises(ValueError, match="at least 200 rows"):
        compact(full, X[:15], y[:15] > 0)


def test_any_stack_can_be_compacted_and_claims_only_what_is_known():
    (X, y), (X_new, y_new) = noisy_frame(500, 0), noisy_frame(500, 1)
    members = [Ridge(), KNeighborsRegressor()]
    blend = StackerRegressor(members).fit(X.to_numpy(), y)
    small = compact(blend, X.to_numpy(), y, time_budget=None)
    assert -small.score_ == pytest.approx(rmse(small, X_new.to_numpy(), y_new), rel=0.1)
    meta = StackerRegressor(members, blender=Ridge()).fit(X, y)
    assert np.isnan(compact(meta, X, y, time_budget=None).score_)
    assert 1 < -compact(meta, X_new, y_new, time_budget=None).score_ < 1.3


def feed(session, X):
    cells = {}
    for each in session.get_inputs():
        column = X[each.name]
        if each.type == "tensor(string)":
            cells[each.name] = np.array(["" if pd.isna(c) else str(c) for c in column], object)
        elif column.dtype.kind == "M":
            cells[each.name] = (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        else:
            cells[each.name] = column.to_numpy(float)
    return cells


def awkward(X):
    """Unseen levels, other spellings, gaps where there were none, and dates far from training."""
    X, rng = X.reset_index(drop=True).astype({"open": float}), np.random.default_rng(0)
    X.loc[:20, "town"], X.loc[21:30, "town"], X.loc[30:40, "zipcode"] = "Mars", "ELY", 7
    X.loc[35:60, ["size", "open", "stamp"]], X.loc[61:63, "size"] = np.nan, [np.inf, 1e300, -1e9]
    X.loc[100:, "day"] += pd.to_timedelta(rng.integers(-40_000, 40_000, len(X) - 100), "D")
    X.loc[70:75, "day"] = pd.NaT
    return X


@pytest.mark.parametrize("student", students.STUDENT_NAMES)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"target_transform": "log"},
        {"scoring": "rmsle"},
        {"scoring": "poisson", "exposure_column": "years"},
    ],
    ids=str,
)
def test_onnx_runtime_gives_the_same_numbers(shops, student, settings, monkeypatch, tmp_path):
    only(monkeypatch, student)
    (X, y), new = shops(250, 0), awkward(shops(600, 1)[0])
    full = AutoStackRegressor(**QUICK | {"learners": ["linear"]}, **settings).fit(X, y)
    to_onnx(small := compact(full, X, y, time_budget=None), path := tmp_path / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    assert [each.name for each in session.get_inputs()].count("constant") == 0
    assert_allclose(session.run(None, feed(session, new))[0], small.predict(new), rtol=1e-5)


@pytest.mark.parametrize(
    ("scoring", "cuts", "labels"),
    [
        ("f1", [4], ["usual", "high"]),
        (None, [3], [False, True]),
        ("balanced_accuracy", [2, 5], ["low", "mid", "top"]),
        ("kappa", [2, 3, 5], [1, 2, 3, 4]),
    ],
)
def test_onnx_runtime_gives_the_same_classes(shops, scoring, cuts, labels, tmp_path):
    (X, y), new = shops(300, 0), awkward(shops(600, 1)[0])
    y = np.array(labels)[np.digitize(y, cuts)]
    full = AutoStackClassifier(**QUICK | {"learners": ["linear"]}, scoring=scoring).fit(X, y)
    if len(labels) == 2:
        full.threshold_ = 0.2
    small = compact(full, X, y, time_budget=None)
    assert (small.predict(X) == full.predict(X)).mean() > 0.85
    assert len(labels) > 2 or small.threshold_ == 0.2
    to_onnx(small, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    predicted, probabilities = session.run(None, feed(session, new))
    assert predicted.tolist() == small.predict(new).tolist()
    assert_allclose(probabilities, small.predict_proba(new), rtol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == sorted(labels)


def test_what_cannot_be_exported_is_named(shops, tmp_path):
    X, y = shops(100, 0)
    X["note"] = [f"very good w{n:.1f} fit" for n in y]
    full = AutoStackRegressor(None, learners=["linear"], column_kinds={"note": "text"}).fit(X, y)
    with pytest.raises(ValueError, match="'linear' cannot be exported"):
        to_onnx(full, tmp_path / "m.onnx")
    with pytest.raises(ValueError, match=r"Free text cannot be exported.*'note'"):
        to_onnx(compact(full, X, y, time_budget=None), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
