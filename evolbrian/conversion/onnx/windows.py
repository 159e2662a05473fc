"""ONNX's convolution and pooling operators."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from evolbrian.conversion.onnx.node import Node
from evolbrian.conversion.pooling import average_pool, max_pool, pool_axes
from evolbrian.conversion.signal import Signal
from evolbrian.conversion.spatial import convolve, same_padding
from evolbrian.errors import ModelError
from evolbrian.networks import AveragePool, Conv, MaxPool
from evolbrian.networks.windows import Window, integers


def _on_maps(node: Node, operate: Callable[[Signal], Signal]) -> Signal:
    """Apply an operation on (channels, rows, columns); a series is one row."""
    shape = node.signal.shape
    if len(shape) not in (3, 4) or shape[0] != 1:
        raise ModelError(
            f"it needs one item of one or two spatial axes, but gets the shape {shape}."
        )
    result = operate(node.signal.reshaped(shape[1], -1, shape[-1]))
    return result.reshaped(1, result.shape[0], *result.shape[2 - len(shape) :])


def _window(node: Node, kernel: Any, maps: Signal) -> Window:
    def pair(name: str, values: Any, absent: int) -> Any:
        return integers(name, [absent, absent, *values][-2:], 2, absent)

    size = pair("kernel_shape", kernel, 1)
    stride, dilation = (
        pair(key, node.attributes.get(key, ()), 1) for key in ("strides", "dilations")
    )
    mode = node.attributes.get("auto_pad") or "NOTSET"
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        padding = same_padding(maps.shape[1:], size, stride, dilation, mode == "SAME_LOWER")
    elif mode in ("NOTSET", "VALID"):
        halves = np.reshape(node.attributes.get("pads", ()) if mode == "NOTSET" else (), (2, -1))
        (top, left), (bottom, right) = (pair("pads", half, 0) for half in halves)
        padding = (top, bottom, left, right)
    else:
        raise ModelError(f"its auto_pad of {mode!r} is not one of ONNX's.")
    return Window(size, stride, padding, dilation)


def conv(node: Node) -> Signal:
    weights = node.weights(1)

    def operate(maps: Signal) -> Signal:
        window = _window(node, weights.shape[2:], maps)
        connection = Conv(
            weights.reshape(*weights.shape[:2], *window.size),
            stride=window.stride,
            padding=window.padding,
            dilation=window.dilation,
            groups=node.attributes.get("group", 1),
            bias=None if node.constant(2) is None else node.weights(2),
        )
        return convolve(maps, connection)

    return _on_maps(node, operate)


def pool(node: Node) -> Signal:
    def operate(maps: Signal) -> Signal:
        stated = _window(node, node.attributes["kernel_shape"], maps)
        if stated.dilation != (1, 1):
            raise ModelError("dilated pooling is not supported.")
        overhang = _overhang(stated, maps) * node.attributes.get("ceil_mode", 0)
        window = replace(stated, padding=tuple(stated.padding + overhang))
        geometry: dict[str, Any] = {"stride": window.stride, "padding": window.padding}
        if node.kind == "MaxPool":
            return max_pool(maps, MaxPool(window.size, **geometry))
        if node.attributes.get("count_include_pad", 0):
            padded = np.add(maps.shape[1:], np.reshape(stated.padding, (2, 2)).sum(axis=1))
            counts = replace(window, padding=tuple(overhang)).coverage((1, *padded))
        else:
            counts = window.coverage(maps.shape)
        divisor = counts if np.ptp(counts) else counts.flat[0]
        return average_pool(maps, AveragePool(window.size, divisor=divisor, **geometry))

    return _on_maps(node, operate)


def _overhang(window: Window, maps: Signal) -> np.ndarray:
    """The padding that `ceil_mode` adds for a last window that starts inside the input."""
    size, (before, after) = np.array(maps.shape[1:]), np.reshape(window.padding, (2, 2)).T
    room = size + before + after - window.size
    extra = -room % window.stride
    bottom, right = np.where(room + extra < size + before, extra, 0)
    return np.array([0, bottom, 0, right])


def reduce_axes(node: Node) -> Signal:
    signal = node.signal
    rank = len(signal.shape)
    given = range(2, rank) if node.kind.startswith("Global") else node.constant(1, (), "axes")
    axes = sorted(np.lib.array_utils.normalize_axis_tuple([int(axis) for axis in given], rank))
    if not axes or axes[0] == 0:
        raise ModelError("it reduces over the batch, so items would depend on one another.")
    pooled = pool_axes(signal, axes, MaxPool if "Max" in node.kind else AveragePool)
    if node.kind == "ReduceSum":
        pooled = pooled.scaled(signal.view.size / pooled.view.size)
    keeps_axes = node.attributes.get("keepdims", 1)
    return pooled if keeps_axes else pooled.viewed(pooled.view.squeeze(tuple(axes)))
