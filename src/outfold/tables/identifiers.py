"""Telling a column of whole numbers that labels the rows from one that measures them.

A counter hardly repeats, although its values lie close together: a measurement that dense would
have ties. A designed grid looks the same, but the target follows it, and not because the table
was sorted.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from outfold.tables.association import Target, explained, level_means
from outfold.tables.reading.cells import LARGEST_EXACT_FLOAT

MIN_DISTINCT = 20
_MIN_STEPS = 10
_MAX_ROWS = 20_000
_MAX_OTHER_COLUMNS = 200
_LABEL_NAME = re.compile(
    r"(^| )(id|uuid|guid|row|idx)$"
    r"|^(index|key|unnamed \d+|level 0|rownames|seq|serial|counter)$"
    r"|(^| )(order|record|row|serial|invoice|ticket|case|entry|line|sample) (no|nr|num|number)$"
)
_TIME_NAME = re.compile("year|quarter|month|week|day|hour|time|period|step|t")


def words_of(name: Any) -> str:
    """`customerID` and `customer_id` both give "customer id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def are_whole(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    return bool(((values == np.round(values)) & (np.abs(values) < 2**63)).all())


def counter_step(values: np.ndarray) -> int:
    """The step of whole numbers that lie close together with hardly a tie. Or else 0."""
    ordered = np.sort(values[np.abs(values) < LARGEST_EXACT_FLOAT])
    gaps = np.diff(ordered).astype(np.int64)
    step = int(np.gcd.reduce(gaps)) if len(gaps) else 0
    steps, ties = np.count_nonzero(gaps == step), np.count_nonzero(gaps == 0)
    return step if steps >= _MIN_STEPS and ties <= steps / 20 else 0


def is_identifier(
    values: np.ndarray, name: Any, is_index: bool, frame: pd.DataFrame, target: Target
) -> bool:
    """`values` are whole, and hardly repeat. A name decides only what they leave open."""
    rows = np.flatnonzero(~np.isnan(values))
    step, order = counter_step(values), rows[np.argsort(values[rows], kind="stable")]
    is_even = _is_even(values[order])
    is_named = is_index or _LABEL_NAME.search(words_of(name))
    if is_named and (step or is_even or np.median(values[rows]) >= 1e6):
        return True
    if frame.shape[1] == 1:
        return False
    is_counter = bool(step) or (is_even and _is_monotone(order))
    order = order[:: 1 + len(order) // _MAX_ROWS]
    target = target.take(order)
    if _is_sorted(values[order], target, is_counter):
        return not _rises_by_nature(values[order], target, name, step)
    return is_counter and step <= 1 and not _has_own_effect(name, frame, order, target)


def _is_even(ordered: np.ndarray) -> bool:
    shares = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    return bool(np.abs(shares - np.linspace(0, 1, len(shares))).max() < 0.04 + len(shares) ** -0.5)


def _is_monotone(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_sorted(values: np.ndarray, target: Target, is_counter: bool) -> bool:
    """Whether the rows, which come in the order of `values`, were sorted by their target."""
    first = target.values[:, 0]
    if target.classes:
        codes = pd.factorize(first)[0]
        by_chance = len(codes) * (1 - ((np.bincount(codes) / len(codes)) ** 2).sum())
        changes = np.count_nonzero(np.diff(codes))
        return is_counter and changes <= codes.max() < by_chance / 4
    steps = np.diff(first.astype(float))
    moves = (steps != 0) & (np.diff(values) != 0)
    if not moves.any() or 0.05 < np.mean(steps[moves] > 0) < 0.95:
        return False
    if moves.mean() < 0.5:  # As a rule on a real quantity gives too.
        return is_counter
    # A function's slope changes slowly. That of sorted numbers jumps about.
    slopes = np.log(np.abs(steps[moves] / np.diff(values)[moves]))
    return bool(np.median(np.abs(np.diff(slopes))) > 0.6) and (is_counter or _is_monotone(first))


def _rises_by_nature(values: np.ndarray, target: Target, name: Any, step: int) -> bool:
    """A rounded share of an amount, or a running total over time, only looks sorted."""
    if target.classes:
        return False
    first = target.values[:, 0].astype(float)
    if not step:
        return bool(abs(np.corrcoef(values, first)[0, 1]) > 0.999)
    # Sorted numbers thin out towards their ends.
    steps, end = np.abs(np.diff(first)), max(2, len(first) // 50)
    is_steady = all(s[:end].mean() < 3 * s[end : 10 * end].mean() for s in (steps, steps[::-1]))
    return is_steady and bool(_TIME_NAME.fullmatch(words_of(name)))


def _has_own_effect(name: Any, frame: pd.DataFrame, order: np.ndarray, target: Target) -> bool:
    """Whether the target follows this order, beyond any column that the rows were sorted by."""
    scores, n_rows = target.scores, len(order)
    others = frame.iloc[order, :_MAX_OTHER_COLUMNS].drop(columns=[name], errors="ignore")
    if others.duplicated().mean() > 0.1 and others.nunique().max() > n_rows / 5:
        return False  # It numbers copies, such as those that oversampling added at the end.
    for _, column in others.items():
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        if not _is_monotone(codes):
            continue
        if codes.max() < n_rows / 10:
            scores = scores - level_means(codes, scores)[codes]
        elif column.dtype.kind in "iuf":
            values = column.to_numpy(dtype=float, na_value=np.nan)
            is_uneven = _is_monotone(values) and np.ptp(np.diff(values)) > 1e-9 * np.ptp(values)
            if is_uneven and not (are_whole(values) and counter_step(values)):
                return False
        elif column.dtype.kind == "M" and _is_monotone(column.rank().to_numpy()):
            return False
    bin_counts = {2, min(8, n_rows // 5), min(200, n_rows // 5)}
    return any(explained(np.arange(n_rows) * n // n_rows, scores) for n in bin_counts)
