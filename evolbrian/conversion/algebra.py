"""Exact operations on connections: scaling, composing, and writing them as matrices."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from evolbrian.errors import ModelError
from evolbrian.networks import AveragePool, Connection, Conv, Dense
from evolbrian.networks.windows import Shape

MAX_UNROLLED = 100_000_000


def along_channels(values: Any, shape: Shape) -> np.ndarray:
    """One value a channel, or one for all, made to broadcast against `shape`."""
    return np.reshape(values, (-1, *[1] * (len(shape) - 1)))


def by_channel(values: Any, shape: Shape) -> np.ndarray | None:
    """The one value of each channel, or None if the positions of a channel differ."""
    rows = np.broadcast_to(values, shape).reshape(shape[0], -1)
    return rows[:, 0] if np.allclose(rows, rows[:, :1], rtol=1e-12, atol=0) else None


def compact(values: np.ndarray, shape: Shape) -> np.ndarray | None:
    """A bias in the smallest form that holds it."""
    if not values.any():
        return None
    channels = by_channel(values, shape)
    return np.broadcast_to(values, shape) if channels is None else channels


def check_unrolled(count: int) -> None:
    if count > MAX_UNROLLED:
        raise ModelError(
            f"it has no shared-weight form, and as a matrix it needs {count:,} weights, "
            f"past the limit of {MAX_UNROLLED:,}."
        )


def as_conv(connection: Any, channels: int) -> Conv:
    """An average pool as the convolution that it is. A convolution stays as it is."""
    if isinstance(connection, Conv):
        return connection
    if not isinstance(connection, AveragePool) or np.ptp(connection.divisor):
        raise ModelError(f"{connection!r} has no weights that could take a factor.")
    return Conv(
        np.full((channels, 1, *connection.size), 1 / connection.divisor.flat[0], np.float32),
        stride=connection.stride,
        padding=connection.padding,
        groups=channels,
        source=connection.source,
    )


def ungrouped(conv: Conv) -> Conv:
    """The same convolution with zeros between its groups."""
    blocks = conv.weights.reshape(conv.groups, -1, *conv.weights.shape[1:])
    spread = np.einsum("gh,goirc->gohirc", np.eye(conv.groups, dtype=blocks.dtype), blocks)
    return replace(conv, weights=spread.reshape(len(conv.weights), -1, *blocks.shape[3:]), groups=1)


def mixed_after(conv: Conv, matrix: np.ndarray) -> Conv:
    """The convolution, followed by an (out, in) mixture of its channels."""
    return replace(conv, weights=np.tensordot(matrix, ungrouped(conv).weights, 1), groups=1)


def rescaled(connection: Any, source: Shape, before: Any = 1.0, after: Any = 1.0) -> Connection:
    """`after * connection(before * x)`, without bias.

    `before` broadcasts against the source; `after` has one value a channel, or one for all.
    """
    after = np.reshape(after, -1)
    if isinstance(connection, Dense):
        factors = np.broadcast_to(before, source).reshape(-1), after[:, None]
        return _times(connection, *factors)
    channels = by_channel(before, source)
    if channels is None:
        raise ModelError(f"{connection!r} shares its weights, so a factor must be one a channel.")
    if not isinstance(connection, Conv):
        factor = channels * after
        if np.allclose(factor, 1, rtol=1e-9, atol=0):
            return replace(connection, bias=None)
        if isinstance(connection, AveragePool) and factor[0] and np.allclose(factor, factor[0]):
            return replace(connection, divisor=connection.divisor / factor[0], bias=None)
    conv = as_conv(connection, source[0])
    seen = np.repeat(channels.reshape(conv.groups, -1), len(conv.weights) // conv.groups, axis=0)
    return _times(conv, seen[:, :, None, None], after[:, None, None, None])


def _times(connection: Dense | Conv, *factors: np.ndarray) -> Connection:
    weights = connection.weights
    for factor in factors:
        if np.any(factor != 1):
            weights = weights * factor.astype(np.result_type(weights, np.float32))
    return replace(connection, weights=weights, bias=None)


def as_matrix(connection: Dense | Conv, source: Shape) -> Any:
    """The (outputs, inputs) matrix of a connection, which is sparse for a convolution."""
    if isinstance(connection, Dense):
        return connection.weights
    inputs, outputs = math.prod(source), math.prod(connection.output_shape(source))
    taps = connection.weights[0].size
    check_unrolled(outputs * taps)
    seen = connection.window.patches(np.arange(inputs).reshape(1, *source), fill=-1)
    # Axes: group, filter, position, tap.
    columns, weights = np.broadcast_arrays(
        seen.reshape(connection.groups, 1, taps, -1).swapaxes(2, 3),
        connection.weights.reshape(connection.groups, -1, 1, taps),
    )
    inside = columns >= 0
    starts = np.concatenate([[0], inside.sum(axis=3).cumsum()])
    return csr_array((weights[inside], columns[inside], starts), shape=(outputs, inputs))


def composed(outer: Conv, inner: Conv, source: Shape) -> Conv | None:
    """One convolution that does both, or None if the padding between them rules that out."""
    first, second = ungrouped(inner).weights, ungrouped(outer).weights
    jump = np.multiply(inner.stride, outer.dilation)
    reach = np.multiply(np.subtract(first.shape[2:], 1), inner.dilation) + 1
    size = np.subtract(second.shape[2:], 1) * jump + reach
    weights = np.zeros((len(second), source[0], *size), np.result_type(first, second))
    for tap in np.ndindex(*second.shape[2:]):
        rows, columns = map(slice, tap * jump, tap * jump + reach, inner.dilation)
        weights[:, :, rows, columns] += np.tensordot(second[:, :, *tap], first, 1)
    both = Conv(
        weights,
        stride=np.multiply(inner.stride, outer.stride),
        padding=inner.padding + np.repeat(inner.stride, 2) * outer.padding,
        source=inner.source,
    )
    probe = np.random.default_rng(0).normal(size=(1, *source))
    wanted, found = outer.apply(inner.apply(probe)), both.apply(probe)
    is_same = wanted.shape == found.shape and abs(wanted - found).max() <= 1e-5 * abs(wanted).max()
    return both if is_same else None
