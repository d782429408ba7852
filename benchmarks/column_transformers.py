"""The column-wise transformers, beside scikit-learn's own in a `ColumnTransformer`."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from inputs import sales
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from timing import compare

from outfold import CountVectorizerWrapper, NumericalEncoder, NumImputer

LEVELS, NUMBERS = ["city", "plan", "paid"], ["rooms", "area", "latitude", "score"]
PAIRS = [
    (NumericalEncoder(LEVELS), (OneHotEncoder(sparse_output=False), LEVELS)),
    (NumImputer(columns_to_use=NUMBERS), (SimpleImputer(add_indicator=True), NUMBERS)),
    (CountVectorizerWrapper(columns_to_use=["note"]), (CountVectorizer(), "note")),
]


def main() -> None:
    for n_rows in (500, 100_000):
        words = np.random.default_rng(0).integers(3000, size=(n_rows, 12))
        frame = sales(n_rows).assign(note=[" ".join(f"w{k}" for k in row) for row in words])
        containers: dict[str, pd.DataFrame | pl.DataFrame] = {
            "pandas": frame,
            "polars": pl.from_pandas(frame),
        }
        for container, X in containers.items():
            for ours, step in PAIRS:
                both = ours, make_column_transformer(step)
                label = f"{container}, {n_rows:,} rows: {type(ours).__name__}"
                compare(f"{label}, fit", *(partial(each.fit_transform, X) for each in both))
                if n_rows == 500:
                    compare(f"{label}, one row", *(partial(each.transform, X[:1]) for each in both))


if __name__ == "__main__":
    main()
