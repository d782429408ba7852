"""Every kind of model and input, and what is refused."""

import copy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification, make_friedman1, make_multilabel_classification
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from outfold import GraphPipeline, StackerClassifier, StackerRegressor, load, save
from outfold.cli.demo import generated_flats
from outfold.report import plots, write_report
from outfold.tables.profile import SourceFile
from outfold.tables.reading import ColumnFormat


def close(value):
    return pytest.approx(value, 1e-3)


def test_names_stay_text(multiclass, odd_names):
    page = multiclass.page
    for part in ("leaderboard", "likeness", "diagnostics", "importance", "columns"):
        assert all(name in page.text(part) for name in odd_names)
    assert odd_names[0] in page.text("stack")
    assert "Predicting </title><script>" in page.text("verdict")
    assert "script" not in page.tags
    assert page.tags.count("img") == 2


def test_a_loaded_model_gives_the_same_page(report, regression, tmp_path):
    save(regression.model, tmp_path / "model.outfold")
    page = report(load(tmp_path / "model.outfold"), regression.X, regression.y)
    for part in ("verdict", "stack", "leaderboard", "likeness", "diagnostics", "columns"):
        assert page.text(part) == regression.page.text(part)


def test_how_the_columns_were_read(report, regression):
    model = copy.copy(regression.model)
    formats = {
        "area": ColumnFormat("number", ",", unit="m²"),
        "listed": ColumnFormat("date", dayfirst=True),
    }
    source = SourceFile(["Miete"], None, formats, {"owner": "groups"})
    model.result_ = replace(model.result_, profile=replace(model.profile_, source=source))
    page = report(model)
    assert page.rows["columns"][1:4] == [
        ["flat_id", "left out", "identifier"],
        ["owner", "left out", "groups"],
        ["listed", "date", "day first"],
    ]
    assert ["area", "number", "decimal comma; in m²"] in page.rows["columns"]
    assert "Predicting Miete" in page.text("verdict")


def test_a_second_layer_is_mentioned(report, regression):
    model = load(Path(__file__).parents[1] / "saved_models/format_1/linear_crossed.outfold")
    assert model.leaderboard_.loc["stack", "status"] == "blend and second layer"
    assert "A second layer" in report(model).text("stack")
    assert "second layer" not in regression.page.text("stack")


def test_a_graph(case_of, report, regressors):
    nodes = {"scale": StandardScaler(), **regressors, "top": Ridge()}
    graph = GraphPipeline(nodes, "scale - knn - top; linear - top")
    model, X, y, page = case_of(graph, *make_friedman1(200, 5, random_state=0))
    scores = page.column("leaderboard", 1)
    assert scores.keys() == {"stack", "linear", "knn"}
    for name, fitted in (("stack", model), ("linear", model.models_["linear"])):
        assert scores[name] == close(metrics.root_mean_squared_error(y, fitted.predict(X)))
    bare = report(model)
    for part in ("leaderboard", "likeness", "diagnostics", "importance"):
        assert "needs test rows" in bare.text(part)


def test_several_targets(case_of, regressors):
    X, y = make_friedman1(200, 5, random_state=0)
    y = pd.DataFrame({"height": y, "width": X[:, 0]})
    model, X, y, page = case_of(StackerRegressor(regressors), X, y)
    assert page.scores[0] == close(metrics.root_mean_squared_error(y, model.predict(X)))
    assert "Residuals: width" in page.text("diagnostics")


def test_several_labels(case_of):
    stacker = StackerClassifier([KNeighborsClassifier(5), KNeighborsClassifier(15)], cv=2)
    model, X, y, page = case_of(stacker, *make_multilabel_classification(200, 4, random_state=0))
    assert f"{np.mean(model.predict(X) == y):.1%} of the" in page.text("diagnostics")


def test_a_stack_without_probabilities(case_of):
    stacker = StackerClassifier([LinearSVC(), LogisticRegression()], 2, RidgeClassifier())
    model, X, y, page = case_of(stacker, *make_classification(200, 5, random_state=0))
    assert page.scores[0] == close(metrics.accuracy_score(y, model.predict(X)))
    assert "gives no probabilities" in page.text("diagnostics")


def test_a_list_of_texts(report):
    texts, y = ["good fine", "bad poor", "fine day", "poor day"] * 10, [1, 0] * 20
    member = make_pipeline(CountVectorizer(), MultinomialNB())
    page = report(StackerClassifier([member], cv=2, n_jobs=1).fit(texts, y), texts, y)
    assert "not a table" in page.text("columns")


def test_rows_of_one_class_or_a_single_row(report, binary, regression):
    rows = (binary.y == "stays").to_numpy()
    assert "no ROC curve" in report(binary.model, binary.X[rows], binary.y[rows]).text(
        "diagnostics"
    )
    page = report(regression.model, regression.X[:1], regression.y[:1])
    assert "1 test row." in page.text("verdict")
    assert " nan" not in page.text("verdict") + page.text("likeness") + page.text("importance")


def test_training_rows_given_as_test_rows_are_noticed(report, regression):
    flats = generated_flats(600)[:300]
    assert "far too good" in report(regression.model, flats, flats["rent"]).text("verdict")
    assert "far too good" not in regression.page.text("verdict")


def test_bad_input_is_refused(regression, binary, tmp_path):
    model, X, y, _ = regression
    transformer = GraphPipeline([("scale", StandardScaler())], n_jobs=1).fit(binary.X)
    for arguments, error, message in [
        ((Ridge(),), TypeError, "not for 'Ridge'"),
        ((StackerRegressor([Ridge()]),), NotFittedError, "not fitted"),
        ((transformer,), ValueError, "predicts no target"),
        ((model, X), ValueError, "both X_test and y_test"),
        ((model, X, y[:5]), ValueError, "300 rows but its target has 5"),
        ((model, X[:0], y[:0]), ValueError, "table is empty"),
        ((model, X, y.shift()), ValueError, r"missing \(NaN\) or infinite in 1 of 300"),
        ((model, X, X["district"]), ValueError, "must hold numbers"),
        ((model, X.drop(columns="area"), y), ValueError, "no column 'area'"),
        ((binary.model, binary.X, binary.y.str.upper()), ValueError, "not one of the training"),
    ]:
        with pytest.raises(error, match=message):
            write_report(arguments[0], tmp_path / "report.html", *arguments[1:])
    with pytest.raises(FileNotFoundError, match="does not exist"):
        write_report(model, tmp_path / "absent" / "report.html")
    assert not list(tmp_path.iterdir())


def test_a_failure_leaves_the_old_page(regression, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(plots, "residuals", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(regression.model, path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_libraries_load_only_when_used_and_pyplot_never():
    script = """
import sys
from outfold.report import plots
assert not {"matplotlib", "jinja2"} & set(sys.modules)
plots.roc([([0, 1], [0, 1])])
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
