"""The claimed error over the true one, on real tables as they are and spoiled in four ways.

    python benchmarks/honesty.py FOLDER [--budget 5] [--only KIND ...]

FOLDER is from `public_tables.py --more`. Its regression tables are used, with at most
3,000 training rows, and the error is the RMSE. The score that applies is `score_on_new_` where the
test rows have new entities or later dates, and otherwise `score_`.

copies: every row twice, the copy with noise of 1% of each number's standard deviation.
counter: the rows sorted by the target, numbered, and shuffled.
entities: 500 rows become customers with six visits each. The test rows are of other customers.
time: the rows get dates, and the target a trend of one standard deviation a year, and a season.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from outfold import AutoStackRegressor

MAX_ROWS = 3000
# The training rows, the test rows, and the column in which those are new.
Spoiled = tuple[pd.DataFrame, pd.DataFrame, str | None]


def as_it_is(train: pd.DataFrame, test: pd.DataFrame, rng: np.random.Generator) -> Spoiled:
    return train, test, None


def copies(train: pd.DataFrame, test: pd.DataFrame, rng: np.random.Generator) -> Spoiled:
    train = train[: MAX_ROWS // 2]
    numbers = train.drop(columns="y").select_dtypes("float")
    noisy = numbers + rng.normal(size=numbers.shape) * numbers.std().to_numpy() / 100
    return pd.concat([train, train.assign(**noisy)]), test, None


def counter(train: pd.DataFrame, test: pd.DataFrame, rng: np.random.Generator) -> Spoiled:
    train = train.assign(order=1000 + train["y"].rank(method="first").astype(int))
    return train, test.assign(order=train["order"].max() + 1 + np.arange(len(test))), None


def entities(train: pd.DataFrame, test: pd.DataFrame, rng: np.random.Generator) -> Spoiled:
    def visits(rows: pd.DataFrame, first: int) -> pd.DataFrame:
        who = np.arange(len(rows)).repeat(6)
        rows = rows.iloc[who].assign(customer=first + who, visit=rng.normal(size=len(who)))
        return rows.assign(y=rows["y"] + rng.normal(0, train["y"].std() / 10, len(who)))

    return visits(train[: MAX_ROWS // 6], 0), visits(test, MAX_ROWS), "customer"


def time(train: pd.DataFrame, test: pd.DataFrame, rng: np.random.Generator) -> Spoiled:
    def dated(rows: pd.DataFrame, start: float, stop: float) -> pd.DataFrame:
        years = np.sort(rng.uniform(start, stop, len(rows)))
        day = pd.Timestamp("2020") + pd.to_timedelta((years * 365.25).astype(int), "D")
        change = train["y"].std() * (years + np.sin(2 * np.pi * years) / 3)
        return rows.assign(day=day, y=rows["y"] + change)

    return dated(train, 0, 4), dated(test, 4.01, 4.7), "day"


KINDS = {each.__name__: each for each in (as_it_is, copies, counter, entities, time)}


def measure(folder: Path, target: str, kind: str, budget: float) -> dict[str, object]:
    train, test = (
        pd.read_parquet(folder / name).rename(columns={target: "y"}).sample(frac=1, random_state=0)
        for name in ("train.parquet", "test.parquet")
    )
    train, test, column = KINDS[kind](train[:MAX_ROWS], test, np.random.default_rng(0))
    model = AutoStackRegressor(budget).fit(train.drop(columns="y"), train["y"].to_numpy())
    X, y = test.drop(columns="y"), test["y"].to_numpy()
    error = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    lower, upper = model.predict_interval(X, 0.9).T
    return {
        "table": folder.name,
        "kind": kind,
        "claimed": -model.score_on_new_.get(column, model.score_) / error,
        "score_ alone": -model.score_ / error,
        "covered": np.mean((lower <= y) & (y <= upper)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=float, default=5)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    arguments, rows = parser.parse_args(), []
    for path in sorted(arguments.folder.glob("*/info.json")):
        info = json.loads(path.read_text())
        for kind in arguments.only if info["task"] == "regression" else ():
            rows.append(measure(path.parent, info["target"], kind, arguments.budget))
            print(
                *(f"{v:.3f}" if isinstance(v, float) else v for v in rows[-1].values()), flush=True
            )
    by_kind = pd.DataFrame(rows).groupby("kind", sort=False)
    summary = by_kind[["claimed", "score_ alone"]].agg(lambda ratios: np.exp(np.log(ratios).mean()))
    print(summary.assign(covered=by_kind["covered"].mean(), tables=by_kind.size()).round(3))


if __name__ == "__main__":
    main()
