"""A stream of delayed-XOR trials through a network."""

from typing import Any

import numpy as np
from brian2 import ms

from evolbrian.classification.classify import classify
from evolbrian.conversion import load_network
from evolbrian.datasets import EventDataset
from evolbrian.datasets.xor import DelayedXor


def answer_xor(network: Any, stream: DelayedXor, **options: Any) -> np.ndarray:
    """The output spikes of one unbroken Brian2 run, as (steps, 2). `options` go to `classify`."""
    network = load_network(network)
    output, recording = network.output.name, EventDataset.from_raster([stream.inputs], [0], ms)
    result = classify(network, recording, record={output: "spikes"}, progress=False, **options)
    return result.traces[output].spikes.values[0]
