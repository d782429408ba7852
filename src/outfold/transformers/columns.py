"""Transformers that turn columns of categories, missing values or text into numbers."""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import Tags

from outfold.tables.containers import as_floats, plain_name
from outfold.tables.kinds import kind_as_stored
from outfold.transformers.base import ColumnWise, distinct_texts, lists_columns

MISSING_LEVEL = "__null__"
POOLED_LEVEL = "__default__"
_TRUTHS = {"0": "False", "1": "True"}
_STRATEGIES = {"mean": "mean", "median": "median", "fix": "constant"}


class NumericalEncoder(ColumnWise):
    """Encodes categorical, boolean and string columns. Numbers pass through.

    A missing value is the level `__null__`. Rare levels are pooled as `__default__`. An unseen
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
        # A lone missing value in a column of numbers arrives as an object.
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


class NumImputer(ColumnWise):
    """Fills missing values and infinities in numeric columns. A column of text is refused by name.

    Args:
        strategy: "mean", "median", or "fix" for `fix_value`.
        add_is_null: Append `<column>_isnull` for each column with missing values at fit.
        fix_value: The value that "fix" fills in.
        columns_to_use: "all", names, positions, or a kind: "CAT", "NUM" or "TEXT".
        regex_match: Read the names in `columns_to_use` as regular expressions.
        drop_used_columns: If False, the chosen columns are returned as they were, too.
        drop_unused_columns: If False, the other columns are returned too.

    Attributes:
        imputer_: The fitted `SimpleImputer`.

    Examples:
        >>> import pandas as pd
        >>> from outfold import NumImputer
        >>> NumImputer().fit_transform(pd.DataFrame({"rooms": [2, None, 4]}))
           rooms  rooms_isnull
        0    2.0           0.0
        1    3.0           1.0
        2    4.0           0.0
    """

    def __init__(
        self,
        strategy: str = "mean",
        add_is_null: bool = True,
        fix_value: float = 0,
        *,
        columns_to_use: Any = "all",
        regex_match: bool = False,
        drop_used_columns: bool = True,
        drop_unused_columns: bool = True,
    ) -> None:
        self.strategy = strategy
        self.add_is_null = add_is_null
        self.fix_value = fix_value
        self.columns_to_use = columns_to_use
        self.regex_match = regex_match
        self.drop_used_columns = drop_used_columns
        self.drop_unused_columns = drop_unused_columns

    def _learn(self, columns: Any) -> list[Any]:
        if self.strategy not in _STRATEGIES:
            raise ValueError(f"strategy must be one of {list(_STRATEGIES)}, not {self.strategy!r}.")
        self.imputer_ = SimpleImputer(
            strategy=_STRATEGIES[self.strategy],
            fill_value=self.fix_value,
            add_indicator=self.add_is_null,
            keep_empty_features=True,
        ).set_output(transform="default")
        if self.imputer_.fit(_numbers(columns)).add_indicator:
            # The indicator is a transformer too, and would follow the global setting.
            self.imputer_.indicator_.set_output(transform="default")
        return self._convert(columns)

    def _convert(self, columns: Any) -> list[Any]:
        return [self.imputer_.transform(_numbers(columns))]

    def _new_names(self, names: list[str]) -> list[str]:
        indicator = self.imputer_.indicator_
        incomplete = [] if indicator is None else indicator.features_
        return [*names, *(f"{names[position]}_isnull" for position in incomplete)]


def _numbers(columns: Any) -> Any:
    table = columns.astype(float) if sparse.issparse(columns) else as_floats(columns)
    cells: Any = table.data if sparse.issparse(table) else table
    cells[np.isinf(cells)] = np.nan
    return table


class CountVectorizerWrapper(ColumnWise):
    """Counts tokens, with a vocabulary for each column. Missing text is empty text.

    The output is sparse, and its columns are named `<column>__BAG__<token>`.

    Args:
        analyzer: "word", "char" or "char_wb".
        ngram_range: `(shortest, longest)`, or a number n for 1 to n.
        min_df: Leave out tokens that are in fewer rows: a count, or a share.
        max_df: Leave out tokens that are in more rows: a count, or a share.
        max_features: The most tokens to keep for each column.
        tfidf: Weigh the counts by TF-IDF.
        columns_to_use: "all", names, positions, or a kind: "CAT", "NUM" or "TEXT".
        regex_match: Read the names in `columns_to_use` as regular expressions.
        drop_used_columns: If False, the chosen columns are returned too. They must be numbers.
        drop_unused_columns: If False, the other columns are returned too. They must be numbers.

    Attributes:
        vectorizers_: A fitted scikit-learn vectorizer for each chosen column.

    Examples:
        >>> import pandas as pd
        >>> from outfold import CountVectorizerWrapper
        >>> words = CountVectorizerWrapper().fit(pd.DataFrame({"advert": ["red van", "old van"]}))
        >>> words.get_feature_names_out().tolist()
        ['advert__BAG__old', 'advert__BAG__red', 'advert__BAG__van']
    """

    def __init__(
        self,
        analyzer: Any = "word",
        ngram_range: Any = 1,
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        tfidf: bool = False,
        *,
        columns_to_use: Any = "all",
        regex_match: bool = False,
        drop_used_columns: bool = True,
        drop_unused_columns: bool = True,
    ) -> None:
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.tfidf = tfidf
        self.columns_to_use = columns_to_use
        self.regex_match = regex_match
        self.drop_used_columns = drop_used_columns
        self.drop_unused_columns = drop_unused_columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.sparse = True, False
        return tags

    def _as_table(self, X: Any) -> Any:
        """A series or a list of texts is a table of one column."""
        if sparse.issparse(X):
            raise TypeError("CountVectorizerWrapper needs columns of text, not a sparse matrix.")
        if isinstance(X, pd.Series) or nw.dependencies.is_into_series(X):
            return X.to_frame()
        is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
        if is_flat and not any(pd.api.types.is_list_like(cell) for cell in X):
            cells = np.array(X, dtype=object)
            if pd.api.types.infer_dtype(cells) in ("string", "empty"):
                X = cells[:, None]
        return super()._as_table(X)

    def _learn(self, columns: Any) -> list[Any]:
        self.vectorizers_ = [self._vectorizer() for _ in columns]
        counts = []
        for (name, column), vectorizer in zip(columns.items(), self.vectorizers_, strict=True):
            try:
                counts.append(vectorizer.fit_transform(_texts(column)))
            except ValueError as error:
                raise ValueError(
                    f"Column {name!r} gives no vocabulary: {error}. Leave it out of "
                    "`columns_to_use`, or change `analyzer`, `min_df` or `max_df`."
                ) from error
        return counts

    def _convert(self, columns: Any) -> list[Any]:
        pairs = zip(columns.items(), self.vectorizers_, strict=True)
        return [vectorizer.transform(_texts(column)) for (_, column), vectorizer in pairs]

    def _new_names(self, names: list[str]) -> list[str]:
        return [
            f"{name}__BAG__{token}"
            for name, vectorizer in zip(names, self.vectorizers_, strict=True)
            for token in vectorizer.get_feature_names_out()
        ]

    def _vectorizer(self) -> CountVectorizer:
        lengths = self.ngram_range
        return (TfidfVectorizer if self.tfidf else CountVectorizer)(
            analyzer=self.analyzer,
            ngram_range=(1, lengths) if isinstance(lengths, Integral) else tuple(lengths),
            min_df=self.min_df,
            max_df=self.max_df,
            max_features=self.max_features,
            dtype=np.float64,  # LightGBM refuses a sparse matrix of integers.
        )


def _texts(column: pd.Series) -> np.ndarray:
    texts, positions = distinct_texts(column, missing="")
    return texts[positions]
