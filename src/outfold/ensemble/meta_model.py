"""A user's own estimator on top of the members: what it is given, and that all of it arrives."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from outfold.core.dataset import Dataset
from outfold.core.tasks import Task
from outfold.ensemble.combiners import Blocks, Combiner
from outfold.ensemble.oof_table import column_names_for
from outfold.execution.jobs import MemberRun
from outfold.guest import caught_warnings
from outfold.members.fitting import FittedEstimator
from outfold.members.introspection import clone_estimator, nested_estimators
from outfold.members.member import Member
from outfold.tables.containers import (
    append_columns,
    column_names,
    count_rows,
    table_like,
    take_rows,
    to_pandas,
)

_PROBE_ROWS = 200


@dataclass(frozen=True)
class MetaInput:
    """The features, if passed through, and then a named column for each member's output."""

    members: list[str]
    columns: list[str]
    passthrough: bool

    @classmethod
    def of(cls, members: Iterable[str], task: Task, features: Any, passthrough: bool) -> Self:
        """`features` are the names of the table's columns, if it has any."""
        members, taken = list(members), map(str, features or ()) if passthrough else ()
        return cls(members, column_names_for(task, members, taken), passthrough)

    def table(self, X: Any, blocks: Blocks) -> Any:
        values = np.hstack([np.empty((count_rows(X), 0)), *(blocks[name] for name in self.members)])
        if self.passthrough:
            return append_columns(X, values, self.columns)
        return table_like(X, values, self.columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class MetaModel(Combiner):
    """With a `finish`, it gives values or probabilities as a blend does, whatever the method.

    The finish is a blend of one member named "", which calibrates any margins.
    """

    input: MetaInput
    model: FittedEstimator
    finish: Combiner | None = None

    @classmethod
    def of(cls, meta_input: MetaInput, run: MemberRun, finish: Combiner | None = None) -> Self:
        """From a run that has been refitted."""
        [model] = run.models()
        assert isinstance(model, FittedEstimator)
        return cls(input=meta_input, model=model, finish=finish)

    def predict(self, blocks: Blocks, X: Any = None, method: str | None = None) -> np.ndarray:
        table = self.input.table(X, blocks)
        if self.finish is None:
            return self.model.predict(table, method)
        return self.finish.predict({"": self.model.predict(table)})

    @property
    def members(self) -> list[str]:
        return self.input.members

    @property
    def estimator(self) -> Any:
        return self.model.estimator

    @property
    def passthrough(self) -> bool:
        return self.input.passthrough


def letting_predictions_through(meta: Member, meta_input: MetaInput, data: Dataset) -> Member:
    """Have a ColumnTransformer that keeps only some columns keep the predictions too."""
    if not meta_input.columns or _first_selector(meta.estimator) is None:
        return meta
    sample = take_rows(data.X, np.arange(1))
    table = meta_input.table(
        sample, dict.fromkeys(meta_input.members, np.zeros((1, data.task.width)))
    )
    estimator = clone_estimator(meta.estimator)
    selector = _first_selector(estimator)
    names = column_names(table) or list(range(table.shape[1]))
    try:
        claimed = {p for _, _, wanted in selector.transformers for p in _positions(wanted, table)}
    except (KeyError, IndexError) as error:
        raise ValueError(
            f"{meta} selects columns that it is not given: {error}. Its prediction columns are "
            f"{meta_input.columns}; the features come only with `passthrough=True`."
        ) from None
    predictions = range(len(names) - len(meta_input.columns), len(names))
    if dropped := [names[position] for position in predictions if position not in claimed]:
        selector.transformers = [*selector.transformers, ("predictions", "passthrough", dropped)]
    return replace(meta, estimator=estimator)


def check_predictions_arrive(meta: Member, meta_input: MetaInput, data: Dataset) -> None:
    """Refuse a pipeline whose last step would not notice if the predictions changed."""
    if not isinstance(meta.estimator, Pipeline) or len(meta.estimator) < 2:
        return
    rng = np.random.default_rng(0)
    sample = data.take(rng.permutation(len(data))[:_PROBE_ROWS])
    # Nearly perfect predictions, which any selector that reads the labels will keep.
    truth = data.task.encode(sample.target)
    good = {
        name: 0.9 * truth + 0.1 * truth.std() * rng.random(truth.shape)
        for name in meta_input.members
    }
    head = clone_estimator(meta.estimator[:-1])
    with caught_warnings():
        try:
            head.fit(meta_input.table(sample.X, good), sample.y)
            before, after = (
                head.transform(meta_input.table(sample.X, blocks))
                for blocks in (good, {name: block[::-1] for name, block in good.items()})
            )
        except Exception:
            return  # So few rows may not suit it. The real fit reports a real fault.
    if truth.std() and _equal(before, after):
        raise ValueError(
            f"{meta} drops the prediction columns {meta_input.columns} before its last step. "
            "Change its preprocessing to keep them."
        )


def _first_selector(estimator: Any) -> Any:
    """The ColumnTransformer that first sees the table, if it drops the columns it does not name."""
    first = next((part for part in nested_estimators(estimator) if _is_step(part)), None)
    return first if isinstance(first, ColumnTransformer) and first.remainder == "drop" else None


def _is_step(part: Any) -> bool:
    return not isinstance(part, Pipeline) and not hasattr(part, "predict")


def _positions(wanted: Any, table: Any) -> list[int]:
    wanted = wanted(table) if callable(wanted) else wanted
    positions = pd.Series(range(table.shape[1]), index=column_names(table))
    ends = (wanted.start, wanted.stop) if isinstance(wanted, slice) else np.atleast_1d(wanted)
    by_name = any(isinstance(end, str) for end in ends)
    wanted = wanted if isinstance(wanted, slice) else list(ends)
    return (positions.loc if by_name else positions.iloc)[wanted].tolist()


def _equal(first: Any, second: Any) -> bool:
    if sparse.issparse(first) and sparse.issparse(second):
        return bool((first != second).nnz == 0)
    return bool(to_pandas(first).equals(to_pandas(second)))
