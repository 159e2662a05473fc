"""The spike counts of a converted network, drawn in one pass instead of simulated step by step.

A neuron that resets to zero is no exact ReLU. Its summed input is a random walk, and it fires
each time that the walk has climbed by the threshold and by the overshoot that the reset discards.
So its count is the walk's peak over that climb, which the mean and the variance of its inputs
give. Training on such counts makes weights that need few spikes, at any rate and any gain.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from evolbrian.networks import AveragePool, Connection, MaxPool
from evolbrian.training.connections import apply

#: What trials are drawn from, log-uniformly: the spikes a step of an input of 1.
INPUT_SPIKES_A_STEP = (0.05, 1.0)
#: Most trials get a gain of 1 to 3, as in IF and Evol; some get this much, as in Adap-Evol.
HIGHEST_GAIN = 30.0

_LAG = 0.75  # thresholds of charge that have not yet become a spike
_IRREGULARITY = 0.5  # the variance of an overshoot, over the mean square of a step's input
_TINY = 1e-6  # keeps the gradient of a square root finite


class Trials(NamedTuple):
    """A column of one value a trial."""

    rate: jax.Array  # spikes a step for an input of 1
    steps: jax.Array
    threshold: jax.Array  # the inverse of the gain


def draw_trials(key: jax.Array, count: int, spikes: float) -> Trials:
    """An input of 1 fires from `spikes` to ten times as many in a trial."""

    def log_uniform(bounds: tuple[float, float], share: jax.Array) -> jax.Array:
        return bounds[0] * (bounds[1] / bounds[0]) ** share

    shares = jax.random.uniform(key, (3, count, 1))
    rate = log_uniform(INPUT_SPIKES_A_STEP, shares[0])
    steps = log_uniform((spikes, 10.0 * spikes), shares[1]) / rate
    return Trials(rate, steps, HIGHEST_GAIN ** -(shares[2] ** 2))


@dataclass(frozen=True)
class CountModel:
    """A chain of layers. With `is_exact`, its neurons are ReLUs and only the input is noisy."""

    connections: list[Connection]
    is_poisson: bool = True
    dropout: float = 0.0
    is_exact: bool = False

    def draw(
        self, weights: list[Any], x: jax.Array, trials: Trials, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The counts that reach the last layer, and the charge that they bring it."""
        keys = iter(jax.random.split(key, 2 * len(weights) + 1))
        shape, chance = x.shape, trials.rate * _flat(x)
        counts = trials.steps * chance
        variance = counts * (1 - chance) if self.is_poisson else jnp.zeros_like(counts)
        counts += jnp.sqrt(variance) * _noise(next(keys), counts.shape)
        for number, (connection, matrix) in enumerate(zip(self.connections, weights, strict=True)):
            if self.dropout and number and len(shape) == 2:
                is_kept = _random_bytes(next(keys), counts.shape) >= 256 * self.dropout
                counts *= is_kept / (1 - self.dropout)
            arriving, maps = counts, apply(connection, matrix, counts.reshape(shape))
            charge = _flat(maps)
            if self.is_exact:
                counts = jnp.maximum(charge, 0)
            else:
                spread, spike = _fluctuation(connection, matrix, variance.reshape(shape))
                noise = _noise(next(keys), charge.shape)
                if number == len(weights) - 1:  # what its own spikes will blur
                    charge += noise * jnp.sqrt(trials.threshold**2 / 4 + spread / 10)
                elif isinstance(connection, MaxPool):
                    counts, variance = charge, spread
                else:
                    counts, variance = fired(charge, spread, spike, trials, noise)
            shape = maps.shape
        return arriving, charge


def fired(
    charge: jax.Array, spread: jax.Array, spike: Any, trials: Trials, noise: Any
) -> tuple[jax.Array, jax.Array]:
    """Counts and their variance, from the mean and variance of the summed input."""
    per_step, threshold = 1 / trials.steps, trials.threshold
    peak = (charge + jnp.sqrt(charge**2 + 2 * spread + _TINY)) / 2  # of a Brownian bridge
    # The squares of a step's input, given that there is one, and of the climb between spikes.
    jump = (peak * per_step) ** 2 + spread * per_step + spike
    per_climb = jax.lax.rsqrt(threshold**2 + threshold * jnp.sqrt(jump) / 2 + jump)
    counts = jnp.maximum(peak - _LAG * threshold, 0) * per_climb
    variance = jnp.maximum(counts * (1 - counts * per_step), 0)
    error = jnp.minimum(counts, 1) / 12 + _IRREGULARITY * variance * jump * per_climb**2
    return counts + jax.lax.stop_gradient(jnp.sqrt(error) * noise), variance


def _fluctuation(connection: Connection, weights: Any, variance: jax.Array) -> tuple[Any, Any]:
    """The variance of each neuron's summed input, and the mean square of its weights."""
    if isinstance(connection, MaxPool):
        return _flat(apply(connection, None, variance)), 1.0
    if isinstance(connection, AveragePool):
        squared = replace(connection, divisor=connection.divisor**2)
        return _flat(apply(squared, None, variance)), float(1 / squared.divisor.mean())
    spread = _flat(apply(connection, weights**2, variance))
    return spread, jnp.repeat(_flat(weights**2).mean(axis=1), spread.shape[1] // len(weights))


def _flat(values: jax.Array) -> jax.Array:
    return values.reshape(len(values), -1)


def _noise(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Of variance 1. Uniform noise is the cheapest, and the next layer's sum makes it normal."""
    return (_random_bytes(key, shape) - 127.5) / math.sqrt((256**2 - 1) / 12)


def _random_bytes(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Four to a draw. Without the barrier, XLA draws them again wherever they are used."""
    size = math.prod(shape)
    words = jax.lax.optimization_barrier(jax.random.bits(key, (-(-size // 4),), jnp.uint32))
    parts = [(words >> shift) & 255 for shift in (0, 8, 16, 24)]
    return jnp.concatenate(parts).astype(jnp.int32)[:size].reshape(shape)
