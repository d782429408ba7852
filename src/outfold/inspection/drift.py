"""`drift`: how later rows differ from those that a model was trained on."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from outfold.guest import as_guest
from outfold.stacking.base import result_of
from outfold.tables.levels import Levels
from outfold.tables.profile import ColumnProfile, Profile, as_numbers
from outfold.tables.schema import require_columns

FIGURES = ["shift", "unseen", "new_missing", "out_of_range"]
# Rarer levels are pooled, or their counts would differ by chance alone.
_MAX_LEVELS = 20


@as_guest
def drift(model: Any, X: Any) -> pd.DataFrame:
    """A row for each column that the model uses, from the most changed to the least.

    It needs no target. Each figure is a share, from 0 to 1, or NaN where it does not apply.

    Returns:
        A frame, indexed by column, with its `kind` and these figures.
        `shift`: how much of the distribution has moved. For numbers and dates, that is the widest
        gap between the two cumulative distributions.
        `unseen`: the rows with a level that training lacked.
        `new_missing`: the rows with a missing value, beyond the share in training.
        `out_of_range`: the values under the least in training, or over the greatest.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor, drift
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = AutoStackRegressor(None, learners=["linear"]).fit(X, y)
        >>> drift(model, X.assign(bmi=X["bmi"] + 1)).loc["bmi", "out_of_range"].item()
        1.0
    """
    check_is_fitted(model)
    profile = result_of(model).profile
    if profile.spreads is None:
        raise ValueError(
            "This model keeps no figures on its training table. Fit it again, on a frame or a "
            "dense array."
        )
    frame = profile.matching(X)
    require_columns(profile.columns, frame.columns)
    if not len(frame):
        raise ValueError("The table is empty: it has no rows to compare.")
    rows = {name: _figures(profile, name, frame[name]) for name in profile.columns}
    figures = pd.DataFrame(list(rows.values()), list(rows), FIGURES, dtype=float)
    order = np.argsort(-figures.max(axis=1).to_numpy(), kind="stable")
    figures.insert(0, "kind", list(profile.kinds.values()))
    return figures.iloc[order].rename_axis("column")


def _figures(profile: Profile, name: Any, column: pd.Series) -> dict[str, float]:
    trained, spreads, figures = profile.columns[name], profile.spreads, {}
    if trained.kind in ("category", "boolean"):
        figures = _of_levels(trained, column)
    elif spreads and trained.kind != "text":
        is_read = profile.is_parsed or column.dtype.kind == "O"
        if is_read and not isinstance(column.dtype, pd.PeriodDtype):
            column = trained.format.parse(column)
        values = as_numbers(column.to_frame())[0]
        if len(values := values[~np.isnan(values)]) and not np.isnan(
            spreads.cuts[spreads.names.index(name), 0]
        ):
            figures = {
                "shift": spreads.shift(name, values),
                "out_of_range": spreads.outside(name, values),
            }
    return figures | {"new_missing": max(0.0, column.isna().mean() - trained.missing_share)}


def _of_levels(trained: ColumnProfile, column: pd.Series) -> dict[str, float]:
    found = column.value_counts(sort=False)
    if not (found.sum() and trained.counts):
        return {}
    positions = Levels(column.name, trained.levels).positions(found.index.tolist())
    now = np.bincount(positions + 1, found.to_numpy(dtype=float), len(trained.levels) + 1)
    common = np.argsort(trained.counts, kind="stable")[-_MAX_LEVELS:]
    moved = now[1:][common] / now.sum() - np.divide(trained.counts, sum(trained.counts))[common]
    return {"shift": (np.abs(moved).sum() + abs(moved.sum())) / 2, "unseen": now[0] / len(column)}
