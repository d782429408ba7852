"""Columns in which later rows will be new: an entity such as a customer, or the date of the row."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from outfold.tables.association import Target, explained, level_means
from outfold.tables.identifiers import are_whole, counter_step, words_of
from outfold.tables.kinds import has_phrases

ENTITY, TIME = "entity", "time"
_MIN_ROWS = 40
_MAX_ROWS = 100_000
_MAX_CHECKED, _MAX_ENTITIES = 100, 3
_MIN_NAMED_LEVELS, _MIN_LEVELS, _MIN_MOMENTS = 10, 25, 6
# The share of the target's variance that an unnamed entity must explain, as a word and as a number.
_MIN_SHARE, _MIN_SHARE_OF_NUMBER = 0.1, 0.2
_ENTITIES = (
    "customer|client|user|patient|subject|person|account|member|household|student|pupil|store|shop"
    "|device|machine|site|firm|company|hospital|school|player|host|participant|employee|driver"
    "|seller|vendor|name"
)
_ENTITY_NAME = re.compile(
    rf"(^| )(id|uuid|guid)$|^({_ENTITIES})( ?(id|no|nr|nbr|num|number|name|code|key))?$"
)
_TIME_NAME = re.compile(
    r"(^| )(year|yr|quarter|month|week|day|date|time|timestamp|period|t|ts)( |$)"
)
_OTHER_DATE = re.compile(r"birth|dob|born|expir")


def entities_and_dates(
    frame: pd.DataFrame, kinds: Mapping[Any, str], target: Target
) -> dict[Any, str]:
    """At most one `TIME` and a few of `ENTITY`, by column."""
    if len(frame) < _MIN_ROWS:
        return {}
    frame, target = frame[:_MAX_ROWS], target.take(slice(_MAX_ROWS))
    named = [name for name in kinds if _ENTITY_NAME.search(words_of(name))]
    timed = [name for name in kinds if kinds[name] == "date" or _TIME_NAME.search(words_of(name))]
    ranks, entities = {}, []
    for name in dict.fromkeys(
        [*timed[:_MAX_CHECKED], *named[:_MAX_CHECKED], *list(kinds)[:_MAX_CHECKED]]
    ):
        column, kind = frame[name], kinds[name]
        if rank := _rank_as_time(column, kind, name in timed):
            ranks[name] = rank
        elif kind != "date" and (found := _as_entity(column, kind, name in named, target)):
            entities.append((*found, name))
    chosen: dict[Any, np.ndarray] = {}
    for _, codes, name in sorted(entities, key=lambda each: -each[0]):
        if len(chosen) < _MAX_ENTITIES and not any(_alike(codes, c) for c in chosen.values()):
            chosen[name] = codes
    dates = [max(ranks, key=ranks.__getitem__)] if ranks else []
    return dict.fromkeys(chosen, ENTITY) | dict.fromkeys(dates, TIME)


def _rank_as_time(column: pd.Series, kind: str, is_named: bool) -> tuple[float, ...]:
    """How much it looks like the time of the row, if at all."""
    name = words_of(column.name)
    if _OTHER_DATE.search(name):
        return ()
    if kind == "number" and column.dtype.kind in "iuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
        if not is_named:  # A count that the target follows, and so was kept.
            is_count = are_whole(values[:50]) and are_whole(values) and counter_step(values) == 1
            return (0,) if is_count else ()
        is_year = name in ("year", "yr") and np.nanmin(values) > 1000
        is_ordered = column.is_monotonic_increasing or column.is_monotonic_decreasing
        if not (is_year or is_ordered or np.nanmedian(values) > 1e7 or counter_step(values)):
            return ()
    elif kind != "date":
        return ()
    if (n_moments := column.nunique()) < _MIN_MOMENTS or column.isna().mean() > 0.1:
        return ()
    is_grouped = (np.diff(pd.factorize(column)[0]) >= 0).all() and n_moments < len(column)
    is_sorted = is_grouped or (column.dtype != object and column.is_monotonic_increasing)
    return 1 + (kind == "date"), is_sorted


def _as_entity(
    column: pd.Series, kind: str, is_named: bool, target: Target
) -> tuple[float, np.ndarray] | None:
    """How much it looks like an entity, and each row's. None if it does not."""
    is_number = kind == "number"
    if is_number:
        is_typed = column.dtype.kind in "iuf"
        if not (is_typed and are_whole(column[:200].to_numpy(dtype=float, na_value=np.nan))):
            return None
    codes = pd.factorize(column, sort=is_number)[0]
    known = codes >= 0
    counts, scores = np.bincount(codes[known]), target.scores[known]
    if len(counts) < _MIN_NAMED_LEVELS or counts[counts > 1].sum() < 0.3 * len(codes):
        return None
    # A category has a few common levels. An entity has many, of a few rows each.
    has_many = len(counts) >= max(_MIN_LEVELS, min(len(codes) / 25, 1.5 * len(codes) ** 0.5))
    if not (is_named or has_many) or counts.max() > 0.3 * len(codes):
        return None
    if not is_named and has_phrases(column):  # Its words will serve a new level too.
        return None
    share = explained(codes[known], scores)
    if is_named:
        return (1 + share, codes) if share or has_many else None
    if is_number:
        share = min(share, _share_in_jumps(codes[known], scores))
    return (share, codes) if share > (_MIN_SHARE_OF_NUMBER if is_number else _MIN_SHARE) else None


def _share_in_jumps(codes: np.ndarray, scores: np.ndarray) -> float:
    """The variance between neighbouring values. An age has a smooth effect, and a label has not."""
    counts, means = np.bincount(codes), level_means(codes, scores)
    within = ((scores - means[codes]) ** 2).sum() / (len(codes) - len(counts))
    sizes = 1 / (1 / counts[1:] + 1 / counts[:-1])
    jumps = (np.diff(means, axis=0) ** 2).sum(axis=1)
    # By the median too, since a rule on a quantity makes a few large jumps.
    excess = min(np.mean(sizes * jumps), 3 * np.median(sizes * jumps)) - within
    if excess < 4 * within * np.sqrt(3 / len(counts)):
        return 0.0
    return float(excess / sizes.mean() / 2 / scores.shape[1])


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one is little more than an attribute of the other, as a customer's income is."""
    n_pairs = len(pd.unique(first.astype(np.int64) * (second.max() + 2) + second))
    return bool(n_pairs < 1.05 * (second.max() + 1))
