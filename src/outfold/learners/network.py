"""A multilayer perceptron in NumPy: its forward pass, its gradients and its optimiser."""

from itertools import pairwise
from typing import Any

import numpy as np


class Network:
    """All parameters live in one flat array, so that an optimiser step is a few array operations.

    `input_scale` is a learned factor for each input, which lets the net mute useless columns.
    """

    def __init__(self, sizes: list[int], flat: np.ndarray | None = None) -> None:
        self.sizes = sizes
        shapes = [(sizes[0],), *pairwise(sizes), *((size,) for size in sizes[1:])]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.flat = np.zeros(ends[-1], dtype=np.float32) if flat is None else flat
        pieces = np.split(self.flat, ends[:-1])
        self.input_scale, *rest = (p.reshape(s) for p, s in zip(pieces, shapes, strict=True))
        self.weights, self.biases = rest[: len(sizes) - 1], rest[len(sizes) - 1 :]

    def __getstate__(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "flat": self.flat}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Network.__init__(self, **state)

    def like(self) -> "Network":
        """Zeros in the same layout."""
        return Network(self.sizes, np.zeros_like(self.flat))

    def initialise(self, inputs: np.ndarray, rng: np.random.Generator) -> None:
        """Random hidden layers, scaled so that each unit varies over `inputs`."""
        self.input_scale[:] = 1
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            weights[:] = rng.standard_normal(weights.shape, dtype=np.float32)
            weights /= (inputs @ weights).std(axis=0).mean() * 1.5 + 1e-3
            bias[:] = -(inputs @ weights).mean(axis=0)
            inputs = _activate(inputs @ weights + bias)[0]

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        hidden = inputs * self.input_scale
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            hidden = _activate(hidden @ weights + bias)[0]
        return hidden @ self.weights[-1] + self.biases[-1]

    def forward(self, inputs: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
        """Predict with dropout `masks`, if any, and keep what `backward` needs."""
        self._inputs, self._slopes = [inputs], []
        hidden = inputs @ (self.weights[0] * self.input_scale[:, None])
        for layer, weights in enumerate(self.weights[1:]):
            hidden += self.biases[layer]
            hidden, gate = _activate(hidden)
            slope = 1 - gate
            slope *= hidden
            slope *= 2
            slope += gate
            if masks:
                hidden *= masks[layer]
                slope *= masks[layer]
            self._inputs.append(hidden)
            self._slopes.append(slope)
            hidden = hidden @ weights
        return hidden + self.biases[-1]

    def backward(self, errors: np.ndarray, gradient: "Network") -> None:
        """Write into `gradient`, given the loss's gradient with respect to the output."""
        ones = np.ones(len(errors), dtype=errors.dtype)
        for layer in reversed(range(len(self.weights))):
            np.matmul(self._inputs[layer].T, errors, out=gradient.weights[layer])
            np.matmul(ones, errors, out=gradient.biases[layer])
            if layer:
                errors = np.dot(errors, self.weights[layer].T)
                errors *= self._slopes[layer - 1]
        np.einsum("ij,ij->i", gradient.weights[0], self.weights[0], out=gradient.input_scale)
        gradient.weights[0] *= self.input_scale[:, None]


class Optimiser:
    """Adam with decoupled weight decay. A layer's rate falls with its number of inputs."""

    def __init__(self, network: Network, rate: float) -> None:
        self.network, self.steps = network, 0
        rates, decayed = network.like(), network.like()
        rates.flat[:] = rate / 8
        rates.input_scale[:] = rate / 2
        for layer, weights in enumerate(rates.weights):
            weights[:] = rate / np.sqrt(len(weights))
            decayed.weights[layer][:] = 1
        self.rates, self.decayed = rates.flat, decayed.flat
        self.mean, self.square, self.step = np.zeros((3, len(network.flat)), dtype=np.float32)

    def update(self, gradient: Network, strength: float, decay: float) -> None:
        """Written in place, since allocating costs as much here as the arithmetic."""
        self.steps += 1
        mean, square, step, flat = self.mean, self.square, self.step, self.network.flat
        mean *= 0.9
        mean += gradient.flat
        square *= 0.95
        square += np.square(gradient.flat, out=step)
        np.sqrt(square, out=step)
        step += 1e-7
        np.divide(mean, step, out=step)
        step *= self.rates
        step *= strength * 0.1 / (1 - 0.9**self.steps) * ((1 - 0.95**self.steps) / 0.05) ** 0.5
        flat -= step
        if self.steps % 4 == 0:
            flat -= np.multiply(flat * (4 * strength * decay), self.decayed, out=step)


def _activate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`x * sigmoid(2x)`, a close and cheap relative of GELU, in place; and the sigmoid."""
    gate = np.tanh(values)
    gate += 1
    gate *= 0.5
    values *= gate
    return values, gate
