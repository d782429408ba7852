"""A compact model as an ONNX graph, from its raw columns to its prediction.

Each function mirrors one class of `learners`, in the same precision, so that the two agree.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outfold.core.decisions import ClassWeights, CutPoints, Threshold
from outfold.core.tasks import Classification, Regression
from outfold.ensemble.stack import Stack
from outfold.learners.dense_features import DenseFeatures
from outfold.learners.encoding import FLOAT32_LIMIT, ColumnCode, EncodedTable, TableEncoder
from outfold.learners.predictors import FittedLearner, Net, Trees
from outfold.learners.target_features import TargetMeans
from outfold.storage.onnx_graph import Graph, Value, side_by_side, tensor
from outfold.tables.containers import unique_names
from outfold.tables.levels import MISSING_LEVEL
from outfold.tables.reading.cells import MISSING

_DAY = 86_400
_DAYS_TO_A_MONDAY_IN_2000 = 10_959


def graph_of(stack: Stack, encoder: TableEncoder, learner: FittedLearner) -> Any:
    graph, has_names = Graph(), stack.schema.names is not None
    names = unique_names(str(name) if has_names else f"x{name}" for name in encoder.names)
    codes = [*encoder.columns, *filter(None, [encoder.exposure])]
    inputs = [
        graph.input(name, str if code.format.kind == "category" else np.float64)
        for name, code in zip(names, codes, strict=True)
    ]
    table, predictor = _encoded(encoder, inputs), learner.predictor
    assert isinstance(predictor, Net | Trees)
    raw = _net(predictor, table) if isinstance(predictor, Net) else _trees(predictor, table)
    block = _link(learner.scale, _link(learner.link, raw) * learner.spread + learner.centre)
    block = block.clip(*learner.bounds)
    block = block * inputs[-1].as_column() if encoder.exposure else block

    notes = {"kinds": {name: code.format.kind for name, code in zip(names, codes, strict=True)}}
    units = ("seconds" if each.format.clock else each.format.unit for each in codes)
    notes["units"] = {name: unit for name, unit in zip(names, units, strict=True) if unit}
    prediction, probabilities = unique_names(["prediction", "probabilities"], names)
    if isinstance(task := stack.task, Classification):
        if task.width == 1:
            block = side_by_side([block * -1 + 1, block], np.float64)
        kind = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}.get(
            task.classes.dtype.kind
        )
        labels = task.classes.tolist() if kind else list(map(str, task.classes))
        chosen = _decided(stack.decision, block)
        graph.output(prediction, graph.constant(labels, kind or str).take(chosen, axis=0))
        graph.output(probabilities, block, len(labels))
        notes["classes"] = labels  # type: ignore[assignment]
    else:
        assert isinstance(task, Regression)
        if task.log_offset is not None:
            block = block.clip(-np.inf, 200).apply("Exp") - task.log_offset
        graph.output(prediction, block.take(0))
    return graph.model({key: json.dumps(value) for key, value in notes.items()})


@dataclass(frozen=True, eq=False)
class _Table:
    """`numbers` has none or one block. `levels` has each category's codes, up to its size."""

    numbers: list[Value]
    n_numbers: int
    levels: list[Value]
    sizes: list[int]

    @property
    def level_block(self) -> Value:
        return side_by_side([each.as_column() for each in self.levels], np.int64)


def _encoded(encoder: TableEncoder, inputs: list[Value]) -> _Table:
    numbers, levels, sizes, offsets, factors = [], [], [], [], []
    for code, column in zip(encoder.columns, inputs, strict=False):
        own = _calendar(column) if code.format.kind == "date" else [column]
        if code.format.kind == "category":
            levels.append(codes := _codes(code, column))
            sizes.append(len(code.levels) + 1)
            ranks = code.code_values
            own = [] if ranks is None else [column.graph.constant(ranks, np.float64).take(codes, 0)]
        numbers += own
        offsets += [code.offset] * len(own)
        factors += [code.factor] * len(own)
    assert encoder.varying is not None
    if not len(kept := encoder.varying):
        return _Table([], 0, levels, sizes)
    block = side_by_side([numbers[at].as_column() for at in kept], np.float64)
    block = (block - np.take(offsets, kept)) * np.take(factors, kept)
    block = block.replaced(block.test("IsInf"), np.nan).clip(-FLOAT32_LIMIT, FLOAT32_LIMIT)
    return _Table([block.astype(np.float32)], len(kept), levels, sizes)


def _codes(code: ColumnCode, column: Value) -> Value:
    """The graph cannot tidy text, so it lists the usual ways to write each level."""
    levels = [level for level in code.levels if level != MISSING_LEVEL]
    ways = (str, str.lower, str.upper, str.title, lambda level: level.lstrip("0") or "0")
    spellings = [way(level) for way in ways for level in levels]
    spellings += [f"{level}.0" for level in spellings if level.lstrip("-").isdecimal()]
    keys = list(dict.fromkeys([*spellings, *sorted(MISSING)]))
    return column.apply(
        "LabelEncoder",
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=keys,
        values_int64s=code.codes(pd.Series(keys, dtype=object)).tolist(),
        default_int64=0,
    )


