"""What each ONNX operator does to a signal."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from evolbrian.conversion.onnx import windows
from evolbrian.conversion.onnx.node import REARRANGING, Node, describe
from evolbrian.conversion.signal import Final, Signal
from evolbrian.conversion.spatial import batch_norm, join, mix_axis, pad
from evolbrian.errors import ModelError

_FLOAT_TYPES = {1, 10, 11, 16}  # TensorProto's FLOAT, FLOAT16, DOUBLE and BFLOAT16
_FINAL = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "Sigmoid": "sigmoid", "Tanh": "tanh"}
PASSING = {"Cast", "CastLike", "Dropout", "Identity"}


def apply(node: Node) -> list[Any]:
    """The node's outputs: arrays where they do not depend on the data, else signals."""
    first = node.inputs[0] if node.inputs else None
    if node.kind in ("Shape", "Size"):
        shape = np.array(getattr(first, "signal", first).shape, np.int64)  # type: ignore[union-attr]
        part = slice(node.attributes.get("start"), node.attributes.get("end"))
        return [shape[part] if node.kind == "Shape" else np.array(shape.prod())]
    if any(isinstance(value, Final) for value in node.inputs):
        return [_after_final(node)]
    if node.kind == "Identity" or (node.kind == "CastLike" and isinstance(node.inputs[1], Signal)):
        return [first]
    if not any(isinstance(value, Signal) for value in node.inputs):
        return node.evaluate(node.inputs)
    if node.kind in REARRANGING:
        return _rearrange(node)
    if node.kind not in _OPERATORS:
        raise ModelError(
            "it has no spiking counterpart. Supported are dense and convolutional layers, pooling, "
            "batch norm, ReLU, sums and reshaping. If it only follows the logits, end there with "
            "`output`."
        )
    return [_OPERATORS[node.kind](node)]


def _rearrange(node: Node) -> list[Signal]:
    signal, arguments = node.signal, [node.constant(k) for k in range(1, len(node.inputs))]
    # The signal is one item, whatever batch size the exporter wrote into the shapes.
    if node.kind == "Reshape" and node.batch > 1 and arguments[0][0] == node.batch:
        arguments = [np.array([1, *arguments[0][1:]])]
    views = node.evaluate([signal.view, *arguments])
    if any(not view.size or (node.batch > 1 and len(view) != 1) for view in views):
        raise ModelError("it leaves no values, or mixes the items of a batch.")
    return [signal.viewed(view) for view in views]


def _after_final(node: Node) -> Final:
    final = next(value for value in node.inputs if isinstance(value, Final))
    if node.kind == "Log" and final.function == "softmax":
        return replace(final, function="log_softmax")
    if node.kind == "Exp" and final.function == "log_softmax":
        return replace(final, function="softmax")
    if node.kind in PASSING | REARRANGING:
        (signal, *_) = apply(replace(node, inputs=[final.signal, *node.inputs[1:]]))
        if np.array_equal(np.sort(signal.view, None), np.sort(final.signal.view, None)):
            return replace(final, signal=signal)
    raise ModelError(
        f"it reads {final.origin}, which spiking neurons cannot compute inside a network. "
        "Hidden layers must use ReLU."
    )


def _final(node: Node) -> Final:
    shape = node.signal.shape
    if "Softmax" in node.kind:
        axis = node.attributes.get("axis", -1 if node.opset >= 13 else 1)
        covered = shape[axis] if node.opset >= 13 else np.prod(shape[axis:])
        if covered != node.signal.view.size:
            raise ModelError(f"it covers only {covered} of the {node.signal.view.size} outputs.")
    return Final(node.signal, _FINAL[node.kind], describe(node.proto))


def _pass_on(node: Node) -> Signal:
    if node.kind == "Cast" and node.attributes["to"] not in _FLOAT_TYPES:
        raise ModelError("it rounds activations to whole numbers.")
    if node.kind == "CastLike" and node.constant(1).dtype.kind in "iub":
        raise ModelError("it rounds activations to whole numbers.")
    if node.kind == "Dropout" and node.constant(2, False):
        raise ModelError("it is in training mode. Export the model in evaluation mode.")
    return node.signal


def _add(first: Any, second: Any) -> Any:
    if isinstance(first, Signal):
        return first.plus(second) if isinstance(second, Signal) else first.shifted(second)
    return _add(second, first) if isinstance(second, Signal) else first + second


def _times(value: Any, factor: float) -> Any:
    if isinstance(value, Signal):
        return value if factor == 1 else value.scaled(factor)
    return np.asarray(value, float) * factor


def _multiply(node: Node) -> Signal:
    index = int(isinstance(node.inputs[0], Signal))
    return node.inputs[1 - index].scaled(node.weights(index))


