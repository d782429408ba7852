"""A graph with a text branch and a table branch: its time, and that the text stays sparse.

    python benchmarks/graph.py TABLES

TABLES holds clothing_reviews/. The peer is scikit-learn's stacker, at its better `n_jobs`.
"""

import sys
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

from inputs import public_table
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from timing import at_each_n_jobs, compare

from outfold import (
    CountVectorizerWrapper,
    GraphPipeline,
    NumericalEncoder,
    NumImputer,
    OutSamplerTransformer,
)

TEXT = ["Title", "Review Text"]


class SparseOnlyLogit(LogisticRegression):
    def fit(self, X: Any, y: Any) -> Any:
        assert sparse.issparse(X), "The text block was made dense."
        return super().fit(X, y)


def main(tables: Path) -> None:
    _, X, y, *_ = public_table(tables / "clothing_reviews")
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
    graph = GraphPipeline(nodes, "encode - impute - lgbm - blender ; words - logit - blender")
    branches = [
        ("table", make_pipeline(encode, NumImputer(), lgbm)),
        ("text", make_pipeline(words, logit)),
    ]
    peers = at_each_n_jobs(StackingClassifier(branches, LogisticRegression(), cv=5))
    compare("text and table, fit", *(partial(each.fit, X, y) for each in (graph, *peers)))

    # In one process, where tracemalloc sees every Python object and NumPy array.
    tracemalloc.start()
    graph.set_params(n_jobs=1).fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    dense = 8 * len(X) * len(graph.get_input_features_at_node("logit"))
    print(f"peak memory {peak / 1e6:.0f} MB; a dense text block would take {dense / 1e6:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
