"""`explain`: each column's part in each prediction, as Shapley values.

A row is reached from a background row one column at a time, and each column is credited with what
its step changes. Exact values would take every background row and every order. A few such walks
give an additive model of the output, or for classes of its log odds. That model is quick enough
to walk from the whole background, and the real one's walks then only correct what it misses.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.core.links import IDENTITY, Link
from outfold.core.tasks import Classification
from outfold.ensemble.held_out import N_BACKGROUND_ROWS, representative_rows
from outfold.ensemble.oof_table import in_users_units
from outfold.ensemble.stack import Stack
from outfold.guest import as_guest, caught_warnings
from outfold.inspection.model import InspectedModel
from outfold.tables.containers import (
    count_rows,
    one_above_another,
    row_labels,
    take_cells,
    take_rows,
    to_pandas,
    unique_names,
)

# By default a row costs about so many predictions, within these numbers of walks.
_STEPS, _MIN_WALKS, _MAX_WALKS = 100, 4, 24
_MANY_WALKS = 100
_DOUBT = 1e-6
_CELLS_AT_ONCE = 1_000_000
_MIN_OWN_BACKGROUND = 20
_MAX_SPARSE_COLUMNS = 2000


@as_guest
def explain(
    model: Any, X: Any, *, label: Any = None, background: Any = None, n_walks: int | None = None
) -> pd.DataFrame:
    """Each column's contribution to each row's prediction: Shapley values, or close to them.

    Args:
        model: A fitted model of Outfold's, for one target.
        X: The rows to explain.
        label: The class whose probability is explained. By default `pos_label_` or, of more than
            two classes, each row's predicted one.
        background: The rows to compare with. An AutoStack of built-in learners keeps 100 of its
            training rows for this. For any other model, the default is `X` itself.
        n_walks: More walks come closer to the exact values, and take longer. Default: 4 to 24.

    Returns:
        A column for each of yours, and then `baseline`, the mean output for the background. Each
        row adds up to the model's prediction or probability.

    Examples:
        >>> import numpy as np
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor, explain
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = AutoStackRegressor(None, learners=["linear"]).fit(X, y)
        >>> parts = explain(model, X[:3])
        >>> parts.columns[-3:].tolist()
        ['s5', 's6', 'baseline']
        >>> np.allclose(parts.sum(axis=1), model.predict(X[:3]))
        True
    """
    inspected = InspectedModel.of(model)
    task, schema = inspected.task, inspected.schema
    if inspected.result.targets or (task.width > 1 and not isinstance(task, Classification)):
        raise ValueError("explain is for one target. For an AutoStack, ask one in `by_target_`.")
    if schema.width is None or (task.role == "classifier" and not inspected.gives_probabilities):
        raise ValueError("explain needs a table with columns and, for classes, probabilities.")
    if n_walks is not None and not (isinstance(n_walks, int) and n_walks > 0):
        raise ValueError(f"n_walks must be a whole number above 0, not {n_walks!r}.")
    if background is not None and not count_rows(background):
        raise ValueError("The background is empty. Give it rows, or leave it out.")
    table = model._conform(X)
    block = inspected.predict(table).block
    columns, sign = _explained_outputs(inspected, block, label)
    game = _game(inspected, table, None if background is None else model._conform(background))
    n_players = len(game.players)
    n_walks = n_walks or 2 * int(np.clip(_STEPS / n_players, _MIN_WALKS, _MAX_WALKS) / 2)
    link = inspected.metric.objective.link if task.role == "classifier" else IDENTITY
    with caught_warnings():  # The rows as they are have given any.
        values = _shapley_values(game, link, columns, n_walks)

    # What the few walks and the quicker model leave over goes to each column by its size.
    baseline = game.background_block.mean(axis=0)[columns]
    left = block[np.arange(len(block)), columns] - baseline - values.sum(axis=1)
    sizes = np.abs(values).sum(axis=1)
    values += np.abs(values) * (left / np.where(sizes > 0, sizes, np.inf))[:, None]
    baseline = baseline + left * (sizes == 0)
    whole = np.zeros((len(block), schema.width + 1))
    whole[:, game.players], whole[:, -1] = sign * values, baseline if sign > 0 else 1 - baseline
    names = schema.names or schema.feature_names()
    names = [*names, *unique_names(["baseline"], map(str, names))]
    return pd.DataFrame(whole + 0.0, row_labels(X), pd.Index(names, tupleize_cols=False))


def _explained_outputs(
    model: InspectedModel, block: np.ndarray, label: Any
) -> tuple[np.ndarray, int]:
    """For each row, a column of the block. The sign is -1 for the first of two classes."""
    task, zeros = model.task, np.zeros(len(block), dtype=int)
    if not isinstance(task, Classification):
        if label is not None:
            raise ValueError("label is for a classifier. Leave it out.")
        return zeros, 1
    if label is not None and label not in (labels := task.classes.tolist()):
        raise ValueError(f"label={label!r} is not one of the classes {labels}.")
    position = None if label is None else task.classes.tolist().index(label)
    if task.width == 1:
        return zeros, 1 if (model.metric.positive if position is None else position) else -1
    return model.decided(block).decided(task) if position is None else zeros + position, 1


@dataclass(frozen=True, eq=False)
class _Game:
    """Rows are numbered with the background first, and then those to explain.

    `players` are positions among the model's columns. `predict` takes the row that each player's
    cell is to come from, for each row that it is to predict.
    """

    players: np.ndarray
    background_block: np.ndarray
    predict: Callable[[np.ndarray], np.ndarray]


def keeps_background(model: InspectedModel) -> bool:
    return bool(model.stack and model.stack.background and _reads_encoded(model.stack))


def _reads_encoded(stack: Stack) -> bool:
    return not (stack.has_users_members or stack.given_columns)


def _game(model: InspectedModel, X: Any, background: Any) -> _Game:
    stack = model.stack
    if background is None and not keeps_background(model):
        background = X
        if count_rows(X) < _MIN_OWN_BACKGROUND:
            raise ValueError(
                "This model keeps no rows to compare with, so explain at least "
                f"{_MIN_OWN_BACKGROUND} at once or, in Python, give typical rows as `background`."
            )
    if background is not None and count_rows(background) > N_BACKGROUND_ROWS:
        pool = np.random.default_rng(0).permutation(count_rows(background))[
            : 20 * N_BACKGROUND_ROWS
        ]
        chosen = representative_rows(model.predict(take_rows(background, pool)).block)
        background = take_rows(background, pool[chosen])
    if not (stack and stack.encoder and _reads_encoded(stack)):
        return _game_on_cells(model, X, background)

    # Rows are encoded once, and each member answers with one of its models.
    encoder, task, names = stack.encoder, stack.task, model.schema.names
    rows = stack.background if background is None else encoder.transform(to_pandas(background))
    assert rows is not None
    both = rows.above(encoder.transform(to_pandas(X)))
    return _Game(
        np.array([names.index(name) if names else name for name in encoder.names]),
        in_users_units(task, stack.block_of_encoded(rows)),
        lambda at: in_users_units(task, stack.block_of_encoded(encoder.take_cells(both, at), 1)),
    )


def _game_on_cells(model: InspectedModel, X: Any, background: Any) -> _Game:
    both, players = one_above_another(background, X), model.columns_read()
    kind = type(both) if sparse.issparse(both) else None
    if kind and both.shape[1] > _MAX_SPARSE_COLUMNS:
        raise ValueError(
            f"A sparse matrix of {both.shape[1]:,} columns is too wide to explain. Fit a model on "
            "the raw text or categories, or use `importances`."
        )
    both = both.toarray() if kind else both

    def predict(sources: np.ndarray) -> np.ndarray:
        every = np.zeros((len(sources), model.schema.width or 0), dtype=sources.dtype)
        every[:, players] = sources
        table = take_cells(both, every)
        return model.predict(kind(table) if kind else table).block

    return _Game(players, model.predict(background).block, predict)


@dataclass(frozen=True, eq=False)
class _Walks:
    """Each has a background row that it `starts` from, and a place in its order for each player."""

    starts: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, starts: np.ndarray, n_players: int) -> Self:
        rng = np.random.default_rng(0)
        places = np.array([rng.permutation(n_players) for _ in starts])
        # Each order is followed by its reverse, in which what two columns share goes to the other.
        places[1::2] = n_players - 1 - places[: len(starts) // 2 * 2 : 2]
        return cls(starts, places)

    def paths(self, game: _Game, rows: np.ndarray) -> np.ndarray:
        """The model's output at each point, as rows x walks x points x outputs."""
        n_walks, n_players = self.places.shape
        is_own = self.places[:, None, :] < np.arange(1, n_players)[:, None]
        between = np.where(is_own, rows[:, None, None, None], self.starts[:, None, None])
        ends = np.r_[rows, self.starts][:, None].repeat(n_players, axis=1)
        block = game.predict(np.vstack([ends, between.reshape(-1, n_players)]))
        paths = np.empty((len(rows), n_walks, n_players + 1, block.shape[1]))
        paths[:, :, -1], paths[:, :, 0] = block[: len(rows), None], block[len(rows) : len(ends)]
        paths[:, :, 1:-1] = block[len(ends) :].reshape(paths[:, :, 1:-1].shape)
        return paths

    def additive_paths(self, own: np.ndarray, background: np.ndarray) -> np.ndarray:
        """The same for an additive model, in which rows have these terms for the players."""
        steps = own[:, None] - background[self.starts]
        steps = steps[:, np.arange(len(self.starts))[:, None], self.places.argsort(axis=1)]
        first = background[self.starts].sum(axis=1, keepdims=True)
        return first + np.pad(steps.cumsum(axis=2), [(0, 0), (0, 0), (1, 0), (0, 0)])

    def credits(self, paths: np.ndarray) -> np.ndarray:
        """The mean change at each player's step, as rows x players x outputs."""
        walks = np.arange(len(self.starts))[:, None]
        return np.diff(paths, axis=2)[:, walks, self.places].mean(axis=1)


