"""Predictions that were made elsewhere: what is wrong with them, and the rows that they skip."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, covered_rows
from outfold.core.metrics import OOFColumn
from outfold.core.tasks import Classification, Task
from outfold.ensemble.combiners import Blocks, Combiner
from outfold.members.given import ROUNDING, GivenPredictions
from outfold.tables.profile import counted, listed

_SAMPLE_CELLS = 20_000
MIN_ROWS_TO_JUDGE = 30
# In standard errors: far beyond what one member of hundreds shows by chance.
SURE = 5.0
_MAX_NAMES = 8

named = partial(listed, limit=_MAX_NAMES)


@dataclass(frozen=True, eq=False)
class GivenMembers:
    """`folds` are cut down to the rows that every member predicted.

    `left_out` has the reason for each member that is not among the `members`.
    """

    members: dict[str, GivenPredictions]
    oof: dict[str, OOFColumn]
    folds: list[Fold]
    left_out: dict[str, str]
    notes: list[str]

    @classmethod
    def checked(
        cls, frame: pd.DataFrame, columns: Mapping[str, list[Any]], data: Dataset, folds: list[Fold]
    ) -> Self:
        """`columns` has each member's, in `frame`."""
        rows = sampled(np.arange(len(data)), data.task)
        members = {n: _in_its_form(frame, each, data.task) for n, each in columns.items()}
        oof = {n: OOFColumn(each.predict(frame), each.margins) for n, each in members.items()}
        notes, orders = list[str](), dict[tuple[int, ...], list[str]]()
        if isinstance(task := data.task, Classification):
            codes = task.codes(data.target[rows])
            for name, each in members.items():
                if order := _true_order(task.probabilities(likely(oof[name], rows)), codes):
                    members[name] = _reordered(each, order)
                    oof[name] = OOFColumn(members[name].predict(frame), each.margins)
                    orders.setdefault(order, []).append(name)
            notes = [_order_note(names, order, task) for order, names in orders.items()]

        truth = data.task.encode(data.target[rows])
        if zeros := [
            name for name, each in oof.items() if _has_unfilled_rows(each.block[rows], truth)
        ]:
            notes.append(
                f"Many predictions are exactly 0 in {named(zeros)}, whatever the target. If those "
                "rows were not predicted, make them NaN."
            )

        covered = covered_rows(folds, len(data))
        known, left_out, missing = _rows_in_common(oof, covered)
        if n_missing := int((covered & ~known).sum()):
            counts = ", ".join(f"{n!r} ({count:,})" for n, count in [*missing.items()][:_MAX_NAMES])
            notes.append(
                f"{counted(n_missing, 'row')} of {covered.sum():,} played no part, for lack of a "
                f"prediction by {counts}{' and others' * (len(missing) > _MAX_NAMES)}."
            )
            folds = [Fold(train, test[known[test]]) for train, test in folds if known[test].any()]
        notes += [f"{name!r} is left out: {reason}." for name, reason in left_out.items()]
        if not (kept := [name for name in members if name not in left_out]):
            raise ValueError(f"No model predicted enough of the rows. {notes[-1]}")
        return cls({n: members[n] for n in kept}, {n: oof[n] for n in kept}, folds, left_out, notes)


def _in_its_form(frame: pd.DataFrame, columns: list[Any], task: Task) -> GivenPredictions:
    """Scores, ranks and bare labels are all margins, and so get calibrated."""
    if not isinstance(task, Classification):
        return GivenPredictions(columns, task)
    block = GivenPredictions(columns, task, margins=True).predict(frame)
    low, high = np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None)
    are_labels = low == 0 and high == 1 and not ((block > 0) & (block < 1)).any()
    return GivenPredictions(
        columns, task, bool(are_labels or low < -ROUNDING or high > 1 + ROUNDING)
    )


def sampled(rows: np.ndarray, task: Task) -> np.ndarray:
    count = max(2000, _SAMPLE_CELLS // task.width)
    return np.sort(np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False))


def likely(column: OOFColumn, rows: np.ndarray) -> np.ndarray:
    """Values or, roughly, probabilities."""
    block = column.block[rows].astype(float)
    if not column.is_margins or not ((block < 0) | (block > 1)).any():
        return block
    return expit(block) if block.shape[1] == 1 else softmax(block, axis=1)


