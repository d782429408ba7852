"""Members that were trained elsewhere, and are known only by columns of their predictions."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from outfold.core.dataset import check_aligned
from outfold.core.tasks import Classification, Regression, Task, is_binary, learns_logs
from outfold.members.fitting import FittedMember
from outfold.tables.containers import (
    column_names,
    is_frame,
    plain_name,
    row_labels,
    to_pandas,
    unique_names,
)
from outfold.tables.levels import level_key

# Rows of the leaderboard.
RESERVED_NAMES = ("stack", "average")
# Files hold rounded probabilities.
ROUNDING = 0.02


@dataclass(frozen=True, eq=False)
class GivenPredictions(FittedMember):
    """It reads `columns`, in the order of the task's classes. NaN is a row that it did not predict.

    Of two classes, one column is about the second, or if it is `flipped`, the first.
    `by_name` says that they came with the names of their classes.
    """

    columns: list[Any]
    task: Task
    margins: bool = False
    flipped: bool = False
    by_name: bool = False

    def predict(self, X: Any, method: str | None = None) -> np.ndarray:
        frame = to_pandas(X)
        numbers = [_numbers(frame[name]) for name in self.columns]
        block = numbers[0][:, None] if len(numbers) == 1 else np.column_stack(numbers)
        low, high = np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None)
        if np.isinf(low) or np.isinf(high):
            raise ValueError(f"{self.columns[0]!r} holds an infinite prediction.")
        if isinstance(self.task, Regression):
            if not learns_logs(self.task):
                return block
            return self.task.encode(np.maximum(block, 1e-9 * (self.task.log_offset == 0)))
        if self.margins:
            return -block if self.flipped else block
        if low < -ROUNDING or high > 1 + ROUNDING:
            raise ValueError(
                f"{self.columns[0]!r} goes from {low:.3g} to {high:.3g}, but its OOF predictions "
                "were probabilities. Give both in the same form."
            )
        block = block.clip(0, 1) if low < 0 or high > 1 else block
        if len(numbers) > 1:
            return (block + 1e-15) / (block + 1e-15).sum(axis=1, keepdims=True, dtype=float)
        return 1 - block if self.flipped else block

    @property
    def gives_margins(self) -> bool:
        return self.margins

    @property
    def label(self) -> str:
        return "given predictions"


def _numbers(column: pd.Series) -> np.ndarray:
    """Floats are not copied, since hundreds of columns may fill the memory."""
    if column.dtype in (np.float32, np.float64):
        return column.to_numpy()
    try:
        return pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        raise ValueError(
            f"{column.name!r} does not hold numbers. Give predictions, and for classes their "
            "probabilities; leave ids and other columns out."
        ) from None


def columns_by_member(frame: pd.DataFrame, task: Task) -> dict[str, list[Any]]:
    """Each member's columns, in the order of the classes.

    Those of one member end in each class or in its position, as `net_cat` and `net_dog` do, or
    begin with it. Of two classes, only the second's is needed. Any other column is a member.
    """
    left, firsts = {str(name): name for name in frame.columns}, {}
    for labels, pattern in product(_spellings(task), ("(.*){}()", "(){}([_\\-. ].*)")):
        first = re.compile(pattern.format(re.escape(labels[0])), re.DOTALL)
        for before, after in [found.groups() for found in map(first.fullmatch, left) if found]:
            columns = [left.get(before + label + after) for label in labels]
            # `model_0` and `model_1` may also be two models.
            if None not in columns and (task.width > 1 or sum_to_one(frame[columns])):
                stem = (before + after).strip("_-.: ") or "model"
                firsts[columns[0]] = stem, columns[-task.width :]
                left = {text: name for text, name in left.items() if name not in columns}
    firsts |= {name: (text, [name]) for text, name in left.items()}
    members = [firsts[name] for name in frame.columns if name in firsts]
    names = unique_names((name for name, _ in members), RESERVED_NAMES)
    return {name: columns for name, (_, columns) in zip(names, members, strict=True)}


def _spellings(task: Task) -> Iterator[list[str]]:
    if isinstance(task, Classification):
        labels = [level_key(label) for label in task.classes.tolist()]
        yield list(map(str, task.classes.tolist()))
        for spell in (str, plain_name, str.lower, str.upper, str.title):
            yield list(map(spell, labels))
        for first in (0, 1):
            yield [str(first + position) for position in range(len(labels))]


def named_class(column: Any, task: Task) -> int | None:
    """The position of the class that a column is named for, as `p_fraud` is. Not for numbers."""
    if not isinstance(task, Classification):
        return None
    labels = [plain_name(str(label)) for label in task.classes.tolist()]
    for position in sorted(range(len(labels)), key=lambda at: -len(labels[at])):
        word = rf"(?<![^\W_]){re.escape(labels[position])}(?![^\W_])"
        is_word = len(labels[position]) > 1 and not labels[position].isdecimal()
        if is_word and re.search(word, plain_name(str(column)), re.IGNORECASE):
            return position
    return None


def sum_to_one(frame: pd.DataFrame) -> bool:
    if any(dtype.kind not in "iuf" for dtype in frame.dtypes):
        return False
    sums = frame.dropna().sum(axis=1)
    return bool(len(sums) and ((sums - 1).abs() < ROUNDING).all())


def require_every_class(members: Mapping[str, list[Any]], task: Task) -> None:
    for name, columns in members.items():
        if len(columns) != task.width:
            raise ValueError(
                f"{name!r} is one column, but there are {task.width} classes. Give each model a "
                f"column for each class, named as in {task.columns('model')[:3]}."
            )


class PredictionTable(NamedTuple):
    """Each member's `columns` of the `frame`. Those `by_name` came with the classes' names."""

    frame: pd.DataFrame
    columns: dict[str, list[Any]]
    by_name: set[str]


def prediction_table(predictions: Any, task: Task) -> PredictionTable:
    """A user's frame, dict or array as a frame that shares its memory.

    The columns get the same names whichever form they came in.
    """
    if isinstance(predictions, pd.DataFrame) and predictions.columns.nlevels == 2:
        predictions = {name: predictions[name] for name in predictions.columns.unique(0)}
    if isinstance(predictions, Mapping):
        given = dict(zip(unique_names(map(str, predictions), RESERVED_NAMES), predictions.values()))  # noqa: B905
        index = _shared_index(given)
        members = {name: _arrays(name, each, task) for name, each in given.items()}
        found = {name: column_names(each) or [] for name, each in given.items()}
    elif is_frame(predictions) or getattr(predictions, "ndim", 0) == 2:
        frame, index = _as_frame(predictions), row_labels(predictions)
        require_every_class(found := columns_by_member(frame, task), task)
        members = {n: [frame[each].to_numpy() for each in names] for n, names in found.items()}
    else:
        raise TypeError(
            "The predictions must be a frame with a column for each model, or a dict from each "
            f"model's name to its array, not {type(predictions).__name__}."
        )
    if not members:
        raise ValueError("There are no predictions to blend. Give those of at least one model.")
    names = {name: task.columns(name) for name in members}
    arrays = {c: a for n in members for c, a in zip(names[n], members[n], strict=True)}
    by_name = {n for n, each in found.items() if each and named_class(each[0], task) is not None}
    return PredictionTable(pd.DataFrame(arrays, index=index, copy=False), names, by_name)


def _as_frame(table: Any) -> pd.DataFrame:
    if not is_frame(table):
        return pd.DataFrame(np.asarray(table), copy=False).rename(columns="x{}".format)
    if (frame := to_pandas(table)).columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"Two columns are named {twice!r}. Rename or drop one.")
    return frame


def _shared_index(given: dict[str, Any]) -> pd.Index | None:
    lengths = {name: len(each) if np.ndim(each) else 0 for name, each in given.items()}
    for name, length in lengths.items():
        if length != lengths[first := next(iter(given))]:
            raise ValueError(
                f"{name!r} has {length:,} rows, but {first!r} has {lengths[first]:,}. They must "
                "match, row for row. Put NaN where a model did not predict."
            )
    labelled = {name: each for name, each in given.items() if row_labels(each) is not None}
    if not labelled:
        return None
    first = next(iter(labelled))
    for name, each in labelled.items():
        try:
            check_aligned(labelled[first], y=each)
        except ValueError:
            raise ValueError(
                f"The index of {name!r} has the same labels as that of {first!r}, in another "
                "order. Put them in one order, as with `.loc`."
            ) from None
    return row_labels(labelled[first])


def _arrays(name: str, given: Any, task: Task) -> list[np.ndarray]:
    """One member's columns. A frame's are matched to the classes by name, if they have those."""
    if is_frame(given):
        given = to_pandas(given)
        [columns, *others] = columns_by_member(given, task).values()
        if others and task.width == 1:
            raise ValueError(
                f"{name!r} has the columns {list(given)[:5]}. Give only its predictions: one "
                "column or, for two classes, probabilities that are named for them."
            )
        given = given if others else given[columns]
    values = np.asarray(given)
    values = values[:, None] if values.ndim == 1 else values
    if is_binary(task) and values.shape[1:] == (2,):
        pair = pd.DataFrame(values, dtype=float)
        return [values[:, 1] if sum_to_one(pair) else (pair[1] - pair[0]).to_numpy()]
    if values.shape[1:] != (task.width,):
        wanted = "one prediction" if task.width == 1 else f"each of the {task.width} classes"
        raise ValueError(f"{name!r} has the shape {np.shape(given)}. A row must have {wanted}.")
    return list(values.T)
