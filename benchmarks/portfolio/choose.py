"""Pick AutoStack's portfolio from a store, and replay it through the real policy and combiners.

    python benchmarks/portfolio/choose.py STORE [--seconds 5 15 60]

It prints each candidate's `promise`, which is its mean weight in a blend of them all, and the
first wave: those that lower the validation error most for their seconds, taken one by one.
`learners/portfolio.py` ships these. To score the picking, it is done again without each table,
and replayed on that table's problems beside the shipped portfolio.
"""

import argparse
import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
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
from outfold.learners.portfolio import PORTFOLIO, Recipe
from outfold.stacking.auto.training import blend_weights, claims

CORES, FIRST_WAVE = 2, 5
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
        self.outputs = "multiclass" if problem.data.task.width > 1 else "single"
        self.everything = self.table.fit(HEDGED)
        self.least = self.log_error(self.everything)
        self.behind = cache(self._behind)

    def log_error(self, combiner: Combiner) -> float:
        block = combiner.predict(
            {n: each.validation.astype(float) for n, each in self.records.items()}
        )
        score = self.problem.metric.score(
            self.problem.validation.target, Predictions(block), None, None
        )
        return float(np.log(1 - score if score > 0 else -score))

    def _behind(self, names: frozenset[str]) -> float:
        """How far a blend of these members is behind that of them all."""
        if not (own := sorted(names & self.records.keys())):
            return MAX_CHANGE
        error = self.log_error(self.table.only(own).fit(HEDGED))
        return float(MAX_CHANGE * np.tanh((error - self.least) / MAX_CHANGE))


def pick(stored: list[Stored]) -> pd.DataFrame:
    weights = [{n: each.everything.weights.get(n, 0.0) for n in each.records} for each in stored]
    seconds = [{n: float(r.fit_seconds) for n, r in each.records.items()} for each in stored]
    picked = pd.DataFrame(
        {"promise": pd.DataFrame(weights).mean(), "seconds": pd.DataFrame(seconds).mean()}
    )
    for outputs in ("single", "multiclass"):
        own, wave = [each for each in stored if each.outputs == outputs], frozenset[str]()
        for _ in range(FIRST_WAVE):
            gains = pd.Series(
                {
                    name: sum(each.behind(wave) - each.behind(wave | {name}) for each in own)
                    for name in picked.index.difference(wave)
                }
            )
            wave |= {(gains / (picked["seconds"] + 0.2) ** 0.5).idxmax()}
        picked[outputs] = picked.index.isin(wave)
    return picked.sort_values("promise", ascending=False)


def recipes_of(picked: pd.DataFrame) -> list[Recipe]:
    """Shares and families are not picked: they stay as they are shipped."""
    shipped = {recipe.name: recipe for recipe in PORTFOLIO}
    return [
        replace(
            shipped.get(name, Recipe(name, CANDIDATES[name])),
            promise=line["promise"],
            first_wave=tuple(outputs for outputs in ("single", "multiclass") if line[outputs]),
        )
        for name, line in picked.iterrows()
    ]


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
    without = cache(lambda table: pick([each for each in stored if each.problem.table != table]))
    for seconds in arguments.seconds:
        behind = pd.DataFrame(
            {
                "picked without the table": replayed(
                    each, recipes_of(without(each.problem.table)), seconds
                )
                - each.least,
                "shipped": replayed(each, PORTFOLIO, seconds) - each.least,
            }
            for each in stored
        )
        print(f"\nAt {seconds:g} s, percent behind a blend of every candidate:")
        print((100 * behind.clip(-MAX_CHANGE, MAX_CHANGE)).agg(["mean", "median"]).round(2))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
