"""`NumericalEncoder`: categories to indicators or codes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import Tags

from outfold.tables.containers import as_floats, plain_name
from outfold.tables.kinds import kind_as_stored
from outfold.transformers.base import ColumnWise, distinct_texts, lists_columns

MISSING_LEVEL = "__null__"
POOLED_LEVEL = "__default__"
_TRUTHS = {"0": "False", "1": "True"}


class NumericalEncoder(ColumnWise):
    """Encodes categorical, boolean and string columns. Numbers pass through.

    A gap is a level of its own, `__null__`. Rare levels are pooled as `__default__`. An unseen
    level sets the pool's indicator if there is one, and otherwise none; its code is -1.

    Args:
        columns_to_use: "all", names, positions, or a kind: "CAT", "NUM" or "TEXT".
        encoding_type: "dummy" for `<column>__<level>` indicators, or "num" for codes.
        min_modalities_number: A column with more levels than this has its rare levels pooled.
        max_modalities_number: The most levels that a column keeps, the pool included.
        min_nb_observations: A level with fewer rows than this is rare.
        regex_match: Read the names in `columns_to_use` as regular expressions.
        drop_used_columns: If False, the chosen columns are returned as they were, too.
        drop_unused_columns: By default, True if `columns_to_use` gives names or positions.

    Attributes:
        encoders_: A scikit-learn encoder for each chosen column, or None where it has no levels.

    Examples:
        >>> import pandas as pd
        >>> from outfold import NumericalEncoder
        >>> flats = pd.DataFrame({"town": ["Ayr", "Ely"], "rooms": [3, 5]})
        >>> NumericalEncoder().fit_transform(flats)
           rooms  town__Ayr  town__Ely
        0      3        1.0        0.0
        1      5        0.0        1.0
    """

    def __init__(
        self,
        columns_to_use: Any = "CAT",
        *,
        encoding_type: str = "dummy",
        min_modalities_number: int = 20,
        max_modalities_number: int = 100,
        min_nb_observations: int = 10,
        regex_match: bool = False,
        drop_used_columns: bool = True,
        drop_unused_columns: bool | None = None,
    ) -> None:
        self.columns_to_use = columns_to_use
        self.encoding_type = encoding_type
        self.min_modalities_number = min_modalities_number
        self.max_modalities_number = max_modalities_number
        self.min_nb_observations = min_nb_observations
        self.regex_match = regex_match
        self.drop_used_columns = drop_used_columns
        self.drop_unused_columns = drop_unused_columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _drops_unused(self) -> bool:
        if self.drop_unused_columns is None:
            return lists_columns(self.columns_to_use)
        return super()._drops_unused()

    def _learn(self, columns: Any) -> list[Any]:
        if self.encoding_type not in ("dummy", "num"):
            raise ValueError(f"encoding_type must be 'dummy' or 'num', not {self.encoding_type!r}.")
        if sparse.issparse(columns):
            self.encoders_: list[Any] = [None] * columns.shape[1]
        else:
            self.encoders_ = [self._fitted_encoder(column) for _, column in columns.items()]
        return self._convert(columns)

    def _convert(self, columns: Any) -> list[Any]:
        if sparse.issparse(columns):
            return [columns]
        pairs = zip(columns.items(), self.encoders_, strict=True)
        return [_encoded(column, encoder) for (_, column), encoder in pairs]

    def _new_names(self, names: list[str]) -> list[str]:
        pairs = zip(names, self.encoders_, strict=True)
        return [new for name, encoder in pairs for new in _names_from(name, encoder)]

    def _fitted_encoder(self, column: pd.Series) -> Any:
        if kind_as_stored(column) in ("number", "date"):
            return None
        levels, positions = distinct_texts(column, MISSING_LEVEL)
        n_levels, pooling = len(np.unique(positions)), {}
        if n_levels > self.min_modalities_number:
            pooling["min_frequency"] = max(1, self.min_nb_observations)
        if n_levels > self.max_modalities_number:
            pooling["max_categories"] = self.max_modalities_number
        if self.encoding_type == "num":
            encoder = OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1, **pooling
            )
        else:
            encoder = OneHotEncoder(
                handle_unknown="infrequent_if_exist", sparse_output=False, **pooling
            )
        return encoder.set_output(transform="default").fit(levels[positions, None])


def _encoded(column: pd.Series, encoder: Any) -> Any:
    if encoder is None:
        # A lone gap in a column of numbers arrives as an object.
        is_boxed = column.dtype == object and kind_as_stored(column) == "number"
        return as_floats(column.to_frame()) if is_boxed else column.to_frame()
    levels, positions = distinct_texts(column, MISSING_LEVEL)
    if {*encoder.categories_[0]} <= {*_TRUTHS.values(), MISSING_LEVEL}:  # It was boolean at fit.
        levels = np.array([_TRUTHS.get(level, level) for level in levels], dtype=object)
    return encoder.transform(levels[:, None])[positions]


def _names_from(name: str, encoder: Any) -> list[str]:
    if not isinstance(encoder, OneHotEncoder):
        return [name]
    levels = [level.removeprefix("x0_") for level in encoder.get_feature_names_out()]
    levels = [POOLED_LEVEL if level == "infrequent_sklearn" else level for level in levels]
    return [f"{name}__{plain_name(level)}" for level in levels]
