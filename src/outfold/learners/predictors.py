"""What built-in learners leave behind: plain arrays and a forward pass.

Their fields are the model file's format. The code that trains them is not, and may change freely.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from outfold.core.links import LINKS
from outfold.learners.dense_features import DenseFeatures, Ramps, Scaling
from outfold.learners.encoding import FLOAT32_LIMIT, EncodedTable
from outfold.learners.target_features import Crosses
from outfold.learners.training import ColumnSelection
from outfold.members.fitting import FittedMember

OPERATIONS = (np.divide, np.subtract, np.multiply, np.add)
_CHUNK_ROWS = 1024
_CHUNK_CELLS = 200_000
_CACHED_CELLS, _MIN_CHUNK_ROWS = 100_000, 32
_WORD_SCALE = 3.0
_CROSS_SCALE = 0.5
# Larger inputs need smaller coefficients, so a steady slope goes to these and not to the ramps.
_SLOPE_SCALE = 10.0
# In standard deviations. A value further out is more likely a typing error than a trend.
_MAX_EXTRAPOLATION = 30.0


try:
    import lightgbm
except OSError as error:
    raise ImportError(
        "LightGBM could not be loaded. It needs OpenMP: `brew install libomp` on macOS, "
        "`apt-get install libgomp1` on slim Linux images."
    ) from error


class Predictor(Protocol):
    def raw(self, table: EncodedTable) -> np.ndarray:
        """A row of output for each row, before the link."""


class Feature(Protocol):
    def transform(self, table: EncodedTable) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Formulas:
    """Each of `steps` names one of `OPERATIONS` and two numbers, and adds a number to the table."""

    steps: np.ndarray

    def apply(self, table: EncodedTable) -> EncodedTable:
        width, directions = table.numbers.shape[1], table.directions
        numbers = np.pad(table.numbers, [(0, 0), (0, len(self.steps))])
        for new, (operation, first, second) in enumerate(self.steps, start=width):
            with np.errstate(all="ignore"):
                values = OPERATIONS[operation](numbers[:, first], numbers[:, second])
            numbers[:, new] = np.where(np.abs(values) < FLOAT32_LIMIT, values, np.nan)
        directions = None if directions is None else np.pad(directions, (0, len(self.steps)))
        return replace(table, numbers=numbers, directions=directions)


@dataclass(frozen=True, eq=False)
class FittedLearner(FittedMember):
    """A predictor with all that turns its raw output into a block.

    `link` and `scale` name `LINKS`: one before the target's standardisation is undone, and one
    after. The result is kept within `bounds`, and multiplied by any exposure. `columns` are those
    that it was trained on, if not all, and `formulas` add to them.
    """

    learner: str
    predictor: Predictor
    link: str
    centre: float = 0.0
    spread: float = 1.0
    columns: ColumnSelection | None = None
    margins: bool = False
    scale: str = "identity"
    bounds: tuple[float, float] = (-np.inf, np.inf)
    formulas: Formulas | None = None

    reads_encoded: ClassVar[bool] = True

    def predict(self, X: Any, method: str | None = None) -> np.ndarray:
        table = self.columns.apply(X) if self.columns else X
        table = self.formulas.apply(table) if self.formulas else table
        return self.block_of(table.in_pieces(self.predictor.raw).astype(float), X.exposure)

    def block_of(self, raw: np.ndarray, exposure: np.ndarray | None) -> np.ndarray:
        block = LINKS[self.scale].apply(LINKS[self.link].apply(raw) * self.spread + self.centre)
        if not np.isfinite(block).all():
            raise ValueError("predict returned NaN or infinite values.")
        block = block.clip(*self.bounds)
        return block if exposure is None else block * exposure[:, None]

    @property
    def gives_margins(self) -> bool:
        return self.margins

    @property
    def label(self) -> str:
        return self.learner


@dataclass(frozen=True)
class PlainColumns:
    """The table's "numbers" or its "levels", as they are."""

    part: str

    def transform(self, table: EncodedTable) -> np.ndarray:
        return table.levels if self.part == "levels" else table.numbers


@dataclass(frozen=True, eq=False)
class Ratios:
    """The ratio, sum and difference of `pairs` of numbers, each first divided by its `units`."""

    pairs: np.ndarray
    units: np.ndarray

    def transform(self, table: EncodedTable) -> np.ndarray:
        with np.errstate(all="ignore"):
            first, second = ((table.numbers / self.units)[:, side] for side in self.pairs.T)
            combined = np.hstack([first / second, first + second, first - second])
        combined[~np.isfinite(combined)] = np.nan
        return combined


@dataclass(frozen=True, eq=False)
class Trees:
    """A LightGBM model on `features`, side by side. It has no `booster` if no tree helped."""

    features: list[Feature]
    start: np.ndarray
    booster: lightgbm.Booster | None = None

    def matrix(self, table: EncodedTable) -> np.ndarray:
        blocks = [feature.transform(table) for feature in self.features]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def raw(self, table: EncodedTable) -> np.ndarray:
        if self.booster is None:
            return self.start + np.zeros((len(table), 1))
        output = self.booster.predict(self.matrix(table), raw_score=True, num_threads=1)
        return self.start + np.reshape(output, (len(table), -1))


