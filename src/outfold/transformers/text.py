"""`CountVectorizerWrapper`: columns of text to sparse bags of words."""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.utils import Tags

from outfold.transformers.base import ColumnWise, distinct_texts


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
