"""The Laplace kernel, on arrays: its values, an exact fit, and the gradients of that fit."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_CHUNK_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Region:
    """An exact fit to the rows of one region."""

    points: np.ndarray
    coefficients: np.ndarray

    def predict(self, points: np.ndarray) -> np.ndarray:
        size = max(1, _CHUNK_CELLS // len(self.points))
        output = np.empty((len(points), self.coefficients.shape[1]))
        own = self.points.astype(float)
        for start in range(0, len(points), size):
            chunk = slice(start, start + size)
            output[chunk] = laplace(points[chunk], own) @ self.coefficients
        return output


def laplace(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`exp(-distance)`, with distances rounded off near zero, where single precision fails."""
    left = np.column_stack(
        [-2 * first, np.einsum("ij,ij->i", first, first), np.ones_like(first[:, 0])]
    )
    right = np.column_stack(
        [second, np.ones_like(second[:, 0]), np.einsum("ij,ij->i", second, second) + 1e-5]
    )
    kernel = left @ right.T
    size = max(1, _CHUNK_CELLS // len(second))
    for start in range(0, len(kernel), size):
        chunk = kernel[start : start + size]
        np.sqrt(np.abs(chunk, out=chunk), out=chunk)
        np.exp(np.negative(chunk, out=chunk), out=chunk)
    return kernel


def solve(
    kernel: np.ndarray, targets: np.ndarray, penalty: float, weights: np.ndarray
) -> np.ndarray:
    """Weighted kernel ridge. Overwrites `kernel`."""
    kernel[np.diag_indices(len(kernel))] += penalty / np.maximum(weights, 1e-6)
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)


def gradient_products(
    inputs: np.ndarray, projection: np.ndarray, kernel: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """The sum of outer products of the fit's gradients, over its own training rows."""
    points = inputs @ projection
    distances = -np.log(np.maximum(kernel, 1e-30))
    pull = np.where(distances > 5e-3, kernel / np.maximum(distances, 5e-3), 0)
    total = np.zeros((points.shape[1],) * 2, dtype=np.float32)
    for column in coefficients.T:
        gradients = pull @ (points * column[:, None]) - points * (pull @ column)[:, None]
        total += gradients.T @ gradients
    return projection @ total @ projection.T