@dataclass(frozen=True, eq=False)
class ResidualTrees:
    """Trees that add to the table's first number, which is another model's output."""

    trees: Trees
    centre: float
    spread: float

    def start(self, table: EncodedTable) -> np.ndarray:
        return (table.numbers[:, :1] - self.centre) / self.spread

    def raw(self, table: EncodedTable) -> np.ndarray:
        return self.start(table) + self.trees.raw(table)


@dataclass(frozen=True, eq=False)
class LinearDesign:
    """A linear model's inputs. Dense: 1, scaled numbers, ramps. Sparse: levels, words, crosses.

    Scaled numbers level off past the training range, unless the design `extrapolates`.
    """

    scaling: Scaling
    ramps: Ramps
    n_codes: np.ndarray
    crosses: Crosses | None = None
    extrapolates: bool = False

    def matrices(self, table: EncodedTable) -> tuple[np.ndarray, sparse.csr_array]:
        numbers = table.numbers
        if self.extrapolates:
            scaled = np.nan_to_num(
                (numbers.astype(float) - self.scaling.centre) * self.scaling.scale
            )
            scaled = _SLOPE_SCALE * scaled.clip(-_MAX_EXTRAPOLATION, _MAX_EXTRAPOLATION)
        else:
            scaled = self.scaling.transform(numbers)
        blocks = [np.ones((len(table), 1)), scaled, self.ramps.transform(numbers)]
        return np.concatenate(blocks, axis=1, dtype=np.float32), self._indicators(table)

    def _indicators(self, table: EncodedTable) -> sparse.csr_array:
        n_rows, n_categories = table.levels.shape
        codes = np.where(table.levels < self.n_codes, table.levels, 0)
        columns = (codes + np.cumsum(self.n_codes) - self.n_codes).ravel()
        matrix = sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, np.arange(n_rows + 1) * n_categories),
            shape=(n_rows, self.n_codes.sum()),
        )
        if table.words is not None:
            matrix = sparse.hstack([matrix, table.words * _WORD_SCALE], format="csr")
        if self.crosses is None:
            return matrix
        slots = self.crosses.slots(table)
        rows, known = np.nonzero(slots >= 0)[0], slots[slots >= 0]
        crossed = sparse.csr_array(
            (np.full(len(rows), _CROSS_SCALE, np.float32), (rows, known)),
            shape=(n_rows, len(self.crosses.keys)),
        )
        return sparse.hstack([matrix, crossed], format="csr")


@dataclass(frozen=True, eq=False)
class Linear:
    design: LinearDesign
    start: np.ndarray
    coefficients: np.ndarray

    def raw(self, table: EncodedTable) -> np.ndarray:
        dense, indicators = self.design.matrices(table)
        return self.output(dense.astype(float), indicators)

    def output(self, dense: np.ndarray, indicators: sparse.csr_array) -> np.ndarray:
        width, coefficients = dense.shape[1], self.coefficients
        return self.start + dense @ coefficients[:width] + indicators @ coefficients[width:]


@dataclass(frozen=True, eq=False)
class Net:
    """A multilayer perceptron. `input_scale` has a learned factor for each input.

    A unit's output is its value times a sigmoid of it, which `gate` names. A `shortcut` adds a
    linear map of the inputs to the output.
    """

    features: DenseFeatures
    input_scale: np.ndarray
    weights: list[np.ndarray]
    biases: list[np.ndarray]
    gate: str = "tanh"
    shortcut: np.ndarray | None = None

    def raw(self, table: EncodedTable) -> np.ndarray:
        # In single precision, a row's result would depend on its place in the batch.
        return self.output(self.features.transform(table).astype(float))

    def output(self, inputs: np.ndarray) -> np.ndarray:
        outputs = []
        for start in range(0, len(inputs), _CHUNK_ROWS):  # A chunk stays in the processor's cache.
            hidden = scaled = inputs[start : start + _CHUNK_ROWS] * self.input_scale
            for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
                hidden = hidden @ weights
                hidden += bias
                hidden *= root_gate(hidden)[0] if self.gate == "root" else np.tanh(hidden) / 2 + 0.5
            outputs.append(hidden @ self.weights[-1] + self.biases[-1])
            if self.shortcut is not None:
                outputs[-1] += scaled @ self.shortcut
        return np.vstack(outputs)


