"""The solvers behind blends. Each takes a column for each member, and a weight for each row.

Every loss comes down to one exact solver, `squared_loss_weights`, so the weights are non-negative,
sum to 1, and are exactly 0 for unused members.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize, nnls

_MAX_STEPS = 100


def squared_loss_weights(errors: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Minimise `|errors @ w|²`. That is homogeneous in `w`, so a penalty fixes the sum exactly."""
    scaled_errors = errors * np.sqrt(row_weights)[:, None]
    gram = scaled_errors.T @ scaled_errors
    size = np.sqrt(np.diag(gram))
    if size.min() == 0:
        return np.eye(len(size))[size.argmin()]
    values, vectors = np.linalg.eigh(gram / np.outer(size, size))
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    system = np.vstack([root, size.min() / size])
    scaled, _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(size))
    return scaled / size / (scaled / size).sum()


def any_loss_weights(
    values: np.ndarray,
    truth: np.ndarray,
    row_weights: np.ndarray,
    losses: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Iteratively reweighted least squares, for a loss that is least where `values` are right."""
    errors = values - truth[:, None]
    start = squared_loss_weights(errors, row_weights)
    floor = 1e-5 * np.abs(errors @ start).mean() + 1e-100

    def propose(weights: np.ndarray) -> np.ndarray:
        """Weigh each squared error so that it pulls as hard as the loss does."""
        predicted, error = values @ weights, errors @ weights
        rise = losses(predicted, truth) - losses(predicted - 1e-3 * error, truth)
        pull = np.maximum(rise, 0) / np.maximum(np.abs(error), floor) ** 2
        return squared_loss_weights(errors, row_weights * pull)

    return _descend(start, lambda w: row_weights @ losses(values @ w, truth), propose, 1e-7)


def log_loss_weights(likelihoods: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Newton's method: around `w`, the loss is `|likelihoods @ v / (likelihoods @ w) - 2|²`."""
    likelihoods = np.maximum(likelihoods, 1e-15)
    return _descend(
        np.full(likelihoods.shape[1], 1 / likelihoods.shape[1]),
        loss=lambda w: -row_weights @ np.log(likelihoods @ w),
        propose=lambda w: squared_loss_weights(
            likelihoods / (likelihoods @ w)[:, None] - 2, row_weights
        ),
        tolerance=1e-10,
    )


def geometric_weights(logs: np.ndarray, truth: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Non-negative powers for a product of probabilities. `logs` is members x rows x classes.

    Their sum is free, so it also calibrates the blend as a temperature would.
    """
    shares = (row_weights / row_weights.sum()).astype(logs.dtype)
    flat = logs.reshape(len(logs), -1)
    of_outcome = flat @ (truth * shares[:, None]).astype(logs.dtype).ravel()

    def loss_and_gradient(powers: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (powers.astype(logs.dtype) @ flat).reshape(truth.shape)
        top = logits.max(axis=1)
        odds = np.exp(logits - top[:, None])
        total = odds.sum(axis=1)
        odds *= (shares / total)[:, None]
        # A slight pull towards zero keeps the powers finite where the classes are separable.
        pull = 0.1 / len(truth) * powers
        loss = (shares * (top + np.log(total))).sum(dtype=float) + (pull / 2 - of_outcome) @ powers
        return loss, flat @ odds.ravel() - of_outcome + pull

    start, bounds = np.full(len(logs), 1 / len(logs)), [(0, None)] * len(logs)
    options = {"ftol": 1e-6, "maxfun": 30}
    return minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options).x


def _descend(
    weights: np.ndarray,
    loss: Callable[[np.ndarray], float],
    propose: Callable[[np.ndarray], np.ndarray],
    tolerance: float,
) -> np.ndarray:
    current = loss(weights)
    for _ in range(_MAX_STEPS):
        proposal = propose(weights)
        for _ in range(30):
            if (proposed := loss(proposal)) <= current:
                break
            proposal = (proposal + weights) / 2
        else:
            break
        weights, gain, current = proposal, current - proposed, proposed
        if gain <= tolerance * abs(current):
            break
    return _without_tiny_weights(weights)


def _without_tiny_weights(weights: np.ndarray) -> np.ndarray:
    kept = np.where(weights > 1e-7, weights, 0.0)
    return kept / kept.sum()
