"""Which items a network is calibrated on, and the percentiles of what they cause."""

import math
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.datasets import Dataset, EventDataset, load_dataset
from evolbrian.networks import Network
from evolbrian.storage import user_path

MAX_ITEMS, MIN_ITEMS = 1000, 32
_OPERATIONS = 4e10  # multiply-adds: about two seconds of one core


def as_dataset(data: Any) -> Dataset | EventDataset:
    """Bare items need no labels, and of a set with two splits it is the one for training."""
    if hasattr(data, "__array__"):
        return Dataset(data, np.zeros(len(data)))
    is_file = isinstance(data, str | os.PathLike) and user_path(data).is_file()
    return load_dataset(data, None if is_file and Path(data).suffix != ".npz" else "train")


def spread_over(data: EventDataset) -> np.ndarray:
    """Recordings are read one by one, so only those are looked at that calibration can use."""
    return np.unique(np.linspace(0, len(data) - 1, MAX_ITEMS).astype(int))


def calibration_items(network: Network, data: Any) -> np.ndarray:
    """A sample that depends on what the items hold, and not on their order or their labels."""
    items = as_dataset(data)
    if isinstance(items, EventDataset):
        items = items.as_values(spread_over(items))
    network.as_batch(items.x)
    affordable = int(np.clip(_OPERATIONS / operations(network), MIN_ITEMS, MAX_ITEMS))
    keys = np.fromiter(map(zlib.crc32, np.ascontiguousarray(items.x)), np.uint32, len(items))
    return items.values(np.argsort(keys, kind="stable")[:affordable])


def operations(network: Network) -> int:
    """Multiply-adds of one analog pass."""
    return sum(
        network.size(layer.name) * (item.weights[0].size if hasattr(item, "weights") else 1)
        for layer in network.layers
        for item in layer.connections
    )


class Peaks:
    """A percentile of each channel's positive values. Only those that can reach it are kept."""

    def __init__(self, percentile: float, items: int) -> None:
        self.share, self.items = 1 - percentile / 100, items
        self.highest: Any = None
        self.positives: Any = 0

    def add(self, values: np.ndarray) -> None:
        """`values` is (items, channels, ...)."""
        rows = values.swapaxes(0, 1).reshape(values.shape[1], -1)
        kept = math.floor(self.share * self.items * values[0, 0].size) + 1
        self.positives = self.positives + np.count_nonzero(rows, axis=1)
        if self.highest is not None:
            if self.highest.shape[1] == kept:  # most values are then too low to matter
                rows = rows[:, (rows > self.highest.min(axis=1, keepdims=True)).any(axis=0)]
            rows = np.hstack([self.highest, rows])
        self.highest = (
            rows if rows.shape[1] <= kept else np.partition(rows, -kept)[:, -kept:].copy()
        )

    def levels(self) -> np.ndarray:
        descending = np.sort(self.highest)[:, ::-1]
        ranks = np.minimum(np.floor(self.share * self.positives), descending.shape[1] - 1)
        return descending[np.arange(len(ranks)), ranks.astype(int)].astype(float)