def root_gate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`1/2 + x * r`, a sigmoid that costs a third of `tanh`; and `r = 1 / (2 sqrt(1 + x²))`."""
    root = np.square(values)
    root += 1
    np.divide(0.5, np.sqrt(root, out=root), out=root)
    gate = values * root
    gate += 0.5
    return gate, root


@dataclass(frozen=True, eq=False)
class NeighbourVote:
    """The training rows' mean target, each weighted by `exp(-distance)` between a net's outputs.

    `points` are theirs, in order of the first axis, and a row is compared with the `window`
    around its own place. `votes` has each one's weight, and then its weight times its target.
    A hair of the `prior` keeps probabilities above zero. The output is before the named `link`.
    """

    net: Net
    points: np.ndarray
    votes: np.ndarray
    window: int
    prior: np.ndarray
    link: str

    DOUBT: ClassVar[float] = 0.002

    def raw(self, table: EncodedTable) -> np.ndarray:
        return self.output(self.net.raw(table))

    def output(self, points: np.ndarray) -> np.ndarray:
        stride, last = max(1, self.window // 8), max(0, len(self.points) - self.window)
        places = np.searchsorted(self.points[:, 0], points[:, 0]) // stride * stride
        starts = (places + (stride - self.window) // 2).clip(0, last)
        totals = np.empty((len(points), self.votes.shape[1]), dtype=points.dtype)
        for start in np.unique(starts):
            window, rows = slice(start, start + self.window), np.flatnonzero(starts == start)
            votes = self.votes[window].astype(points.dtype)
            for chunk, apart in _distances_in_chunks(points[rows], self.points[window]):
                totals[rows[chunk]] = closeness(apart) @ votes
        means = totals[:, 1:] / totals[:, :1]
        return LINKS[self.link].invert(means + self.DOUBT * (self.prior - means))


def closeness(apart: np.ndarray) -> np.ndarray:
    """`exp(-distance)`, over that of each row's nearest. In single precision, for speed."""
    logs = (apart.min(axis=1, keepdims=True) - apart).astype(np.float32, copy=False)
    return np.exp(np.maximum(logs, -30, out=logs), out=logs)  # Subnormal numbers are slow.


@dataclass(frozen=True, eq=False)
class Region:
    """An exact fit to the rows of one region. A `line` has an intercept, and then slopes."""

    points: np.ndarray
    coefficients: np.ndarray
    smoothness: float = 0.0
    line: np.ndarray | None = None

    def predict(self, points: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        output = np.empty((len(points), self.coefficients.shape[1]))
        coefficients = self.coefficients.astype(float)
        for chunk, apart in _distances_in_chunks(points, self.points):
            output[chunk] = _into_kernel(apart, self.smoothness) @ coefficients
        return output if self.line is None else output + self.line[0] + inputs @ self.line[1:]


@dataclass(frozen=True, eq=False)
class Kernel:
    """Kernel ridge. A row is projected, and `cuts` on the first axis give it one of the `regions`.

    `mean` is added at the end, and `threshold` is taken off.
    """

    features: DenseFeatures
    middle: np.ndarray
    projection: np.ndarray
    cuts: np.ndarray
    regions: list[Region]
    mean: np.ndarray
    threshold: float = 0.0

    def raw(self, table: EncodedTable) -> np.ndarray:
        inputs = (self.features.transform(table) - self.middle).astype(float)
        points = inputs @ self.projection
        region_of = np.searchsorted(self.cuts, points[:, 0], side="right")
        output = np.empty((len(points), len(self.mean)))
        for number in np.unique(region_of):
            rows = region_of == number
            output[rows] = self.regions[number].predict(points[rows], inputs[rows])
        return output + self.mean - self.threshold


@dataclass(frozen=True, eq=False)
class OneAgainstRest:
    """A probit model for each class. The output is the log of each one's probability."""

    parts: list[Predictor]

    def raw(self, table: EncodedTable) -> np.ndarray:
        return log_ndtr(np.hstack([part.raw(table) for part in self.parts]))


def matern(first: np.ndarray, second: np.ndarray, smoothness: float = 0.0) -> np.ndarray:
    """`(1 + smoothness * d) * exp(-d)`: from Laplace's kernel at 0, to Matérn's 3/2 at 1."""
    kernel = distances(first, second)
    size = max(1, _CHUNK_CELLS // len(second))
    for start in range(0, len(kernel), size):
        _into_kernel(kernel[start : start + size], smoothness)
    return kernel


def _into_kernel(apart: np.ndarray, smoothness: float) -> np.ndarray:
    factor = 1 + smoothness * apart if smoothness else None
    np.exp(np.negative(apart, out=apart), out=apart)
    if factor is not None:
        apart *= factor
    return apart


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between each pair of rows, and rounded off near zero, where single precision fails."""
    return _roots(np.matmul(*_factors_of_squares(first, second)))


def _distances_in_chunks(
    first: np.ndarray, second: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """For some of the `first` rows at a time, in single precision, which is twice as fast.

    The sums are in the precision of `first`. In double, they do not depend on a row's batch.
    """
    left, right = _factors_of_squares(first, second.astype(first.dtype))
    size = max(_MIN_CHUNK_ROWS, _CACHED_CELLS // len(second))
    for chunk in (slice(start, start + size) for start in range(0, len(left), size)):
        yield chunk, _roots((left[chunk] @ right).astype(np.float32, copy=False))


def _factors_of_squares(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left = np.column_stack(
        [-2 * first, np.einsum("ij,ij->i", first, first), np.ones_like(first[:, 0])]
    )
    right = np.column_stack(
        [second, np.ones_like(second[:, 0]), np.einsum("ij,ij->i", second, second) + 1e-5]
    )
    return left, right.T


def _roots(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(squares, out=squares), out=squares)
