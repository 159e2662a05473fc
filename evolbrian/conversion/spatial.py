"""Convolution, padding and joining of signals whose view is (channels, rows, columns)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from evolbrian.conversion.algebra import (
    along_channels,
    as_matrix,
    by_channel,
    check_unrolled,
    composed,
    rescaled,
    ungrouped,
)
from evolbrian.conversion.draft import NO_PADDING, Copy, Hints, Restart, Term
from evolbrian.conversion.signal import Signal
from evolbrian.errors import ModelError
from evolbrian.networks import INPUT, Conv
from evolbrian.networks.network import MAX_NEURONS
from evolbrian.networks.windows import Shape


def is_maps(signal: Signal) -> bool:
    """Whether the view's axes are those of the layers behind it, so that weights can be shared."""
    if signal.shape == signal.offset.shape and signal.is_in_order:
        return True
    draft = signal.draft
    is_input = all(
        isinstance(term, Copy) and term.source == INPUT and term.padding == NO_PADDING
        for term in signal.terms
    )
    if is_input and not draft.hints.has_maps and len(signal.shape) == 3:
        for channels_last, stored in ((False, signal), (True, signal.moved(0, -1))):
            if stored.is_in_order:
                raise Restart(Hints(signal.shape, channels_last, has_maps=True))
    return False


