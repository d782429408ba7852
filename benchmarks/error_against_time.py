"""Draw AutoStack's error ratio against its time budget, from the runs that accuracy.py saved.

python benchmarks/error_against_time.py runs.jsonl --reference autogluon.jsonl --out curve.png
"""

import argparse
from pathlib import Path

import pandas as pd
from accuracy import best_lines, geometric_mean
from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=Path)
    parser.add_argument("--reference", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("curve.png"))
    arguments = parser.parse_args()

    runs = pd.read_json(arguments.runs, lines=True)
    runs["ratio"] = runs["error"] / runs["table"].map(best_lines(arguments.reference)["error"])
    # Only tables that were run at every budget, so that the mean compares like with like.
    ratios = runs.pivot_table("ratio", "budget_s", "table", aggfunc="last").dropna(axis=1)

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(ratios, color="0.8", linewidth=0.8)
    mean = ratios.apply(geometric_mean, axis=1)
    axes.plot(mean, "o-", label=f"geometric mean of {ratios.shape[1]} tables")
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="reference")
    axes.set(xscale="log", xlabel="time budget (s)", ylabel="test error / reference error")
    axes.set_xticks(ratios.index, [f"{budget:g}" for budget in ratios.index])
    axes.minorticks_off()
    axes.legend()
    figure.savefig(arguments.out, dpi=120)


if __name__ == "__main__":
    main()
