from itertools import product
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import QUICK, class_table, mixed_frame, regression_table
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    BlendRegressor,
    GraphPipeline,
    NumImputer,
    StackerRegressor,
    explain,
    importances,
    load,
    save,
)


def exact_shapley(predict, row, background):
    """By the definition, over every set of columns."""
    width = len(row)
    sets = np.array(list(product([False, True], repeat=width)))
    worth = predict(np.where(sets[:, None], row, background).reshape(-1, width))
    worth = worth.reshape(len(sets), -1).mean(axis=1)
    weights = np.array([1 / (width * comb(width - 1, min(n, width - 1))) for n in sets.sum(axis=1)])
    return [
        weights[~sets[:, at]] @ (worth[sets[:, at]] - worth[~sets[:, at]]) for at in range(width)
    ]


@pytest.mark.parametrize("classes", [False, True])
def test_it_comes_close_to_exact_shapley_values(classes):
    X, y = regression_table(800)
    kind = AutoStackClassifier if classes else AutoStackRegressor
    model = kind(**QUICK | {"learners": ["lightgbm", "kernel_ridge_smooth"]})
    model.fit(X, y > 1 if classes else y)
    predict = (lambda rows: model.predict_proba(rows)[:, 1]) if classes else model.predict
    exact = np.array([exact_shapley(predict, row, X[:50]) for row in X[-15:]])
    for n_walks, least in ((200, 0.99), (None, 0.95)):
        ours = explain(model, X[-15:], background=X[:50], n_walks=n_walks)
        assert np.corrcoef(exact.ravel(), ours.iloc[:, :-1].to_numpy().ravel())[0, 1] > least
    assert_allclose(ours["baseline"], predict(X[:50]).mean())
    assert_allclose(ours.sum(axis=1), predict(X[-15:]), atol=1e-9)


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_matrix, pd.DataFrame, lambda X: pl.DataFrame(X)]
)
def test_a_linear_model_gets_its_exact_values(container):
    X, y = regression_table(60)
    model = StackerRegressor([LinearRegression()]).fit(container(X), y)
    expected = (X - X.mean(axis=0)) * model.models_["linearregression"].coef_
    assert_allclose(explain(model, container(X)).iloc[:, :-1], expected, atol=1e-9)
    with pytest.raises(ValueError, match="typical rows as `background`"):
        explain(model, container(X[:2]))


def test_raw_columns_get_their_parts_in_any_batch_and_after_saving(shops, tmp_path):
    X, y = shops(400, 0)
    X["note"] = [" ".join(["very good"] * int(n) + [f"w{n:.1f}", "fit"]) for n in y]
    kinds = {"note": "text"}
    model = AutoStackRegressor(**QUICK, column_kinds=kinds, target_transform="log").fit(X, y)
    parts = explain(model, X[:30])
    assert list(parts) == [*X, "baseline"] and parts.index.equals(X.index[:30])
    assert_allclose(parts.sum(axis=1), model.predict(X[:30]), atol=1e-9)
    assert not parts["constant"].any()
    assert parts["note"].abs().mean() > 5 * parts["stamp"].abs().mean()
    assert parts["baseline"].iloc[0] == pytest.approx(y.mean(), rel=0.05)
    save(model, tmp_path / "m.outfold")
    alone = explain(load(tmp_path / "m.outfold"), X.drop(columns="constant").iloc[7].to_dict())
    assert_allclose(alone.iloc[0], parts.iloc[7], atol=1e-9)


def test_the_class_that_is_explained():
    X, y = class_table(3)
    model = AutoStackClassifier(**QUICK).fit(X, np.array(list("abc"))[y])
    probabilities = model.predict_proba(X[:9])
    assert_allclose(explain(model, X[:9]).sum(axis=1), probabilities.max(axis=1))
    assert_allclose(explain(model, X[:9], label="b").sum(axis=1), probabilities[:, 1])
    with pytest.raises(ValueError, match="not one of the classes"):
        explain(model, X[:9], label="d")
    model.fit(X, np.where(y, "usual", "rare"))
    assert_allclose(explain(model, X[:9]).sum(axis=1), model.predict_proba(X[:9])[:, 0])


def test_graphs_blends_and_an_exposure_are_explained(shops):
    X, y = shops(300, 0)
    numbers = X[["size", "patchy"]]
    graph = GraphPipeline({"fill": NumImputer(), "top": LogisticRegression()}, "fill - top")
    graph.fit(numbers, y > 3)
    assert_allclose(explain(graph, numbers).sum(axis=1), graph.predict_proba(numbers)[:, 1])
    blend = BlendRegressor().fit(
        oof := {"a": y + X["size"], "b": y - X["size"][::-1].to_numpy()}, y
    )
    assert_allclose(explain(blend, oof).sum(axis=1), blend.predict(oof), atol=1e-9)
    rate = AutoStackRegressor(**QUICK, exposure_column="years", scoring="poisson").fit(X, y)
    assert explain(rate, X[:50])["years"].corr(X["years"][:50]) > 0.95


def test_importances_agree_with_scikit_learns():
    (X, y), (X_test, y_test) = mixed_frame(400), mixed_frame(1000, seed=1)
    model = AutoStackRegressor(**QUICK, scoring="mae").fit(X.assign(same=1), y)
    X_test["same"] = 1
    ours = importances(model, X_test, y_test)
    theirs = permutation_importance(model, X_test, y_test, scoring="neg_mean_absolute_error")
    gaps = (ours["importance"] - pd.Series(theirs.importances_mean, list(X_test))[ours.index]).abs()
    assert (gaps <= 4 * ours["se"] + 1e-3).all()
    assert ours.loc["same"].tolist() == [0, 0]
    assert set(ours.index[:2]) == {"size", "colour"} and ours.attrs["metric"] == "MAE"


def test_importances_of_several_targets():
    X, _ = regression_table()
    model = AutoStackRegressor(**QUICK).fit(X, y := pd.DataFrame({"u": X[:, 0], "v": X[:, 3]}))
    found = importances(model, X, y)
    assert (found.loc["u"].index[0], found.loc["v"].index[0]) == ("x0", "x3")
    with pytest.raises(ValueError, match="one target"):
        explain(model, X)


def test_predict_takes_a_dict_and_a_list_of_dicts(shops):
    X, y = shops(200, 0)
    auto = AutoStackRegressor(**QUICK).fit(X, y)
    stacker = StackerRegressor([LinearRegression()]).fit(X[["size", "years"]], y)
    records = X[:20].astype(object).where(X[:20].notna(), None).to_dict("records")
    for model in (auto, stacker):
        expected = model.predict(X[:20])
        assert_allclose(model.predict(records), expected)
        assert_allclose(model.predict(X[:20].to_dict("list")), expected)
        assert_allclose([model.predict(each)[0] for each in records], expected)
        lacking = {name: cell for name, cell in records[0].items() if name != "size"}
        for rows in (lacking, [records[1], lacking]):
            with pytest.raises(ValueError, match="no column 'size'"):
                model.predict(rows)
