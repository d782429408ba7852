"""Quantiles, and several targets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, mean_pinball_loss, root_mean_squared_error

from outfold import AutoStackClassifier, AutoStackRegressor, evaluate, load, save, write_report

QUICK = {"learners": ["linear", "lightgbm_shallow"], "cv": 3, "n_jobs": 1}


def test_quantiles_hold_their_shares(amounts, tmp_path):
    (X, y), (new, truth) = amounts(4000), amounts(4000, 1)
    new.index += 500
    model = AutoStackRegressor(None, quantiles=[0.9, 0.1, 0.5], **QUICK).fit(X, y)
    quantiles = model.predict_quantiles(new)
    assert quantiles.columns.tolist() == [0.1, 0.5, 0.9]
    assert quantiles.index.equals(new.index)
    under = (truth.to_numpy()[:, None] <= quantiles).mean()
    assert_allclose(under, quantiles.columns, atol=0.05)
    assert_allclose(model.quantile_scores_["share under"], quantiles.columns, atol=0.03)
    assert_array_equal(model.predict(new), AutoStackRegressor(None, **QUICK).fit(X, y).predict(new))

    scores = evaluate(model, new, truth).loc["stack"]
    assert scores["share under quantile 0.9"] == under[0.9]
    assert scores["pinball loss (quantile 0.1)"] == pytest.approx(
        mean_pinball_loss(truth, quantiles[0.1], alpha=0.1)
    )
    save(model, tmp_path / "m")
    pd.testing.assert_frame_equal(load(tmp_path / "m").predict_quantiles(new), quantiles)
    write_report(model, tmp_path / "r.html")
    assert "Share of rows under it" in (tmp_path / "r.html").read_text("utf-8")


def test_close_quantiles_never_cross(amounts):
    model = AutoStackRegressor(None, quantiles=[0.5, 0.51, 0.52], **QUICK).fit(*amounts(300))
    assert (np.diff(model.predict_quantiles(3 * amounts(2000, 1)[0]), axis=1) >= 0).all()


@pytest.mark.parametrize("levels", [[], [10, 90], [0.5, 1], "0.5", [np.nan]])
def test_levels_must_lie_between_0_and_1(levels, amounts):
    with pytest.raises(ValueError, match="levels between 0 and 1"):
        AutoStackRegressor(quantiles=levels).fit(*amounts(50))


def test_quantiles_must_have_been_asked_for(amounts):
    X, y = amounts(50)
    with pytest.raises(ValueError, match="has no quantiles"):
        AutoStackRegressor(None, learners=["linear"]).fit(X, y).predict_quantiles(X)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_several_numbers_are_predicted_as_each_would_be_alone(container, amounts, tmp_path):
    X, y = amounts(400)
    Y = pd.DataFrame({"price": y, "change": X["b"] - X["c"] + np.sin(y)})
    model = AutoStackRegressor(None, **QUICK).fit(X, container(Y))
    alone = [AutoStackRegressor(None, **QUICK).fit(X, Y[name]) for name in Y]
    assert_array_equal(model.predict(X), np.column_stack([each.predict(X) for each in alone]))
    assert list(model.by_target_) == ([0, 1] if container is np.asarray else list(Y))
    assert [each.score_ for each in model.by_target_.values()] == [each.score_ for each in alone]
    assert model.score_ == np.mean([each.score_ for each in alone])
    assert len({id(each.stack_.encoder) for each in model.by_target_.values()}) == 1
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(X), model.predict(X))


def test_several_targets_are_evaluated_and_reported_by_name(amounts, tmp_path):
    X, y = amounts(400)
    Y = pd.DataFrame({"<price>": y, "change": X["b"] + np.sin(y)})
    model = AutoStackRegressor(None, **QUICK).fit(X[:300], Y[:300])
    scores, predicted = evaluate(model, X[300:], Y.iloc[300:, ::-1]), model.predict(X[300:])
    assert scores.loc["stack", "RMSE"] == pytest.approx(root_mean_squared_error(Y[300:], predicted))
    assert scores.loc["change: stack", "RMSE"] == pytest.approx(
        root_mean_squared_error(Y["change"][300:], predicted[:, 1])
    )
    assert not scores.attrs["cautions"]
    assert evaluate(model, X[:300], Y[:300]).attrs["cautions"]
    write_report(model, tmp_path / "r.html", X[300:], Y[300:])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Predicting <bdi>change" in page
    assert "Predicting <bdi>&lt;price&gt;" in page
    assert "<price>" not in page
    with pytest.raises(ValueError, match="a column for each of"):
        evaluate(model, X, Y["change"])


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes")])
def test_several_labels_each_get_their_own_threshold(labels, amounts):
    X, y = amounts(900)
    marks = pd.DataFrame({"rare": y > y.quantile(0.93), "usual": X["b"] + np.sin(y) > -1})
    Y = marks.map(lambda mark: labels[mark])
    model = AutoStackClassifier(None, scoring="f1", **QUICK).fit(X, Y)
    assert model.pos_label_.tolist() == [labels[1]] * 2
    assert model.threshold_[0] < 0.4
    assert_array_equal(model.predict(X) == labels[1], model.predict_proba(X) > model.threshold_)
    assert evaluate(model, X, Y).loc["stack", "F1"] == pytest.approx(
        f1_score(marks, model.predict(X) == labels[1], average="macro")
    )
    model.threshold_ = [0.9, 0.2]
    assert_array_equal(model.predict(X) == labels[1], model.predict_proba(X) > [0.9, 0.2])


def test_a_fault_in_one_target_names_it(amounts):
    X, y = amounts(60)
    with pytest.raises(ValueError, match=r"Target 'b'.*missing.*position 3"):
        AutoStackRegressor().fit(X, pd.DataFrame({"a": y, "b": y.mask(y.index == 3)}))
    with pytest.raises(ValueError, match="Target 'b' has more than two classes"):
        AutoStackClassifier().fit(X, pd.DataFrame({"a": y > 20, "b": y.index % 3}))
