"""Writing an ONNX graph as arithmetic, so that it reads like the NumPy code that it mirrors."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

try:
    from onnx import ModelProto, helper, numpy_helper
except ImportError as error:
    raise ImportError('ONNX needs the onnx extra: pip install "outfold[onnx]".') from error

_OPSETS = {"": 19, "ai.onnx.ml": 5}
_IR_VERSION = 10


@dataclass(eq=False)
class Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    numbers: count = field(default_factory=count)

    def input(self, name: str, dtype: Any) -> "Value":
        """One column, with a cell for each row."""
        self.inputs.append(helper.make_tensor_value_info(name, _type(dtype), ["rows"]))
        return Value(self, name, dtype)

    def output(self, name: str, value: "Value", *width: int) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        kind = _type(value.dtype)
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))

    def constant(self, values: Any, dtype: Any) -> "Value":
        self.constants.append(tensor(values, dtype, name := self._name()))
        return Value(self, name, dtype)

    def call(
        self, operator: str, *inputs: "Value", dtype: Any = None, **attributes: Any
    ) -> "Value":
        """The result has the last input's `dtype`, unless one is given."""
        names, name = [each.name for each in inputs], self._name()
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return Value(self, name, dtype or inputs[-1].dtype)

    def model(self, notes: dict[str, str]) -> ModelProto:
        graph = helper.make_graph(self.nodes, "outfold", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="outfold"
        )
        helper.set_model_props(model, notes)
        return model

    def _name(self) -> str:
        return f"/outfold/{next(self.numbers)}"


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Beside it, a number or an array becomes a constant of its dtype."""

    graph: Graph
    name: str
    dtype: Any

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.call(operator, self, *map(self._like, others), **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __floordiv__(self, other: Any) -> "Value":
        return (self / other).apply("Floor")

    def __mod__(self, other: float) -> "Value":
        return self - self // other * other

    def __matmul__(self, other: Any) -> "Value":
        return self.apply("MatMul", other)

    def astype(self, dtype: Any) -> "Value":
        return self.apply("Cast", dtype=dtype, to=_type(dtype))

    def test(self, operator: str, *others: Any) -> "Value":
        return self.apply(operator, *others, dtype=np.bool_)

    def replaced(self, where: "Value", other: Any) -> "Value":
        return self.graph.call("Where", where, self._like(other), self)

    def filled(self, value: float = 0.0) -> "Value":
        return self.replaced(self.test("IsNaN"), value)

    def clip(self, low: float, high: float) -> "Value":
        """NaN stays NaN."""
        return self.replaced(self.test("Less", low), low).replaced(self.test("Greater", high), high)

    def take(self, positions: Any, axis: int = 1) -> "Value":
        if not isinstance(positions, Value):
            positions = self.graph.constant(positions, np.int64)
        return self.apply("Gather", positions, dtype=self.dtype, axis=axis)

    def as_column(self) -> "Value":
        return self.apply("Unsqueeze", self.graph.constant([1], np.int64), dtype=self.dtype)

    def _like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)


def side_by_side(blocks: list[Value], dtype: Any) -> Value:
    blocks = [each if each.dtype is dtype else each.astype(dtype) for each in blocks]
    return blocks[0].graph.call("Concat", *blocks, axis=1)


def tensor(values: Any, dtype: Any, name: str | None = None) -> Any:
    return numpy_helper.from_array(np.array(values, dtype=object if dtype is str else dtype), name)


def _type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype is str else dtype))
