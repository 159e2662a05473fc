"""Connections in JAX, with their weights as an argument."""

from typing import Any

import jax
import jax.numpy as jnp

from evolbrian.networks import AveragePool, Connection, Conv, Dense, MaxPool, Network


def is_quick_in_loops(network: Network) -> bool:
    """XLA's convolutions on a CPU are about 16 times slower inside a compiled loop."""
    connections = [item for layer in network.layers for item in layer.connections]
    return jax.default_backend() != "cpu" or not any(isinstance(item, Conv) for item in connections)


def apply(connection: Connection, weights: Any, x: jax.Array) -> jax.Array:
    """`Connection.apply` with other `weights`, which are None for a pooling."""
    if isinstance(connection, Dense):
        return x.reshape(len(x), -1) @ weights.T
    assert isinstance(connection, Conv | AveragePool | MaxPool)
    window = connection.window
    padding = [window.padding[:2], window.padding[2:]]
    if isinstance(connection, Conv):
        return jax.lax.conv_general_dilated(
            x,
            weights,
            window.stride,
            padding,  # type: ignore[arg-type]
            rhs_dilation=window.dilation,
            feature_group_count=connection.groups,
        )
    geometry: Any = ((1, 1, *window.size), (1, 1, *window.stride), [(0, 0), (0, 0), *padding])
    if isinstance(connection, MaxPool):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *geometry)
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, *geometry) / connection.divisor.astype(
        x.dtype
    )
