"""Rows that are copies of one another, exactly or nearly, beyond what chance explains.

A copy on the other side of a split gives away its row's label. Rows that are equal by chance do
not, since new rows will be equal to them just as often.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from outfold.tables.containers import is_frame, to_pandas

_MIN_ROWS = 20
_MAX_COLUMNS, _MAX_NEAR_COLUMNS = 256, 16
# With a smaller share of copies, no score moves.
_MIN_SHARE = 0.01
# A row is rare if, were the columns independent, it would have fewer equals than this.
_RARE = 0.05
# How much more often than any two rows, those with equal features may agree by chance.
_PREDICTABILITY = 20
# Columns depend on each other, so each further one makes a pair look rarer than it is by this.
_DEPENDENCE = 0.5
_MAX_USUAL_COPIES = 12
# Near copies are sought for so many rows first, each among so many neighbours.
_PROBES, _NEIGHBOURS = 64, 50
_MIN_PROBES_WITH_COPY = 0.1
# Some rows are loosely alike by nature, as the houses of one estate are. New rows will be too.
_MIN_LOOSE_PROBES = 0.35
# Distances are in standard deviations, and no column adds more than this.
_FAR = 0.3
_CLOSE = 0.03
# The next row is this many times as far off as a near copy.
_CONTRAST = 2.5


def find_copies(X: Any, target: np.ndarray, classes: bool, loosely: bool) -> np.ndarray | None:
    """A number for each row, which copies share. None if there are too few to matter.

    Near copies have almost the same target and, in most columns, almost the same values. To look
    `loosely` is to take any rows that are far more alike, in both, than their neighbours.
    """
    if len(target) < _MIN_ROWS or (cells := _cells(X)) is None:
        return None
    values, is_level = cells
    first = np.asarray(target).reshape(len(target), -1)[:, 0]
    y = pd.factorize(first)[0].astype(float) if classes else first / (first.std() or 1)
    labels = _are_labels(values, is_level)
    compared = values[~labels] if labels.any() else values
    same_features = _equal_rows(compared)
    same = pd.factorize(_mixed(same_features.astype(np.uint64), y))[0]
    distinct = (
        np.unique(same, return_index=True)[1] if same.max() + 1 < len(y) else np.arange(len(y))
    )
    links = [_exact_links(compared, y, same_features, same, distinct)]
    with np.errstate(all="ignore"):
        near = _near_links(_points(values, is_level, distinct), y[distinct], classes, loosely)
    if near.size:  # A near copy's own equals go with it.
        rows = np.flatnonzero(np.isin(same, near))
        links += [distinct[near], np.array([rows, distinct[same[rows]]])]
    units = joined(np.hstack(links), len(y))
    return units if len(y) - units.max() - 1 >= max(2, _MIN_SHARE * len(y)) else None


def joined(links: np.ndarray, n_rows: int) -> np.ndarray:
    """A number for each row, shared by those that are linked. Each column of `links` is a pair."""
    if not links.size:
        return np.arange(n_rows)
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def _cells(X: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """A row of numbers for each column, and whether those only stand for levels."""
    # A member may take what cannot be compared, such as cells that are lists.
    with suppress(TypeError, ValueError, OverflowError, NotImplementedError):
        if sparse.issparse(X):
            X = X @ np.random.default_rng(0).normal(size=(X.shape[1], 8))
        if not is_frame(X):
            X = np.asarray(X, dtype=None if hasattr(X, "shape") else object)
            X = pd.DataFrame(X.reshape(len(X), -1), copy=False)
        frame = to_pandas(X)
        frame = frame.iloc[:, :: 1 + (frame.shape[1] - 1) // _MAX_COLUMNS].infer_objects()
        is_level = np.array([dtype.kind not in "biuf" for dtype in frame.dtypes])
        if not is_level.any():
            return frame.to_numpy(dtype=float, na_value=np.nan).T, is_level
        columns = [
            pd.factorize(column)[0] if level else column.to_numpy(dtype=float, na_value=np.nan)
            for level, (_, column) in zip(is_level, frame.items(), strict=True)
        ]
        return np.array(columns, dtype=float), is_level
    return None


def _are_labels(values: np.ndarray, is_level: np.ndarray) -> np.ndarray:
    """Words and whole numbers that never repeat. Copies may have been given their own."""
    head = values[:, :20]
    labels = is_level | (head == np.round(head)).all(axis=1)
    for column in np.flatnonzero(labels):
        labels[column] = all(len(pd.unique(v)) == len(v) for v in (head[column], values[column]))
    return labels


def _mixed(hashes: np.ndarray, column: np.ndarray) -> np.ndarray:
    bits = np.fmin(column + 0.0, np.inf).view(np.uint64)  # One zero, and one missing value.
    hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ (hashes >> np.uint64(29))


def _equal_rows(values: np.ndarray) -> np.ndarray:
    hashes = np.zeros(values.shape[1], dtype=np.uint64)
    for number, column in enumerate(values):
        hashes = _mixed(hashes, column)
        if number == 3 and len(pd.unique(hashes)) == len(hashes):
            break
    return pd.factorize(hashes)[0]


def _exact_links(
    values: np.ndarray,
    y: np.ndarray,
    same_features: np.ndarray,
    same: np.ndarray,
    distinct: np.ndarray,
) -> np.ndarray:
    none, n_rows = np.empty((2, 0), dtype=int), len(y)
    sizes = np.bincount(same)
    if same_features.max() < _MIN_ROWS / 2 or n_rows - len(sizes) < _MIN_SHARE * n_rows:
        return none
    most_values = max(len(pd.unique(column[distinct])) for column in values)
    if np.median(sizes) > _MAX_USUAL_COPIES and most_values < len(distinct) / 2:
        return none  # A few categories, and every combination of them is common.
    own, log_chance = sizes.astype(float), np.zeros(len(distinct))
    for codes in (*_blocks(values[:, distinct]), pd.factorize(y[distinct])[0]):
        # Without a row's copies. Where no two other rows share a value, it is rarer than 1 in n.
        prior = np.clip(np.mean(np.bincount(codes)[codes] > 1), 1 / len(codes), 0.5)
        shares = (np.bincount(codes, own)[codes] - own + prior) / n_rows
        log_chance += np.log(shares)
    agreement = shares.mean()
    is_rare = (log_chance < np.log(_RARE / n_rows)) & (sizes <= max(_MAX_USUAL_COPIES, n_rows / 8))
    rows = np.flatnonzero(is_rare[same])
    # Columns that depend on each other make rows look rarer than they are. But then the targets
    # of equal rows sometimes differ.
    agreeing, equal = (_count_pairs(each[rows]) for each in (same, same_features))
    if agreeing * (1 - agreement) <= _PREDICTABILITY * agreement * (equal - agreeing):
        return none
    return np.vstack([rows, distinct.take(same.take(rows))])


def _blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    """Codes for runs of columns with few combinations. They are often one, one-hot coded."""
    block = np.zeros(values.shape[1], dtype=np.int64)
    for column in values:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        both = pd.factorize(block * (codes.max() + 1) + codes)[0]
        is_implied = both.max() == block.max() < len(both) / 2
        if both.max() > len(both) / 8 and not is_implied:
            yield block
            both = codes
        block = both
    yield block


def _count_pairs(codes: np.ndarray) -> float:
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1) / 2)


def _points(values: np.ndarray, is_level: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The most varied columns, in standard deviations. Levels lie far apart."""
    sample = np.sort(values[:, rows[:: 1 + len(rows) // 500]], axis=1)
    variety = np.count_nonzero(np.diff(sample, axis=1) > 0, axis=1)
    chosen = np.argsort(-variety, kind="stable")[
        : min(_MAX_NEAR_COLUMNS, np.count_nonzero(variety))
    ]
    points = np.empty((len(chosen), len(rows)), dtype=np.float32)
    for point, column in zip(points, chosen, strict=True):
        seen = sample[column][np.isfinite(sample[column])]
        central = seen[len(seen) // 50 :][: len(seen) - 2 * (len(seen) // 50)]
        spread = 1.0 if is_level[column] or not len(seen) else central.std() or seen.std()
        point[:] = (values[column, rows] - (seen[len(seen) // 2] if len(seen) else 0)) / spread
    return np.fmin(np.maximum(points, -1e7), 1e7)


def _near_links(points: np.ndarray, y: np.ndarray, classes: bool, loosely: bool) -> np.ndarray:
    """Learn from a few rows what a near copy looks like, and then find those of all rows."""
    none, n_rows = np.empty((2, 0), dtype=int), len(y)
    if n_rows < _MIN_ROWS or not len(points):
        return none
    probes = np.random.default_rng(0).choice(n_rows, min(_PROBES, n_rows), replace=False)
    found = _probed(points, probes)
    if found.shape[1] < _MIN_PROBES_WITH_COPY * len(probes):
        return none
    rows, copies, others = found
    own = points.take(rows, axis=1)
    moves, gaps = (abs(own - points.take(each, axis=1)) for each in (copies, others))
    kept = np.quantile(moves, 0.75, axis=1) < _FAR / 2
    near, far = (np.abs(y[rows] - y[each]) for each in (copies, others))
    if classes:
        near, far = near > 0, far > 0
    is_close = kept.any() and moves[kept].mean() < _CLOSE and near.mean() < _CLOSE
    needed = _MIN_LOOSE_PROBES if near.mean() < _CLOSE else 2 * _MIN_LOOSE_PROBES
    is_telling = np.mean(near**2) <= np.mean(far**2) / 4 and len(rows) >= needed * len(probes)
    if 2 * kept.sum() <= len(kept) or not (is_close or (loosely and is_telling)):
        return none
    if np.median(moves[kept].max(axis=0)) > _FAR:
        return none  # Neighbours differ now in this column and now in that. Copies do not.

    apart = np.median(np.minimum(gaps[kept], _FAR).sum(axis=0))
    radius = min(3 * np.quantile(moves[kept].sum(axis=0), 0.75), apart * 0.75) + 1e-5
    tree = KDTree(points[kept].T, balanced_tree=False)
    nearest = tree.query(tree.data, k=6, p=1, distance_upper_bound=radius, eps=1)[1]
    links = np.array([np.arange(n_rows).repeat(6), nearest.ravel()])
    links = links[:, (links[1] < n_rows) & (links[0] != links[1])]
    tolerance = 0.5 if classes else 4 * np.quantile(near, 0.75) + 1e-9
    links = links[:, np.abs(y[links[0]] - y[links[1]]) <= tolerance]
    # In a dense region, links run on from row to row.
    units = joined(links, n_rows)
    sizes = np.bincount(units).take(units)
    return links.compress(sizes.take(links[0]) <= 2 * _NEIGHBOURS, axis=1)


def _contrasts(distances: np.ndarray) -> np.ndarray:
    return distances[1:] / (distances[:-1] + 1e-4)


def _probed(points: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """For each probe that has near copies: itself, the nearest of them, and the nearest other."""
    n_rows, found = points.shape[1], []
    count = min(_NEIGHBOURS, n_rows // 4)
    for some in np.array_split(probes, min(len(probes), 1 + len(probes) * n_rows // 100_000)):
        distances = np.zeros((len(some), n_rows), dtype=np.float32)
        for column in points:
            step = column - column[some, None]
            distances += np.minimum(np.abs(step, out=step), _FAR, out=step)
        distances[np.arange(len(some)), some] = np.inf
        nearest = np.argpartition(distances, count, axis=1)[:, :count]
        for probe, own, rows in zip(some, distances, nearest, strict=True):
            rows = rows[np.argsort(own[rows], kind="stable")]
            point = points.take([probe], axis=1)
            gaps, rarity = abs(points.take(rows, axis=1) - point), _RARE / 10
            contrasts = _contrasts(own[rows])
            # A join can add several columns that differ. Then the others must show it clearly.
            if contrasts.max() < _CONTRAST and np.mean(shared := gaps[:, 0] < _CLOSE / 10) > 0.5:
                apart = np.minimum(gaps[shared], _FAR).sum(axis=0)
                rows, rarity = rows[np.argsort(apart, kind="stable")], _RARE / 10_000
                contrasts = _contrasts(np.sort(apart))
            if contrasts.max() < _CONTRAST:
                continue
            # In few dimensions, chance alone often gives such a contrast.
            steps = abs(points - point)
            as_close = np.count_nonzero(steps <= steps[:, rows[:1]], axis=1) / n_rows
            if n_rows * as_close.prod() < rarity * _DEPENDENCE ** max(0, len(points) - 4):
                found.append((probe, rows[0], rows[contrasts.argmax() + 1]))
    return np.array(found, dtype=int).reshape(-1, 3).T
