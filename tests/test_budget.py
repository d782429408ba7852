"""Budgets played out on a made-up clock: an hour takes milliseconds, and no model is fitted."""

import heapq
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from outfold.core.dataset import Dataset
from outfold.core.folds import split
from outfold.core.metrics import Metric
from outfold.execution.auto_policy import AutoPolicy, Priority
from outfold.execution.jobs import MemberRun, Outcome, timed_out
from outfold.execution.schedules import Budget
from outfold.execution.search_policy import SearchPolicy
from outfold.learners.base import LearnerMember
from outfold.learners.trees import BoostedTrees
from outfold.members.member import Member

HOUR = 3600.0
DATA = Dataset.checked(np.arange(40.0)[:, None], np.arange(40.0), "regressor")
IN_TIME = Dataset.checked(DATA.X, DATA.y, "regressor", time_column=0)


@dataclass
class Machine:
    """Runs schedules as the pool does. A fit takes its member's cost, or what it is allowed."""

    costs: dict
    cores: int = 2
    now: float = 0.0
    started: list = field(default_factory=list)

    def budget(self, seconds):
        return Budget(self.cores, seconds, lambda: self.now)

    def run(self, schedules):
        order = count()
        for schedule in schedules:
            running = []
            while True:
                while len(running) < self.cores and (work := schedule.take()):
                    job, outcome = work[0], self.outcome(work[0])
                    self.started.append((job.member.name, job.fold))
                    heapq.heappush(running, (self.now + outcome.seconds, next(order), job, outcome))
                if not running:
                    break
                self.now, _, job, outcome = heapq.heappop(running)
                schedule.finish(job, outcome)

    def outcome(self, job):
        cost = self.costs[job.member.name]
        if job.time_limit is not None and cost > job.time_limit:
            return timed_out(job)
        return Outcome(min(cost, job.allowance or np.inf))

    def fits_of(self, name):
        return [fold for each, fold in self.started if each == name]


def run_of(name, data=DATA):
    """A name that starts with "own" is a user's model."""
    member = Member(name, Ridge(), "predict", 0)
    if not name.startswith("own"):
        member = LearnerMember.of(name, BoostedTrees(), Metric.of(None, data.task), 0)
    return MemberRun(member, data, split(data, 4, 0))


def play(seconds, members, data=DATA, cores=2):
    """`members` gives each name's cost for a fit, its weight in a blend, and its priority."""
    machine = Machine({name: cost for name, (cost, *_) in members.items()}, cores)

    def weights(runs, n_folds):
        wanted = {run.name: members[run.name][1] for run in runs}
        return {name: each / (sum(wanted.values()) or 1) for name, each in wanted.items() if each}

    priorities = {run_of(name, data): each[2] for name, each in members.items()}
    policy = AutoPolicy(priorities, machine.budget(seconds), weights)
    policy.reserve(scoring_seconds=0.0, n_rows=len(data), n_outputs=1, n_columns=1)
    machine.run(policy.waves())
    machine.run(policy.repeats(seed=0))
    machine.run(policy.refits({run: w for run in policy.complete if (w := members[run.name][1])}))
    return machine, policy


def names(runs):
    return sorted(run.name for run in runs)


FIRST, LATER = Priority(), Priority(first_wave=False)


@pytest.mark.parametrize("seed", range(30))
def test_any_portfolio_ends_within_its_hour_with_a_member(seed):
    rng = np.random.default_rng(seed)
    members = {
        f"{'own' if n % 5 == 4 else 'learner'}{n}": (
            10 ** rng.uniform(0, 4),
            rng.random() + 0.01,
            Priority(rng.uniform(0.3, 3), n < 5),
        )
        for n in range(12)
    }
    machine, policy = play(HOUR, members, cores=int(rng.integers(1, 9)))
    assert machine.now <= 1.04 * HOUR
    assert policy.complete


def test_learners_that_can_use_any_time_use_most_of_the_hour():
    machine, policy = play(HOUR, dict.fromkeys("abc", (np.inf, 1.0, FIRST)))
    assert names(policy.complete) == ["a", "b", "c"]
    assert 0.9 * HOUR < machine.now <= 1.04 * HOUR


