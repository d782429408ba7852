"""How alike the members' errors are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.report.evidence import Evidence
from outfold.report.grid import Grid
from outfold.tasks import Regression

_MOST_MEMBERS = 10


@dataclass(frozen=True)
class Likeness:
    basis: str
    grid: Grid
    n_members: int

    @property
    def least_alike(self) -> tuple[str, str, float] | None:
        values = self.grid.values + np.tril(np.full(self.grid.values.shape, np.nan))
        if np.isnan(values).all():
            return None
        first, second = np.unravel_index(np.nanargmin(values), values.shape)
        return self.grid.labels[first], self.grid.labels[second], values[first, second]


def error_likeness(*candidates: Evidence | None) -> Likeness | None:
    """The correlation of errors, on the first rows for which two members' output is known."""
    rows = next((each for each in candidates if each and len(each.members) > 1), None)
    if rows is None:
        return None
    truth = rows.truth
    # Or the target with the largest units would drown the others.
    spread = truth.std(axis=0) if isinstance(rows.data.task, Regression) else np.ones(1)
    names = list(rows.members)[:_MOST_MEMBERS]
    errors = {
        name: ((rows.members[name].block - truth) / np.where(spread > 0, spread, 1)).ravel()
        for name in names
    }
    values = pd.DataFrame(errors).corr().to_numpy()
    # Errors nearly always agree a good deal. The cube spreads out the top of the range.
    shades = np.nan_to_num(values).clip(0, 1) ** 3
    return Likeness(rows.basis, Grid(names, values, shades), len(rows.members))
