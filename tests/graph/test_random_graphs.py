"""Random small graphs, against an evaluator that follows the definitions, one node at a time."""

import numpy as np
import pandas as pd
import pytest
from helpers import regression_table
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from outfold import GraphPipeline, OutSamplerTransformer, PassThrough

SPLITTERS = [
    KFold(3, shuffle=True, random_state=0),
    RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    TimeSeriesSplit(6),
]


def random_graph(rng):
    """Each node's kind, estimator and parents. The last takes up every loose end."""
    nodes = {}
    for number in range(rng.integers(3, 8)):
        kind = rng.choice(["free", "reads y", "oof"], p=[0.3, 0.3, 0.4])
        estimator = {
            "free": [StandardScaler(), MaxAbsScaler(), PassThrough()][rng.integers(3)],
            "reads y": SelectKBest(lambda X, y: np.abs(X.T @ np.sin(9 * y)) + ties(X), k=1),
            "oof": Ridge(rng.uniform(1, 50)),
        }[kind]
        parents = rng.permutation(list(nodes))[: rng.integers(0, 3) + (number > 2)]
        nodes[f"n{number}"] = (kind, estimator, [str(parent) for parent in parents])
    used = {parent for _, _, parents in nodes.values() for parent in parents}
    return nodes | {"last": ("final", Ridge(), [name for name in nodes if name not in used])}


def ties(X):
    return 1e-6 * np.arange(X.shape[1])


class Naive:
    """Tables hold the training rows and then the new rows. NaN marks a row without a value."""

    def __init__(self, nodes, X, y, new, folds):
        self.nodes, self.X, self.y, self.folds = nodes, np.vstack([X, new]), y, folds

    def is_exposed(self, name):
        kind, _, parents = self.nodes[name]
        return kind == "reads y" or (kind == "free" and any(map(self.is_exposed, parents)))

    def input(self, name, train=None):
        tables = [self.output(parent, train) for parent in self.nodes[name][2]]
        return np.hstack(tables or [self.X])

    def fit_and_apply(self, name, train=None):
        table = self.input(name, train)
        known = np.flatnonzero(~np.isnan(table).any(axis=1))
        rows = np.intersect1d(known, np.arange(len(self.y)) if train is None else train)
        if not len(rows):
            return np.full((len(table), 1), np.nan)
        model = clone(self.nodes[name][1]).fit(table[rows], self.y[rows])
        made = getattr(model, "predict", None) or model.transform
        values = made(table[known]).reshape(len(known), -1)
        return pd.DataFrame(values, index=known).reindex(range(len(table))).to_numpy(copy=True)

    def output(self, name, train=None):
        if self.nodes[name][0] != "oof":
            return self.fit_and_apply(name, train if self.is_exposed(name) else None)
        by_fold = np.full((len(self.y), len(self.folds)), np.nan)
        usable = np.flatnonzero(~np.isnan(self.input(name)).any(axis=1))
        for number, (rows, test) in enumerate(self.folds):
            by_fold[test, number] = self.fit_and_apply(name, np.intersect1d(rows, usable))[test, 0]
        table = self.fit_and_apply(name)
        table[: len(self.y), 0] = pd.DataFrame(by_fold).mean(axis=1)
        return table


@pytest.mark.parametrize("seed", range(36))
def test_a_random_graph_equals_the_naive_evaluator(seed):
    nodes, cv = random_graph(np.random.default_rng(seed)), SPLITTERS[seed % 3]
    (X, y), (new, _) = regression_table(70, seed), regression_table(10, 99)
    naive = Naive(nodes, X, y, new, list(cv.split(X)))
    naive.output = remembering(naive.output)
    models = {
        name: OutSamplerTransformer(estimator, cv=cv) if kind == "oof" else estimator
        for name, (kind, estimator, _) in nodes.items()
    }
    edges = [(parent, name) for name, (_, _, parents) in nodes.items() for parent in parents]
    container = pd.DataFrame if seed % 2 else np.asarray
    graph = GraphPipeline(models, edges, n_jobs=1).fit(container(X), y)
    assert_allclose(graph.predict(container(new)), naive.output("last")[70:, 0], atol=1e-8)


def remembering(output):
    """Only to save time: the same question gets the same answer."""
    answers = {}

    def answer(name, train=None):
        key = name, None if train is None else train.tobytes()
        if key not in answers:
            answers[key] = output(name, train)
        return answers[key]

    return answer
