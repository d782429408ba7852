"""A multilayer perceptron in NumPy: how it is fed and stopped, its gradients and its optimiser."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.links import LOG
from outfold.core.objectives import Objective, SquaredError, SquaredErrorWithLogLink
from outfold.learners.base import Learner
from outfold.learners.dense_features import DenseFeatures
from outfold.learners.predictors import Net, activate
from outfold.learners.training import EarlyStopping, Sample, Timer

_CHECKS = 25
_MAX_RAMPS = 256
_MAX_RAMP_CELLS = 20_000_000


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
            inputs = activate(inputs @ weights + bias)[0]

    def predictor(self, features: DenseFeatures) -> Net:
        """A view of the weights as they are, not a copy."""
        return Net(features, self.input_scale, self.weights, self.biases)

    def forward(self, inputs: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
        """Predict with dropout `masks`, if any, and keep what `backward` needs."""
        self._inputs, self._slopes = [inputs], []
        hidden = inputs @ (self.weights[0] * self.input_scale[:, None])
        for layer, weights in enumerate(self.weights[1:]):
            hidden += self.biases[layer]
            hidden, gate = activate(hidden)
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
    """Adam with decoupled weight decay. A layer's rate falls with its number of inputs.

    `output_scale` slows the last layer, for an output that varies far less than 1.
    """

    def __init__(self, network: Network, rate: float, output_scale: float = 1.0) -> None:
        self.network, self.steps = network, 0
        rates, decayed = network.like(), network.like()
        rates.flat[:] = rate / 8
        rates.input_scale[:] = rate / 2
        for layer, weights in enumerate(rates.weights):
            weights[:] = rate / np.sqrt(len(weights))
            decayed.weights[layer][:] = 1
        rates.weights[-1] *= output_scale
        rates.biases[-1] *= output_scale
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


@dataclass(frozen=True, kw_only=True)
class NeuralNet(Learner):
    """The learning rate warms up, then falls to zero as the epochs or the seconds run out.

    `decay` is the weight decay over the whole run, so that it means the same for any length.
    `noise` is added to the inputs in training, in standard deviations of each.
    With `log_link`, the net's output is the log of the prediction.
    """

    width: int = 128
    depth: int = 3
    epochs: int = 128
    rate: float = 0.16
    decay: float = 15.0
    dropout: float = 0.0
    noise: float = 0.0
    n_bins: int = 12
    batch: int = 256
    log_link: bool = False

    def suits(self, data: Dataset, objective: Objective) -> bool:
        """A log link needs amounts that vary widely. A net for a few columns needs many."""
        if self.log_link:
            y = data.task.encode(data.target)
            return self.objective_for(data, objective) is not objective and y.std() > y.mean() / 4
        is_narrow = self.max_columns < Learner.max_columns
        return not (is_narrow and data.X.shape[1] < 3 * self.max_columns)

    def objective_for(self, data: Dataset, objective: Objective) -> Objective:
        wants_log = self.log_link and type(objective) is SquaredError
        if wants_log and data.task.encode(data.target).min() >= 0:
            return SquaredErrorWithLogLink()
        return objective

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Net:
        rng = np.random.default_rng(rows.seed)
        n_ramps = min(_MAX_RAMPS, _MAX_RAMP_CELLS // len(rows))
        n_bins = max(1, min(self.n_bins, n_ramps // max(1, rows.table.numbers.shape[1])))
        features, inputs = DenseFeatures.fit(rows, n_bins, max_levels=48)
        held_out = features.transform(stopping.validation.table) if stopping.validation else None

        network = Network([inputs.shape[1], *[self.width] * self.depth, rows.truth.shape[1]])
        network.initialise(inputs[rng.permutation(len(rows))[:512]], rng)
        network.biases[-1][:] = rows.constant()

        def improves(candidate: Network, progress: float) -> bool:
            raw = None if held_out is None else candidate.predictor(features).output(held_out)
            return stopping.improves(progress, raw)

        best = Network(network.sizes, network.flat.copy())
        improves(network, 0.0)
        for progress, averaged in self._checkpoints(network, inputs, rows, timer, rng):
            if improves(averaged, progress):
                best.flat[:] = averaged.flat
            elif progress > 0.25 + stopping.position and stopping.loss > 1.02 * stopping.best_loss:
                break
        return best.predictor(features)

    def _checkpoints(
        self,
        network: Network,
        inputs: np.ndarray,
        train: Sample,
        timer: Timer,
        rng: np.random.Generator,
    ) -> Iterator[tuple[float, Network]]:
        """Now and then, yield the share of training done and the running average of the weights."""
        batch = min(self.batch, max(32, len(train) // 16), len(train))
        n_steps = self.epochs * max(len(train) // batch, 4)
        spread = float(train.linear_truth.std()) if train.objective.link is LOG else 1.0
        optimiser = Optimiser(network, self.rate, min(1.0, 4 * spread))
        gradient, averaged = network.like(), Network(network.sizes, network.flat.copy())
        # Dropout masks are windows onto one random table, since drawing them anew is slow.
        kept = rng.random((4096 + batch, self.width), dtype=np.float32) >= self.dropout
        masks = kept / np.float32(1 - self.dropout)
        jitter = self._jitter(inputs, batch, rng)
        allowed, next_check = max(timer.left(), 1e-3), 0.01
        for step, rows in enumerate(_batches(len(train), batch, rng), start=1):
            progress = max(step / n_steps, 1 - timer.left() / allowed if allowed < np.inf else 0)
            starts = rng.integers(4096, size=self.depth if self.dropout else 0)
            raw = network.forward(
                jitter(inputs[rows]), [masks[start : start + batch] for start in starts]
            )
            errors = train.objective.mean_gradient(raw, train.truth[rows], train.weights[rows])
            network.backward(errors, gradient)
            strength = max(0.0, min(progress / 0.03, 1.01 - progress, 1.0))
            optimiser.update(gradient, strength, decay=min(0.03, self.decay * progress / step))
            if step % 4 == 0 or progress >= 1:
                memory = min(1.0, max(12, 4 * _CHECKS * progress) / step)
                averaged.flat += memory * (network.flat - averaged.flat)
            if progress >= min(next_check, 1):
                yield progress, averaged
                epoch = progress * len(train) / (step * batch)
                next_check = progress + max(min(progress / 2, 1 / _CHECKS), epoch)
            if progress >= 1:
                return

    def _jitter(
        self, inputs: np.ndarray, batch: int, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        """A function that adds noise to a batch of rows."""
        if not self.noise:
            return lambda rows: rows
        table = rng.standard_normal((4096 + batch, inputs.shape[1]), dtype=np.float32)
        table *= self.noise * inputs[:: 1 + len(inputs) // 4096].std(axis=0)
        return lambda rows: np.add(rows, table[rng.integers(4096) :][:batch], out=rows)


def _batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from rng.permutation(n_rows)[: n_rows // size * size].reshape(-1, size)
