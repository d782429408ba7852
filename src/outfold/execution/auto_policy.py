"""How AutoStack spends a budget: on folds, then repeats, a second layer and refits.

The policy runs nothing. It yields schedules, and when it is resumed it reads the costs and results
that they left in the runs. So it can be played out against made-up or recorded fits.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, max_folds, set_aside, split
from outfold.execution.jobs import OUT_OF_TIME, MemberRun, Outcome
from outfold.execution.schedules import Budget, ByDeadline, FitRequest, Schedule
from outfold.learners.trees import BoostedTrees

# A lighter member costs prediction time and adds nothing measurable.
MIN_WEIGHT = 0.02
# More OOF cells than this would not make a blend's weights better, only slower.
MAX_BLEND_CELLS = 200_000
# The folds. A learner needs about so many seconds to do well, and so many more for each cell.
_FIT_SECONDS, _FIT_SECONDS_PER_CELL = 0.5, 2.5e-6
_LEARNERS_WORTH_HAVING = 7
_MIN_FOLDS, _MAX_FOLDS = 3, 8
# From this many rows there is a single split, if each learner can afford under this many fits.
_SINGLE_SPLIT_ROWS, _SINGLE_SPLIT_FITS = 5000, 0.26
_VALIDATION_ROWS = 30_000
# Time that is kept back: to choose the blend, for a second layer, and for refits.
_CHOOSING_SECONDS_PER_CELL = 4e-6
_MAX_PART_FOR_CHOOSING = 0.5
_LAYER_SECONDS, _LAYER_SECONDS_PER_CELL = 0.3, 3e-6
_MIN_LAYER_ROWS = 2000
_MAX_PART_FOR_LAYER = 0.08
_RESERVED_REFITS = 2  # For each member. Any further ones use what is left over.
_PART_FOR_FORWARD_REFITS = 0.3  # In time order, every member must be refitted.
# The waves. With ample CPU seconds for each of its runs, a wave leaves time to later ones.
_WAVE_SIZE = 3
_AMPLE_SECONDS, _PART_FOR_WAVE = 12.0, 0.65
# In a budget this short, the learners use this part of it while a worker starts.
_SHORT_BUDGET, _PART_BEFORE_WORKER = 20.0, 0.5
# A variant may expect its family's weight, discounted for each variant already tried.
_VARIANT_DISCOUNT = 0.6
# One with no promise of its own gets this part of that, and so waits for those that are proven.
_UNPROVEN_DISCOUNT = 0.15
# A run that may expect less is not tried. Without a budget to spend, the bar is higher.
_MIN_EXPECTED_WEIGHT, _MIN_EXPECTED_WEIGHT_WITHOUT_BUDGET = 0.003, 0.1
# With less than this part of the seconds that its like had, a run could not compete with them.
_HURRIED = 0.6
# The first fold gets a little more than an even part of the time, since some runs end there.
_FIRST_FOLD_BONUS = 1.1
_PART_FOR_USERS_FIRST_FOLD = 0.3
# If a wave's other folds would take over this part of the time, some of its runs are dropped:
_PART_THAT_IS_TIGHT = 0.4
# a user's model that would take over this part, and a light run that would take over this.
_MAX_PART_FOR_USERS_MODEL = 0.6
_LIGHT_WEIGHT, _MAX_PART_FOR_LIGHT_RUN = 0.05, 0.1
# More fold models than this do not make a member's OOF values any steadier.
_MAX_FOLD_MODELS = 32
_REFIT_SEED_STEP = 1000
_PART_WORTH_A_NOTE = 0.25


@dataclass(frozen=True)
class Priority:
    """A run's claim on the budget.

    `share` is its part of the time, relative to those that run beside it. Runs that are not in
    the `first_wave` follow while time lasts, by the weight that they may expect: their own
    `promise`, plus that of the member that they are a `variant_of`, with all its variants.
    `repeats` are the rounds of folds that it gets where there is no budget to spend.
    """

    share: float = 1.0
    first_wave: bool = True
    variant_of: str | None = None
    promise: float = 0.45
    repeats: int = 1


def affordable_folds(data: Dataset, cpu_seconds: float, covers_all: bool = False) -> int:
    """How many folds of an encoded table fit the budget. 1 is a single split."""
    table = data.X
    cells = len(table) * (min(table.shape[1], BoostedTrees.max_columns) + 10)
    cells += 0 if table.words is None else table.words.nnz / 8
    seconds_per_fit = _FIT_SECONDS + _FIT_SECONDS_PER_CELL * cells * data.task.width**0.5
    fits = cpu_seconds / (_LEARNERS_WORTH_HAVING * seconds_per_fit)
    if fits < _SINGLE_SPLIT_FITS and len(data) >= _SINGLE_SPLIT_ROWS and not covers_all:
        return 1
    # The square root shares more time between more folds and longer fits.
    return round(np.clip(2 * fits**0.5, _MIN_FOLDS, _MAX_FOLDS))


def own_folds(data: Dataset, n_folds: int, seed: int) -> tuple[list[Fold], list[str]]:
    """So many folds, if the rows allow, and a note if that is a single split."""
    if n_folds > 1:
        n_folds = min(n_folds, max_folds(data))
        if data.groups is not None and n_folds > 2:  # Stopping is judged by a fold's other groups.
            n_folds = min(n_folds, max(2, len(pd.unique(data.groups)) // 3))
        if n_folds < 2:
            raise ValueError("Validation needs at least 2 groups, or 3 distinct times.")
        return split(data, n_folds, seed), []
    train, test = set_aside(data, max(0.05, min(0.2, _VALIDATION_ROWS / len(data))), seed)
    note = (
        f"To keep the time budget, there is one split: members were scored on {len(test):,} of "
        f"the {len(data):,} rows, and trained on the others."
    )
    return [Fold(train, test)], [note]


@dataclass
class AutoPolicy:
    """The stages come in order: `reserve`, `waves`, `repeats`, `second_layer_end`, `refits`.

    `blend_weights(runs, n_folds)` gives the weights of a blend of these runs on their first folds.
    `complete` collects the runs that got every fold, and `unfinished` says why others did not.
    """

    priorities: dict[MemberRun, Priority]
    budget: Budget
    blend_weights: Callable[[list[MemberRun], int], Mapping[str, float]]
    on_error: str = "skip"
    complete: list[MemberRun] = field(default_factory=list)
    unfinished: dict[MemberRun, str] = field(default_factory=dict)
    refitted: dict[MemberRun, list[MemberRun]] = field(default_factory=dict)

    @property
    def ran_out_of_ideas(self) -> bool:
        """Whether much of a budget is left, once the stages are over."""
        left = self.budget.seconds_until(self.budget.deadline)
        return _PART_WORTH_A_NOTE * self._seconds < left < np.inf

    def __post_init__(self) -> None:
        self._n_folds = max((len(run.folds) for run in self.priorities), default=1)
        self._looks_forward = any(run.data.times is not None for run in self.priorities)
        self._members_end, self._layer_seconds = self.budget.deadline, 0.0
        self._seconds = self.budget.seconds_until(self.budget.deadline)
        self._known_weights: dict[object, Mapping[str, float]] = {}

    def reserve(self, scoring_seconds: float, n_rows: int, n_outputs: int, n_columns: int) -> None:
        """Keep time back to choose the blend and, where it is worth trying, for a second layer.

        `scoring_seconds` is what the choice will spend in the scorer, on `n_rows` OOF rows.
        """
        budget = self.budget
        left = budget.seconds_until(budget.deadline)
        cells = min(n_rows * n_outputs, 2 * MAX_BLEND_CELLS)
        choosing = scoring_seconds + _CHOOSING_SECONDS_PER_CELL * cells
        layer = _LAYER_SECONDS + _LAYER_SECONDS_PER_CELL * n_rows * (n_columns + 10)
        suits = n_outputs == 1 and n_rows >= _MIN_LAYER_ROWS
        if suits and layer < _MAX_PART_FOR_LAYER * left * budget.cores:
            self._layer_seconds = layer / budget.cores
        self._members_end -= min(choosing, _MAX_PART_FOR_CHOOSING * left) + self._layer_seconds

    @property
    def minds_a_cold_worker(self) -> bool:
        """A user's models need a worker, whose start would hold up learners on a short budget."""
        kinds = {run.member.is_built_in for run in self.priorities}
        return len(kinds) == 2 and self.budget.seconds_until(self._members_end) < _SHORT_BUDGET

    def waves(self, users_models_wait: bool = False) -> Iterator[Schedule]:
        """Try a few runs on one fold, complete those that help, and go on while time lasts."""
        budget, end = self.budget, self._members_end
        if self._looks_forward and end < np.inf:
            end -= _PART_FOR_FORWARD_REFITS * budget.seconds_until(end)
        waiting = list(self.priorities)
        postponed = [run for run in waiting if users_models_wait and not run.member.is_built_in]
        wave = self._next_wave([run for run in waiting if run not in postponed], end)
        while wave:
            waiting = [run for run in waiting if run not in wave]
            postponed = [run for run in postponed if run not in wave]
            target = end
            if postponed:
                target = budget.clock() + _PART_BEFORE_WORKER * budget.seconds_until(end)
            elif waiting and budget.cpu_seconds_until(end) > _AMPLE_SECONDS * len(wave):
                target = budget.clock() + _PART_FOR_WAVE * budget.seconds_until(end)
            yield self._first_folds(wave, target)
            yield self._other_folds(self._worth_completing(wave, target), target)
            self.complete += [run for run in wave if run.complete]
            for run in wave:
                if not (run.failure or run.complete):
                    self.unfinished.setdefault(run, OUT_OF_TIME)
            end = self._end_before_refits()
            wave = postponed or self._next_wave(waiting, end)

    def repeats(self, seed: int) -> Iterator[Schedule]:
        """Spend spare time on the useful learners over fresh folds, which evens out their luck.

        A row's OOF value becomes the mean over the repeats.
        """
        if self._looks_forward or self._n_folds == 1:
            return
        runs, end = [r for r in self._useful() if r.member.is_built_in], self._end_before_refits()
        for repeat in range(1, _MAX_FOLD_MODELS // self._n_folds if runs else 0):
            if end == np.inf and not (
                runs := [r for r in runs if repeat < self.priorities[r].repeats]
            ):
                return
            available, requests = self.budget.cpu_seconds_until(end), []
            folds = split(runs[0].data, self._n_folds, seed + repeat)
            for run in runs:
                if (cost := run.seconds_per_fit * len(folds)) < available:
                    available -= cost
                    numbers = range(len(run.folds), len(run.folds) + len(folds))
                    run.folds = run.folds + folds
                    requests += [FitRequest(run, n, run.seconds_per_fit + 1e-6) for n in numbers]
            yield ByDeadline(requests, self.budget, end, end)
            for run in runs:
                _keep_what_finished(run)

    def second_layer_end(self, used: list[MemberRun]) -> float | None:
        """When a second layer over these members must be done. None if it is not to be tried."""
        budget = self.budget
        if not 0 < self._layer_seconds < 2 * budget.seconds_until(budget.deadline):
            return None
        before_refits = budget.deadline - self._refit_seconds(used)
        return min(max(before_refits, budget.clock() + self._layer_seconds), budget.deadline)

    def refits(self, weights: Mapping[MemberRun, float]) -> Iterator[Schedule]:
        """Train again on all rows, with several seeds. `refitted` gets a run for each attempt."""
        budget, requests = self.budget, []
        left = budget.seconds_until(budget.deadline)
        available, self.refitted = left * budget.cores, {run: [] for run in weights}
        wanted = {run: self._refits_wanted(run, weight) for run, weight in weights.items()}
        for number in range(max(wanted.values(), default=0)):
            for run in sorted(weights, key=_refit_cost, reverse=True):
                cost = _refit_cost(run)
                affordable = 0.8 * cost < min(left, available)  # A learner can hurry a little.
                if number < wanted[run] and (affordable or self._looks_forward):
                    available -= cost
                    seed = run.member.seed + _REFIT_SEED_STEP * number
                    self.refitted[run].append(
                        refit := run.copy(member=replace(run.member, seed=seed))
                    )
                    share = cost + 0.02
                    requests.append(
                        FitRequest(refit, None, share, self._looks_forward, 0.6 * share)
                    )
        yield ByDeadline(requests, budget, budget.deadline, budget.deadline, on_error=self.on_error)

    def final_outcomes(self, run: MemberRun, weight: float) -> list[Outcome]:
        """The fits whose models are averaged. Fold models stand in for refits that are missing."""
        refits = [refit.outcomes[None] for refit in self.refitted[run] if None in refit.outcomes]
        if refits:
            return (refits + run.final_outcomes())[: self._refits_wanted(run, weight)]
        if not run.member.is_built_in:
            return run.final_outcomes()
        count = ceil(run.member.estimator.models_for_weight * weight) or 1
        return run.final_outcomes()[-count:]  # In time order, the last have seen most.

    def _refits_wanted(self, run: MemberRun, weight: float) -> int:
        if self._looks_forward:  # Its fold models have not seen the latest rows.
            return 1
        if not run.member.is_built_in or len(run.folds) == 1:
            return 0
        learner = run.member.estimator
        return min(learner.refits, max(1, round(learner.models_for_weight * weight)))

    def _refit_seconds(self, runs: list[MemberRun]) -> float:
        weights = self._weights(self.complete)
        counts = (self._refits_wanted(run, weights.get(run.name, 0.0)) for run in runs)
        costs = (
            _refit_cost(r) * min(n, _RESERVED_REFITS) for r, n in zip(runs, counts, strict=True)
        )
        return sum(costs) / self.budget.cores

    def _end_before_refits(self) -> float:
        return self._members_end - self._refit_seconds(self._useful())

    def _useful(self) -> list[MemberRun]:
        """The complete runs that the blend has a use for, the heaviest first."""
        weights = self._weights(self.complete)
        useful = [run for run in self.complete if weights.get(run.name, 0.0) >= MIN_WEIGHT]
        return sorted(useful, key=lambda run: weights[run.name], reverse=True)

    def _weights(self, runs: list[MemberRun]) -> Mapping[str, float]:
        """The blend's weights, on the folds that all of these runs have."""
        state = tuple((run, len(run.outcomes)) for run in runs)
        if runs and state not in self._known_weights:
            n_folds = self._n_folds if all(run.complete for run in runs) else 1
            self._known_weights[state] = self.blend_weights(runs, n_folds)
        return self._known_weights.get(state, {})

    def _next_wave(self, waiting: list[MemberRun], end: float) -> list[MemberRun]:
        if not self.complete or not waiting:
            return [r for r in waiting if self.priorities[r].first_wave] or waiting[:_WAVE_SIZE]
        weights = self._weights(self.complete)
        originals = {run.name: each.variant_of for run, each in self.priorities.items()}
        tried = Counter(originals[run.name] for run in self.priorities if run not in waiting)

        def lineage(name: str | None) -> list[str]:
            return [name, *lineage(originals[name])] if name else []

        families: defaultdict[str | None, float] = defaultdict(float)
        for run in self.complete:
            for name in lineage(run.name):
                families[name] += weights.get(run.name, 0.0)
        costs = {r.name: r.seconds_per_fit * self._n_folds for r in self.priorities if r.outcomes}
        typical_cost = sum(costs[run.name] * weights.get(run.name, 0.0) for run in self.complete)

        def cost(run: MemberRun) -> float:
            return next((costs[name] for name in lineage(run.name) if name in costs), typical_cost)

        def expected_weight(run: MemberRun) -> float:
            original, promise = originals[run.name], self.priorities[run].promise
            inherited = families[original] * _VARIANT_DISCOUNT ** tried[original]
            return promise + inherited if promise else _UNPROVEN_DISCOUNT * inherited

        has_budget = self.budget.deadline < np.inf
        least = _MIN_EXPECTED_WEIGHT if has_budget else _MIN_EXPECTED_WEIGHT_WITHOUT_BUDGET
        wave, available = list[MemberRun](), self.budget.cpu_seconds_until(end)
        for _ in range(_WAVE_SIZE):
            affordable = (r for r in waiting if r not in wave and _HURRIED * cost(r) < available)
            best = max(affordable, key=expected_weight, default=None)
            if best and expected_weight(best) >= least:
                wave.append(best)
                tried[originals[best.name]] += 1
                available -= cost(best)
        return wave

    def _first_folds(self, wave: list[MemberRun], end: float) -> Schedule:
        requests = [
            FitRequest(run, 0, self.priorities[run].share, not self.complete and run is wave[0])
            for run in wave
        ]
        part = min(1.0, _FIRST_FOLD_BONUS / self._n_folds)
        target = self.budget.clock() + self.budget.seconds_until(end) * part
        return ByDeadline(
            requests, self.budget, target, end, _PART_FOR_USERS_FIRST_FOLD, self.on_error
        )

    def _worth_completing(self, wave: list[MemberRun], end: float) -> dict[MemberRun, float]:
        """Each run's share of the remaining time. When that is short, the least useful go."""
        shares = {r: self.priorities[r].share for r in wave if 0 in r.outcomes and not r.failure}
        costs = {run: run.seconds * (self._n_folds - 1) for run in shares}
        available = self.budget.cpu_seconds_until(end)
        # Those that used least of their share go first, to pass on what they leave.
        tried = sorted(shares, key=lambda run: run.seconds / shares[run])
        if sum(costs.values()) < _PART_THAT_IS_TIGHT * available:
            return {run: shares[run] for run in tried}
        for run in tried:
            if not run.member.is_built_in and costs[run] > _MAX_PART_FOR_USERS_MODEL * available:
                self.unfinished[run] = OUT_OF_TIME
        tried = [run for run in tried if run not in self.unfinished]
        weights, kept = self._weights(self.complete + tried), {}
        # Predictions that the user gave may outweigh them all, and yet one must be completed.
        first = (
            None
            if self.complete
            else max(tried, key=lambda r: weights.get(r.name, 0.0), default=None)
        )
        for run in tried:
            weight = weights.get(run.name, 0.0)
            is_light = weight < _LIGHT_WEIGHT and run is not first
            if is_light and costs[run] > _MAX_PART_FOR_LIGHT_RUN * available:
                self.unfinished[run] = "dropped after one fold"
            else:
                kept[run] = shares[run] * (0.5 + weight)
        return kept

    def _other_folds(self, shares: dict[MemberRun, float], end: float) -> Schedule:
        """Until there is a complete run, the cheapest learner is finished however late."""
        learners = [run for run in shares if run.member.is_built_in and not self.complete]
        required = min(learners, key=lambda run: run.seconds, default=None)
        requests = [
            FitRequest(run, fold, share, run is required)
            for run, share in shares.items()
            for fold in range(1, len(run.folds))
        ]
        # A run that lacks one fold is wasted, so the last may end a little late.
        limit = end + 0.03 * self.budget.seconds_until(end) + 0.2
        return ByDeadline(requests, self.budget, end, limit, on_error=self.on_error)


def _keep_what_finished(run: MemberRun) -> None:
    finished = sorted(number for number in run.outcomes if number is not None)
    run.folds = [run.folds[number] for number in finished]
    run.outcomes = dict(enumerate(run.outcomes[number] for number in finished))
    run.failure = None  # Its first folds stand, whatever became of these.


def _refit_cost(run: MemberRun) -> float:
    rows_in_folds = sum(len(fold.train) for fold in run.folds) / len(run.folds)
    return run.seconds_per_fit * len(run.data) / rows_in_folds
