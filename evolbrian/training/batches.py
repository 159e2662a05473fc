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

    @lru_cache(_CACHED_BYTES // (4 * len(data.events(0)[0]) + 1000))  # reading a recording is slow
    def places_of(item: int) -> np.ndarray:
        neurons, steps = data.spikes(item, protocol.dt, queue=not protocol.counts_events(data))
        places = (steps * shape[1] + neurons)[steps < protocol.steps]
        return places.astype(np.int32)

    def rasters(items: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(items), math.prod(shape)), np.uint16)
        for row, item in zip(counts, items, strict=True):
            np.add.at(row, places_of(item), np.uint16(1))
        return counts.reshape(len(items), protocol.steps, *data.shape)

    return rasters


def fingerprint(data: Dataset | EventDataset) -> Any:
    """What tells one data set from another. Recordings are sampled, since all would take long."""
    if isinstance(data, Dataset):
        return data.x, data.y
    return [data.events(item) for item in range(0, len(data), 1 + len(data) // 100)], data.y
