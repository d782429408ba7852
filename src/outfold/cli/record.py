"""What a model remembers of the file that it was trained on, as `model.training_table_`.

It is part of the model file's format, so it holds plain data and its keys must stay.
"""

from typing import Any, TypedDict

import pandas as pd

from outfold.tables.overlap import SeenRows
from outfold.tables.reading import ColumnFormat
from outfold.tables.schema import level_key


class Feature(TypedDict):
    kind: str
    has_gaps: bool
    levels: list[str]  # Only a category has any.


class TrainingTable(TypedDict):
    rows: int
    target: str
    weight: str | None
    features: dict[str, Feature]
    left_out: dict[str, str]  # The reason for each.
    formats: dict[str, ColumnFormat]  # Of the features, the target and the weights.
    seen: SeenRows
    giveaways: list[str]


def training_table_of(model: Any) -> TrainingTable | None:
    """A model that was fitted in Python has none."""
    return getattr(model, "training_table_", None)


def feature_of(column: pd.Series, kind: str) -> Feature:
    levels = column.dropna().unique().tolist() if kind == "category" else []
    return Feature(kind=kind, has_gaps=bool(column.hasnans), levels=sorted(map(level_key, levels)))
