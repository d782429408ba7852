"""Pick AutoStack's portfolio from a store, and replay it through the real policy and combiners.

    python benchmarks/portfolio/choose.py STORE [--seconds 5 15 60]

It prints each candidate's `promise`: its mean weight in a blend of them all, which decides when and
whether it runs. `learners/portfolio.py` ships these. To score that picking, it is done again
without each table, and replayed on that table's problems.
"""

import argparse
import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from candidates import CANDIDATES
from store import Problem, Record, problems, read_problem, read_records
from threadpoolctl import threadpool_limits

from outfold.core.metrics import OOFColumn, Predictions
from outfold.ensemble.choosing import choose_against_best_member
from outfold.ensemble.combiners import AUTO_METHODS, HEDGED, Combiner
from outfold.ensemble.oof_table import OOFTable
from outfold.execution.auto_policy import MIN_WEIGHT, AutoPolicy
from outfold.execution.jobs import MemberRun, Outcome
from outfold.execution.schedules import Budget, Schedule
from outfold.learners.portfolio import RECIPES, Recipe
from outfold.stacking.auto.training import blend_weights, claims

CORES = 2
# No one table decides: its change of log error counts up to this.
MAX_CHANGE = 0.05


@dataclass(eq=False)
class Stored:
    problem: Problem
    records: dict[str, Record]

    def __post_init__(self) -> None:
        problem = self.problem
        columns = {n: OOFColumn(r.oof.astype(float), r.is_margins) for n, r in self.records.items()}
        self.table = OOFTable(problem.data, problem.metric, problem.folds).with_members(columns)
        self.everything = self.table.fit(HEDGED)
        self.least = self.log_error(self.everything)

    def log_error(self, combiner: Combiner) -> float:
        block = combiner.predict(
            {n: each.validation.astype(float) for n, each in self.records.items()}
        )
        score = self.problem.metric.score(
            self.problem.validation.target, Predictions(block), None, None
        )
        return float(np.log(1 - score if score > 0 else -score))


def pick(stored: list[Stored]) -> pd.Series:
    weights = [{n: each.everything.weights.get(n, 0.0) for n in each.records} for each in stored]
    return pd.DataFrame(weights).mean().sort_values(ascending=False)


def recipes_of(promises: pd.Series) -> list[Recipe]:
    """Shares, families and the first wave stay as they are shipped."""
    new = [Recipe(name, CANDIDATES[name]) for name in promises.index if name not in RECIPES]
    recipes = [*RECIPES.values(), *new]
    return [replace(r, promise=promises[r.name]) for r in recipes if r.name in promises]


@dataclass
class Replay:
    """Runs schedules on a made-up clock. A stored fit cannot hurry, so it takes its full time."""

    records: dict[str, Record]
    now: float = 0.0

    def run(self, schedules: Iterable[Schedule]) -> None:
        order = count()
        for schedule in schedules:
            running = []
            while True:
                while len(running) < CORES and (work := schedule.take()):
                    seconds = float(self.records[work[0].member.name].fit_seconds)
                    heapq.heappush(running, (self.now + seconds, next(order), seconds, work[0]))
                if not running:
                    break
                self.now, _, seconds, job = heapq.heappop(running)
                predictions = self.records[job.member.name].oof[job.test]
                schedule.finish(job, Outcome(seconds, predictions=predictions))


def replayed(stored: Stored, recipes: Iterable[Recipe], seconds: float) -> float:
    """The log of the validation error that the policy reaches in so many seconds."""
    problem, replay = stored.problem, Replay(stored.records)
    known = [recipe for recipe in recipes if recipe.name in stored.records]
    priorities = {
        MemberRun(member, problem.data, problem.folds): priority
        for member, priority in claims(known, problem.metric, 0)
    }
    weights = partial(blend_weights, problem.data, stored.table)
    policy = AutoPolicy(priorities, Budget(CORES, seconds, lambda: replay.now), weights)
    replay.run(policy.waves())
    table = stored.table.only(run.name for run in policy.complete)
    return stored.log_error(choose_against_best_member(table, AUTO_METHODS, MIN_WEIGHT)[0].combiner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("--seconds", type=float, nargs="*", default=[5, 15, 60])
    arguments = parser.parse_args()

    stored = [Stored(read_problem(each), read_records(each)) for each in problems(arguments.store)]
    print(pick(stored).round(3).to_string(), flush=True)
    for seconds in arguments.seconds:
        behind = []
        for each in stored:
            others = [other for other in stored if other.problem.table != each.problem.table]
            behind.append(replayed(each, recipes_of(pick(others)), seconds) - each.least)
        percent = 100 * np.clip(behind, -MAX_CHANGE, MAX_CHANGE)
        print(
            f"At {seconds:g} s it is behind a blend of every candidate by {percent.mean():.2f}% "
            f"on average, and {np.median(percent):.2f}% at the median."
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
