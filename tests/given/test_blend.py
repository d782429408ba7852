import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import regression_table
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, Ridge
from sklearn.metrics import f1_score, log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict, cross_val_score

from outfold import BlendClassifier, BlendRegressor, evaluate, load, save, write_report
from outfold.storage.model_file import read_manifest


def kind(model):
    return model.leaderboard_.loc["stack", "status"]


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def blender(task, **settings):
    return (BlendRegressor if task == "regression" else BlendClassifier)(**settings)


TASKS = pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])


@TASKS
def test_the_score_is_that_of_its_oof_prediction_and_holds_on_new_rows(task, library):
    made = library(task)
    model, error = blender(task).fit(made.oof, made.y), log_loss
    error = root_mean_squared_error if task == "regression" else error
    assert error(made.y, model.oof_prediction_) == pytest.approx(-model.score_)
    assert error(made.y_test, output(model, made.test)) == pytest.approx(-model.score_, rel=0.08)
    assert "beats its best member" in model.verdict_
    assert sorted(model.weights_.index) == ["gbm", "knn", "net"]


@TASKS
def test_each_form_of_input_gives_one_answer(task, library):
    made = library(task)

    def framed(blocks, ending="{}__{}"):
        if task != "multiclass":
            return pd.DataFrame(blocks)
        pairs = [(n, at, c) for n in blocks for at, c in [(2, "fox"), (0, "cat"), (1, "dog")]]
        return pd.DataFrame({ending.format(n, c): blocks[n][:, at] for n, at, c in pairs})

    expected = output(blender(task).fit(made.oof, made.y), made.test)
    forms = [framed, lambda b: pl.from_pandas(framed(b, "{}_{}"))]
    forms.append(lambda b: pd.concat({n: pd.DataFrame(each) for n, each in b.items()}, axis=1))
    if task == "binary":
        forms.append(lambda b: {n: np.column_stack([1 - each, each]) for n, each in b.items()})
    if task != "multiclass":
        forms.append(lambda b: framed(b).to_numpy())
    for form in forms:
        model = blender(task).fit(form(made.oof), made.y)
        assert_allclose(output(model, form(made.test)), expected, atol=1e-4)
    assert_allclose(
        output(model, form({n: b[:1] for n, b in made.test.items()})), expected[:1], 1e-2
    )


def test_the_simplest_that_wins_is_kept():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=3000), rng.normal(size=(4, 3000))
    y = signal + noise[0]
    libraries = {
        "best member": [signal, signal + 3 * noise[1]],
        "average": list(signal + (each := rng.normal(size=(40, 3000))) - each.mean(axis=0)),
        "non-negative weights": [signal + noise[1] / 4, signal + noise[2] / 2, 5 * noise[3]],
        "linear stacker": [signal + noise[1], signal + 2 * noise[1]],
    }
    for expected, columns in libraries.items():
        model = BlendRegressor().fit(dict(enumerate(columns)), y)
        assert kind(model) == expected
    assert_allclose(model.weights_, [2, -1], atol=0.08)


@pytest.mark.parametrize("scoring", ["rmse", "quantile:0.8", "logloss"])
def test_on_many_rows_the_linear_stacker_is_plain_regression(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 3)) / 2
    raw, weights = X @ [1.5, 0.4, -0.8] + 0.5, rng.integers(1, 4, 4000)
    if scoring == "logloss":
        y = rng.random(4000) < expit(raw)
        ours = BlendClassifier(trusted="x0").fit(expit(X), y, weights).predict_proba(expit(X))
        theirs = LogisticRegression().fit(X, y, weights).predict_proba(X)
        assert np.abs(ours - theirs).mean() < 0.005
    else:
        y = raw + rng.normal(size=4000)
        peer = LinearRegression() if scoring == "rmse" else QuantileRegressor(quantile=0.8, alpha=0)
        ours = BlendRegressor(scoring, trusted="x0").fit(X, y, weights).predict(X)
        assert np.abs(ours - peer.fit(X, y, weights).predict(X)).mean() < 0.03


def test_the_linear_stacker_finds_the_weights_of_several_classes():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(6000, 4)) + rng.normal(size=(2, 6000, 4)) / 2
    y = (1.6 * logits[0] - 0.6 * logits[1] + [0, 0, 0, 1] + rng.gumbel(size=(6000, 4))).argmax(1)
    model = BlendClassifier().fit(dict(zip("ab", softmax(logits, axis=2), strict=True)), y)
    assert_allclose(model.weights_, [1.6, -0.6], atol=0.1)


