"""The losses that learners train on. `raw` is a model's output before any link function."""

import numpy as np
from scipy.special import expit, logit

# Absolute error is rounded off within this many standard deviations of the target.
ABSOLUTE_SMOOTHING = 0.05
# A log link predicts at most this many times the mean, in logs.
_LARGEST_LOG = 7.0


def linked(objective: str, raw: np.ndarray) -> np.ndarray:
    """Values or probabilities."""
    if objective == "binary":
        return expit(raw)
    if objective == "multiclass":
        odds = np.exp(raw - raw.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
    if objective == "poisson":
        return np.exp(np.minimum(raw, _LARGEST_LOG))
    return raw


def unlinked(objective: str, output: np.ndarray) -> np.ndarray:
    """The raw output behind values or probabilities."""
    if objective == "binary":
        return logit(np.clip(output, 1e-12, 1 - 1e-12))
    return np.log(np.maximum(output, 1e-300)) if objective == "multiclass" else output


def mean_loss(objective: str, raw: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    return float(weights @ row_losses(objective, raw, truth)) / len(weights)


def row_losses(objective: str, raw: np.ndarray, truth: np.ndarray) -> np.ndarray:
    if objective == "binary":
        losses = np.logaddexp(0, raw) - truth * raw
    elif objective == "multiclass":
        shifted = raw - raw.max(axis=1, keepdims=True)
        losses = truth * (np.log(np.exp(shifted).sum(axis=1, keepdims=True)) - shifted)
    elif objective == "poisson":  # Of those that are tried, the best for squared error is wanted.
        losses = (linked(objective, raw) - truth) ** 2 / 2
    elif objective == "absolute":
        losses = np.hypot(raw - truth, ABSOLUTE_SMOOTHING)
    else:
        losses = (raw - truth) ** 2 / 2
    return losses.sum(axis=1, dtype=float)


def slopes(objective: str, raw: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradient of `mean_loss` with respect to `raw`."""
    errors = linked(objective, raw) - truth
    if objective == "absolute":
        errors /= np.hypot(errors, ABSOLUTE_SMOOTHING)
    return errors * (weights[:, None] / len(weights))


def constant(objective: str, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The raw output of a model that knows nothing of the features."""
    if objective == "absolute":
        return np.quantile(truth, 0.5, axis=0, weights=weights + 1e-9, method="inverted_cdf")
    mean = np.average(truth, axis=0, weights=weights)
    if objective == "squared":
        return mean
    if objective == "poisson":
        return np.log(mean + 1e-9)
    rate = np.clip(mean, 0.2 / len(truth), 1 - 0.2 / len(truth))
    return np.log(rate / (1 - rate) if objective == "binary" else rate)
