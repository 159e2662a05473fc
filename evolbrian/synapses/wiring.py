"""A connection's geometry, and its weights in the layout that the kernels read.

Layers number their neurons by row, column and channel, so that the targets of a spike lie
side by side. The input keeps the user's order: channel, row, column.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolbrian.networks import INPUT, AveragePool, Connection, Conv, Dense, Layer, Network
from evolbrian.networks.connections import Target
from evolbrian.networks.windows import Shape, Window

_NO_WINDOW = Window((1, 1), (1, 1), (0, 0, 0, 0))
_LINE = 16  # values in a cache line
_WIDE_TILE_ROWS = 1536  # the rows in use of a tile should stay in the second-level cache


def neuron_numbers(shape: Shape, channels_last: bool) -> np.ndarray:
    """The number of the neuron at each place of a layer, as an array of the layer's shape."""
    return to_shape(np.arange(math.prod(shape)), shape, channels_last)


def to_shape(values: Any, shape: Shape, channels_last: bool = True) -> Any:
    """View a last axis of neurons as (channels, rows, columns), in NumPy or JAX."""
    if channels_last and len(shape) == 3:
        return np.moveaxis(values.reshape(*values.shape[:-1], *shape[1:], shape[0]), -1, -3)
    return values.reshape(*values.shape[:-1], *shape)


def to_neurons(values: Any, shape: Shape, channels_last: bool = True) -> Any:
    """The inverse of `to_shape`."""
    leading = values.shape[: values.ndim - len(shape)]
    if channels_last and len(shape) == 3:
        values = np.moveaxis(values, -3, -1)
    return values.reshape(*leading, math.prod(shape))


@dataclass(frozen=True)
class Wiring:
    """All that generated code knows of a connection; weights are not part of it."""

    kind: str  # "dense", "conv", "average" or "max"
    source: str
    source_shape: Shape
    target_shape: Shape
    target: Target = None
    window: Window = _NO_WINDOW
    groups: int = 1

    @classmethod
    def of(cls, network: Network, layer: Layer, connection: Any) -> "Wiring":
        source = str(connection.source)
        ends = (source, network.shapes[source], network.shapes[layer.name], connection.inlet)
        if isinstance(connection, Dense):
            return cls("dense", *ends)
        if isinstance(connection, Conv):
            return cls("conv", *ends, connection.window, connection.groups)
        kind = "average" if isinstance(connection, AveragePool) else "max"
        return cls(kind, *ends, connection.window, network.shapes[source][0])

    @property
    def channels_last(self) -> bool:
        return self.source != INPUT

    @property
    def inputs(self) -> int:
        return math.prod(self.source_shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.target_shape)

    @property
    def positions(self) -> int:
        return math.prod(self.target_shape[1:])

    @property
    def seen_shape(self) -> Shape:
        """The sources that one target neuron sees."""
        if self.kind == "dense":
            return self.source_shape
        return (self.source_shape[0] // self.groups, *self.window.size)

    @property
    def seen(self) -> int:
        return math.prod(self.seen_shape)

    @property
    def tile(self) -> int:
        """Columns in a tile of dense weights."""
        widest = 256 if self.inputs <= _WIDE_TILE_ROWS else 128
        tiles = math.ceil(self.outputs / widest)
        return math.ceil(self.outputs / tiles / _LINE) * _LINE

    @property
    def packed_shape(self) -> Shape:
        if self.kind == "dense":
            return (math.ceil(self.outputs / self.tile), self.inputs, self.tile)
        if self.kind == "conv":
            return (self.source_shape[0], *self.window.size, self.target_shape[0] // self.groups)
        return self.target_shape[1:]

    def pack(self, connection: Connection, dtype: Any) -> np.ndarray:
        """Dense: tiles of columns. Conv: a kernel for each input channel, its columns reversed
        so that they run with the targets. Pooling: one weight for each output position."""
        if isinstance(connection, Dense):
            weights = connection.weights.reshape(-1, *self.source_shape)
            tiles = self.packed_shape[0]
            padded = np.zeros((tiles * self.tile, self.inputs), dtype)
            padded[: self.outputs] = to_neurons(weights, self.source_shape, self.channels_last)
            packed = padded.reshape(tiles, self.tile, -1).transpose(0, 2, 1)
        elif isinstance(connection, Conv):
            grouped = connection.weights.reshape(self.groups, -1, *connection.weights.shape[1:])
            packed = np.moveaxis(grouped, 1, -1)[:, :, :, ::-1]
        else:
            packed = np.broadcast_to(1 / getattr(connection, "divisor", 1.0), self.packed_shape)
        return np.ascontiguousarray(packed, dtype).reshape(-1)

    def unpack_kernels(self, packed: np.ndarray) -> np.ndarray:
        """Packed convolution weights in the layout of `Conv.weights`."""
        grouped = packed.reshape(self.groups, -1, *self.packed_shape[1:])[:, :, :, ::-1]
        return np.moveaxis(grouped, -1, 1).reshape(self.target_shape[0], -1, *self.window.size)

    def fan_out(self) -> np.ndarray:
        """The number of synapses that leave each source neuron."""
        if self.kind == "dense":
            return np.full(self.inputs, self.outputs)
        size = self.source_shape[1:]
        places = np.arange(math.prod(size)).reshape(1, 1, *size)
        windows = np.zeros(places.size + 1, int)
        for tap in self.window.taps(places, fill=places.size):
            windows[tap.ravel()] += 1  # only the padding repeats within a tap
        counts = windows[:-1].reshape(size) * (self.target_shape[0] // self.groups)
        spread = np.broadcast_to(counts, self.source_shape)
        return to_neurons(spread, self.source_shape, self.channels_last)
