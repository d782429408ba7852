"""Time graphs against their peers, and check that a text block stays sparse.

python benchmarks/graph.py FOLDER [--repeats 3] [--n-jobs -1]

FOLDER holds spambase/ and clothing_reviews/, each with train.parquet and info.json.
The aim for three OOF nodes into a blender is at most 1.1x the time of StackerClassifier.
"""

import argparse
import json
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from outfold import (
    CountVectorizerWrapper,
    GraphPipeline,
    NumericalEncoder,
    NumImputer,
    OutSamplerTransformer,
    StackerClassifier,
)

TEXT = ["Title", "Review Text"]


class SparseOnlyLogit(LogisticRegression):
    def fit(self, X: Any, y: Any) -> Any:
        assert sparse.issparse(X), "The text block was made dense."
        return super().fit(X, y)


def load(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    X = pd.read_parquet(folder / "train.parquet")
    return X, X.pop(json.loads((folder / "info.json").read_text())["target"])


def seconds_to_fit(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    start = time.perf_counter()
    clone(model).fit(X, y)
    return time.perf_counter() - start


def compare(title: str, graph: Any, peer: Any, table: Any, repeats: int) -> None:
    # They take turns, and the best run counts: only a first run pays for starting workers.
    runs = [[seconds_to_fit(model, *table) for model in (peer, graph)] for _ in range(repeats)]
    theirs, ours = np.min(runs, axis=0)
    print(title)
    print(f"  {type(peer).__name__:19}{theirs:.2f} s")
    print(f"  GraphPipeline      {ours:.2f} s")
    print(f"  ratio              {ours / theirs:.2f}")


def three_members(folder: Path, repeats: int, n_jobs: int) -> None:
    members = {
        "rf": RandomForestClassifier(50),
        "lgbm": LGBMClassifier(),
        "logit": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    }
    nodes = {name: OutSamplerTransformer(model, 5, 0) for name, model in members.items()}
    edges = [(name, "blender") for name in members]
    graph = GraphPipeline({**nodes, "blender": LogisticRegression()}, edges, n_jobs=n_jobs)
    stacker = StackerClassifier(members, 5, LogisticRegression(), n_jobs=n_jobs)
    X, y = load(folder / "spambase")
    X = X.rename(columns=lambda name: name.replace("[", "bracket"))  # LightGBM refuses it.
    compare("Three members, on spambase", graph, stacker, (X, y), repeats)


def two_branches(folder: Path, repeats: int, n_jobs: int) -> None:
    X, y = load(folder / "clothing_reviews")
    encode = NumericalEncoder(columns_to_use=[name for name in X if name not in TEXT])
    words = CountVectorizerWrapper(columns_to_use=TEXT, tfidf=True)
    lgbm, logit = LGBMClassifier(verbose=-1), SparseOnlyLogit(max_iter=1000)
    nodes = {
        "encode": encode,
        "impute": NumImputer(),
        "lgbm": OutSamplerTransformer(lgbm, cv=5),
        "words": words,
        "logit": OutSamplerTransformer(logit, cv=5),
        "blender": LogisticRegression(),
    }
    edges = "encode - impute - lgbm - blender ; words - logit - blender"
    graph = GraphPipeline(nodes, edges, n_jobs=n_jobs)
    branches = {
        "table": make_pipeline(encode, NumImputer(), lgbm),
        "text": make_pipeline(words, logit),
    }
    peer = StackingClassifier(list(branches.items()), LogisticRegression(), cv=5, n_jobs=n_jobs)
    compare("Text and table, on clothing_reviews", graph, peer, (X, y), repeats)

    # In one process, where tracemalloc sees every Python object and NumPy array.
    tracemalloc.start()
    graph.set_params(n_jobs=1).fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    width = len(graph.get_input_features_at_node("logit"))
    print(f"  peak traced memory {peak / 1e6:.0f} MB")
    print(
        f"  the text block, {len(X):,} x {width:,}, would take {len(X) * width * 8e-6:.0f} MB dense"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time graphs against their peers.")
    parser.add_argument("folder", type=Path, help="holds spambase/ and clothing_reviews/")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--n-jobs", type=int, default=-1)
    options = parser.parse_args()
    three_members(options.folder, options.repeats, options.n_jobs)
    two_branches(options.folder, options.repeats, options.n_jobs)


if __name__ == "__main__":
    main()
