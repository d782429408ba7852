"""When a node cannot take its table: which node, why, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.execution.jobs import Failure
from outfold.members.introspection import nested_estimators, tags_of
from outfold.tables.containers import as_floats, to_pandas

_SPARSE = (
    "a sparse table. Put a node that makes it dense above it, such as TruncatedSVD, "
    "or use a model that takes sparse input."
)
_MISSING = "missing values (NaN). Put a NumImputer above it."


@contextmanager
def naming_the_node(node: str) -> Iterator[None]:
    """Put the node's name in front of any error."""
    try:
        yield
    except Exception as error:
        raise Failure.of(error).kind(f"{node} failed: {type(error).__name__}: {error}") from error


@contextmanager
def suggesting_a_fix(estimator: Any, table: Any) -> Iterator[None]:
    """Add the likely fix to an error from `estimator`, if its table explains one."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise with_advice(error, estimator, table) from error.__cause__


def with_advice(error: Exception, estimator: Any, table: Any) -> Exception:
    mismatch = _mismatch(estimator, table)
    # The tags of other libraries are often unset, so the error must bear the guess out.
    signs = ("sparse", "dense", "nan", "convert", "dtype", "numeric", "timestamp")
    if mismatch and any(sign in str(error).lower() for sign in signs):
        return Failure.of(error).kind(f"{error}\nIt is given {mismatch}")
    return error


def refuse_unfit(node: str, estimator: Any, parent: str, table: Any) -> None:
    """Refuse a table ahead of time. Only scikit-learn's plain models have tags to rely on."""
    is_plain = (
        type(estimator).__module__.startswith("sklearn.")
        and len([*nested_estimators(estimator)]) == 1
    )
    if is_plain and (mismatch := _mismatch(estimator, table)):
        raise ValueError(f"{node} cannot take what {parent} gives it: {mismatch}")


def _mismatch(estimator: Any, table: Any) -> str | None:
    tags = tags_of(estimator)
    if tags is None or tags.no_validation or len(getattr(table, "shape", ())) != 2:
        return None
    takes = tags.input_tags
    if sparse.issparse(table):
        return None if takes.sparse else _SPARSE
    frame = to_pandas(table)
    # Histogram boosting reads categories by itself.
    if not (takes.string or takes.categorical or hasattr(estimator, "categorical_features")):
        if dates := frame.select_dtypes(["datetime", "datetimetz"]).columns.tolist():
            return (
                f"columns of dates: {dates[:10]}. Turn them into numbers, such as the year and "
                "the weekday, or leave them out with `columns_to_use`."
            )
        others = frame.select_dtypes(exclude=["number", "bool"])
        if words := [name for name, column in others.items() if _holds_words(column)]:
            return (
                f"columns that are not numbers: {words[:10]}. Put a NumericalEncoder or a "
                "CountVectorizerWrapper above it, or leave them out with `columns_to_use`."
            )
    return _MISSING if not takes.allow_nan and np.any(frame.isna().to_numpy()) else None


def _holds_words(column: pd.Series) -> bool:
    try:
        as_floats(column.to_frame())
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)
    return False
