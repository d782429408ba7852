import numpy as np
import pandas as pd
import pytest
from helpers import Fails, ReturnsNan, Spy, mixed_frame, regression_table
from lightgbm import LGBMRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from outfold import (
    CountVectorizerWrapper,
    GraphPipeline,
    NumImputer,
    OutSamplerTransformer,
    PassThrough,
)

NODES = {"a": PassThrough(), "b": PassThrough(), "top": Ridge()}


@pytest.mark.parametrize(
    ("models", "edges", "message"),
    [
        (NODES, "a - b - tops", "Unknown node 'tops' in edges. Did you mean 'top'"),
        (NODES, ("a", "top"), r"No edge uses \['b'\]"),
        (NODES, [("a", "b"), ("a", "top")], r"several last nodes: \['b', 'top'\]"),
        (NODES, "a - b - a - top", "cycle: 'a' -> 'b' -> 'a'"),
        (NODES, None, "have no edges"),
        (NODES, [("a", "b"), "top"], "edges must be a list of paths"),
        ({}, None, "models is empty"),
        ([Ridge()], None, "models must be a dict"),
        ([("a", Ridge()), ("a", Ridge())], None, "Two nodes are named 'a'"),
        ({"a__b": Ridge()}, None, "'a__b' has a name that reads as a parameter"),
        ({"edges": Ridge()}, None, "'edges' has a name that reads as a parameter"),
        ({"a": Ridge}, None, r"Node 'a' is a class. Create an instance: Ridge\(\)"),
        ([("a", OutSamplerTransformer(Ridge)), ("b", Ridge())], None, "Node 'a' is a class"),
        ([("a", "drop"), ("b", Ridge())], None, "Node 'a' needs a `fit` method"),
        ({"a": OutSamplerTransformer(StandardScaler())}, None, "'a' needs a `predict` method"),
        ({"a": OutSamplerTransformer(Ridge(), 3, 0, "list")}, None, "'a' has desired_output_type"),
        ([("stack", LogisticRegression()), ("b", Ridge())], None, "'stack' is a classifier"),
        ([("a", OutSamplerTransformer(Ridge(), 999)), ("b", Ridge())], None, "'a' cannot split"),
        ([("stack", Fails(180)), ("b", Ridge())], None, "Node 'stack' failed in fold 1.*luck"),
        ([("a", ReturnsNan()), ("b", Ridge())], None, "Node 'a' failed.*NaN"),
    ],
)
def test_a_bad_graph_is_refused_by_name(models, edges, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        GraphPipeline(models, edges, n_jobs=1).fit(*regression_table())


def test_a_dash_inside_a_name():
    graph = GraphPipeline({"pre-pare": PassThrough(), "top": Ridge()}, "pre-pare - top")
    assert list(graph.fit(*regression_table()).models_) == ["pre-pare", "top"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("tops__x", "Unknown node 'tops' in the fit argument"),
        ("x", "write `<node>__x`"),
        ("a__groups", "Write `groups=`"),
    ],
)
def test_a_bad_fit_argument(argument, message):
    X, y = regression_table()
    with pytest.raises((TypeError, ValueError), match=message):
        GraphPipeline([("a", Ridge()), ("top", Ridge())]).fit(X, y, **{argument: np.ones(200)})


@pytest.mark.parametrize(
    ("branch", "blender", "fix"),
    [
        (PassThrough(), Ridge(), r"\['colour', 'note'\]. Put a NumericalEncoder"),
        (PassThrough("NUM"), Ridge(), "Put a NumImputer"),
        (CountVectorizerWrapper(columns_to_use="note"), BayesianRidge(), "TruncatedSVD"),
    ],
)
def test_a_table_that_the_blender_cannot_take_is_refused_before_any_fold(
    spied, branch, blender, fix
):
    nodes = {"spy": Spy(), "branch": branch, "top": blender}
    with pytest.raises(ValueError, match=f"Node 'top' cannot take what node 'branch'.*{fix}"):
        GraphPipeline(nodes, "spy - top ; branch - top", n_jobs=1).fit(*mixed_frame())
    assert not spied


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (StandardScaler(), "Put a NumericalEncoder"),
        (LGBMRegressor(), "Put a NumericalEncoder"),
        (NumImputer(), "'colour' does not hold numbers"),
        (CountVectorizer(), "turned 200 rows into 5.*CountVectorizerWrapper"),
    ],
)
def test_a_node_that_fails_is_named_with_the_fix(node, message):
    with pytest.raises(ValueError, match=f"(?s)Node 'bad' failed.*{message}"):
        GraphPipeline([("bad", node), ("top", Ridge())]).fit(*mixed_frame())


@pytest.mark.parametrize("node", [NumImputer(), StandardScaler(), Ridge()])
def test_a_column_of_dates_is_named(node):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=20), "size": np.arange(20.0)})
    with pytest.raises((TypeError, ValueError), match=r"columns of dates: \['day'\]"):
        GraphPipeline([("first", node), ("top", Ridge())]).fit(X, X["size"])


def test_one_string_is_not_read_as_a_row_for_each_letter():
    graph = GraphPipeline([("bag", CountVectorizerWrapper()), ("top", Ridge())])
    with pytest.raises(TypeError, match="put it in a list"):
        graph.fit(["good fit", "poor fit"], [1.0, 0.0]).predict("good")


def test_a_models_parameter_set_on_its_oof_node():
    graph = GraphPipeline([("ridge", OutSamplerTransformer(Ridge())), ("top", Ridge())])
    with pytest.raises(ValueError, match="write 'model__alpha'"):
        graph.set_params(ridge__alpha=2)
