"""The data sets of PyTorch and Tonic. Whoever holds one has imported its library."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from evolbrian.datasets.dataset import Dataset, as_array
from evolbrian.datasets.events import EventDataset
from evolbrian.datasets.labels import from_words
from evolbrian.errors import DataError


def from_library(source: Any) -> Dataset | EventDataset | None:
    torch_data = sys.modules.get("torch.utils.data")
    is_loader = torch_data is not None and isinstance(source, torch_data.DataLoader)
    if not is_loader and (sensor := _sensor_of(source)) is not None:
        return _from_tonic(source, sensor)
    if is_loader or (torch_data and isinstance(source, torch_data.Dataset)):
        return _from_torch(source, torch_data)
    return None


def _from_torch(source: Any, torch_data: Any) -> Dataset:
    is_loader = isinstance(source, torch_data.DataLoader)
    # A generator of its own leaves PyTorch's global random state alone.
    options = {"batch_size": 256, "generator": sys.modules["torch"].Generator()}
    try:
        batches = source if is_loader else torch_data.DataLoader(source, **options)
        x, y = (np.concatenate(column) for column in zip(*batches, strict=True))
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"A PyTorch data set must give (tensor, label) pairs: {error}") from None
    return Dataset(x, y, type(source.dataset if is_loader else source).__name__)


def _sensor_of(source: Any) -> Any:
    """Tonic's data set behind any caches and subsets."""
    while source is not None and not hasattr(source, "sensor_size"):
        source = getattr(source, "dataset", None)
    return source


class _Recordings(Sequence[np.ndarray]):
    """Read when they are needed, since all may not fit the memory."""

    def __init__(self, source: Any) -> None:
        self.source, self.length = source, len(source)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, item: Any) -> Any:
        return self.source[int(item)][0]


def _from_tonic(source: Any, sensor: Any) -> Dataset | EventDataset:
    """Events stay events; what a transform made of them, such as frames, is an array."""
    name, items = type(sensor).__name__, range(len(source))
    if not items or (
        not isinstance(source[0][0], np.ndarray) and not hasattr(source[0][0], "detach")
    ):
        raise DataError(f"{name} must give (events, label) or (frames, label) pairs.")
    if not getattr(source[0][0].dtype, "names", None):
        frames, labels = zip(*(source[item] for item in items), strict=True)
        y, classes = from_words(labels, name)
        return Dataset(_stacked([as_array("x", item) for item in frames]), y, name, classes)
    if sensor.sensor_size is None:
        raise DataError(f"{name} has no one sensor size: give EventDataset(recordings, y, shape).")
    labels = getattr(source, "targets", ())
    changes = (getattr(source, key, None) for key in ("target_transform", "transforms"))
    if len(labels) != len(items) or any(changes):
        labels = tuple(source[item][1] for item in items)
    y, classes = from_words(labels, name)
    width, height, polarities = sensor.sensor_size
    shape = (polarities, height, width)[0 if polarities > 1 else 1 if height > 1 else 2 :]
    return EventDataset(_Recordings(source), y, shape, name, classes=classes)


def _stacked(frames: list[np.ndarray]) -> np.ndarray:
    """Shorter recordings end in empty frames. Counts must not pass for the bytes of a picture."""
    if len({item.shape[1:] for item in frames}) > 1:
        raise DataError("The frames of all recordings must have one shape.")
    dtype = np.int16 if frames[0].dtype == np.uint8 else frames[0].dtype
    x = np.zeros((len(frames), max(map(len, frames)), *frames[0].shape[1:]), dtype)
    for row, item in zip(x, frames, strict=True):
        row[: len(item)] = item
    return x
