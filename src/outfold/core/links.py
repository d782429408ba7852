"""Links between a model's raw output and its values or probabilities. Model files name them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit


@dataclass(frozen=True)
class Link:
    """`apply` turns raw output into values or probabilities, and `invert` turns them back."""

    name: str
    apply: Callable[[np.ndarray], np.ndarray]
    invert: Callable[[np.ndarray], np.ndarray]


def _softmax(raw: np.ndarray) -> np.ndarray:
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, 1e-300))


IDENTITY = Link("identity", np.asarray, np.asarray)
LOGIT = Link("logit", expit, lambda p: logit(np.clip(p, 1e-12, 1 - 1e-12)))
SOFTMAX = Link("softmax", _softmax, _log)
# The target is divided by its mean, so the cap stops a prediction at about 1,100 times that.
LOG = Link("log", lambda raw: np.exp(raw.clip(-30.0, 7.0)), _log)
LOG1P = Link(
    "log1p", lambda raw: np.expm1(raw.clip(0, 200.0)), lambda y: np.log1p(np.maximum(y, 0))
)
LINKS = {link.name: link for link in (IDENTITY, LOGIT, SOFTMAX, LOG, LOG1P)}