def _shapley_values(game: _Game, link: Link, outputs: np.ndarray, n_walks: int) -> np.ndarray:
    """For each row to explain, and its own one of the `outputs`."""
    (n_background, width), n_players = game.background_block.shape, len(game.players)
    starts = np.resize(representative_rows(game.background_block, n_walks), n_walks)
    few = _Walks.of(starts, n_players)
    every = _Walks.of(np.arange(n_background).repeat(-(-_MANY_WALKS // n_background)), n_players)
    size = _CELLS_AT_ONCE // (n_players * max(n_walks * n_players, len(every.starts) * width)) or 1

    def pieces(first: int, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows' credits in the real model's walks, and their terms in the additive model."""
        for rows in np.split(first + np.arange(count), range(size, count, size)):
            paths = few.paths(game, rows)
            raw = link.invert(paths if link is IDENTITY else paths.clip(_DOUBT, 1 - _DOUBT))
            yield few.credits(paths), few.credits(raw) + raw[0, :, 0].mean(axis=0) / n_players

    background = np.vstack([terms for _, terms in pieces(0, n_background)])

    def additive(walks: _Walks, terms: np.ndarray) -> np.ndarray:
        raw = walks.additive_paths(terms, background)
        return walks.credits(link.apply(raw.reshape(-1, width)).reshape(raw.shape))

    values: list[np.ndarray] = []
    for credits, terms in pieces(n_background, len(outputs)):
        credits += additive(every, terms) - additive(few, terms)
        wanted = outputs[len(values) * size :][: len(terms)]
        values.append(credits[np.arange(len(terms)), :, wanted])
    return np.vstack(values)
