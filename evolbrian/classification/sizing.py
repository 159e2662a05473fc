"""How many trials of a network run side by side, and roughly what a step costs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evolbrian.engine.gpu import gpu_batch
from evolbrian.engine.job import Cost
from evolbrian.engine.population import model_operations
from evolbrian.synapses.intake import STRETCH, Intake
from evolbrian.synapses.layer import LayerPlan

_CACHE_BYTES = 600_000  # the part of a core's second-level cache that a batch may take
_MAX_STATE_BYTES = 2**27
_MAX_GROUP_SIZE = 2**30  # well inside Brian2's 32-bit indices
_TYPICAL_ACTIVITY = 0.15  # of the input rate


def batch_size(
    backend: str,
    layers: Sequence[LayerPlan],
    intakes: Sequence[Intake],
    sizes: list[int],
    streamed: int,
    dtype: Any,
    trials: int,
    wanted: int | None,
) -> int:
    """For compiled backends it does not depend on `trials`, so that they share one build.

    `streamed` counts the values of input that a trial gets anew at each step.
    """
    item_bytes = np.dtype(dtype).itemsize
    state = 3 * item_bytes * sum(sizes)
    wirings = [wiring for layer in layers for wiring in layer.wirings]
    weights = item_bytes * sum(math.prod(wiring.packed_shape) for wiring in wirings)
    dense = item_bytes * sum(item.inputs * item.outputs for item in wirings if item.kind == "dense")
    # The words that a trial adds to the arrays of a stretch: for its input, and for the readout.
    words = [
        two - one
        for intake in intakes
        for (_, one, _), (_, two, _) in zip(intake.arrays(1), intake.arrays(2), strict=True)
    ]
    words += [STRETCH * sizes[-1], STRETCH * streamed] * (backend == "cuda")
    if wanted is not None:
        size = wanted
    elif backend == "cuda":
        arrays = max(len(layer.neuron.equations) for layer in layers) + 4
        size = gpu_batch(sum(sizes), item_bytes * (arrays * sum(sizes) + sum(words)), weights)
    elif backend == "numpy":
        size = min(4 * _CACHE_BYTES // state, 1024)
    elif dense > max(_CACHE_BYTES, 2 * state):
        # Large enough to share each read of the weights, which overflow the cache anyway.
        size = min(min(weights // 3, _MAX_STATE_BYTES) // state, 256)
    else:
        size = min((_CACHE_BYTES - min(weights, _CACHE_BYTES // 2)) // state, 256)
    if backend == "numpy":
        size = min(size, trials)
    return max(1, min(size, _MAX_GROUP_SIZE // max(sizes + words)))


def step_cost(
    layers: Sequence[LayerPlan], sizes: list[int], fan_outs: list[np.ndarray], input_chance: float
) -> Cost:
    operations = [20, *(model_operations(layer.neuron) for layer in layers)]
    synapses = sum(int(fan_out.sum()) for fan_out in fan_outs)
    return Cost(
        code_objects=2 * len(sizes) + 4 * sum(len(layer.wirings) for layer in layers),
        neuron_operations=float(np.dot(operations, sizes)),
        synaptic_operations=_TYPICAL_ACTIVITY * input_chance * synapses,
    )