def _calendar(seconds: Value) -> list[Value]:
    """From seconds since 1970. Years are counted from March, so that a leap day comes last."""
    seconds = seconds.apply("Floor")
    days = seconds // _DAY
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    since_march = of_era - (year * 365 + year // 4 - year // 100)
    month = (since_march * 5 + 2) // 153
    every_4, every_100, every_400 = (
        (year % n).test("Less", 0.5).astype(np.float64) for n in (4, 100, 400)
    )
    of_year = since_march + every_4 - every_100 + every_400 + 59
    return [
        (seconds - _DAYS_TO_A_MONDAY_IN_2000 * _DAY) / _DAY,
        of_year.replaced(since_march.test("Greater", 305), since_march - 306),
        since_march - (month * 153 + 2) // 5,
        (days - _DAYS_TO_A_MONDAY_IN_2000) % 7,
        (seconds - days * _DAY) / 3600,
    ]


def _target_means(means: TargetMeans, table: _Table) -> list[Value]:
    """Each is of one category, so it is a table with a row for each code."""
    n_rows = max(table.sizes, default=0)
    codes = np.arange(n_rows, dtype=np.int32)[:, None].repeat(len(table.levels), axis=1)
    slots = means.crosses.slots(EncodedTable(np.zeros((n_rows, table.n_numbers), "f4"), codes))
    blocks = []
    for position, own in zip(means.crosses.sources[:, 0] - table.n_numbers, slots.T, strict=True):
        values, column = means.values[own[: table.sizes[position]]], table.levels[position]
        blocks.append(column.graph.constant(values, np.float32).take(column, axis=0))
    return blocks


def _dense_features(features: DenseFeatures, table: _Table) -> Value:
    blocks, scaling, ramps = [], features.scaling, features.ramps
    if continuous := [*table.numbers, *_target_means(features.means, table)]:
        numbers = side_by_side(continuous, np.float32)
        scaled = ((numbers - scaling.centre) * scaling.scale).clip(-1e6, 1e6)
        blocks.append((scaled / (scaled * scaled / 16 + 1).apply("Sqrt")).filled())
        if len(ramps.columns):
            rising = (numbers.take(ramps.columns) - ramps.middles) * ramps.slopes
            blocks.append(rising.filled().clip(-0.5, 0.5))
        if len(features.incomplete):
            blocks.append(numbers.take(features.incomplete).test("IsNaN"))
    if len(features.level_columns):
        chosen = table.level_block.take(features.level_columns)
        blocks.append(chosen.test("Equal", features.level_codes))
    return side_by_side(blocks, np.float64)


def _net(net: Net, table: _Table) -> Value:
    hidden = _dense_features(net.features, table) * net.input_scale
    for weights, bias in zip(net.weights[:-1], net.biases, strict=False):
        hidden = hidden @ _widened(hidden, weights) + bias
        hidden = hidden * (hidden / (hidden * hidden + 1).apply("Sqrt") + 1) / 2
    return hidden @ _widened(hidden, net.weights[-1]) + net.biases[-1]


def _widened(beside: Value, weights: np.ndarray) -> Value:
    """Stored in single precision, which halves the file."""
    return beside.graph.constant(weights, np.float32).astype(np.float64)


def _trees(trees: Trees, table: _Table) -> Value:
    [means] = (each for each in trees.features if isinstance(each, TargetMeans))
    levels = [table.level_block] if table.levels else []
    matrix = side_by_side([*table.numbers, *levels, *_target_means(means, table)], np.float64)
    splits, leaves = list[tuple[Any, ...]](), list[float]()

    def add(node: dict[str, Any]) -> tuple[int, bool]:
        """The node's position among the leaves or the splits, and whether it is a leaf."""
        if "leaf_value" in node:
            leaves.append(node["leaf_value"])
            return len(leaves) - 1, True
        position, limit = len(splits), node["threshold"]
        splits.append(())
        # Where training had no missing value, LightGBM takes one for zero.
        missing_goes_left = node["default_left"] if node["missing_type"] == "NaN" else limit >= 0
        sides = *add(node["left_child"]), *add(node["right_child"])
        splits[position] = node["split_feature"], limit, missing_goes_left, *sides
        return position, False

    dumped = trees.booster.dump_model()["tree_info"] if trees.booster else []
    roots = [each["tree_structure"] for each in dumped] or [{"leaf_value": 0.0}]
    stump = {"split_feature": 0, "threshold": 0.0, "missing_type": "None"}
    roots = [stump | {"left_child": n, "right_child": n} if "leaf_value" in n else n for n in roots]
    positions = [add(root)[0] for root in roots]
    features, limits, *others = zip(*splits, strict=True)
    names = ("missing_value_tracks_true", "truenodeids", "trueleafs", "falsenodeids", "falseleafs")
    total = matrix.apply(
        "TreeEnsemble",
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=positions,
        nodes_featureids=features,
        nodes_splits=tensor(limits, np.float64),
        nodes_modes=tensor([0] * len(splits), np.uint8),  # "At most".
        leaf_targetids=[0] * len(leaves),
        leaf_weights=tensor(leaves, np.float64),
        **{f"nodes_{name}": list(map(int, each)) for name, each in zip(names, others, strict=True)},
    )
    return total + trees.start


def _link(name: str, raw: Value) -> Value:
    if name == "logit":
        return ((raw * -1).apply("Exp") + 1).apply("Reciprocal")
    if name == "softmax":
        return raw.apply("Softmax", axis=1)
    if name == "log":
        return raw.clip(-30, 7).apply("Exp")
    return raw.clip(0, 200).apply("Exp") - 1 if name == "log1p" else raw


def _decided(decision: Any, probabilities: Value) -> Value:
    if isinstance(decision, Threshold):
        wins = probabilities.take(decision.positive).test("Greater", decision.value)
        return (wins if decision.positive else wins.apply("Not")).astype(np.int64)
    if isinstance(decision, CutPoints):
        passed = (probabilities @ decision.ranks[:, None]).test("Greater", decision.cuts)
        ranks = (passed.astype(np.float64) @ np.ones(len(decision.cuts))).astype(np.int64)
        return ranks.graph.constant(np.argsort(decision.ranks), np.int64).take(ranks, axis=0)
    if isinstance(decision, ClassWeights):
        probabilities = probabilities * decision.weights
    return probabilities.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
