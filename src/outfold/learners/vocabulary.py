"""A column of text as the TF-IDF of its words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from outfold.tables.kinds import UNSPACED
from outfold.tables.text import TEXT

MAX_TERMS = 60_000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """TF-IDF of words and word pairs. Arrow splits text several times as fast as Python does.

    A term is a word's position in `words`, or a pair of positions packed into one number.
    With `splits_scripts`, each character of a script without spaces is a word. Only the first
    `max_length` characters of a text are read.
    """

    words: list[str]
    terms: np.ndarray
    rarity: np.ndarray
    splits_scripts: bool = False
    max_length: int | None = None

    @classmethod
    def fit(cls, texts: Any, max_length: int | None = None) -> Self:
        sample = pd.Series(texts).iloc[:: 1 + len(texts) // 500].astype(TEXT)
        splits = bool(sample.str[:1000].str.contains(UNSPACED).any())
        rows, tokens = _tokens(texts, splits, max_length)
        counts = np.bincount(tokens.indices.to_numpy(), minlength=len(tokens.dictionary))
        words = tokens.dictionary.filter(pa.array(counts > 1)).to_pylist()
        rows, terms = _terms(rows, tokens, {word: n for n, word in enumerate(words)})
        columns, terms = pd.factorize(terms)
        documents = np.bincount(_counts(rows, columns, (len(texts), len(terms))).indices)
        kept = np.argsort(-documents, kind="stable")[: min(MAX_TERMS, (documents > 1).sum())]
        rarity = 1 + np.log((1 + len(texts)) / (1 + documents[kept]))
        return cls(words, terms[kept], rarity.astype(np.float32), splits, max_length)

    def transform(self, texts: Any) -> tuple[sparse.csr_array, np.ndarray]:
        """Rows of unit length, and the number of words in each text."""
        word_rows, tokens = _tokens(texts, self.splits_scripts, self.max_length)
        rows, terms = _terms(word_rows, tokens, self._positions)
        columns = self._columns.get_indexer(terms)
        known = columns >= 0
        matrix = _counts(rows[known], columns[known], (len(texts), len(self.terms)))
        matrix.data = (1 + np.log(matrix.data)) * self.rarity[matrix.indices]
        entry_rows = np.arange(len(texts)).repeat(np.diff(matrix.indptr))
        matrix.data /= np.sqrt(np.bincount(entry_rows, matrix.data**2))[entry_rows]
        return matrix, np.bincount(word_rows, minlength=len(texts))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self.words)}

    @cached_property
    def _columns(self) -> pd.Index:
        return pd.Index(self.terms)


def _tokens(
    texts: Any, splits_scripts: bool, max_length: int | None
) -> tuple[np.ndarray, pa.DictionaryArray]:
    """Every word of every text, and the row that it came from."""
    text = pa.chunked_array(pa.array(pd.array(texts, dtype=TEXT))).combine_chunks()
    if max_length:
        text = pc.utf8_slice_codeunits(text, 0, max_length)
    if splits_scripts:
        text = pc.replace_substring_regex(text, f"({UNSPACED})", r" \1 ")
    lists = pc.split_pattern_regex(pc.utf8_lower(text), r"[^\pL\pN\pM']+")
    words, rows = pc.list_flatten(lists), pc.list_parent_indices(lists)
    filled = pc.not_equal(words, "")
    return rows.filter(filled).to_numpy(), words.filter(filled).dictionary_encode()


def _terms(
    rows: np.ndarray, tokens: pa.DictionaryArray, positions: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    lookup = np.array([positions.get(word, -1) for word in tokens.dictionary.to_pylist()], np.int64)
    words = lookup[tokens.indices.to_numpy()]
    known = words >= 0
    paired = known[:-1] & known[1:] & (rows[:-1] == rows[1:])
    pairs = (words[:-1][paired] + 1) * len(positions) + words[1:][paired]
    return np.r_[rows[known], rows[1:][paired]], np.r_[words[known], pairs]


def _counts(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    ones = np.ones(len(rows), dtype=np.float32)
    return sparse.csr_array((ones, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)
