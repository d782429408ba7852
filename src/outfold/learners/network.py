"""A multilayer perceptron in NumPy, its gradients and its optimiser."""

from itertools import pairwise

import numpy as np

from outfold.learners.dense_features import DenseFeatures
from outfold.learners.predictors import Net, root_gate

_MOMENTUM = 0.9
_NEWTON_SCHULZ_STEPS = 3


class Network:
    """All parameters live in one flat array, so that an optimiser step is a few array operations.

    `input_scale` is a learned factor for each input, which lets the net mute useless columns.
    """

    def __init__(
        self, sizes: list[int], has_shortcut: bool = False, flat: np.ndarray | None = None
    ) -> None:
        self.sizes, self.has_shortcut = sizes, has_shortcut
        shapes = [(sizes[0],), (sizes[0], sizes[-1] * has_shortcut), *pairwise(sizes)]
        shapes += [(size,) for size in sizes[1:]]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.flat = np.zeros(ends[-1], dtype=np.float32) if flat is None else flat
        pieces = (p.reshape(s) for p, s in zip(np.split(self.flat, ends[:-1]), shapes, strict=True))
        self.input_scale, self.shortcut, *rest = pieces
        self.weights, self.biases = rest[: len(sizes) - 1], rest[len(sizes) - 1 :]

    def like(self, flat: np.ndarray | None = None) -> "Network":
        """The same layout, with a copy of `flat` or with zeros."""
        flat = np.zeros_like(self.flat) if flat is None else flat.copy()
        return Network(self.sizes, self.has_shortcut, flat)

    def initialise(self, inputs: np.ndarray, rng: np.random.Generator) -> None:
        """Random hidden layers and shortcut, scaled so that each unit varies over `inputs`."""
        self.input_scale[:] = 1
        self.shortcut[:] = rng.standard_normal(self.shortcut.shape)
        self.shortcut *= 2 / np.sqrt((inputs @ self.shortcut).var(axis=0).sum() + 1e-6)
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            weights[:] = rng.standard_normal(weights.shape, dtype=np.float32)
            weights /= (inputs @ weights).std(axis=0).mean() * 1.5 + 1e-3
            bias[:] = -(inputs @ weights).mean(axis=0)
            inputs = inputs @ weights + bias
            inputs *= root_gate(inputs)[0]

    def predictor(self, features: DenseFeatures) -> Net:
        """A view of the weights as they are, not a copy."""
        shortcut = self.shortcut if self.has_shortcut else None
        return Net(features, self.input_scale, self.weights, self.biases, "root", shortcut)

    def forward(self, inputs: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
        """Predict with dropout `masks`, if any, and keep what `backward` needs."""
        self._inputs, self._slopes = [inputs], []
        hidden = inputs @ (self.weights[0] * self.input_scale[:, None])
        for layer, weights in enumerate(self.weights[1:]):
            hidden += self.biases[layer]
            gate, root = root_gate(hidden)
            slope = np.square(root)
            slope *= root
            slope *= hidden
            slope *= 4
            slope += gate
            hidden *= gate
            if masks:
                hidden *= masks[layer]
                slope *= masks[layer]
            self._inputs.append(hidden)
            self._slopes.append(slope)
            hidden = hidden @ weights
        if self.has_shortcut:
            hidden += inputs @ (self.shortcut * self.input_scale[:, None])
        return hidden + self.biases[-1]

    def backward(self, errors: np.ndarray, gradient: "Network") -> None:
        """Write into `gradient`, given the loss's gradient with respect to the output."""
        ones = np.ones(len(errors), dtype=errors.dtype)
        if self.has_shortcut:
            np.matmul(self._inputs[0].T, errors, out=gradient.shortcut)
        for layer in reversed(range(len(self.weights))):
            np.matmul(self._inputs[layer].T, errors, out=gradient.weights[layer])
            np.matmul(ones, errors, out=gradient.biases[layer])
            if layer:
                errors = np.dot(errors, self.weights[layer].T)
                errors *= self._slopes[layer - 1]
        gradient.input_scale[:] = 0
        for own, of_scaled in (
            (self.weights[0], gradient.weights[0]),
            (self.shortcut, gradient.shortcut),
        ):
            gradient.input_scale += np.einsum("ij,ij->i", of_scaled, own)
            of_scaled *= self.input_scale[:, None]


class Optimiser:
    """Adam with decoupled weight decay. A layer's rate falls with its number of inputs.

    Given a rate for `muon`, the hidden layers take steps of that size in every direction at once.
    `output_scale` slows the last layer, for an output that varies far less than 1.
    `sparsity` is the decay of the inputs' scales, as a part of the weights'.
    """

    def __init__(
        self, network: Network, rate: float, muon: float, sparsity: float, output_scale: float
    ) -> None:
        self.network, self.muon, self.steps = network, muon, 0
        rates, decayed = network.like(), network.like()
        rates.flat[:] = rate / 8
        rates.input_scale[:], decayed.input_scale[:] = rate / 2, sparsity
        for weights in (rates.shortcut, *rates.weights):
            weights[:] = rate / np.sqrt(len(weights))
        for weights in (decayed.shortcut, *decayed.weights):
            weights[:] = 1
        rates.weights[-1] *= output_scale
        rates.biases[-1] *= output_scale
        self.rates, self.decayed, self.square = rates.flat, decayed.flat, np.zeros_like(rates.flat)
        self.mean, self.step = network.like(), network.like()

    def update(self, gradient: Network, strength: float, decay: float) -> None:
        """Written in place, since allocating costs as much here as the arithmetic."""
        self.steps += 1
        mean, square, step, flat = self.mean.flat, self.square, self.step.flat, self.network.flat
        mean *= _MOMENTUM
        mean += gradient.flat
        square *= 0.95
        square += np.square(gradient.flat, out=step)
        np.sqrt(square, out=step)
        step += 1e-7
        np.divide(mean, step, out=step)
        step *= self.rates
        unbiased = (1 - _MOMENTUM) / (1 - _MOMENTUM**self.steps)
        step *= strength * unbiased * ((1 - 0.95**self.steps) / 0.05) ** 0.5
        for layer, own in enumerate(self.step.weights[:-1] if self.muon else ()):
            even = orthogonalised(_MOMENTUM * self.mean.weights[layer] + gradient.weights[layer])
            size = strength * self.muon * own.shape[1] ** 0.5 / (float(np.linalg.norm(even)) + 1e-9)
            np.multiply(even, size, out=own)
        flat -= step
        if self.steps % 4 == 0:
            flat -= np.multiply(flat * (4 * strength * decay), self.decayed, out=step)


def orthogonalised(matrix: np.ndarray) -> np.ndarray:
    """The same singular vectors, with all but the least singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (float(np.linalg.norm(matrix)) + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = 2.0315 * (gram @ gram) - 4.775 * gram
        polynomial.flat[:: len(gram) + 1] += 3.4445
        matrix = polynomial @ matrix
    return matrix
