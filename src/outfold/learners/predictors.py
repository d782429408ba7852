"""What built-in learners leave behind: plain arrays and a forward pass.

Their fields are the model file's format. The code that trains them is not, and may change freely.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from outfold.core.links import LINKS
from outfold.learners.dense_features import DenseFeatures, Ramps, Scaling
from outfold.learners.encoding import EncodedTable
from outfold.learners.target_features import Crosses
from outfold.learners.training import ColumnSelection
from outfold.members.fitting import FittedMember

_CHUNK_ROWS = 1024
_CHUNK_CELLS = 200_000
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
class FittedLearner(FittedMember):
    """A predictor with all that turns its raw output into a block.

    `link` and `scale` name `LINKS`: one before the target's standardisation is undone, and one
    after. The result is kept within `bounds`, and multiplied by any exposure. `columns` are those
    that it was trained on, if not all.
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

    reads_encoded: ClassVar[bool] = True

    def predict(self, X: Any, method: str | None = None) -> np.ndarray:
        table = self.columns.apply(X) if self.columns else X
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
    """A multilayer perceptron. `input_scale` has a learned factor for each input."""

    features: DenseFeatures
    input_scale: np.ndarray
    weights: list[np.ndarray]
    biases: list[np.ndarray]

    def raw(self, table: EncodedTable) -> np.ndarray:
        # In single precision, a row's result would depend on its place in the batch.
        return self.output(self.features.transform(table).astype(float))

    def output(self, inputs: np.ndarray) -> np.ndarray:
        outputs = []
        for start in range(0, len(inputs), _CHUNK_ROWS):  # A chunk stays in the processor's cache.
            hidden = inputs[start : start + _CHUNK_ROWS] * self.input_scale
            for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
                hidden = activate(hidden @ weights + bias)[0]
            outputs.append(hidden @ self.weights[-1] + self.biases[-1])
        return np.vstack(outputs)


def activate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`x * sigmoid(2x)`, a close and cheap relative of GELU, in place; and the sigmoid."""
    gate = np.tanh(values)
    gate += 1
    gate *= 0.5
    values *= gate
    return values, gate


@dataclass(frozen=True, eq=False)
class Region:
    """An exact fit to the rows of one region."""

    points: np.ndarray
    coefficients: np.ndarray

    def predict(self, points: np.ndarray) -> np.ndarray:
        size = max(1, _CHUNK_CELLS // len(self.points))
        output = np.empty((len(points), self.coefficients.shape[1]))
        own = self.points.astype(float)
        for start in range(0, len(points), size):
            chunk = slice(start, start + size)
            output[chunk] = laplace(points[chunk], own) @ self.coefficients
        return output


@dataclass(frozen=True, eq=False)
class Kernel:
    """Kernel ridge. A row is projected, and `cuts` on the first axis give it one of the `regions`.

    `threshold` is taken off at the end, so that for two classes the output is a margin.
    """

    features: DenseFeatures
    middle: np.ndarray
    projection: np.ndarray
    cuts: np.ndarray
    regions: list[Region]
    mean: np.ndarray
    threshold: float

    def raw(self, table: EncodedTable) -> np.ndarray:
        points = (self.features.transform(table) - self.middle).astype(float) @ self.projection
        region_of = np.searchsorted(self.cuts, points[:, 0], side="right")
        output = np.empty((len(points), len(self.mean)))
        for number in np.unique(region_of):
            rows = region_of == number
            output[rows] = self.regions[number].predict(points[rows])
        return output + self.mean - self.threshold


def laplace(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`exp(-distance)`, with distances rounded off near zero, where single precision fails."""
    left = np.column_stack(
        [-2 * first, np.einsum("ij,ij->i", first, first), np.ones_like(first[:, 0])]
    )
    right = np.column_stack(
        [second, np.ones_like(second[:, 0]), np.einsum("ij,ij->i", second, second) + 1e-5]
    )
    kernel = left @ right.T
    size = max(1, _CHUNK_CELLS // len(second))
    for start in range(0, len(kernel), size):
        chunk = kernel[start : start + size]
        np.sqrt(np.abs(chunk, out=chunk), out=chunk)
        np.exp(np.negative(chunk, out=chunk), out=chunk)
    return kernel
