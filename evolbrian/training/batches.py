"""A data set as the arrays that the unrolled network reads."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from evolbrian.classification.protocol import Protocol
from evolbrian.datasets import Dataset, EventDataset
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.networks import Network

_CACHED_BYTES = 2**30


def reader(network: Network, data: Any, protocol: Protocol) -> Callable[[np.ndarray], np.ndarray]:
    """The function from item numbers to their values. Sequences are not yet expanded."""
    if isinstance(data, SequenceDataset):
        return data.stored
    if isinstance(data, Dataset):
        return lambda items: network.as_batch(data.values(items))
    shape = (protocol.steps, math.prod(data.shape))

    @lru_cache(8 * _CACHED_BYTES // math.prod(shape))  # reading a recording is slow
    def packed(item: int) -> np.ndarray:
        neurons, steps = data.spikes(item, protocol.dt)
        raster, inside = np.zeros(shape, bool), steps < protocol.steps
        raster[steps[inside], neurons[inside]] = True
        return np.packbits(raster, axis=1)

    def rasters(items: np.ndarray) -> np.ndarray:
        flags = np.unpackbits([*map(packed, items)], axis=2, count=shape[1])
        return flags.reshape(len(items), protocol.steps, *data.shape)

    return rasters


def fingerprint(data: Dataset | EventDataset) -> Any:
    """What tells one data set from another. Recordings are sampled, since all would take long."""
    if isinstance(data, Dataset):
        return data.x, data.y
    return [data.events(item) for item in range(0, len(data), 1 + len(data) // 100)], data.y
