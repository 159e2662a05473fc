"""Muon (Jordan et al. 2024): momentum, with each update's singular values made about equal.

Without biases, a few directions dominate every gradient, and Adam is slow to learn the others.
"""

import jax
import jax.numpy as jnp
import optax

_BLOCK_ROWS = 128  # whole matrices, as in optax.contrib.muon, would take most of a CPU's time
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_SIZE = 0.2  # the root mean square of an update, which is about Adam's


def scale_by_muon() -> optax.GradientTransformation:
    return optax.chain(
        optax.trace(0.9, nesterov=True),
        optax.stateless_with_tree_map(lambda update, _: equalised(update)),
    )


def equalised(update: jax.Array) -> jax.Array:
    """Each block of rows, with its singular values brought to within a third of one size."""
    rows = update.reshape(len(update), -1)
    count = -(-len(rows) // _BLOCK_ROWS)
    blocks = jnp.pad(rows, [(0, -len(rows) % count), (0, 0)]).reshape(count, -1, rows.shape[1])
    blocks /= jnp.linalg.norm(blocks, axis=(1, 2), keepdims=True) + 1e-12
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = blocks @ blocks.mT
        blocks = a * blocks + (b * gram + c * gram @ gram) @ blocks
    scale = _SIZE * max(blocks.shape[1:]) ** 0.5
    return scale * blocks.reshape(-1, rows.shape[1])[: len(rows)].reshape(update.shape)
