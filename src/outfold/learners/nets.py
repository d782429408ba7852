"""Neural nets: how they are fed and stopped. One predicts, and one finds a row's neighbours."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.links import IDENTITY, LOG, LOGIT
from outfold.core.objectives import Objective, SquaredError
from outfold.learners.base import Learner
from outfold.learners.dense_features import DenseFeatures
from outfold.learners.network import Network, Optimiser
from outfold.learners.predictors import NeighbourVote, Net, Predictor, closeness, distances
from outfold.learners.training import EarlyStopping, Sample, Timer

_MAX_RAMPS = 256
_MAX_RAMP_CELLS = 20_000_000
# Dropout masks and noise are windows onto one random table, since drawing them anew is slow.
_RANDOM_ROWS = 4096
_WINDOW = 4096
# Under a budget, it trains for at least so many times as long as it checks.
_TRAINING_FOR_A_CHECK = 6


@dataclass(frozen=True, kw_only=True)
class NeuralNet(Learner):
    """The learning rate warms up, then falls to zero as the epochs or the seconds run out.

    `decay` is the weight decay over the whole run, so that it means the same for any length.
    `noise` is added to the inputs in training, in standard deviations of each. An epoch has at
    least `min_batches`, while batches keep 32 rows. See `Optimiser` for `muon` and `sparsity`.
    """

    width: int = 128
    depth: int = 3
    epochs: int = 128
    rate: float = 0.16
    muon: float = 0.0
    decay: float = 15.0
    sparsity: float = 0.0
    dropout: float = 0.0
    noise: float = 0.0
    n_bins: int = 12
    batch: int = 256
    min_batches: int = 16

    tunable: ClassVar = {
        "width": (0.8, 2.0),
        "epochs": (1.0, 3.0),
        "rate": (0.5, 1.6),
        "muon": (0.5, 1.6),
        "decay": (0.6, 2.2),
        "sparsity": (0.5, 1.5),
        "dropout": (0.5, 1.4),
        "noise": (0.6, 1.4),
        "n_bins": (0.51, 2.5),
        "batch": (0.7, 2.0),
    }
    models_for_weight: ClassVar[float] = 32
    # A category gets an input for so many of its levels, and target means for its combinations.
    max_levels: ClassVar[int] = 48
    crosses: ClassVar[bool] = True
    # About how often it is shown the validation rows, and when first.
    checks: ClassVar[int] = 25
    first_check: ClassVar[float] = 0.01

    def suits(self, data: Dataset, objective: Objective) -> bool:
        """A net for a few columns needs many."""
        is_narrow = self.max_columns < Learner.max_columns
        has_few = is_narrow and data.X.shape[1] < 3 * self.max_columns
        return super().suits(data, objective) and not has_few

    def network(self, n_inputs: int, rows: Sample) -> Network:
        network = Network([n_inputs, *[self.width] * self.depth, rows.truth.shape[1]])
        network.biases[-1][:] = rows.constant()
        return network

    def errors(self, output: np.ndarray, rows: Sample, batch: np.ndarray) -> np.ndarray:
        """The gradient of the batch's mean loss with respect to the net's output."""
        return rows.objective.mean_gradient(output, rows.truth[batch], rows.weights[batch])

    def finished(
        self, net: Net, inputs: np.ndarray, rows: Sample
    ) -> tuple[Predictor, Callable[[np.ndarray], np.ndarray]]:
        """The predictor that this net makes, and its raw output as a function of inputs."""
        return net, net.output

    def train(self, rows: Sample, stopping: EarlyStopping, timer: Timer) -> Predictor:
        rng = np.random.default_rng(rows.seed)
        n_ramps = min(_MAX_RAMPS, _MAX_RAMP_CELLS // len(rows))
        n_bins = max(1, min(self.n_bins, n_ramps // max(1, rows.table.numbers.shape[1])))
        features, inputs = DenseFeatures.fit(rows, n_bins, self.max_levels, self.crosses)
        held_out = features.transform(stopping.validation.table) if stopping.validation else None
        network = self.network(inputs.shape[1], rows)
        network.initialise(inputs[rng.permutation(len(rows))[:512]], rng)

        best = None
        for progress, averaged in self._checkpoints(network, inputs, rows, timer, rng):
            net = averaged.like(averaged.flat).predictor(features)
            predictor, output = self.finished(net, inputs, rows)
            raw = None if held_out is None else output(held_out)
            if stopping.improves(progress, raw) or best is None:
                best = predictor
            is_past = progress > 0.25 + stopping.position
            if stopping.has_arrived or (is_past and stopping.loss > 1.02 * stopping.best_loss):
                break
        assert best is not None
        return best

    def _checkpoints(
        self,
        network: Network,
        inputs: np.ndarray,
        train: Sample,
        timer: Timer,
        rng: np.random.Generator,
    ) -> Iterator[tuple[float, Network]]:
        """Now and then, yield the share of training done and the running average of the weights."""
        size = min(self.batch, max(32, len(train) // self.min_batches), len(train))
        spread = float(train.linear_truth.std()) if train.objective.link is LOG else 1.0
        optimiser = Optimiser(network, self.rate, self.muon, self.sparsity, min(1.0, 4 * spread))
        gradient, averaged = network.like(), network.like(network.flat)
        masks, jitter = self._masks(size, rng), self._jitter(inputs, size, rng)
        seconds, began = max(timer.left(), 1e-3), time.perf_counter()
        yield 0.0, averaged
        # The share of the time that a check takes. As much is kept back for the last.
        cost = min(0.5, (time.perf_counter() - began) / seconds)
        next_check = max(self.first_check, _TRAINING_FOR_A_CHECK * cost)
        steps = timer.steps("steps", self.epochs * max(len(train) // size, 4), 1 - cost)
        batches = _batches(len(train), size, rng)
        for step, (progress, batch) in enumerate(zip(steps, batches, strict=False), start=1):
            output = network.forward(jitter(inputs[batch]), masks())
            network.backward(self.errors(output, train, batch), gradient)
            strength = min(progress / 0.03, 1.01 - progress, 1.0)
            optimiser.update(gradient, strength, decay=min(0.03, self.decay * progress / step))
            if step % 4 == 0 or progress == 1:
                memory = min(1.0, max(12, 100 * progress) / step)
                averaged.flat += memory * (network.flat - averaged.flat)
            if progress >= min(next_check, 1):
                yield progress, averaged
                epoch = progress * len(train) / (step * size)
                gap = max(min(progress / 2, 1 / self.checks), epoch, _TRAINING_FOR_A_CHECK * cost)
                next_check = progress + gap

    def _masks(self, size: int, rng: np.random.Generator) -> Callable[[], list[np.ndarray]]:
        """A function that gives a batch's dropout masks."""
        if not self.dropout:
            return list
        kept = rng.random((_RANDOM_ROWS + size, self.width), dtype=np.float32) >= self.dropout
        table = kept / np.float32(1 - self.dropout)
        return lambda: [table[at : at + size] for at in rng.integers(_RANDOM_ROWS, size=self.depth)]

    def _jitter(
        self, inputs: np.ndarray, size: int, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        """A function that adds noise to a batch of rows."""
        if not self.noise:
            return lambda rows: rows
        table = rng.standard_normal((_RANDOM_ROWS + size, inputs.shape[1]), dtype=np.float32)
        table *= self.noise * inputs[:: 1 + len(inputs) // _RANDOM_ROWS].std(axis=0)
        return lambda rows: np.add(rows, table[rng.integers(_RANDOM_ROWS) :][:size], out=rows)


@dataclass(frozen=True, kw_only=True)
class NeighbourNet(NeuralNet):
    """Places rows in so many `dimensions` that near ones share a target, as ModernNCA does.

    In training, each row of a batch is predicted by the others' vote.
    """

    dimensions: int = 24
    width: int = 64
    depth: int = 2
    epochs: int = 100
    rate: float = 0.4
    muon: float = 0.1
    decay: float = 10.0
    n_bins: int = 8
    batch: int = 512
    min_batches: int = 2

    models_for_weight = 16
    checks = 8
    first_check = 0.1

    def suits(self, data: Dataset, objective: Objective) -> bool:
        """A vote gives a mean, and no other loss of a number wants that."""
        return self.objective_for(data, objective) is objective and super().suits(data, objective)

    def objective_for(self, data: Dataset, objective: Objective) -> Objective:
        is_classes = data.task.role == "classifier"
        return objective if is_classes or isinstance(objective, SquaredError) else SquaredError()

    def network(self, n_inputs: int, rows: Sample) -> Network:
        return Network([n_inputs, *[self.width] * self.depth, self.dimensions], has_shortcut=True)

    def errors(self, output: np.ndarray, rows: Sample, batch: np.ndarray) -> np.ndarray:
        truth, weights, doubt = rows.truth[batch], rows.weights[batch], NeighbourVote.DOUBT
        votes, apart = _votes(truth, weights), distances(output, output)
        # A row's copies, or its group, will not be there to vote for a new row.
        units = rows.unit_codes[batch].astype(np.int32)
        np.copyto(apart, 1e4, where=units[:, None] == units)
        pull = closeness(apart)
        totals = pull @ votes
        means = totals[:, 1:] / totals[:, :1]
        if rows.objective.link is IDENTITY:
            slopes = means - truth
        elif rows.objective.link is LOGIT:
            slopes = (means - truth) / ((means + doubt) * (1 + doubt - means))
        else:
            slopes = -truth / (means + doubt)
        slopes *= weights[:, None] / (len(batch) * totals[:, :1])
        pull *= np.column_stack([-(slopes * means).sum(axis=1), slopes]) @ votes.T
        apart += 1e-2
        pull /= apart
        points = np.column_stack([output, np.ones_like(weights)])
        sums = pull @ points + pull.T @ points
        return sums[:, :-1] - sums[:, -1:] * output

    def finished(
        self, net: Net, inputs: np.ndarray, rows: Sample
    ) -> tuple[Predictor, Callable[[np.ndarray], np.ndarray]]:
        assert net.shortcut is not None
        points = net.output(inputs)
        # The widest axis comes first, since a row's window is sought along it.
        middle = points.mean(axis=0)
        points -= middle
        axes = np.flip(np.linalg.eigh(points.T @ points)[1], axis=1).copy()
        weights = [*net.weights[:-1], net.weights[-1] @ axes]
        biases = [*net.biases[:-1], (net.biases[-1] - middle) @ axes]
        net = replace(net, weights=weights, biases=biases, shortcut=net.shortcut @ axes)
        order = np.argsort((points := points @ axes)[:, 0], kind="stable")
        votes = _votes(rows.truth, rows.weights)[order]
        prior, link = votes[:, 1:].sum(axis=0) / votes[:, 0].sum(), rows.objective.link.name
        vote = NeighbourVote(net, points[order], votes, _WINDOW, np.maximum(prior, 1e-4), link)
        return vote, lambda asked: vote.output(net.output(asked))


def _votes(truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones_like(weights), truth]) * np.maximum(weights, 1e-12)[:, None]


def _batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from rng.permutation(n_rows)[: n_rows // size * size].reshape(-1, size)
