"""A search for ratios, differences, products and sums of numbers that explain a model's residuals.

Columns may hold exact relations, as accounting ratios do, and no learner finds those by itself.
"""

from collections import Counter

import numpy as np

from outfold.learners.boosting import by_gain, small_booster
from outfold.learners.encoding import EncodedTable
from outfold.learners.predictors import OPERATIONS, Formulas
from outfold.learners.training import Sample, Timer

_BOOSTER_ROWS, _JUDGING_ROWS = 8000, 1200
_MAX_COLUMNS = 70
_MIN_DISTINCT = 7
_PER_ROUND, _MAX_USES = 8, 2
# By chance alone, about one formula in fifteen shows this much.
_MIN_EVIDENCE = 1.7
_AT_ONCE = 128
_PART_OF_TIME = 0.4


def find_formulas(rows: Sample, rounds: int, timer: Timer) -> Formulas | None:
    """Each round refits a small booster, and may build on the formulas of those before it."""
    if not rounds or len(_usable_numbers(rows.table)) < 2:
        return None
    sample, rng = rows.subsample(_BOOSTER_ROWS), np.random.default_rng(rows.seed)
    found = Formulas(np.empty((0, 3), dtype=int))
    for number, _ in enumerate(timer.steps("formula rounds", rounds, _PART_OF_TIME)):
        table = found.apply(sample.table)
        matrix = np.concatenate([table.numbers, table.levels], axis=1, dtype=np.float32)
        booster, usable = small_booster(matrix, sample, []), _usable_numbers(table)
        columns = [column for column in by_gain(booster) if column in usable][:_MAX_COLUMNS]
        if len(columns) < 2:  # In the sample.
            break
        raw = np.reshape(booster.predict(matrix, raw_score=True, num_threads=1), sample.truth.shape)
        errors = sample.objective.gradient(sample.constant() + raw, sample.truth)
        # With several classes, the rounds take the most troublesome in turn.
        output = np.argsort(-errors.var(axis=0))[number % errors.shape[1]]
        judges, residuals = _telling_rows(errors[:, output] * sample.weights, rng)
        pairs = np.array(columns)[np.column_stack(np.triu_indices(len(columns), 1))]
        evidence = _evidence(np.ascontiguousarray(table.numbers[judges].T), pairs, residuals)
        found = Formulas(np.vstack([found.steps, *_best(evidence, pairs, found)]))
    return found if len(found.steps) else None


def _usable_numbers(table: EncodedTable) -> set[int]:
    """Those with enough values. A formula would not be monotone in a number that must be."""
    sample = np.sort(table.numbers[:: 1 + len(table) // 500], axis=0)
    is_usable = (sample[1:] > sample[:-1]).sum(axis=0) + 1 >= _MIN_DISTINCT
    if table.directions is not None:
        is_usable &= table.directions == 0
    return set(np.flatnonzero(is_usable).tolist())


def _telling_rows(errors: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A shuffled sample that favours large errors, and their unbiased values at unit length."""
    errors = (errors - errors.mean()).clip(-4 * errors.std(), 4 * errors.std())
    sizes = np.abs(errors) + 0.3 * np.abs(errors).mean() + 1e-12
    chances = np.minimum(1, _JUDGING_ROWS * sizes / sizes.sum())
    rows = rng.permutation(np.flatnonzero(rng.random(len(errors)) < chances))
    values = errors[rows] / chances[rows]
    values -= values.mean()
    return rows, (values / (np.linalg.norm(values) + 1e-12)).astype(np.float32)


def _evidence(columns: np.ndarray, pairs: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For each operation and pair, the largest sum of residuals over any range of its values."""
    evidence = np.empty((len(OPERATIONS), len(pairs)))
    for start in range(0, len(pairs), _AT_ONCE):
        first, second = columns[pairs[start : start + _AT_ONCE].T]
        for number, operation in enumerate(OPERATIONS):
            with np.errstate(all="ignore"):
                values = np.fmin(operation(first, second), np.inf)  # NaN would slow the sort.
            sums = residuals.take(np.argsort(values, axis=1)).cumsum(axis=1)
            evidence[number, start : start + _AT_ONCE] = np.ptp(sums, axis=1)
    return evidence


def _best(evidence: np.ndarray, pairs: np.ndarray, found: Formulas) -> list[list[int]]:
    """The strongest new steps. No column is in many, since those would say the same."""
    steps, uses, known = list[list[int]](), Counter[int](), found.steps.tolist()
    for position in np.argsort(-evidence, axis=None, kind="stable")[: 40 * _PER_ROUND]:
        operation, pair = divmod(int(position), len(pairs))
        step = [operation, *pairs[pair].tolist()]
        if evidence[operation, pair] < _MIN_EVIDENCE:
            break
        if step not in known and max(uses[column] for column in step[1:]) < _MAX_USES:
            steps.append(step)
            uses.update(step[1:])
    return steps[:_PER_ROUND]