def _divide(node: Node) -> Signal:
    if isinstance(node.inputs[1], Signal) or not node.weights(1).all():
        raise ModelError("it divides by an activation or by zero.")
    return node.signal.scaled(1 / node.weights(1).astype(float))


def _product(node: Node) -> Signal:
    """Gemm and MatMul, with the weights on either side."""
    index = int(isinstance(node.inputs[0], Signal))
    signal, weights = node.inputs[1 - index], node.weights(index)
    flips = node.attributes.get("transA"), node.attributes.get("transB")
    signal = signal.viewed(signal.view.T) if flips[1 - index] else signal
    matrix = weights.reshape(weights.shape[-2:]) if weights.ndim > 2 else weights
    matrix = matrix.T if bool(flips[index]) != bool(index) else matrix
    axis = -1 if index or len(signal.shape) == 1 else -2
    product = mix_axis(signal, np.atleast_2d(matrix), axis)
    if weights.ndim == 1:
        product = product.viewed(product.view.squeeze(axis))
    product = product.reshaped(*[1] * (weights.ndim - len(product.shape)), *product.shape)
    product = _times(product, node.attributes.get("alpha", 1))
    if len(node.inputs) < 3 or node.inputs[2] is None:
        return product
    return _add(product, _times(node.inputs[2], node.attributes.get("beta", 1)))


def _batch_norm(node: Node) -> Signal:
    if node.attributes.get("training_mode") or (node.opset < 14 and any(node.proto.output[1:])):
        raise ModelError("it is in training mode. Export the model in evaluation mode.")
    rank = len(node.signal.shape)
    statistics = [node.weights(index).astype(float) for index in range(1, 5)]
    gain, shift, mean, variance = (
        item.reshape(*item.shape, *[1] * (rank - 1 - item.ndim)) for item in statistics
    )
    return batch_norm(
        node.signal, gain, shift, mean, variance, node.attributes.get("epsilon", 1e-5)
    )


def _clip(node: Node) -> Signal:
    limits = node.constant(1, -np.inf, "min"), node.constant(2, np.inf, "max")
    # Exporters write "no limit" as the largest float.
    low, high = (np.asarray(limit, float).item() for limit in limits)
    return node.signal.clipped(low if low > -1e30 else -np.inf, high if high < 1e30 else np.inf)


def _extreme(node: Node) -> Signal:
    """max(a, b) = b + relu(a - b), and the minimum is its mirror image."""
    sign = 1 if node.kind == "Max" else -1
    first, *others = sorted(node.inputs, key=lambda value: not isinstance(value, Signal))
    for other in others:
        excess = _times(_add(first, _times(other, -1)), sign).relu()
        first = _add(_times(excess, sign), other)
    return first


def _pad(node: Node) -> Signal:
    rank = len(node.signal.shape)
    margins = np.zeros((rank, 2), np.int64)
    margins[list(node.constant(3, range(rank)))] = np.reshape(
        node.constant(1, None, "pads"), (2, -1)
    ).T
    if margins.any() and node.attributes.get("mode", "constant") != "constant":
        raise ModelError(f"{node.attributes['mode']} padding is not supported, only constant.")
    if margins[0].any() or node.signal.shape[0] != 1:
        raise ModelError("it pads the batch.")
    value = np.asarray(node.constant(2, 0, "value"), float).item()
    item = node.signal.viewed(node.signal.view[0])
    if rank == 3 and not margins[1:].any(axis=1).all():  # a series is one row
        channel = int(margins[1].any())
        rows = item.moved(channel, 0).reshaped(item.shape[channel], 1, -1)
        padded = pad(rows, margins[[0, 0, 2 - channel]], value)
        return padded.reshaped(1, len(rows.view), -1).moved(1, 1 + channel)
    padded = pad(item, margins[1:], value)
    return padded.reshaped(1, *padded.shape)


def _concat(node: Node) -> Signal:
    return join(node.inputs, node.attributes["axis"]) if len(node.inputs) > 1 else node.signal


_OPERATORS: dict[str, Callable[[Node], Any]] = {
    **dict.fromkeys(PASSING, _pass_on),
    **dict.fromkeys(_FINAL, _final),
    **dict.fromkeys(("Add", "Sum"), lambda node: reduce(_add, node.inputs)),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("Max", "Min"), _extreme),
    **dict.fromkeys(("AveragePool", "MaxPool"), windows.pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), windows.reduce_axes),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceSum"), windows.reduce_axes),
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": windows.conv,
    "Div": _divide,
    "LeakyRelu": lambda node: node.signal.leaky(node.attributes.get("alpha", 0.01)),
    "Mul": _multiply,
    "Neg": lambda node: node.signal.scaled(-1),
    "PRelu": lambda node: node.signal.leaky(node.weights(1)),
    "Pad": _pad,
    "Relu": lambda node: node.signal.relu(),
    "Sub": lambda node: _add(node.inputs[0], _times(node.inputs[1], -1)),
}