def test_ranks_are_averaged_where_scales_differ_and_a_row_needs_no_batch(library):
    made = library("binary", 4000)

    def bent(blocks):
        return {n: each ** {"gbm": 25, "net": 0.02, "knn": 12}[n] for n, each in blocks.items()}

    model, test = BlendClassifier("auc").fit(bent(made.oof), made.y), bent(made.test)
    assert kind(model) == "rank average"
    ours, ranks = model.predict_proba(test)[:, 1], pd.DataFrame(test).rank().mean(axis=1)
    assert roc_auc_score(made.y_test, ours) > roc_auc_score(made.y_test, ranks) - 0.002
    assert roc_auc_score(made.y, model.oof_prediction_) == pytest.approx(model.score_)
    assert_allclose(model.predict_proba(pd.DataFrame(test)[5:6])[0, 1], ours[5])


def test_scores_and_labels_are_calibrated_and_a_threshold_is_tuned(library):
    made = library("binary")

    def raw(blocks):
        return {"svm": 9 * logit(blocks["gbm"]), "rule": blocks["net"] > 0.5, "knn": blocks["knn"]}

    model = BlendClassifier().fit(raw(made.oof), made.y)
    assert log_loss(made.y_test, model.predict_proba(raw(made.test))) < 0.52
    tuned = BlendClassifier("f1", pos_label="yes").fit(made.oof, made.y)
    f1 = f1_score(made.y_test, tuned.predict(made.test), pos_label="yes")
    assert tuned.threshold_ < 0.5
    assert f1 == pytest.approx(tuned.score_, abs=0.03)


@pytest.mark.parametrize("scoring", ["rmse", "auc", "logloss"])
@pytest.mark.parametrize("seed", range(2))
def test_no_gain_is_claimed_from_200_columns_of_noise(scoring, seed):
    rng = np.random.default_rng(seed)
    signal, noise = rng.normal(size=600), pd.DataFrame(rng.normal(size=(600, 200)))
    y = signal + rng.normal(size=600)
    if scoring != "rmse":
        y, signal, noise = y > 0, expit(1.7 * signal), expit(noise)
    model = (BlendRegressor if scoring == "rmse" else BlendClassifier)(scoring).fit(noise, y)
    assert model.verdict_.startswith("There is no gain")
    chance = {"rmse": -np.std(y), "auc": 0.5, "logloss": -np.log(2)}[scoring]
    assert model.score_ < chance + 2.5 * model.score_se_
    model.fit(noise.assign(real=signal), y)
    assert "beats its best" not in model.verdict_
    assert model.weights_.index[0] == "real"


def test_rows_without_predictions_are_counted_and_flatter_nothing(library):
    made = library()
    oof = pd.DataFrame(made.oof).assign(thin=made.y.where(made.y.index < 100))
    oof.loc[:199, "net"] = np.nan
    model = BlendRegressor().fit(oof, made.y)
    assert "200 rows of 1,500" in model.notes_[0] and "'net' (200)" in model.notes_[0]
    assert "did not predict 1,400 of 1,500" in model.leaderboard_.loc["thin", "status"]
    assert model.oof_prediction_.isna().tolist() == [True] * 200 + [False] * 1300
    expected = root_mean_squared_error(made.y[200:], oof["gbm"][200:])
    assert model.leaderboard_.loc["gbm", "score"] == pytest.approx(expected)

    test = pd.DataFrame({"gbm": [50.0, np.nan], "net": 50.0, "knn": 50.0})
    with pytest.warns(UserWarning, match="1 row had no prediction by 'gbm'"):
        assert_allclose(*model.predict(test))
    with pytest.raises(ValueError, match="No member in use predicted the row at position 0"):
        model.predict(test * np.nan)


def test_groups_and_time_order_hold():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(20)
    oof, y = rng.normal(size=(60, 40))[groups], rng.normal(size=60)[groups]
    assert -BlendRegressor().fit(oof, y, groups=groups).score_ > 0.95 * y.std()
    assert -BlendRegressor().fit(oof, y).score_ < 0.8 * y.std()
    forward = BlendRegressor(cv=TimeSeriesSplit(3)).fit(oof, y)
    assert forward.oof_prediction_.isna().sum() == 300


