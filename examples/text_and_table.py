"""Stack a model of the text and a model of the other columns, on reviews of clothes.

python examples/text_and_table.py FOLDER

FOLDER holds train.parquet and test.parquet, cut from Nick Brooks's "Women's E-Commerce Clothing
Reviews" (Kaggle), without the column Rating.
"""

import argparse
from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from outfold import (
    CountVectorizerWrapper,
    GraphPipeline,
    NumericalEncoder,
    NumImputer,
    OutSamplerTransformer,
)

TARGET = "Recommended IND"
TEXT = ["Title", "Review Text"]


def two_branches(other_columns: list[str]) -> GraphPipeline:
    return GraphPipeline(
        models={
            "encode": NumericalEncoder(columns_to_use=other_columns),
            "impute": NumImputer(),
            "table": OutSamplerTransformer(LGBMClassifier(learning_rate=0.03), cv=5),
            "words": CountVectorizerWrapper(columns_to_use=TEXT, min_df=2, tfidf=True),
            "text": OutSamplerTransformer(LogisticRegression(max_iter=1000), cv=5),
            "blender": LogisticRegression(),
        },
        edges="encode - impute - table - blender ; words - text - blender",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Stack a text branch and a table branch.")
    parser.add_argument("folder", type=Path, help="holds train.parquet and test.parquet")
    folder = parser.parse_args().folder
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    y_train, y_test = train.pop(TARGET), test.pop(TARGET)

    graph = two_branches([name for name in train if name not in TEXT]).fit(train, y_train)

    for branch in ("table", "text"):
        probabilities = graph.get_subpipeline(branch).transform(test)
        print(f"{branch:9} test AUC {roc_auc_score(y_test, probabilities):.4f}")
    print(f"together  test AUC {roc_auc_score(y_test, graph.predict_proba(test)[:, 1]):.4f}")


if __name__ == "__main__":
    main()
