"""Hand-written JAX: one compiled scan over time, channels last."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers import SPIKE_PROBABILITY, STEPS, layers_of, shapes_of
from evolbrian import Network


def prepare(network: Network, batch: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    jax.config.update("jax_platforms", device)
    shapes = [(*shape[1:], shape[0]) for shape in shapes_of(network)]
    kinds, weights = [], []
    for (kind, matrix), source in zip(layers_of(network), network.shapes.values(), strict=False):
        if kind == "dense":
            matrix = np.moveaxis(matrix.reshape(-1, *source), 1, -1).reshape(len(matrix), -1).T
        kinds.append(kind)
        weights.append(jnp.asarray(matrix.transpose(2, 3, 1, 0) if kind == "conv" else matrix))

    def project(kind: str, matrix: Any, x: Any) -> Any:
        if kind == "dense":
            return x.reshape(batch, -1) @ matrix
        if kind == "conv":
            layout = ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(
                x, matrix, (1, 1), "VALID", dimension_numbers=layout
            )
        return (x[:, ::2, ::2] + x[:, ::2, 1::2] + x[:, 1::2, ::2] + x[:, 1::2, 1::2]) * 0.25

    @jax.jit
    def run(weights: list[Any], images: Any, key: Any) -> Any:
        chance = images[:, 0, ..., None] * SPIKE_PROBABILITY

        def step(carry: Any, key: Any) -> Any:
            states, counts = carry
            x = (jax.random.uniform(key, chance.shape) < chance).astype(jnp.float32)
            updated = []
            for kind, matrix, (v, E) in zip(kinds, weights, states, strict=True):
                I = project(kind, matrix, x)
                v = v + E * I
                x = (v >= 1).astype(jnp.float32)
                E = jnp.maximum(E + 0.01 * (1 / E + I * (0.6 + 0.4 * x)), 0.01)
                updated.append((v * (1 - x), E))
            return (updated, counts + x), None

        states = [(jnp.zeros((batch, *shape)), jnp.ones((batch, *shape))) for shape in shapes]
        start = (states, jnp.zeros((batch, *shapes[-1])))
        return jax.lax.scan(step, start, jax.random.split(key, STEPS))[0][1]

    key = jax.random.key(1, impl="rbg")
    return lambda images: np.asarray(run(weights, images, key))
