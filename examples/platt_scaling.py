"""Mend the probabilities of a class-weighted forest by Platt scaling, and plot their reliability.

python examples/platt_scaling.py FOLDER TARGET [--plot reliability.png]

FOLDER holds train.parquet and test.parquet, with a TARGET column of two classes and no free text.
The plot needs Matplotlib.
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from outfold import GraphPipeline, NumericalEncoder, NumImputer, OutSamplerTransformer


def main() -> None:
    parser = argparse.ArgumentParser(description="Platt scaling, with a reliability plot.")
    parser.add_argument("folder", type=Path, help="holds train.parquet and test.parquet")
    parser.add_argument("target", help="the column to predict")
    parser.add_argument("--plot", type=Path, default=Path("reliability.png"))
    options = parser.parse_args()
    train = pd.read_parquet(options.folder / "train.parquet")
    test = pd.read_parquet(options.folder / "test.parquet")
    y_train, y_test = train.pop(options.target), test.pop(options.target)

    # Balanced weights help a shallow forest to rank a rare class, and inflate its probabilities.
    forest = RandomForestClassifier(max_depth=6, class_weight="balanced")
    graph = GraphPipeline(
        [
            ("encode", NumericalEncoder()),
            ("impute", NumImputer()),
            ("forest", OutSamplerTransformer(forest, cv=5)),
            ("scaling", LogisticRegression()),
        ]
    ).fit(train, y_train)

    truth = y_test == graph.classes_[1]
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
    for name, probabilities in {
        "forest": graph.get_subpipeline("forest").transform(test).iloc[:, 0],
        "scaled": graph.predict_proba(test)[:, 1],
    }.items():
        auc, loss = roc_auc_score(truth, probabilities), log_loss(truth, probabilities)
        print(f"{name}  test AUC {auc:.4f}  log loss {loss:.4f}")
        observed, predicted = calibration_curve(
            truth, probabilities, n_bins=15, strategy="quantile"
        )
        axes.plot(predicted, observed, "o-", markersize=4, label=f"{name}, log loss {loss:.3f}")
    axes.set(xlabel="Predicted probability", ylabel="Observed share", title="Reliability")
    axes.legend()
    figure.savefig(options.plot, dpi=120)
    print(f"Wrote {options.plot}")


if __name__ == "__main__":
    main()
