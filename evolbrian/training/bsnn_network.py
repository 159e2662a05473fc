"""An untrained bifurcation spiking neural network."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.networks import Dense, Layer, Network
from evolbrian.networks.windows import Shape
from evolbrian.neurons import BifurcationNeuron
from evolbrian.training.initial import MAX_WEIGHTS


def bsnn_network(
    input_shape: Shape,
    sizes: Sequence[int],
    seed: int,
    *,
    bifurcation: bool,
    output: Neuron,
    gain: float = 1.0,
    **options: Any,
) -> Network:
    """Hidden layers with the weights W and U of Eq. 6, then an output layer with W alone.

    Without `bifurcation`, lambda is 0 throughout; W starts the same. `options` go to
    `BifurcationNeuron`, whose `c` of 0 starts lambda at gamma, on the bifurcation.
    """
    generator = np.random.default_rng([seed, 3])
    hidden = BifurcationNeuron(lam_max=int(bifurcation), **options)
    layers = []
    for number, (sources, size) in enumerate(pairwise([math.prod(input_shape), *sizes]), start=1):
        if sources * size > MAX_WEIGHTS:
            raise ModelError(
                f"A layer of {size:,} neurons with {sources:,} inputs is past the limit of "
                f"{MAX_WEIGHTS:,} weights."
            )
        W, U = gain / math.sqrt(sources) * generator.standard_normal((2, size, sources), np.float32)
        if number == len(sizes):
            layers.append(Layer(Dense(W), name="output", neuron=output))
        else:
            gate = [Dense(U, target="gate_syn")] * bifurcation
            layers.append(Layer(Dense(W), *gate, name=f"hidden{number}", neuron=hidden))
    return Network(input_shape, layers, {"spiking": True})