def _true_order(probabilities: np.ndarray, codes: np.ndarray) -> tuple[int, ...] | None:
    """The column that holds each class, if that is beyond doubt not its own."""
    known = ~np.isnan(probabilities).any(axis=1)
    probabilities, truth = probabilities[known], np.eye(probabilities.shape[1])[codes[known]]
    if len(truth) < MIN_ROWS_TO_JUDGE:
        return None
    order = linear_sum_assignment(truth.T @ probabilities, maximize=True)[1]
    # On rare classes a good model may be no better than a constant, but not far worse.
    given, moved, constant = (
        ((each - truth) ** 2).sum(axis=1)
        for each in (probabilities, probabilities[:, order], truth.mean(axis=0))
    )
    gain = given - moved
    is_sure = gain.mean() > max(SURE * gain.std() / len(gain) ** 0.5, 0.1 * given.mean())
    is_sound = moved.mean() < max(constant.mean(), given.mean() / 2)
    return tuple(order.tolist()) if is_sure and is_sound else None


def _reordered(member: GivenPredictions, order: tuple[int, ...]) -> GivenPredictions:
    if len(order) == 2:
        return replace(member, flipped=True)
    return replace(member, columns=[member.columns[position] for position in order])


def _order_note(names: list[str], order: tuple[int, ...], task: Classification) -> str:
    labels = task.classes[np.argsort(order)].tolist()
    found = f"about the class {labels[1]!r}" if len(order) == 2 else f"in the order {labels}"
    return f"The classes are in another order in {named(names)}, and are read as {found}."


def _has_unfilled_rows(block: np.ndarray, truth: np.ndarray) -> bool:
    """As an array from `np.zeros` has, if a fold was never written to it."""
    is_zero = ~block.any(axis=1)
    if is_zero.sum() < MIN_ROWS_TO_JUDGE or len(np.unique(block)) < len(block) / 4:
        return False
    return bool(np.abs(truth[is_zero]).mean() > 0.75 * np.abs(truth).mean())


def _rows_in_common(
    oof: Mapping[str, OOFColumn], covered: np.ndarray
) -> tuple[np.ndarray, dict[str, str], dict[str, int]]:
    """Those rows, the members that would cost too many of them, and the others' missing counts.

    A gap is not filled in, since a member would then be credited with what filled it.
    """
    gaps = {n: np.isnan(b).any(axis=1) & covered for n, (b, _) in oof.items() if np.isnan(b.sum())}
    counts = {name: int(gap.sum()) for name, gap in gaps.items()}
    most = covered.sum() - (min(counts.values()) if len(gaps) == len(oof) else 0)
    known, left_out = covered, {}
    for name in sorted(gaps, key=counts.__getitem__):
        if (known & ~gaps[name]).sum() > max(1, most / 2):
            known = known & ~gaps[name]
        else:
            left_out[name] = f"it did not predict {counts[name]:,} of {covered.sum():,} rows"
    return known, left_out, {n: count for n, count in counts.items() if count and n not in left_out}


def with_gaps_filled(combiner: Combiner, blocks: Blocks) -> tuple[Combiner, Blocks]:
    """For later rows: where a member did not predict, the others' mean stands in."""
    if not (lacking := [name for name in combiner.members if np.isnan(blocks[name].sum())]):
        return combiner, blocks
    values = np.array(list(combiner.calibrated(blocks)), dtype=float)
    gaps = np.isnan(values).any(axis=2, keepdims=True)
    if (hopeless := gaps.all(axis=0)).any():
        raise ValueError(
            f"No member in use predicted the row at position {hopeless.argmax()}: "
            f"{named(lacking)}. Fill it in, or leave it out."
        )
    sizes = np.abs(list(combiner.weights.values()))[:, None, None] * ~gaps + 1e-300 * ~gaps
    means = (sizes * np.nan_to_num(values)).sum(axis=0) / sizes.sum(axis=0)
    warnings.warn(
        f"{counted(int(gaps.any(axis=0).sum()), 'row')} had no prediction by {named(lacking)}. "
        "The other members' mean stood in.",
        stacklevel=2,
    )
    filled = dict(zip(combiner.members, np.where(gaps, means, values), strict=True))
    return replace(combiner, calibrations={}), filled
