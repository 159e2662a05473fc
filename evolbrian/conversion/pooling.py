"""Average and max pooling of signals whose view is (channels, rows, columns)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from evolbrian.conversion.algebra import along_channels, by_channel
from evolbrian.conversion.draft import Copy
from evolbrian.conversion.signal import Signal
from evolbrian.conversion.spatial import convolve, is_maps
from evolbrian.errors import ModelError
from evolbrian.networks import AveragePool, Conv, MaxPool
from evolbrian.networks.connections import Pool

MAX_SIGNED_WINDOW = 32
_MAX_AT_ONCE = 4  # a larger window takes fewer layers one axis at a time
_NEVER = -1e9  # a bias that keeps a neuron silent


def average_pool(signal: Signal, pool: AveragePool) -> Signal:
    pool.output_shape(signal.shape)
    if signal.draft.may_add_neurons and is_maps(signal):
        signal = signal.settled()
        if all(_channel_scale(signal, term, pool) is not None for term in signal.terms):
            parts = (_pool_layer(signal, term, pool) for term in signal.terms)
            return reduce(Signal.plus, parts).shifted(pool.apply(signal.offset[None])[0])
    return _taps(signal, pool, np.ones(pool.size)).scaled(1 / pool.divisor)


def max_pool(signal: Signal, pool: MaxPool) -> Signal:
    shape, draft = pool.output_shape(signal.shape), signal.draft
    if is_maps(signal):
        if signal.is_never_negative and (len(signal.terms) > 1 or not signal.is_copy):
            signal = signal.as_layer()
        term, offset = signal.terms[0], by_channel(signal.offset, signal.shape)
        scale = _channel_scale(signal, term, pool) if len(signal.terms) == 1 else None
        # A rising function of each channel may as well come after the maximum.
        if scale is not None and scale.min() >= 0 and offset is not None:
            return _pool_layer(signal, term, pool).shifted(along_channels(offset, signal.shape))
        # Such a function and the ReLU after it may as well come first, so wait for them.
        name = f"maximum {len(draft.waiting)}"
        draft.waiting[name] = lambda scale, offset: max_pool(
            signal.scaled(scale).shifted(offset).relu(), pool
        )
        if name not in draft.hints.signed_maxima:
            draft.shapes[name] = shape
            return Signal.of_layer(draft, name)
    if math.prod(pool.size) <= _MAX_AT_ONCE or 1 in pool.size:
        return _signed_max(signal, pool)
    (rows, columns), (down, across) = pool.size, pool.stride
    along_rows = MaxPool((1, columns), stride=(1, across), padding=(0, 0, *pool.padding[2:]))
    along_columns = MaxPool((rows, 1), stride=(down, 1), padding=(*pool.padding[:2], 0, 0))
    return _signed_max(_signed_max(signal, along_rows), along_columns)


def pool_axes(signal: Signal, axes: Sequence[int], kind: type[Pool]) -> Signal:
    """The mean or the maximum over whole axes of the view, which keep the length 1."""
    shape = [1 if axis in axes else length for axis, length in enumerate(signal.shape)]
    rows = np.moveaxis(signal.view, axes, range(-len(axes), 0)).reshape(math.prod(shape), 1, -1)
    maps = signal.viewed(np.sort(rows)).reshaped(len(rows), -1, signal.shape[axes[-1]])
    window, layer = maps.shape[1:], signal.offset.shape
    if maps.is_in_order and len(layer) == 3 and rows[0].size in (layer[2], math.prod(layer[1:])):
        maps, window = maps.reshaped(*layer), (rows[0].size // layer[2], layer[2])
    if kind is MaxPool:
        return max_pool(maps, MaxPool(window)).reshaped(*shape)
    return average_pool(maps, AveragePool(window)).reshaped(*shape)


def _channel_scale(signal: Signal, term: object, pool: Pool) -> np.ndarray | None:
    """The factor of each channel, if the term is a copy that a pooling layer can read."""
    if not isinstance(term, Copy) or not signal.draft.has_rates(term.source):
        return None
    source = signal.draft.shapes[term.source]
    if not _reading(term, pool).window.coverage(source).all():
        return None
    return by_channel(term.scale, source)


def _reading(copy: Copy, pool: Pool) -> Pool:
    return replace(pool, source=copy.source, padding=np.add(pool.padding, copy.padding))


def _pool_layer(signal: Signal, copy: Any, pool: Pool) -> Signal:
    shape = pool.output_shape(signal.shape)
    layer = Signal.of_layer(signal.draft, signal.draft.add([_reading(copy, pool)], shape))
    return layer.scaled(along_channels(_channel_scale(signal, copy, pool), shape))


def _taps(signal: Signal, pool: Pool, kernel: np.ndarray) -> Signal:
    channels = signal.shape[0]
    weights = np.broadcast_to(kernel.astype(np.float32), (channels, 1, *pool.size))
    conv = Conv(weights, stride=pool.stride, padding=pool.padding, groups=channels)
    return convolve(signal, conv)


def _signed_max(signal: Signal, pool: MaxPool) -> Signal:
    """Spike counts cannot rank negative values, but max(a, b) = a + relu(b - a) can."""
    area = math.prod(pool.size)
    if area > MAX_SIGNED_WINDOW:
        raise ModelError(
            f"it takes the maximum of {area} values in a row that may be negative, and the "
            f"limit is {MAX_SIGNED_WINDOW}. Pool straight after a ReLU."
        )
    inside = pool.window.patches(np.ones((1, 1, *signal.shape[1:])))[0, 0] > 0
    always = np.flatnonzero(inside.all(axis=(1, 2)))
    # Each window starts from a tap that is not in the padding.
    starts = always[0] if len(always) else inside.argmax(axis=0)
    signal, kernels = signal.settled(), np.eye(area).reshape(area, *pool.size)
    firsts = (_taps(signal, pool, kernels[tap]).scaled(starts == tap) for tap in np.unique(starts))
    highest = reduce(Signal.plus, firsts)
    for tap in filter(lambda tap: np.any(starts != tap), range(area)):
        excess = _taps(signal, pool, kernels[tap]).plus(highest.scaled(-1))
        highest = highest.plus(excess.shifted(np.where(inside[tap], 0, _NEVER)).as_layer())
    return highest
