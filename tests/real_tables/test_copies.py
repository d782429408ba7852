"""Copies of a row share a fold, and rows that are equal by chance do not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import QUICK, noisy_frame, rmse
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    StackerRegressor,
    StackSearchRegressor,
    out_of_fold,
)

TABLES = {
    "generated": lambda: (*noisy_frame(400, 0), DummyRegressor()),
    "diabetes": lambda: (*load_diabetes(return_X_y=True, as_frame=True), DummyRegressor()),
    "cancer": lambda: (*load_breast_cancer(return_X_y=True, as_frame=True), DummyClassifier()),
}
CHANGES = {
    "exact": lambda X, rng: X,
    "own identifier": lambda X, rng: X.assign(ref=[f"r{n}" for n in range(len(X))]),
    "joined column": lambda X, rng: X.assign(joined=rng.normal(size=len(X))),
    "rounding": lambda X, rng: X + rng.normal(size=X.shape) * X.std().to_numpy() * 1e-7,
    "jitter": lambda X, rng: X + rng.normal(size=X.shape) * X.std().to_numpy() * 0.01,
}


def share_parted(folds, original):
    return np.mean([np.isin(original[test], original[train]).mean() for train, test in folds])


def same_folds(first, second):
    return all(np.array_equal(a.test, b.test) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("copies", ["twice", "some often"])
def test_copies_share_a_fold(table, change, copies):
    (X, y, model), rng = TABLES[table](), np.random.default_rng(1)
    more = np.arange(len(X)) if copies == "twice" else rng.choice(40, 300)
    original = rng.permutation(np.r_[np.arange(len(X)), more])
    X = CHANGES[change](X.iloc[original].reset_index(drop=True), rng)
    result = out_of_fold([model], X, np.asarray(y)[original])
    assert result.covered.all()
    assert share_parted(result.folds, original) < 0.01


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, pl.from_pandas, lambda X: X.to_numpy().tolist()]
)
def test_copies_are_found_in_any_container(container):
    (X, y), original = noisy_frame(200, 0), np.arange(400) % 200
    result = out_of_fold([Ridge()], container(X.iloc[original]), y[original])
    assert share_parted(result.folds, original) == 0


def test_oversampled_classes_stay_stratified():
    X, y = noisy_frame(500, 0)
    original = np.r_[np.arange(500), np.flatnonzero(y > 2.5).repeat(3)]
    labels = (y > 2.5)[original]
    folds = out_of_fold([DummyClassifier()], X.iloc[original], labels).folds
    assert np.ptp([labels[test].sum() for _, test in folds]) <= 4


@pytest.mark.parametrize("target", ["number", "count", "noisy class", "exact class"])
@pytest.mark.parametrize("coding", ["plain", "one-hot", "with a number"])
@pytest.mark.parametrize("n_columns", [2, 4, 6])
def test_a_table_of_a_few_categories_keeps_its_folds(target, coding, n_columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(3, (2000, n_columns), p=[0.6, 0.3, 0.1])).add_prefix("c")
    effect = X.sum(axis=1).to_numpy() / n_columns**0.5
    y = {
        "number": effect + rng.normal(size=2000),
        "count": rng.poisson(effect),
        "noisy class": effect + rng.normal(size=2000) / 2 > 1,
        "exact class": effect > 1,
    }[target]
    X = pd.get_dummies(X.astype(str)) if coding == "one-hot" else X
    X = X.assign(age=rng.integers(18, 80, 2000)) if coding == "with a number" else X
    model = DummyClassifier() if "class" in target else DummyRegressor()
    unrelated = rng.normal(size=(2000, 3))
    assert same_folds(*(out_of_fold([model], each, y).folds for each in (X, unrelated)))


@pytest.mark.parametrize("load", [load_diabetes, load_breast_cancer, load_digits])
def test_real_tables_without_copies_keep_their_folds(load):
    X, y = load(return_X_y=True)
    unrelated = np.random.default_rng(0).normal(size=(len(y), 3))
    model = DummyRegressor() if load is load_diabetes else DummyClassifier()
    assert same_folds(*(out_of_fold([model], each, y).folds for each in (X, unrelated)))


@pytest.mark.parametrize("jitter", [0, 0.05])
@pytest.mark.parametrize("way_in", ["auto", "search"])
def test_the_score_is_that_of_new_rows(way_in, jitter):
    (X, y), original = noisy_frame(400, 0), np.arange(1200) % 400
    X = X.iloc[original] + np.random.default_rng(0).normal(0, jitter, (1200, 6))
    model = StackSearchRegressor([Ridge(), ExtraTreesRegressor(20)], n_jobs=1)
    model = (AutoStackRegressor(**QUICK) if way_in == "auto" else model).fit(X, y[original])
    assert -model.score_ == pytest.approx(rmse(model, *noisy_frame(2000, 1)), rel=0.15)
    assert "copies" in model.notes_[0]


def test_copies_in_two_groups_join_them():
    (X, y), original = noisy_frame(300, 0), np.r_[np.arange(300), np.arange(0, 300, 10)]
    groups = np.arange(330) // 3
    folds = out_of_fold([Ridge()], X.iloc[original], y[original], groups=groups).folds
    assert share_parted(folds, original) == share_parted(folds, groups) == 0


def test_a_users_own_folds_stand():
    (X, y), original = noisy_frame(200, 0), np.arange(400) % 200
    X, y, cv = X.iloc[original], y[original], KFold(4)
    stack = StackerRegressor([ExtraTreesRegressor(5)], cv=cv, n_jobs=1).fit(X, y)
    assert stack.leaderboard_.loc["stack", "score"] < 0.01
    assert "too good" in AutoStackRegressor(**QUICK | {"cv": cv}).fit(X, y).notes_[0]


@pytest.mark.parametrize("times", [2, 14])
@pytest.mark.parametrize("model", [DummyClassifier(), DummyRegressor()])
@pytest.mark.parametrize("n_joined", [0, 2, 3])
def test_copies_of_continuous_rows_are_found_however_many(times, model, n_joined):
    rng, original = np.random.default_rng(0), np.arange(150).repeat(times)
    X = np.c_[rng.normal(size=(150, 5))[original], rng.normal(size=(len(original), n_joined))]
    y = rng.integers(0, 2, 150) if isinstance(model, DummyClassifier) else rng.normal(size=150)
    assert share_parted(out_of_fold([model], X, y[original]).folds, original) < 0.01


def test_houses_of_one_estate_are_no_copies():
    (X, y), rng = noisy_frame(1500, 0), np.random.default_rng(1)
    rows = np.r_[np.arange(1500), np.arange(250)]
    X, y = X.iloc[rows] + rng.normal(0, 0.02, (1750, 6)), y[rows] + rng.normal(0, 0.2, 1750)
    assert not AutoStackRegressor(**QUICK | {"learners": ["linear"]}).fit(X, y).notes_


@pytest.mark.parametrize("kind", [AutoStackRegressor, AutoStackClassifier])
def test_a_later_copy_of_a_training_row_gets_its_originals_target_and_new_rows_do_not_move(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 4))).assign(
        note=[" ".join(rng.choice(["very", "good", "not", "bad"], 7)) for _ in range(400)]
    )
    X.iloc[::7, 0] = np.nan
    X, y, rows = X.rename(columns=str), rng.integers(0, 2, 400), np.r_[:300, :100]
    model = kind(None, cv=3, learners=["linear"], column_kinds={"note": "text"})
    model.fit(X.iloc[rows], y[rows])
    predict = (
        model.predict if kind is AutoStackRegressor else lambda X: model.predict_proba(X)[:, 1]
    )
    np.testing.assert_allclose(predict(X[100:300]), y[100:300], atol=0.05)
    assert -model.score_ > 0.48  # The targets are noise, and the score is for new rows.
    new = pd.concat([X[300:], X[:20].assign(note="bad bad very")])
    before, model.stack_.known_rows = predict(new), None
    np.testing.assert_array_equal(predict(new), before)


def test_a_text_of_unseen_words_is_no_copy_and_one_split_remembers_every_row():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefghij"), 9)) for _ in range(200)] + ["zebra"]
    X, y, rows = pd.DataFrame({"note": texts}), np.r_[rng.normal(size=200), 9], np.r_[:201, :100]
    model = AutoStackRegressor(None, learners=["linear"], column_kinds={"note": "text"})
    model.set_params(cv=[(np.flatnonzero(rows % 3 > 0), np.flatnonzero(rows % 3 == 0))])
    model.fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(model.predict(X), y, atol=0.15)
    assert abs(model.predict(pd.DataFrame({"note": ["hello"]}))[0]) < 4


def test_quantiles_of_a_later_copy_do_not_close_in_on_its_originals():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(400, 4)), (2, 1)), np.tile(rng.normal(size=400), 2)
    model = AutoStackRegressor(None, cv=3, learners=["linear"], quantiles=[0.05, 0.95]).fit(X, y)
    assert model.predict_quantiles(X).diff(axis=1)[0.95].mean() > 2.5
