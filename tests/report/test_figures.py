"""What the page says, against scikit-learn and NumPy."""

import re

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge

from outfold import StackerRegressor, StackSearchRegressor
from outfold.cli.demo import generated_flats
from outfold.ensemble.result import figure
from outfold.report.diagnostics import calibration_points, confusion

DIGITS = 1e-3


def counts(page):
    return [[int(cell) for cell in row[1:]] for row in page.rows["diagnostics"][1:]]


def test_a_log_model_is_scored_in_the_targets_units(regression):
    model, X, y, page = regression
    stack, _, baseline = page.scores
    assert stack == approx(metrics.root_mean_squared_error(y, model.predict(X)), DIGITS)
    assert baseline == approx(np.std(y), DIGITS)
    assert "300 test rows" in page.text("verdict")
    assert page.column("verdict", 3)["stack"] == approx(model.score(X, y), DIGITS)


def test_weighted_test_rows(report, regression):
    model, X, y, _ = regression
    weights = X["floor"] ** 2
    expected = metrics.root_mean_squared_error(y, model.predict(X), sample_weight=weights)
    page = report(model, X, y, sample_weight=weights)
    assert "are weighted" in page.text("verdict")
    assert "are weighted" not in regression.page.text("verdict")
    assert [page.scores[0], page.column("verdict", 2)["stack"]] == approx([expected] * 2, DIGITS)
    with pytest.raises(ValueError, match="each of the 300 rows"):
        report(model, X, y, sample_weight=-weights)


def test_the_verdict_on_test_rows(case_of, regressors):
    stacker = StackerRegressor(regressors, scoring="neg_mean_absolute_error")
    model, X, y, page = case_of(stacker, *make_friedman1(400, 5, random_state=0))
    errors = {name: each.predict(X) - y for name, each in model.models_.items()}
    best, missed = model.leaderboard_.index[2], np.abs(model.predict(X) - y)
    expected = [missed.mean(), np.abs(errors[best]).mean(), np.abs(y - np.median(y)).mean()]
    assert page.scores == approx(expected, DIGITS)
    assert f"± {missed.std(ddof=1) / np.sqrt(len(y)):.2g}" in page.text("verdict")
    assert page.rows["likeness"][1][2] == f"{np.corrcoef(*errors.values())[0, 1]:.2f}"
    assert float(page.rows["selection"][-1][2]) == approx(missed.mean(), DIGITS)


def test_two_classes_are_about_the_rare_one_at_the_tuned_cut(binary):
    model, X, y, page = binary
    assert model.threshold_ != 0.5
    stack, _, baseline = page.scores
    assert stack == approx(metrics.f1_score(y, model.predict(X), pos_label="leaves"), DIGITS)
    assert baseline == approx(metrics.f1_score(y, ["leaves"] * len(y), pos_label="leaves"), DIGITS)
    area = metrics.roc_auc_score(y == "leaves", model.predict_proba(X)[:, 0])
    assert f"leaves AUC {area:.3f}" in page.text("diagnostics")
    assert counts(page) == metrics.confusion_matrix(y, model.predict(X)).tolist()


def test_several_classes(multiclass):
    model, X, y, page = multiclass
    given, shares = model.predict_proba(X), y.value_counts(normalize=True)
    assert page.scores[0] == approx(metrics.log_loss(y, given), DIGITS)
    assert page.scores[2] == approx(-(shares * np.log(shares)).sum(), DIGITS)
    for label, column in zip(model.classes_, given.T, strict=True):
        area = metrics.roc_auc_score(y == label, column)
        assert f"{label} AUC {area:.3f}" in page.text("diagnostics")
    assert counts(page) == metrics.confusion_matrix(y, model.predict(X)).tolist()


def test_without_test_rows_the_fits_own_rows_serve(report, regression):
    model, rent = regression.model, generated_flats(600)["rent"][:300]
    page, errors = report(model), model.oof_.sub(rent, axis=0)
    best = np.sqrt((errors**2).mean()).min()
    assert page.scores == approx([-model.score_, best, np.std(rent)], DIGITS)
    assert page.rows["likeness"][1][2] == f"{errors.corr().iloc[0, 1]:.2f}"
    assert f"within {np.median(np.abs(held_out_errors(model))):#.3g}" in page.text("diagnostics")
    assert "300 training rows" in page.text("diagnostics")
    assert "needs test rows" in page.text("importance")


def held_out_errors(model):
    return np.exp(model.result_.held_out.block[:, 0]) - model.result_.held_out.target


@pytest.mark.parametrize("searched", [False, True])
def test_a_selection_score_never_passes_for_honest(report, regressors, searched):
    model = StackerRegressor(regressors, blender=Ridge(), n_jobs=1)
    if searched:
        model = StackSearchRegressor(regressors, strategy="exhaustive", holdout=0, n_jobs=1)
    page = report(model.fit(*make_friedman1(200, 5, random_state=0)))
    leaky = figure(model.leaderboard_.loc["stack", "selection_score"])
    assert "no honest" in page.text("verdict")
    assert leaky not in page.text("verdict") + page.text("leaderboard")
    if searched:
        assert re.search(f"{leaky}.*tend to be too good", page.text("selection"))


def test_a_model_of_noise_is_called_out(case_of, regressors, regression):
    rng = np.random.default_rng(0)
    page = case_of(StackerRegressor(regressors), rng.random((200, 3)), rng.random(200)).page
    assert "not clearly better" in page.text("verdict")
    assert "not clearly better" not in regression.page.text("verdict")


def test_calibration_points():
    rng = np.random.default_rng(0)
    given = rng.random(1000).round(1)
    happened = (rng.random(1000) < given**2).astype(float)
    observed, predicted = calibration_curve(happened, given, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(calibration_points(happened, given), [predicted, observed])


def test_the_rarest_of_many_classes_share_a_row():
    actual = np.repeat(np.arange(40), np.arange(40) + 1)
    decided = np.random.default_rng(0).permutation(actual)
    grid = confusion(actual, decided, [str(k) for k in range(40)])
    assert grid.labels == [*map(str, range(31, 40)), "the other 31 classes"]
    assert (grid.values[:9, :9] == metrics.confusion_matrix(actual, decided)[31:, 31:]).all()
    assert grid.values.sum() == len(actual)
