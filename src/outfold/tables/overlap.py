"""Tell whether test rows were among the training rows, from a sample of the rows' hashes."""

import math
from typing import Any, TypedDict

import numpy as np
import pandas as pd

_MOST_HASHES = 50_000
_STANDARD_ERRORS = 3


class SeenRows(TypedDict):
    """Every training row whose hash is at most `limit` has it in `hashes`."""

    columns: list[str]
    hashes: np.ndarray
    limit: int
    repeats: float  # The share of rows that equal another, as a new row then may by chance.


def seen_rows(features: pd.DataFrame, target: Any) -> SeenRows:
    hashes, counts = np.unique(_hashes(features, target), return_counts=True)
    return SeenRows(
        columns=list(features),
        hashes=hashes[:_MOST_HASHES],
        limit=int(hashes[_MOST_HASHES - 1]) if len(hashes) > _MOST_HASHES else 2**64 - 1,
        repeats=float((counts[counts > 1].sum() + 1) / (len(features) + 1)),
    )


def overlap_caution(seen: SeenRows, features: pd.DataFrame, target: Any) -> str | None:
    """A sentence, if more of these rows equal a training row than chance explains."""
    hashes = _hashes(features[seen["columns"]], target)
    checked = hashes[hashes <= np.uint64(seen["limit"])]
    if not len(checked):
        return None
    share, chance = np.isin(checked, seen["hashes"]).mean(), seen["repeats"]
    if share <= chance + _STANDARD_ERRORS * math.sqrt(chance * (1 - chance) / len(checked)):
        return None
    return (
        f"About {100 * share:.3g}% of the test rows are also training rows, so the scores on "
        "them are too good. Test on rows that the model has not seen."
    )


def _hashes(features: pd.DataFrame, target: Any) -> np.ndarray:
    columns = [*(column for _, column in features.items()), pd.Series(np.asarray(target))]
    table = pd.DataFrame(dict(enumerate(map(_comparable, columns))))
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _comparable(column: pd.Series) -> Any:
    """One gap turns whole numbers into floats, which must not change the other rows' hashes."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.inf) + 0.0
    if column.dtype.kind == "M":
        return column.dt.as_unit("us").array
    return column.astype("str").array
