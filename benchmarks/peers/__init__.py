"""Other ways to run the reference networks: Evol's released rule, Poisson input at 200 Hz, float32.

Each module's `prepare(network, batch, device)` returns a function from a batch of images to
output counts. The first call may compile; later ones are timed.
"""

import numpy as np

from evolbrian import Conv, Dense, Network

STEPS = 200
SPIKE_PROBABILITY = 0.2  # of a white pixel, in a step


def layers_of(network: Network) -> list[tuple[str, np.ndarray]]:
    """Each layer's kind and weights; pooling, which is 2 x 2, has none."""
    return [
        ("dense" if isinstance(item, Dense) else "conv", item.weights.astype(np.float32))
        if isinstance(item, Dense | Conv)
        else ("pool", np.zeros(0, np.float32))
        for layer in network.layers
        for item in layer.connections
    ]


def shapes_of(network: Network) -> list[tuple[int, ...]]:
    return list(network.shapes.values())[1:]
