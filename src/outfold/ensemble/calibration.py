"""Margins to probabilities: Platt scaling for yes/no columns, a temperature for several classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax


@dataclass(frozen=True)
class Calibration:
    scale: float
    shift: np.ndarray
    classes_compete: bool

    @classmethod
    def fit(
        cls, margins: np.ndarray, truth: np.ndarray, row_weights: np.ndarray, classes_compete: bool
    ) -> Self:
        spread = float(margins.std()) or 1.0
        standard = margins / spread
        share = (row_weights / row_weights.sum())[:, None]
        # Softened targets keep the scale finite when the margins separate the classes.
        doubt = 1 / (len(truth) + 2)
        truth = truth * (1 - doubt) + doubt / (truth.shape[1] if classes_compete else 2)

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logits = parameters[0] * standard + parameters[1:]
            if classes_compete:
                logs = log_softmax(logits, axis=1)
                losses, probabilities = -truth * logs, np.exp(logs)
            else:
                losses, probabilities = np.logaddexp(0, logits) - truth * logits, expit(logits)
            slopes = share * (probabilities - truth)
            return (share * losses).sum(), np.r_[(slopes * standard).sum(), slopes.sum(axis=0)]

        width = margins.shape[1]
        bounds = [(1e-6, None)] + [(None, None)] * width
        start = np.r_[1.0, np.zeros(width)]
        best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxfun": 60}).x
        return cls(best[0] / spread, best[1:], classes_compete)

    def apply(self, margins: np.ndarray) -> np.ndarray:
        logits = self.scale * margins + self.shift
        return softmax(logits, axis=1) if self.classes_compete else expit(logits)
