"""A ridge regression on the words, as a feature for learners that cannot take sparse input."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from outfold.learners.encoding.table import EncodedTable
from outfold.learners.sample import Sample

_PENALTY = 2.0
_STEPS = 12
_MAX_TARGETS = 10


@dataclass(frozen=True, eq=False)
class TextScore:
    coefficients: np.ndarray | None
    intercept: np.ndarray

    @classmethod
    def fit(cls, train: Sample) -> tuple[Self, np.ndarray]:
        words = train.table.words
        if words is None:
            return cls(None, np.empty(0)), np.empty((len(train), 0), dtype=np.float32)
        truth = train.truth[:, np.argsort(-train.truth.sum(axis=0), kind="stable")[:_MAX_TARGETS]]
        # Every inner fold and the final model are solved together: each is a set of row weights.
        row_weights = np.zeros((len(train), len(train.inner_folds) + 1), dtype=np.float32)
        row_weights[:, -1] = train.weights
        for number, fold in enumerate(train.inner_folds):
            row_weights[fold.train, number] = train.weights[fold.train]
        width = truth.shape[1]
        targets = np.tile(truth, row_weights.shape[1])
        coefficients, intercept = ridge(words, targets, row_weights.repeat(width, axis=1))
        scores = (words @ coefficients + intercept).reshape(len(train), -1, width)
        features = np.tile(truth.mean(axis=0), (len(train), 1))
        for number, fold in enumerate(train.inner_folds):
            features[fold.test] = scores[fold.test, number]
        return cls(coefficients[:, -width:].copy(), intercept[-width:]), features

    def transform(self, table: EncodedTable) -> np.ndarray:
        if self.coefficients is None:
            return np.empty((len(table), 0), dtype=np.float32)
        return table.words @ self.coefficients + self.intercept


def ridge(
    words: sparse.csr_array, targets: np.ndarray, weights: np.ndarray, steps: int = _STEPS
) -> tuple[np.ndarray, np.ndarray]:
    """Conjugate gradients on many problems at once, a column of `targets` and `weights` each."""
    shares = weights / np.maximum(weights.sum(axis=0), 1e-9)

    def back_projected(values: np.ndarray) -> np.ndarray:
        return words.T @ (weights * (values - (shares * values).sum(axis=0)))

    residual = back_projected(targets)
    solution, direction = np.zeros_like(residual), residual.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    for _ in range(steps):
        image = back_projected(words @ direction) + _PENALTY * direction
        step = size / (np.einsum("ij,ij->j", direction, image) + 1e-20)
        solution += step * direction
        residual -= step * image
        previous, size = size, np.einsum("ij,ij->j", residual, residual)
        direction = residual + size / (previous + 1e-20) * direction
    return solution, (shares * (targets - words @ solution)).sum(axis=0)
