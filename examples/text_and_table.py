"""Stack a model of the text and a model of the other columns, on reviews of clothes.

python examples/text_and_table.py FOLDER

FOLDER holds train.parquet and test.parquet, cut from Nick Brooks's "Women's E-Commerce Clothing
Reviews" (Kaggle), without the column Rating.

The text holds nearly all of the signal here, so expect the stack to match it and gain little.
"""

import argparse
from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import FunctionTransformer

from outfold import (
    CountVectorizerWrapper,
    GraphPipeline,
    NumericalEncoder,
    NumImputer,
    OutSamplerTransformer,
)

TARGET = "Recommended IND"
TEXT = ["Title", "Review Text"]


def log_odds(probabilities: pd.DataFrame) -> pd.DataFrame:
    return logit(probabilities.clip(1e-6, 1 - 1e-6))


def two_branches(other_columns: list[str]) -> GraphPipeline:
    return GraphPipeline(
        models={
            "encode": NumericalEncoder(columns_to_use=other_columns),
            "impute": NumImputer(),
            "table": OutSamplerTransformer(LGBMClassifier(learning_rate=0.03), cv=5),
            "words": CountVectorizerWrapper(columns_to_use=TEXT, min_df=2, tfidf=True),
            "text": OutSamplerTransformer(LogisticRegression(max_iter=1000), cv=5),
            # Evidence adds up in log-odds. In probabilities, which crowd near 1, a weak branch
            # would reorder the rows that a strong one is sure of.
            "odds": FunctionTransformer(log_odds),
            "blender": LogisticRegression(),
        },
        edges="encode - impute - table - odds ; words - text - odds - blender",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Stack a text branch and a table branch.")
    parser.add_argument("folder", type=Path, help="holds train.parquet and test.parquet")
    folder = parser.parse_args().folder
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    y_train, y_test = train.pop(TARGET), test.pop(TARGET)

    graph = two_branches([name for name in train if name not in TEXT]).fit(train, y_train)

    predictions = {name: graph.get_subpipeline(name).transform(test) for name in ("table", "text")}
    predictions["together"] = graph.predict_proba(test)[:, 1]
    for name, probabilities in predictions.items():
        auc, loss = roc_auc_score(y_test, probabilities), log_loss(y_test, probabilities)
        print(f"{name:9} test AUC {auc:.4f}  log loss {loss:.4f}")


if __name__ == "__main__":
    main()