def same_padding(
    size: Sequence[int], kernel: Any, stride: Any, dilation: Any = 1, extra_first: bool = False
) -> Shape:
    """The (top, bottom, left, right) that make the output `ceil(size / stride)`."""
    reach = (np.asarray(kernel) - 1) * dilation + 1
    total = np.maximum((-(-np.asarray(size) // stride) - 1) * stride + reach - size, 0)
    first = (total + extra_first) // 2
    return tuple(int(side) for side in np.stack([first, total - first], axis=1).flat)


def convolve(signal: Signal, conv: Conv) -> Signal:
    """The signal's offset passes through the padded convolution too, so borders come out exact."""
    shape = conv.output_shape(signal.shape)
    if max(math.prod(shape), math.prod(np.add(signal.shape[1:], sum(conv.padding)))) > MAX_NEURONS:
        raise ModelError(
            f"its output of shape {shape} passes the limit of {MAX_NEURONS:,} neurons."
        )
    bias = 0 if conv.bias is None else along_channels(conv.bias, shape)
    conv = replace(conv, bias=None)
    if not is_maps(signal) and (picking := _picking_conv(signal)) is not None:
        signal = Signal.of(signal.draft, signal.terms, signal.offset)
        both = composed(conv, picking, signal.shape)
        signal, conv = (convolve(signal, picking), conv) if both is None else (signal, both)
    if not is_maps(signal) and (channels := _chosen_channels(signal)) is not None:
        mixing = np.eye(len(signal.offset), dtype=conv.weights.dtype)[channels]
        weights = np.einsum("oirc,ij->ojrc", ungrouped(conv).weights, mixing, optimize=True)
        conv = replace(conv, weights=weights, groups=1)
        signal = Signal.of(signal.draft, signal.terms, signal.offset)
    if is_maps(signal) and signal.draft.may_add_neurons:
        signal = signal.settled()
    terms = [_through(conv, term, signal) for term in signal.terms] if is_maps(signal) else [None]
    if any(term is None for term in terms):
        return signal.multiplied(as_matrix(conv, signal.shape)).reshaped(*shape).shifted(bias)
    offset = conv.apply(signal.offset[None])[0] if signal.offset.any() else np.zeros(shape)
    return Signal.of(signal.draft, terms, offset + bias)


def _chosen_channels(signal: Signal) -> np.ndarray | None:
    """Which maps the view shows, if it only picks, repeats or reorders whole ones."""
    if signal.shape[1:] != signal.offset.shape[1:]:
        return None
    maps = np.arange(signal.offset.size).reshape(signal.offset.shape)
    channels = signal.view[:, 0, 0] // maps[0].size
    return channels if np.array_equal(signal.view, maps[channels]) else None


def _picking_conv(signal: Signal) -> Conv | None:
    """The convolution that gives the view, if that crops maps or takes every nth row and column."""
    if signal.offset.ndim != 3 or len(signal.shape) != 3 or _chosen_channels(signal) is not None:
        return None
    layer, size = signal.offset.shape, np.array(signal.shape[1:])
    channels, *_ = np.unravel_index(signal.view[:, 0, 0], layer)
    first, last = (np.array(np.unravel_index(signal.view[0, k, k], layer)[1:]) for k in (0, -1))
    stride = np.maximum((last - first) // np.maximum(size - 1, 1), 1)
    rows, columns = map(slice, first, last + 1, stride)
    maps = np.arange(signal.offset.size).reshape(layer)
    if not np.array_equal(signal.view, maps[channels, rows, columns]):
        return None
    stride = np.where(size > 1, stride, layer[1:])
    kernel = np.maximum(first + 1, layer[1:] - size * stride + 1)  # the least that ends in time
    check_unrolled(len(channels) * layer[0] * math.prod(kernel))
    weights = np.zeros((len(channels), layer[0], *kernel), np.float32)
    weights[range(len(channels)), channels, *first] = 1
    return Conv(weights, stride=stride)


def _through(conv: Conv, term: Term, signal: Signal) -> Any:
    source = signal.draft.shapes[str(term.source)]
    if isinstance(term, Conv):
        return composed(conv, term, source)
    if not isinstance(term, Copy) or by_channel(term.scale, source) is None:
        return None
    padded = replace(conv, source=term.source, padding=np.add(conv.padding, term.padding))
    return rescaled(padded, source, before=term.scale)


def mix_axis(signal: Signal, weights: np.ndarray, axis: int) -> Signal:
    """Multiply along one axis of the view by (out, in) weights, as a dense layer does."""
    first = signal.moved(axis, 0)
    inputs, *others = first.shape
    if inputs != weights.shape[1]:
        raise ModelError(f"it takes {weights.shape[1]} inputs, but gets {inputs}.")
    if math.prod(others) == 1:
        mixed = first.multiplied(weights)
    else:
        is_layer = first.offset.ndim == 3 and len(first.offset) == inputs and first.is_in_order
        maps = first.reshaped(*first.offset.shape if is_layer else (inputs, -1, others[-1]))
        mixed = convolve(maps, Conv(weights[:, :, None, None]))
    return mixed.reshaped(-1, *others).moved(0, axis)


def join(parts: Sequence[Any], axis: int) -> Signal:
    """Concatenate signals and constants: each signal is mixed into its own stretch of the axis."""
    lengths = [part.shape[axis] for part in parts]
    check_unrolled(sum(lengths) ** 2)
    places = np.split(np.eye(sum(lengths), dtype=np.float32), np.cumsum(lengths)[:-1], axis=1)
    pairs = zip(parts, places, strict=True)
    mixed = (mix_axis(part, place, axis) for part, place in pairs if isinstance(part, Signal))
    constants = [np.zeros(part.shape) if isinstance(part, Signal) else part for part in parts]
    return reduce(Signal.plus, mixed).shifted(np.concatenate(constants, axis))


def pad(signal: Signal, margins: np.ndarray, value: float) -> Signal:
    """Surround with a constant. `margins` has a (before, after) row for each axis of the view."""
    if not margins.any():
        return signal
    shape = signal.shape + margins.sum(axis=1)
    if margins.min() < 0 or math.prod(map(int, shape)) > MAX_NEURONS:
        raise ModelError(f"its padding of {margins.tolist()} is negative or too large.")
    border = np.pad(np.zeros(signal.shape), margins, constant_values=value)
    if len(shape) == 3 and not margins[0].any() and is_maps(signal):
        return _pad_maps(signal, margins[1:]).shifted(border)
    if len(shape) == 3 and not margins[2].any() and is_maps(signal.moved(2, 0)):
        return _pad_maps(signal.moved(2, 0), margins[:2]).moved(0, 2).shifted(border)
    for axis in (0, 2) if len(shape) == 3 else ():
        first = signal.moved(axis, 0)
        is_picked = is_maps(first) or _picking_conv(first) or _chosen_channels(first) is not None
        if margins[axis].any() and is_picked:  # more channels, as in the shortcut of a ResNet
            placing = np.eye(shape[axis], len(first.view), -margins[axis, 0], np.float32)
            others = margins * (np.arange(3) != axis)[:, None]
            return pad(mix_axis(signal, placing, axis), others, 0).shifted(border)
    rows = np.flatnonzero(np.pad(np.ones(signal.shape, bool), margins))
    ones = np.ones(len(rows), np.float32)
    spreading = csr_array((ones, (rows, np.arange(len(rows)))), shape=(border.size, len(rows)))
    return signal.multiplied(spreading).reshaped(*shape).shifted(border)


def _pad_maps(signal: Signal, margins: np.ndarray) -> Signal:
    signal = signal.settled()
    copies: Any = signal.terms
    terms = [
        replace(copy, padding=tuple(np.add(copy.padding, margins.reshape(-1)))) for copy in copies
    ]
    return Signal.of(signal.draft, terms, np.pad(signal.offset, [(0, 0), *margins]))


def batch_norm(
    signal: Signal, gain: Any, shift: Any, mean: Any, variance: Any, epsilon: float
) -> Signal:
    """Batch norm at inference. The statistics broadcast against the view."""
    spread = np.asarray(variance, float) + epsilon
    if spread.min() <= 0:
        raise ModelError("its variance is not positive.")
    factor = gain / np.sqrt(spread)
    return signal.scaled(factor).shifted(shift - mean * factor)
