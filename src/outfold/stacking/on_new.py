"""Measuring a stack on new entities and later dates, when its folds held neither.

To train the whole stack again on other folds would double the fit. So quick stand-ins are trained,
on ordinary folds and on folds that hold out what is new. The first shows how much of their
shortfall on the second is their own weakness. Where many entities have just one row, the stack's
own OOF values for those rows serve instead.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.core.dataset import Dataset
from outfold.core.folds import Fold, max_folds, split
from outfold.core.metrics import Metric, Predictions
from outfold.core.objectives import Objective
from outfold.core.tasks import Regression
from outfold.ensemble.combiners import Blend
from outfold.ensemble.held_out import HeldOut
from outfold.ensemble.novelty import STACK, Novelty, ScoreOnNew
from outfold.ensemble.oof_table import OOFTable
from outfold.ensemble.result import CLEAR_MARGIN, FitResult
from outfold.ensemble.stack import Stack
from outfold.tables.association import Target
from outfold.tables.containers import Rows, is_frame, to_pandas
from outfold.tables.profile import Profile
from outfold.tables.recurring import ENTITY, TIME, entities_and_dates

PART_OF_BUDGET = 0.1
N_FOLDS = 3
# Time is cut into one period more than this, and the last `N_FOLDS` are predicted.
_FORWARD_FOLDS = 5
_MIN_SCORED_ROWS = 19
# A smaller rise in the loss is not worth a sentence.
_MIN_RISE = 1.1
_WEIGHTS = (1.0, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0)


def columns_to_measure(
    data: Dataset, profile: Profile, fixed: Collection[Any] = ()
) -> dict[Any, str]:
    """None if the user has said, through groups or time, what the score is for."""
    if data.groups is not None or data.times is not None or not profile.columns:
        return {}
    frame = to_pandas(data.X) if is_frame(data.X) or profile.is_parsed else profile.matching(data.X)
    kinds = {name: kind for name, kind in profile.kinds.items() if name not in fixed}
    if not profile.is_parsed:  # Durations and times of day count as dates there.
        kinds = {n: k for n, k in kinds.items() if k != "date" or frame[n].dtype.kind == "M"}
    target = Target.of(data.target, not isinstance(data.task, Regression))
    return entities_and_dates(frame, kinds, target)


@dataclass(frozen=True, eq=False)
class NewFolds:
    """`data` has the `rows` of the training table that the stand-ins use, with groups or times.

    `lone` are the rows of the training table that no other shares an entity with.
    """

    novelty: Novelty
    kind: str
    rows: Rows
    data: Dataset
    folds: list[Fold]
    lone: Rows

    @classmethod
    def of(
        cls, raw: Dataset, profile: Profile, name: Any, kind: str, max_rows: float, seed: int
    ) -> Self | None:
        column, rng = to_pandas(raw.X)[name], np.random.default_rng(seed)
        novelty = Novelty.of(column, profile.columns[name].format, kind)
        codes = pd.factorize(
            column if kind == ENTITY else novelty.code.floats(column), kind == TIME
        )[0]
        draws = rng.random(codes.max() + 1)[codes] if kind == ENTITY else rng.random(len(codes))
        rows = np.flatnonzero((codes >= 0) & (draws <= max_rows / len(codes)))
        data = raw.take(rows)
        if kind == TIME:
            data, n_folds = replace(data, times=codes[rows], units=None), _FORWARD_FOLDS
        else:
            data, n_folds = replace(data, groups=codes[rows]).with_units(data.units), N_FOLDS
        if len(rows) < _MIN_SCORED_ROWS or max_folds(data) < n_folds:
            return None
        folds = split(data, n_folds, seed)[-N_FOLDS:]
        is_enough = sum(len(fold.test) for fold in folds) >= _MIN_SCORED_ROWS
        is_lone = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] == 1) & (kind == ENTITY)
        return cls(novelty, kind, rows, data, folds, np.flatnonzero(is_lone)) if is_enough else None


@dataclass(frozen=True, eq=False)
class Measured:
    """Blocks with a row for each of `new.rows`.

    The stand-ins predicted `on_new` on the new folds and, if they are weaker than the stack's own
    members, `on_usual` on ordinary ones. `special` is from the `novelty`'s members, if it has any.
    Without `on_new`, the stack's own OOF values for the `lone` rows take its place. With
    `replaces_stack`, it is from the `novelty`'s members, and they alone will predict new rows.
    """

    new: NewFolds
    on_new: np.ndarray | None = None
    on_usual: np.ndarray | None = None
    special: np.ndarray | None = None
    replaces_stack: bool = False


def mean_loss(
    objective: Objective, block: np.ndarray, truth: np.ndarray, weights: np.ndarray | None
) -> float:
    losses = objective.losses(objective.scale.invert(block), objective.scale.invert(truth))
    return float(np.average(losses.sum(axis=1), weights=weights))


def with_scores_on_new(
    stack: Stack, result: FitResult, raw: Dataset, measured: list[Measured], seed: int
) -> tuple[Stack, FitResult]:
    assert result.metric
    found = [_concluded(each, result, result.metric, raw, seed) for each in measured]
    found = sorted((each for each in found if np.isfinite(each[1].score)), key=lambda e: e[1].score)
    result = replace(result, on_new={novelty.column: score for novelty, score in found})
    verdict = " ".join([result.verdict or "", *result.sentences_on_new()])
    return replace(stack, novelties=[each for each, _ in found]), replace(result, verdict=verdict)


def _concluded(
    measured: Measured, result: FitResult, metric: Metric, raw: Dataset, seed: int
) -> tuple[Novelty, ScoreOnNew]:
    held, objective = result.held_out, metric.objective
    if measured.on_new is None and held:
        measured = _on_lone_rows(measured, held, raw)
    new = measured.new
    assert measured.on_new is not None
    table = OOFTable(new.data, metric, new.folds, seed, tune_decision=True)
    blocks, weights = {STACK: measured.on_new[table.rows]}, table.data.row_weights

    loss = partial(mean_loss, objective)
    own, lead = np.inf, 0.0
    if held:
        own = loss(held.block, raw.task.encode(held.target), held.weights)
        _, ours, theirs = np.intersect1d(held.rows, new.rows, return_indices=True)
        if measured.on_usual is not None and len(ours) >= _MIN_SCORED_ROWS:
            labels = raw.task.encode(held.target[ours]), raw.take(held.rows[ours]).row_weights
            lead = loss(measured.on_usual[theirs], *labels) - loss(held.block[ours], *labels)
    lead = max(lead, 0.0)

    def mixed(weight: float) -> np.ndarray:
        if measured.special is None:
            return blocks[STACK]
        blend = Blend({STACK: weight, "": 1 - weight}, scale=objective.scale.name)
        return blend.predict(blocks | {"": measured.special[table.rows]})

    losses = {each: loss(mixed(each), table.truth, weights) for each in _WEIGHTS}
    weight = min(losses, key=lambda each: losses[each] - each * lead)
    block, gap = mixed(weight), losses[weight] - own
    estimate = table.estimate(Predictions(block))
    # The part of the gap to the stack's own score that the stack's lead would close.
    closed = min(1.0, weight * lead / gap) if gap > 0 else 0.0
    score = estimate.score + closed * (result.score - estimate.score) if closed else estimate.score
    se = np.hypot(np.nan_to_num(estimate.se), np.nan_to_num(result.score_se))
    is_clear = result.score - score > CLEAR_MARGIN * se or losses[weight] > 2 * own
    differs = is_clear and losses[weight] - weight * lead > _MIN_RISE * own

    rows, target = new.rows[table.rows], table.data.target
    if isinstance(raw.task, Regression) and held and closed:
        errors = np.mean((held.block - raw.task.encode(held.target)) ** 2)
        ratio = min(1.0, errors / np.mean((block - table.truth) ** 2))
        target = raw.task.decide(block + (table.truth - block) * np.sqrt(1 - closed * (1 - ratio)))
    held_out = HeldOut.of(replace(table.data, target=target), np.arange(len(rows)), block)
    held_out = replace(held_out, rows=rows[held_out.rows])
    novelty = new.novelty if measured.replaces_stack else _weighted(new.novelty, weight)
    return novelty, ScoreOnNew(new.kind, score, bool(differs), held_out)


def _on_lone_rows(measured: Measured, held: HeldOut, raw: Dataset) -> Measured:
    rows, ours, _ = np.intersect1d(held.rows, measured.new.lone, return_indices=True)
    special = measured.special
    if special is not None:
        special = special[np.searchsorted(measured.new.rows, rows)]
    new = replace(measured.new, rows=rows, data=raw.take(rows), folds=[])
    return Measured(new, held.block[ours], None, special)


def _weighted(novelty: Novelty, weight: float) -> Novelty:
    """Give the stack this weight beside the novelty's members."""
    if weight == 1 or not novelty.blend:
        return replace(novelty, members={}, blend=None)
    theirs: Mapping[str, float] = novelty.blend.weights
    weights = {STACK: weight} | {name: (1 - weight) * each for name, each in theirs.items()}
    return replace(novelty, blend=replace(novelty.blend, weights=weights))
