"""Untrained networks."""

import math
from typing import Any

import numpy as np

from evolbrian.conversion.architecture import Stage, parse_architecture
from evolbrian.conversion.spatial import same_padding
from evolbrian.errors import ModelError
from evolbrian.networks import AveragePool, Connection, Conv, Dense, MaxPool, Network
from evolbrian.networks.windows import Shape

MAX_WEIGHTS = 500_000_000


def random_network(architecture: str, seed: int) -> Network:
    """A chain of layers without biases, with normal weights of deviation `he_deviation`."""
    input_shape, stages = parse_architecture(architecture)
    shape = (1, *input_shape) if len(input_shape) == 2 else input_shape
    generator = np.random.default_rng(seed)
    connections: list[Connection] = []
    for stage in stages:
        if stage.kind == "relu":  # every layer is made of neurons
            continue
        try:
            connections.append(_connection(stage, shape, generator))
            shape = connections[-1].output_shape(shape)
        except ModelError as error:
            raise ModelError(f"Cannot build {stage.text!r}: {error}") from None
    return Network(input_shape, connections)


def he_deviation(shape: Shape) -> float:
    """The spread of weights that keeps the size of ReLU activations (He et al. 2015)."""
    return math.sqrt(2 / math.prod(shape[1:]))


def _connection(stage: Stage, source: Shape, generator: np.random.Generator) -> Connection:
    def drawn(*shape: int) -> np.ndarray:
        if math.prod(shape) > MAX_WEIGHTS:
            raise ModelError(f"it is past the limit of {MAX_WEIGHTS:,} weights a layer.")
        return he_deviation(shape) * generator.standard_normal(shape, np.float32)

    if stage.kind == "bn":
        raise ModelError("batch norm can be imported, but not trained.")
    if stage.kind == "dense":
        return Dense(drawn(stage.outputs, math.prod(source)))
    if len(source) != 3:
        raise ModelError(f"it needs maps, but gets values of shape {source}.")
    if stage.kind == "global":
        return AveragePool(source[1:])
    options: dict[str, Any] = dict(stage.options)
    if options.get("padding") == "same":
        stride = options.get("stride", 1 if stage.kind == "conv" else stage.size)
        dilation = options.get("dilation", 1)
        options["padding"] = same_padding(source[1:], stage.size, stride, dilation)
    if stage.kind == "conv":
        channels = max(1, source[0] // options.get("groups", 1))
        return Conv(drawn(stage.outputs, channels, *stage.size), **options)
    return (MaxPool if stage.kind == "max" else AveragePool)(stage.size, **options)
