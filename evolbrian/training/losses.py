"""Each loss takes the readout, as (steps, trials, outputs), and gives each trial's loss and
whether it was right."""

import jax
import jax.numpy as jnp
import optax


def count_loss(
    readout: jax.Array, labels: jax.Array, sharpness: float
) -> tuple[jax.Array, jax.Array]:
    """Cross-entropy of `sharpness` times the spikes a step."""
    totals = readout.sum(axis=0)
    logits = totals * (sharpness / len(readout))
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return loss, (totals.argmax(axis=1) == labels) & totals.any(axis=1)


def trace_loss(readout: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
    """BSNN's Eq. 10, summed over time. `targets` is (trials, steps, outputs)."""
    errors = readout - targets.swapaxes(0, 1)
    return (errors**2).sum(axis=(0, 2)) / 2, (jnp.abs(errors) < 0.5).all(axis=(0, 2))
