"""One ONNX node with its inputs at hand, and its evaluation on constants."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evolbrian.conversion.algebra import MAX_UNROLLED
from evolbrian.conversion.signal import Signal
from evolbrian.errors import ModelError

#: Operators that only move values about.
REARRANGING = {
    *(
        "Expand",
        "Tile",
        "Flatten",
        "Gather",
        "Reshape",
        "Slice",
        "Split",
        "Squeeze",
        "Transpose",
        "Unsqueeze",
    ),
}
# What exporters use to compute shapes and weights. Loops and random numbers stay out.
_ON_CONSTANTS = REARRANGING | {
    *("Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Concat", "Constant"),
    *("ConstantOfShape", "DequantizeLinear", "Div", "Equal", "Exp", "Floor", "Gemm"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Log", "MatMul", "Max", "Min", "Mod"),
    *("Mul", "Neg", "Not", "Or", "Pad", "Pow", "QuantizeLinear", "Range", "Reciprocal", "ReduceL2"),
    *(
        "ReduceMax",
        "ReduceMean",
        "ReduceProd",
        "ReduceSum",
        "Relu",
        "Round",
        "ScatterND",
        "Sigmoid",
    ),
    *("Sign", "Sqrt", "Sub", "Sum", "Tanh", "Where"),
}


@dataclass
class Node:
    proto: Any
    inputs: list[Any]  # arrays, signals, or None where an optional input is left out
    opset: int
    batch: int  # the batch size that the file was exported with

    @property
    def kind(self) -> str:
        return str(self.proto.op_type)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        from onnx.helper import get_attribute_value

        values = {item.name: get_attribute_value(item) for item in self.proto.attribute}
        return {
            key: item.decode() if isinstance(item, bytes) else item for key, item in values.items()
        }

    @property
    def signal(self) -> Signal:
        if not isinstance(self.inputs[0], Signal):
            raise ModelError("its first input is a constant, and its weights depend on the data.")
        return self.inputs[0]

    def constant(self, index: int, default: Any = None, attribute: str = "") -> Any:
        """An input that must not depend on the data; older opsets have it as an `attribute`."""
        value = self.inputs[index] if index < len(self.inputs) else None
        if isinstance(value, Signal):
            raise ModelError("it combines two activations, which spikes cannot do.")
        return self.attributes.get(attribute, default) if value is None else value

    def weights(self, index: int) -> np.ndarray:
        """A constant as float32, or as float64 if it is stored so."""
        values = np.asarray(self.constant(index))
        return values if values.dtype == np.float64 else values.astype(np.float32, copy=False)

    def evaluate(self, inputs: list[Any]) -> list[np.ndarray]:
        """The outputs for constant inputs, by ONNX's reference implementation."""
        import onnx

        if self.kind == "Constant" and "value" in self.attributes:
            return [onnx.numpy_helper.to_array(self.attributes["value"])]
        if self.kind not in _ON_CONSTANTS:
            raise ModelError("this operator is not supported.")
        if self.kind == "Reshape" and 0 not in inputs[1]:  # spares most files the slow import below
            return [inputs[0].reshape(inputs[1])]
        if self.kind == "Flatten":
            return [
                inputs[0].reshape(math.prod(inputs[0].shape[: self.attributes.get("axis", 1)]), -1)
            ]
        if _grown_size(self.kind, inputs) > MAX_UNROLLED:
            raise ModelError(f"it makes a constant past the limit of {MAX_UNROLLED:,} values.")
        from onnx.reference import ReferenceEvaluator

        feeds = {name: value for name, value in zip(self.proto.input, inputs, strict=True) if name}
        sources, targets = (
            [onnx.ValueInfoProto(name=name) for name in names]
            for names in (feeds, self.proto.output)
        )
        graph = onnx.helper.make_graph([self.proto], "constant", sources, targets)
        # The reference has only the later versions of these two, which compute the same.
        opset = max(self.opset, 21) if self.kind.endswith("uantizeLinear") else self.opset
        outputs = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
        return [np.asarray(output) for output in outputs]


def _grown_size(kind: str, inputs: list[Any]) -> float:
    if kind in ("ConstantOfShape", "Expand"):
        return math.prod(map(int, inputs[-1]))
    if kind == "Tile":
        return inputs[0].size * math.prod(map(int, inputs[1]))
    return abs((float(inputs[1]) - float(inputs[0])) / float(inputs[2])) if kind == "Range" else 0


def describe(proto: Any) -> str:
    return f"{proto.op_type} node {proto.name or next(iter(proto.output), '')!r}"