def test_without_a_budget_each_fold_is_fitted_once_whatever_it_costs():
    machine, _ = play(np.inf, {"quick": (1, 0.5, FIRST), "slow": (1e6, 0.5, LATER)})
    for name in ("quick", "slow"):
        assert machine.fits_of(name) == [0, 1, 2, 3, None, None, None]


def test_a_variant_with_no_promise_runs_only_if_its_original_carries_weight():
    members = {
        "good": (1, 1.0, FIRST),
        "useless": (1, 0.0, FIRST),
        "like good": (1, 0.5, Priority(1, False, "good", 0.0)),
        "like useless": (1, 0.5, Priority(1, False, "useless", 0.0)),
        "proven": (1, 0.0, Priority(1, False, "useless", 0.02)),
    }
    assert names(play(HOUR, members)[1].complete) == ["good", "like good", "proven", "useless"]


def test_proven_settings_go_before_variations_and_more_time_buys_more_of_those():
    members = {"good": (1, 0.3, FIRST), "other": (1, 0.7, Priority(1, True))}
    members |= {f"near {n}": (1, 0.0, Priority(1, False, "good", 0.0)) for n in range(20)}
    members |= {f"proven {n}": (1, 0.0, Priority(1, False, None, 0.05)) for n in range(3)}
    short, long = (play(seconds, members)[1] for seconds in (12, HOUR))
    assert [run.name[:6] for run in long.complete[2:5]] == ["proven"] * 3
    assert len(short.complete) < len(long.complete) < len(members)
    assert (short.ran_out_of_ideas, long.ran_out_of_ideas) == (False, True)


def test_a_light_member_keeps_fewer_models_than_a_heavy_one():
    members = {"heavy": (1, 0.95, FIRST), "light": (1, 0.05, FIRST)}
    _, policy = play(HOUR, members)
    kept = [len(policy.final_outcomes(run, members[run.name][1])) for run in policy.complete]
    assert kept == [3, 1]


def test_when_time_is_short_a_useless_run_is_dropped_after_one_fold():
    machine, policy = play(HOUR, {"good": (np.inf, 1.0, FIRST), "useless": (np.inf, 0.0, FIRST)})
    assert machine.fits_of("useless") == [0]
    assert list(policy.unfinished.values()) == ["dropped after one fold"]


def test_spare_time_repeats_the_folds_of_useful_learners_only():
    members = {"good": (1, 1.0, FIRST), "useless": (1, 0.0, FIRST), "own": (1, 1.0, FIRST)}
    _, policy = play(HOUR, members)
    assert {run.name: len(run.folds) for run in policy.complete} == {
        "good": 32,
        "useless": 4,
        "own": 4,
    }


def test_a_users_model_that_hangs_is_stopped_and_costs_only_itself():
    machine, policy = play(HOUR, {"learner": (10, 1.0, FIRST), "own": (np.inf, 1.0, FIRST)})
    assert names(policy.complete) == ["learner"]
    assert machine.now < 0.4 * HOUR


def test_in_time_order_there_are_no_repeats_and_always_a_refit():
    machine, _ = play(HOUR, {"a": (np.inf, 1.0, FIRST), "own": (1, 1.0, FIRST)}, IN_TIME)
    assert machine.fits_of("a") == machine.fits_of("own") == [0, 1, 2, 3, None]
    assert machine.now <= 1.04 * HOUR


def test_a_search_completes_its_cheapest_members_and_keeps_time_to_refit_them():
    machine = Machine({"own quick": 10, "own fair": 200, "own slow": 1000, "own hangs": np.inf})
    runs, policy = list(map(run_of, machine.costs)), SearchPolicy(machine.budget(HOUR), "skip")
    machine.run(policy.members(runs))
    complete = [run for run in runs if run.complete]
    assert names(complete) == ["own fair", "own quick"]
    machine.costs["own meta model"] = np.inf
    machine.run(policy.fits([(run_of("own meta model"), 0)]))
    machine.run(policy.refits(complete))
    assert all(None in run.outcomes for run in complete)
    assert machine.now <= HOUR