def test_predictions_for_training_rows_are_refused():
    X, y = regression_table(1200)
    y = y + np.random.default_rng(1).normal(size=1200)
    forest, folds = RandomForestRegressor(30, random_state=0), KFold(3)
    oof = {n: cross_val_predict(m, X, y, cv=folds) for n, m in [("rf", forest), ("ridge", Ridge())]}
    assert BlendRegressor().fit(oof, y).weights_["rf"] > 0.5
    for leak in (forest.fit(X, y).predict(X), y, 3 * y + 1):
        with pytest.raises(ValueError, match="too good to be out-of-fold: 'leak'"):
            BlendRegressor().fit(oof | {"leak": leak}, y)
    assert BlendRegressor(trusted=["leak"]).fit(oof | {"leak": y}, y).weights_["leak"] == 1
    with pytest.warns(UserWarning, match="may be too good to be out-of-fold: 'near'"):
        BlendRegressor().fit(oof | {"near": y + X[::-1, 0] / 5}, y)
    with pytest.raises(ValueError, match="too good to be out-of-fold: 'alone'"):
        BlendRegressor().fit({"alone": y}, y)
    with pytest.warns(UserWarning, match="the columns together"):
        BlendRegressor().fit({"rf": oof["rf"], "error": y - oof["rf"]}, y)


def test_a_fold_that_was_left_at_zero_is_named(library):
    made = library()
    made.oof["net"][:300] = 0
    assert "exactly 0 in 'net'" in BlendRegressor().fit(made.oof, made.y).notes_[0]


def test_a_frame_of_two_columns_is_not_taken_for_two_classes(library):
    made = library("binary")
    frames = {n: pd.DataFrame({"y": made.y == "yes", "pred": p}) for n, p in made.oof.items()}
    with pytest.raises(ValueError, match=r"'gbm' has the columns \['y', 'pred'\]"):
        BlendClassifier().fit(frames, made.y)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_classes_in_another_order_are_named_and_read_so(task, library):
    made = library(task)

    def turned(blocks):
        net = blocks["net"]
        return blocks | {"net": 1 - net if task == "binary" else net[:, [1, 2, 0]]}

    model = BlendClassifier().fit(turned(made.oof), made.y)
    found = "about the class 'no'" if task == "binary" else "['dog', 'fox', 'cat']"
    assert "'net'" in model.notes_[0] and found in model.notes_[0]
    expected = BlendClassifier().fit(made.oof, made.y).predict_proba(made.test)
    assert_allclose(model.predict_proba(turned(made.test)), expected, atol=1e-6)
    if task == "multiclass":
        named = {n: pd.DataFrame(each, columns=model.classes_) for n, each in made.test.items()}
        with pytest.raises(ValueError, match="only one has the classes' names"):
            model.predict(named)


@TASKS
def test_it_saves_without_pickle_and_has_a_report(task, library, tmp_path):
    made = library(task)
    model = blender(task).fit(made.oof, made.y)
    save(model, tmp_path / "blend.outfold")
    assert read_manifest(tmp_path / "blend.outfold")["pickled"] == []
    for again in (load(tmp_path / "blend.outfold"), pickle.loads(pickle.dumps(model))):
        assert_allclose(output(again, made.test), output(model, made.test))
        assert again.weights_.equals(model.weights_)
    test = {name: each[:300] for name, each in made.test.items()}
    scores = evaluate(model, test, made.y_test[:300])
    assert scores.iloc[0, 0] < scores.iloc[1, 0]
    for rows in ((), (test, made.y_test[:300])):
        write_report(model, tmp_path / "report.html", *rows)
        assert "gbm" in (tmp_path / "report.html").read_text("utf-8")


def test_it_follows_scikit_learn_and_needs_only_the_models_in_use(library):
    made = library()
    oof = pd.DataFrame(made.oof).set_axis(made.y.index[::-1] + 7)
    y = made.y.set_axis(oof.index)
    assert cross_val_score(clone(BlendRegressor("mae")), oof, y, cv=2).min() > 0.5
    good = pd.Series(LinearRegression().fit(oof, y).predict(oof), oof.index)
    model = BlendRegressor().fit({"good": good, "same": good}, y)
    assert model.oof_prediction_.index.equals(oof.index)
    assert_allclose(model.predict({model.weights_.index[0]: [50.0]}), [50])


@pytest.mark.parametrize(
    ("oof", "message"),
    [
        ({"a": np.zeros(9), "b": np.zeros(8)}, "'b' has 8 rows, but 'a' has 9"),
        ({"a": np.zeros((9, 2))}, r"'a' has the shape \(9, 2\)"),
        ({"a": ["x"] * 9}, "'a' does not hold numbers"),
        ({"a": np.r_[np.inf, np.zeros(8)]}, "'a' holds an infinite"),
        ({"a": np.full(9, np.nan)}, "No model predicted enough"),
        ({}, "no predictions to blend"),
        ({"a": pd.Series(range(9)), "b": pd.Series(range(9))[::-1]}, "'b'.*another order"),
    ],
)
def test_bad_input_is_named(oof, message):
    with pytest.raises(ValueError, match=message):
        BlendRegressor().fit(oof, np.arange(9.0))
