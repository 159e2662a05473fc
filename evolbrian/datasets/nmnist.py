"""N-MNIST (Orchard et al. 2015): a folder for each class, and five bytes an event."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.datasets.events import EventDataset
from evolbrian.errors import DataError

SHAPE = (2, 34, 34)
MAX_RECORDING_BYTES = 2**26
_EVENT = np.dtype([("x", np.uint8), ("y", np.uint8), ("p", np.uint8), ("t", np.int64)])
_EVENT_BYTES = 5
_CLOCK_WRAPPED = 240  # a `y` that marks an overflow of the camera's 13-bit clock


def read_events(path: Path) -> np.ndarray:
    """One recording, with the fields x, y, p (polarity) and t (microseconds)."""
    _check_size(path)
    raw = np.fromfile(path, np.uint8).reshape(-1, _EVENT_BYTES).astype(np.int64)
    is_wrap = raw[:, 1] == _CLOCK_WRAPPED
    events = np.empty(len(raw), _EVENT)
    events["x"], events["y"], events["p"] = raw[:, 0], raw[:, 1], raw[:, 2] >> 7
    events["t"] = ((raw[:, 2] & 0x7F) << 16 | raw[:, 3] << 8 | raw[:, 4]) + (is_wrap.cumsum() << 13)
    if raw[~is_wrap, :2].max(initial=0) >= SHAPE[1]:
        raise DataError(f"{path} has an event outside N-MNIST's 34 x 34 pixels.")
    return events[~is_wrap]


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if size > MAX_RECORDING_BYTES:
        raise DataError(f"{path} is past the limit of {MAX_RECORDING_BYTES >> 20} MB a recording.")
    if not size or size % _EVENT_BYTES:
        raise DataError(f"{path} is cut short: {size} bytes are no whole events of 5 bytes.")


class _Recordings(Sequence[np.ndarray]):
    """Read when they are needed: the training set holds 250 million events."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, item: Any) -> Any:
        return (
            _Recordings(self.paths[item])
            if isinstance(item, slice)
            else read_events(self.paths[item])
        )


def class_folders(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.name.isdecimal())
    return [path for path in found if any(path.glob("*.bin"))]


def read_nmnist(folder: Path, name: str) -> EventDataset:
    """In the order of the file names, which is MNIST's, so that the first few mix all classes."""
    found = (path for part in class_folders(folder) for path in part.glob("[!.]*.bin"))
    paths = sorted(found, key=lambda path: (len(path.name), path.name, path.parent.name))
    for path in paths:
        _check_size(path)
    labels = np.array([int(path.parent.name) for path in paths])
    return EventDataset(_Recordings(paths), labels, SHAPE, name)
