"""What `train_ann` minimises: cross-entropy under the noise and the losses of a spiking run."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from evolbrian.datasets import Dataset
from evolbrian.networks import Connection, Conv, Dense
from evolbrian.training.ann_counts import CountModel, Trials, draw_trials
from evolbrian.training.initial import he_deviation
from evolbrian.training.loop import Problem
from evolbrian.training.muon import scale_by_muon

#: The rest of each batch passes through exact ReLUs, which is quicker and keeps the ANN a good one.
SPIKING_SHARE = 0.25
_SMOOTHING = 0.2


def ann_problem(connections: list[Connection], items: Dataset, recipe: dict[str, Any]) -> Problem:
    """`recipe` has `dropout`, `shift`, `spikes` and the kind of `input`."""

    def objective(parameters: Any, batch: Any, key: jax.Array, is_training: bool) -> Any:
        x, labels = batch
        x = x.astype(jnp.float32) / (255 if x.dtype == np.uint8 else 1)
        for_shift, for_trials, *for_counts = jax.random.split(key, 4)
        if is_training and recipe["shift"] and x.ndim == 4:
            x = shifted(x, for_shift, recipe["shift"])
        weights, trials = weights_of(parameters), draw_trials(for_trials, len(x), recipe["spikes"])
        spiking = CountModel(
            connections, recipe["input"] == "poisson", recipe["dropout"] * is_training
        )
        edge = math.ceil(SPIKING_SHARE * len(x)) if is_training else len(x)
        shares = [(spiking, slice(edge)), (replace(spiking, is_exact=True), slice(edge, None))]
        drawn = [
            model.draw(weights, x[part], Trials(*(item[part] for item in trials)), own_key)
            for (model, part), own_key in zip(shares, for_counts, strict=True)
            if len(x[part])
        ]
        logits = jnp.concatenate([_logits(*part) for part in drawn])
        targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[1]), _SMOOTHING)
        # Only a positive charge makes spikes, so the classes are held around zero.
        loss = optax.softmax_cross_entropy(logits, targets) + logits.mean(axis=1) ** 2 / 9
        return loss, logits.argmax(axis=1) == labels

    parameters = [
        item.weights / he_deviation(item.weights.shape) if isinstance(item, Dense | Conv) else None
        for item in connections
    ]
    return Problem(
        parameters,
        len(items),
        lambda chosen: (items.x[chosen], items.y[chosen].astype(np.int32)),
        objective,
        recipe | {"data": [items.x, items.y]},
        is_looped=False,  # inside a loop, XLA's convolutions on a CPU are many times slower
        direction=scale_by_muon,
    )


def weights_of(parameters: list[Any]) -> list[Any]:
    """Parameters are in units of the initial spread, so that one learning rate suits all layers."""
    return [None if item is None else item * he_deviation(item.shape) for item in parameters]


def _logits(arriving: jax.Array, charge: jax.Array) -> jax.Array:
    """The prediction does not depend on how many spikes a trial has, so neither may the loss."""
    return 0.75 * charge * jax.lax.rsqrt(jnp.mean(arriving**2, axis=1, keepdims=True) + 1e-3)


def shifted(images: jax.Array, key: jax.Array, chance: float) -> jax.Array:
    """Whole pixels, because interpolation would blur the textures that tell classes apart."""
    for axis, draw in zip((2, 3), jax.random.uniform(key, (2, len(images), 1, 1, 1)), strict=True):
        padded = jnp.pad(images, [(1, 1) if other == axis else (0, 0) for other in range(4)])
        back, forth = (
            jax.lax.slice_in_dim(padded, start, start + images.shape[axis], axis=axis)
            for start in (0, 2)
        )
        images = jnp.where(draw < chance, jnp.where(draw < chance / 2, back, forth), images)
    return images
