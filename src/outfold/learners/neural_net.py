"""The neural net learner: how the network is fed, paced and stopped."""

from collections.abc import Callable, Iterator

import numpy as np

from outfold.engine.dataset import Dataset
from outfold.learners.base import Clock, Learner
from outfold.learners.encoding.table import EncodedTable
from outfold.learners.features.dense import DenseFeatures
from outfold.learners.network import Network, Optimiser
from outfold.learners.objectives import constant, slopes
from outfold.learners.sample import Sample
from outfold.learners.stopping import Stopping

_CHECKS = 25
_MOST_RAMPS = 256
_MOST_RAMP_CELLS = 20_000_000
_CHUNK_ROWS = 1024


class NeuralNet(Learner):
    """The learning rate warms up, then falls to zero as the epochs or the seconds run out.

    `decay` is the weight decay over the whole run, so that it means the same for any length.
    `noise` is added to the inputs in training, in standard deviations of each.
    With `log_link`, the net's output is the log of the prediction.
    """

    def __init__(
        self,
        loss: str = "squared",
        width: int = 128,
        depth: int = 3,
        epochs: int = 128,
        rate: float = 0.16,
        decay: float = 15.0,
        dropout: float = 0.0,
        noise: float = 0.0,
        n_bins: int = 12,
        batch: int = 256,
        most_columns: int = 1000,
        log_link: bool = False,
        stop_at: float | None = None,
        max_seconds: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.width = width
        self.depth = depth
        self.epochs = epochs
        self.rate = rate
        self.decay = decay
        self.dropout = dropout
        self.noise = noise
        self.n_bins = n_bins
        self.batch = batch
        self.most_columns = most_columns
        self.log_link = log_link
        self.stop_at = stop_at
        self.max_seconds = max_seconds
        self.random_state = random_state

    def suits(self, data: Dataset) -> bool:
        """A net for a few chosen columns is only worth having if there are many."""
        is_narrow = self.most_columns < Learner.most_columns
        return super().suits(data) and not (is_narrow and data.X.shape[1] < 3 * self.most_columns)

    def _learn(self, train: Sample, stopping: Stopping, clock: Clock) -> None:
        rng = np.random.default_rng(train.seed)
        n_ramps = min(_MOST_RAMPS, _MOST_RAMP_CELLS // len(train))
        n_bins = max(1, min(self.n_bins, n_ramps // max(1, train.table.numbers.shape[1])))
        self.features_, inputs = DenseFeatures.fit(train, n_bins, max_levels=48)
        validation = stopping.validation
        held_out = self.features_.transform(validation.table) if validation else None
        network = Network([inputs.shape[1], *[self.width] * self.depth, train.truth.shape[1]])
        network.initialise(inputs[rng.permutation(len(train))[:512]], rng)
        network.biases[-1][:] = constant(self.objective_, train.truth, train.weights)

        def improves(candidate: Network, progress: float) -> bool:
            raw = None if held_out is None else _in_chunks(candidate, held_out)
            return stopping.improves(progress, raw)

        self.network_ = Network(network.sizes, network.flat.copy())
        improves(network, 0.0)
        for progress, averaged in self._train(network, inputs, train, clock, rng):
            if improves(averaged, progress):
                self.network_.flat[:] = averaged.flat
            elif progress > 0.25 + stopping.position and stopping.loss > 1.02 * stopping.best_loss:
                break

    def _train(
        self,
        network: Network,
        inputs: np.ndarray,
        train: Sample,
        clock: Clock,
        rng: np.random.Generator,
    ) -> Iterator[tuple[float, Network]]:
        """Now and then, yield the share of training done and the running average of the weights."""
        batch = min(self.batch, max(32, len(train) // 16), len(train))
        n_steps = self.epochs * max(len(train) // batch, 4)
        optimiser = Optimiser(network, self.rate)
        gradient, averaged = network.like(), Network(network.sizes, network.flat.copy())
        # Dropout masks are windows onto one random table, since drawing them anew is slow.
        kept = rng.random((4096 + batch, self.width), dtype=np.float32) >= self.dropout
        masks = kept / np.float32(1 - self.dropout)
        jitter = self._jitter(inputs, batch, rng)
        allowed, next_check = max(clock.left(), 1e-3), 0.01
        for step, rows in enumerate(_batches(len(train), batch, rng), start=1):
            progress = max(step / n_steps, 1 - clock.left() / allowed if allowed < np.inf else 0)
            starts = rng.integers(4096, size=self.depth if self.dropout else 0)
            raw = network.forward(
                jitter(inputs[rows]), [masks[start : start + batch] for start in starts]
            )
            errors = slopes(self.objective_, raw, train.truth[rows], train.weights[rows])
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

    def _raw(self, table: EncodedTable) -> np.ndarray:
        # In single precision, a row's result would depend on its place in the batch.
        return _in_chunks(self.network_, self.features_.transform(table).astype(float))


def _batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from rng.permutation(n_rows)[: n_rows // size * size].reshape(-1, size)


def _in_chunks(network: Network, inputs: np.ndarray) -> np.ndarray:
    """Chunks stay in the processor's cache."""
    starts = range(0, len(inputs), _CHUNK_ROWS)
    return np.vstack([network.predict(inputs[start : start + _CHUNK_ROWS]) for start in starts])
